use serde_json::json;

use crate::bench::{Bench, FOREVER, NAMESPACE, assert_refused, names};

const SUBSCRIPTION: &str = "/topics/orders/subscriptions/billing";

fn with_subscription() -> Bench {
    let mut bench = Bench::of_tier("Standard");
    bench.make("/topics/orders", json!({}));
    bench.make(SUBSCRIPTION, json!({}));
    bench
}

#[test]
fn defaults_depend_on_the_tier() {
    for (tier, time_to_live, kilobytes) in
        [("Basic", "P14D", 256), ("Standard", FOREVER, 256), ("Premium", FOREVER, 1024)]
    {
        let queue = Bench::of_tier(tier).make("/queues/jobs", json!({}));
        assert_eq!(queue["defaultMessageTimeToLive"], time_to_live);
        assert_eq!(queue["maxMessageSizeInKilobytes"], kilobytes);
    }
}

#[test]
fn only_the_answer_to_a_change_has_times_without_a_zone() {
    let mut bench = Bench::of_tier("Standard");
    assert_eq!(bench.make("/queues/jobs", json!({}))["accessedAt"], "0001-01-01T00:00:00");
    assert_eq!(bench.make("/queues/jobs", json!({})), bench.read("/queues/jobs"));
    assert_eq!(bench.make("/queues/jobs", json!({"maxDeliveryCount": 3}))["createdAt"], "0001-01-01T00:00:00");
    assert_eq!(bench.read("/queues/jobs")["accessedAt"], "0001-01-01T00:00:00Z");
    assert_eq!(bench.read("/queues/jobs")["createdAt"], "1970-01-01T00:00:02.000Z");
}

#[test]
fn an_update_resets_what_it_omits_and_cannot_change_the_immutable() {
    let mut bench = Bench::of_tier("Standard");
    let queue = bench.make("/queues/jobs", json!({"lockDuration": "PT90S", "requiresSession": true}));
    assert_eq!(queue["lockDuration"], "PT1M30S");
    assert_refused(bench.put("/queues/jobs", json!({})), 400, "'requiresSession' of an existing Queue");
    assert_eq!(bench.read("/queues/jobs")["lockDuration"], "PT1M30S");
    assert_eq!(bench.make("/queues/jobs", json!({"requiresSession": true}))["lockDuration"], "PT1M");
}

#[test]
fn an_update_on_basic_must_give_the_time_to_live() {
    let mut bench = Bench::of_tier("Basic");
    bench.make("/queues/jobs", json!({}));
    assert_refused(bench.put("/queues/jobs", json!({})), 400, "defaultMessageTimeToLive");
    bench.make("/queues/jobs", json!({"defaultMessageTimeToLive": "P14D"}));
}

#[test]
fn a_partitioned_size_comes_back_times_sixteen() {
    let mut bench = Bench::of_tier("Standard");
    let mut resize = |size| bench.put("/queues/jobs", json!({"enablePartitioning": true, "maxSizeInMegabytes": size}));
    assert_refused(resize(32768), 400, "maxSizeInMegabytes");
    for (sent, returned) in [(2048, 32768), (32768, 32768), (5120, 81920)] {
        assert_eq!(resize(sent).body["properties"]["maxSizeInMegabytes"], returned);
    }
    assert_refused(resize(81920), 400, "maxSizeInMegabytes");
}

#[test]
fn a_value_outside_its_range_or_tier_is_refused_by_name() {
    for (tier, name, value) in [
        ("Basic", "requiresSession", json!(true)),
        ("Basic", "requiresDuplicateDetection", json!(true)),
        ("Basic", "autoDeleteOnIdle", json!(FOREVER)),
        ("Basic", "duplicateDetectionHistoryTimeWindow", json!("PT10M")),
        ("Basic", "defaultMessageTimeToLive", json!("P14DT1S")),
        ("Basic", "forwardTo", json!("other")),
        ("Standard", "maxMessageSizeInKilobytes", json!(1024)),
        ("Standard", "maxSizeInMegabytes", json!(10240)),
        ("Standard", "lockDuration", json!("PT5M1S")),
        ("Standard", "lockDuration", json!("30s")),
        ("Standard", "autoDeleteOnIdle", json!("PT4M")),
        ("Standard", "maxDeliveryCount", json!(0)),
        ("Standard", "maxDeliveryCount", json!("3")),
        ("Standard", "status", json!("Paused")),
        ("Standard", "supportOrdering", json!(true)),
        ("Premium", "enableExpress", json!(true)),
        ("Premium", "enablePartitioning", json!(true)),
    ] {
        let mut bench = Bench::of_tier(tier);
        assert_refused(bench.put("/queues/jobs", json!({name: value})), 400, name);
        assert_refused(bench.get("/queues/jobs"), 404, "EntityNotFound");
    }
    assert_refused(Bench::of_tier("Basic").put("/topics/orders", json!({})), 400, "'Basic' tier");
}

