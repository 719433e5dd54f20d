//! Seeded property tests, against plain and slow statements of the same rules.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

/// A condition's text, with its truth as 0, 1 (unknown) or 2: AND is then the minimum and OR the maximum.
fn conditions() -> impl Strategy<Value = (String, u8)> {
    let leaves = [("quantity < 0", 0), ("missing = 1", 1), ("color = 'blue'", 2)];
    let leaf = prop::sample::select(leaves.to_vec()).prop_map(|(text, truth)| (text.to_owned(), truth));
    leaf.prop_recursive(3, 16, 3, |inner| {
        prop_oneof![
            inner.clone().prop_map(|(text, truth)| (format!("NOT {text}"), 2 - truth)),
            [inner.clone(), inner.clone(), inner].prop_map(|[first, second, third]| {
                (format!("({} OR {} AND {})", first.0, second.0, third.0), first.1.max(second.1.min(third.1)))
            }),
        ]
    })
}

fn like_by_backtracking(pattern: &[char], text: &[char]) -> bool {
    match pattern {
        [] => text.is_empty(),
        ['%', rest @ ..] => (0..=text.len()).any(|taken| like_by_backtracking(rest, &text[taken..])),
        ['_', rest @ ..] => !text.is_empty() && like_by_backtracking(rest, &text[1..]),
        ['!', literal, rest @ ..] | [literal, rest @ ..] => {
            text.first() == Some(literal) && like_by_backtracking(rest, &text[1..])
        }
    }
}

fn token_soup() -> impl Strategy<Value = String> {
    let tokens = "( ) , ; . = <> < + - * / % NOT AND OR IS NULL IN LIKE ESCAPE EXISTS SET REMOVE p( newid() sys. \
        color quantity blob placed 0 1e 1.5 9223372036854775807 'a%' ' [ \" @ é \u{1b} \u{2028}";
    let token = (prop::sample::select(tokens.split(' ').collect::<Vec<_>>()), prop::sample::select(vec!["", " "]));
    prop::collection::vec(token, 0..8).prop_map(|tokens| tokens.into_iter().flat_map(<[_; 2]>::from).collect())
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 2000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn logic_is_three_valued((text, expected) in conditions()) {
        prop_assert_eq!(truth(&text, &order()), Ok([Some(false), None, Some(true)][usize::from(expected)]));
    }

    #[test]
    fn like_agrees_with_backtracking(pattern in "([aé%_]|![%_!]){0,6}", text in "[aaéé%!]{0,6}") {
        let expected = like_by_backtracking(&pattern.chars().collect::<Vec<_>>(), &text.chars().collect::<Vec<_>>());
        prop_assert_eq!(truth(&format!("'{text}' LIKE '{pattern}' ESCAPE '!'"), &order()), Ok(Some(expected)));
    }

    #[test]
    fn any_name_and_string_survive_quoting(name in r#"[\]\["'a-c .\n€]{1,8}"#, value in r#"[\]\["'a-c \\\n€]{0,8}"#) {
        let text = format!("SET [{}] = '{}'", name.replace(']', "]]"), value.replace('\'', "''"));
        let edits = SqlAction::parse(&text).unwrap().apply(&Message::default());
        prop_assert_eq!(edits, Ok(vec![Edit::SetUser(name, Value::String(value.into()))]));
    }

    #[test]
    fn a_time_span_survives_being_text(millis in 0..1_000_000_000_000_i64) {
        let span = Value::TimeSpan(millis);
        prop_assert_eq!(Value::String(span.as_text().unwrap()).converted_like(&span), Some(span.clone()));
    }

    #[test]
    fn any_text_runs_or_is_refused_in_one_printable_line(start in "(|quantity = |SET a = )", soup in token_soup()) {
        let text = start + &soup;
        let filter = SqlFilter::parse(&text).map(|filter| drop(filter.matches(&order())));
        let action = SqlAction::parse(&text).map(|action| drop(action.apply(&order())));
        prop_assert!(filter.is_err() || action.is_err());
        for error in [filter.err(), action.err()].into_iter().flatten() {
            prop_assert!((1..=text.chars().count() + 1).contains(&error.position()));
            let unprintable = |character: char| character.is_control() || character == '\u{2028}';
            prop_assert!(!error.to_string().contains(unprintable));
        }
    }
}
