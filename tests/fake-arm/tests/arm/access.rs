use fake_arm::model::Response;
use serde_json::{Value, json};

use crate::bench::{Bench, NAMESPACE, assert_refused, names};

const SENDER: &str = "/providers/Microsoft.Authorization/roleDefinitions/69a216fc-b8fb-44d8-bc22-1f3c2cd27a39";
const QUEUE: &str = "/queues/pay~eu";

fn with_queue() -> Bench {
    let mut bench = Bench::of_tier("Standard");
    bench.make(QUEUE, json!({}));
    bench
}

fn guid(number: u8) -> String {
    format!("{number:08}-0000-4000-8000-000000000000")
}

fn assignments(scope: &str, rest: &str) -> String {
    format!("{NAMESPACE}{scope}/providers/Microsoft.Authorization/roleAssignments{rest}api-version=2022-04-01")
}

fn assign(bench: &mut Bench, scope: &str, name: u8, principal: u8, principal_type: Option<&str>) -> Response {
    let properties =
        json!({"roleDefinitionId": SENDER, "principalId": guid(principal), "principalType": principal_type});
    bench.send("PUT", &assignments(scope, &format!("/{}?", guid(name))), json!({"properties": properties}))
}

#[test]
fn keys_change_only_when_regenerated() {
    let mut bench = with_queue();
    let rule = format!("{QUEUE}/authorizationRules/app");
    bench.make(&rule, json!({"rights": ["Send"]}));
    let before = bench.call("POST", &format!("{rule}/ListKeys"), Value::Null).body;
    let ending = format!("SharedAccessKey={};EntityPath=pay/eu", before["primaryKey"].as_str().unwrap());
    assert!(before["primaryConnectionString"].as_str().unwrap().ends_with(&ending));

    bench.make(&rule, json!({"rights": ["Listen"]}));
    bench.make(QUEUE, json!({}));
    let after = bench.call("POST", &format!("{rule}/regenerateKeys"), json!({"keyType": "SecondaryKey"})).body;
    assert_eq!(after["primaryKey"], before["primaryKey"]);
    assert_ne!(after["secondaryKey"], before["secondaryKey"]);
}

#[test]
fn a_namespace_has_room_for_twelve_rules_with_its_root() {
    let mut bench = with_queue();
    let mut add = |number, rights| bench.put(&format!("/AuthorizationRules/app{number}"), json!({"rights": [rights]}));
    assert_refused(add(1, "Manage"), 400, "Manage needs Send and Listen");
    assert!((1..=11).all(|number| add(number, "Send").status == 200));
    assert_refused(add(12, "Send"), 400, "quota of 12");
    assert_eq!(add(11, "Listen").status, 200);
}

#[test]
fn an_assignment_is_unique_by_name_and_by_what_it_grants() {
    let mut bench = with_queue();
    assert_eq!(assign(&mut bench, QUEUE, 1, 9, Some("User")).status, 201);
    assert_eq!(assign(&mut bench, QUEUE, 1, 9, Some("User")).status, 201);
    assert_refused(assign(&mut bench, QUEUE, 2, 9, Some("User")), 409, "RoleAssignmentExists");
    assert_refused(assign(&mut bench, QUEUE, 1, 8, Some("User")), 400, "RoleAssignmentUpdateNotPermitted");
    assert_refused(assign(&mut bench, "/queues/absent", 3, 9, Some("User")), 404, "ResourceNotFound");

    bench.delete(QUEUE);
    let url = assignments(QUEUE, &format!("/{}?", guid(1)));
    assert_eq!(bench.send("DELETE", &url, Value::Null).body["properties"]["principalId"], guid(9));
    assert_refused(bench.send("GET", &url, Value::Null), 404, "RoleAssignmentNotFound");
}

#[test]
fn a_principal_without_a_type_takes_a_while_to_be_found() {
    let mut bench = with_queue();
    assert_refused(assign(&mut bench, QUEUE, 1, 9, None), 400, "PrincipalNotFound");
    bench.wait(2);
    assert_eq!(assign(&mut bench, QUEUE, 1, 9, None).body["properties"]["principalType"], "ServicePrincipal");
}

#[test]
fn a_list_includes_what_the_scope_inherits() {
    let mut bench = with_queue();
    assign(&mut bench, "", 1, 8, Some("Group"));
    assign(&mut bench, QUEUE, 2, 9, Some("User"));
    let mut list = |scope, query: &str| bench.send("GET", &assignments(scope, query), Value::Null);
    assert_eq!(names(&list(QUEUE, "?$filter=atScope()&")), [guid(1), guid(2)]);
    assert_eq!(names(&list("", "?$filter=atScope()&")), [guid(1)]);
    assert_eq!(names(&list("", &format!("?$filter=principalId+eq+'{}'&", guid(9)))), [guid(2)]);
}
