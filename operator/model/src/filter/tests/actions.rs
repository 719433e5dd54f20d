use super::*;

fn apply(text: &str) -> Result<Vec<Edit>, EvalError> {
    SqlAction::parse(text).unwrap_or_else(|error| panic!("{text}: {error}")).apply(&order())
}

fn set(name: &str, value: Value<'static>) -> Edit {
    Edit::SetUser(name.into(), value)
}

#[test]
fn statements_become_edits_in_order_whatever_separates_them() {
    for separator in ["; ", " ", ", ", ";\n"] {
        let text = ["SET quantity = quantity / 2", "REMOVE priority", "set sys.CorrelationId = 'low';"].join(separator);
        let expected = vec![
            set("quantity", Value::Int(5)),
            Edit::RemoveUser("priority".into()),
            Edit::SetSystem(SystemProperty::CorrelationId, "low".into()),
        ];
        assert_eq!(apply(&text), Ok(expected), "{text}");
    }
}

#[test]
fn a_statement_sees_the_earlier_ones() {
    for (text, expected) in [
        ("SET a = 1; SET A = a + 1; SET b = a", Value::Int(2)),
        ("REMOVE Color; SET b = color", Value::Null),
        ("SET sys.Label = 'new'; SET b = sys.Label + sys.To", "newStore5".into()),
    ] {
        assert_eq!(apply(text).unwrap().pop(), Some(set("b", expected)), "{text}");
    }
}

#[test]
fn set_keeps_the_type_of_a_property_where_the_value_converts() {
    for (text, expected) in [
        ("SET price = 3", set("price", Value::Float(3.0))),
        ("SET quantity = 1.5", set("quantity", Value::Float(1.5))),
        ("SET quantity = 'many'", set("quantity", "many".into())),
        ("SET color = id", set("color", "11111111-1111-1111-1111-111111111111".into())),
        ("SET placed = '1970-01-01T00:00:01Z'", set("placed", Value::Timestamp(1000))),
        (
            "SET sys.TimeToLive = '1.02:03:04.5'",
            Edit::SetSystem(SystemProperty::TimeToLive, Value::TimeSpan(93_784_500)),
        ),
        ("SET sys.To = NULL", Edit::SetSystem(SystemProperty::To, Value::Null)),
    ] {
        assert_eq!(apply(text), Ok(vec![expected]), "{text}");
    }
}

#[test]
fn newid_is_new_each_time() {
    let text = "SET user.From = 'Shop'; SET user.EventId = newid(); SET user.To = 'Billing';";
    let edits = apply(text).unwrap();
    assert!(matches!(edits[1], Edit::SetUser(_, Value::Uuid(_))));
    assert_ne!(edits, apply(text).unwrap());
}

#[test]
fn a_value_that_cannot_be_stored_fails_the_action() {
    let error = apply("SET sys.Label = quantity").unwrap_err();
    assert_eq!(error.to_string(), "sys.Label takes a string, and cannot be set to an integer");
    assert_eq!(apply("SET copy = blob"), Err(EvalError::Unreadable));
    assert_eq!(apply(&"SET color=color+color+color;".repeat(MAX_STATEMENTS)), Err(EvalError::StringTooLong));
}