#[test]
fn names_ignore_case_and_are_shared_by_queues_and_topics() {
    let mut bench = Bench::of_tier("Standard");
    assert_eq!(bench.put("/queues/Payments~EU", json!({})).body["name"], "Payments~EU");
    assert_eq!(bench.get("/QUEUES/payments%7Eeu").status, 200);
    assert_eq!(names(&bench.get("/queues")), ["payments~eu"]);
    assert_refused(bench.put("/topics/payments~eu", json!({})), 409, "already exists");
    assert_eq!(bench.delete("/topics/payments~eu").status, 204);
    assert_eq!(bench.delete("/queues/payments~eu").status, 200);
    for name in ["a%2Fb", "-a", "a.", "a%20b", &"a".repeat(261)] {
        assert_refused(bench.put(&format!("/queues/{name}"), json!({})), 400, "is invalid");
    }
}

#[test]
fn forwarding_needs_its_target_and_ends_idle_deletion() {
    let mut bench = with_subscription();
    let forward = json!({"forwardTo": "Audit/EU", "autoDeleteOnIdle": "P1D"});
    assert_refused(bench.put(SUBSCRIPTION, forward.clone()), 400, "SubCode=40400");
    bench.make("/queues/audit~eu", json!({}));
    let subscription = bench.make(SUBSCRIPTION, forward);
    assert_eq!((&subscription["forwardTo"], &subscription["autoDeleteOnIdle"]), (&json!("Audit/EU"), &json!(FOREVER)));
    assert_refused(
        bench.put("/queues/jobs", json!({"forwardTo": "orders", "requiresSession": true})),
        400,
        "forwardTo",
    );
}

#[test]
fn the_default_rule_goes_with_the_first_put_and_never_returns() {
    let mut bench = with_subscription();
    let rules = format!("{SUBSCRIPTION}/rules");
    assert_eq!(bench.read(&format!("{rules}/%24Default"))["sqlFilter"]["sqlExpression"], "1=1");
    bench.make(&format!("{rules}/large"), json!({"sqlFilter": {"sqlExpression": "total > 100"}}));
    assert_eq!(names(&bench.get(&rules)), ["large"]);
    bench.delete(&format!("{rules}/large"));
    bench.make(SUBSCRIPTION, json!({}));
    bench.make(&format!("{rules}/$Default"), json!({}));
    assert_refused(bench.get(&format!("{rules}/$Default")), 404, "SubscriptionNotFound");
}

#[test]
fn the_filter_type_alone_selects_the_filter() {
    let mut bench = with_subscription();
    let rule = format!("{SUBSCRIPTION}/rules/eu");
    let mut sent = json!({"correlationFilter": {"label": "created", "requiresPreprocessing": true}});
    assert_eq!(bench.make(&rule, sent.clone())["sqlFilter"]["sqlExpression"], "1=1");
    sent["filterType"] = "CorrelationFilter".into();
    assert_eq!(bench.make(&rule, sent)["correlationFilter"], json!({"label": "created"}));
    assert_refused(bench.put(&rule, json!({"filterType": "CorrelationFilter"})), 400, "at least one");
    assert_refused(bench.put(&rule, json!({"action": {"sqlExpression": "x".repeat(1025)}})), 400, "1024");
}

#[test]
fn a_topic_takes_its_subscriptions_with_it() {
    let mut bench = with_subscription();
    assert_eq!(bench.read("/topics/orders")["subscriptionCount"], 1);
    bench.delete("/topics/orders");
    assert_refused(bench.get(SUBSCRIPTION), 404, "ParentResourceNotFound");
    bench.make("/topics/orders", json!({}));
    assert_refused(bench.get(SUBSCRIPTION), 404, "SubscriptionNotFound");
}

#[test]
fn message_counts_survive_an_update() {
    let mut bench = with_subscription();
    let id = format!("{NAMESPACE}{SUBSCRIPTION}");
    let counts = br#"{"activeMessageCount": 2, "deadLetterMessageCount": 1}"#;
    assert_eq!(bench.arm.set_counts(bench.now, &id, counts).status, 200);
    assert_eq!(bench.make(SUBSCRIPTION, json!({"countDetails": {}}))["messageCount"], 3);
    assert_refused(bench.arm.set_counts(bench.now, &id, br#"{"active": 1}"#), 400, "activeMessageCount");
    assert_refused(bench.arm.set_counts(bench.now, NAMESPACE, counts), 404, "EntityNotFound");
}
