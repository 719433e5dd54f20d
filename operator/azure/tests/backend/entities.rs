use busway_engine::{Backend, Context, Outcome};
use busway_model::{Change, Entity, EntityId, EntityStatus, Name, NamespaceSettings, Reason, Settings, TimeSpan};
use proptest::{prelude::*, sample::select, strategy::ValueTree, test_runner::TestRunner};
use reqwest::Method;
use serde_json::{Value, json};

use crate::cloud::*;

/// Settings that vary every property, whether or not the tier allows the result.
fn settings(defaults: Settings) -> impl Strategy<Value = Settings> {
    let span =
        |choices: &[&str]| select(choices.iter().map(|text| text.parse::<TimeSpan>().unwrap()).collect::<Vec<_>>());
    let spans = (span(&["30s", "PT60S", "4m30.5s"]), span(&["90m", "14d", "P1Y2M"]), span(&["1h"]), span(&["20s"]));
    let status = select(vec![None, Some(EntityStatus::Active), Some(EntityStatus::Disabled)]);
    let sizes = (select(vec![1024, 3072, 81_920]), select(vec![256, 1024, 102_400]), 1..2000_u32);
    (spans, status, sizes, [prop::bool::weighted(0.25); 12]).prop_map(move |(spans, status, sizes, flags)| Settings {
        lock_duration: spans.0,
        default_message_time_to_live: spans.1,
        auto_delete_on_idle: if flags[0] { spans.2 } else { TimeSpan::MAX },
        duplicate_detection_history_time_window: if flags[1] { spans.3 } else { Settings::DEFAULT_DUPLICATE_WINDOW },
        entity_status: status,
        max_size_in_megabytes: sizes.0,
        max_message_size_in_kilobytes: sizes.1,
        max_delivery_count: sizes.2,
        enable_batched_operations: flags[2],
        requires_duplicate_detection: flags[3],
        enable_partitioning: defaults.enable_partitioning || flags[4],
        enable_express: flags[5],
        requires_session: flags[6],
        dead_lettering_on_message_expiration: flags[7],
        forward_to: flags[8].then(|| Name::new("Audit/All")),
        forward_dead_lettered_messages_to: flags[9].then(|| Name::new("audit/all")),
        support_ordering: flags[10],
        dead_lettering_on_filter_evaluation_exceptions: flags[11],
        client_affinity: None,
    })
}

/// Valid entities, from a fixed seed.
fn generate(runner: &mut TestRunner, id: &EntityId, namespace: &NamespaceSettings) -> impl Iterator<Item = Entity> {
    let plain = Entity::new(id.clone(), namespace);
    let strategy = settings(plain.settings.clone());
    std::iter::repeat_with(move || Entity { settings: strategy.new_tree(runner).unwrap().current(), ..plain.clone() })
        .filter(|entity| entity.check(namespace).is_empty())
}

#[tokio::test]
async fn valid_settings_are_created_updated_and_listed_without_drift_on_every_tier() {
    let mut runner = TestRunner::deterministic();
    for namespace in [BASIC, STANDARD, PREMIUM, NamespaceSettings { partitions: 2, ..PREMIUM }] {
        let mut parents = vec![queue("audit/all")];
        parents.extend((namespace != BASIC).then(|| topic("shop/events")));
        let cloud = Cloud::with(namespace, &parents).await;
        let mut wanted: Vec<Entity> = parents.into_iter().map(|id| cloud.entity(id)).collect();
        for number in 0..8 {
            let ids = [
                queue(&format!("Q/{number}")),
                topic(&format!("T/{number}")),
                subscription("shop/events", &format!("S{number}")),
            ];
            for id in ids.iter().take(if namespace == BASIC { 1 } else { 3 }) {
                let mut entities = generate(&mut runner, id, &namespace);
                let first = entities.next().unwrap();
                let second = entities.find(|second| second.check_change_from(&first).is_ok()).unwrap();
                cloud.converge(&first).await;
                cloud.converge(&second).await;
                wanted.push(second);
            }
        }
        cloud.take_calls();
        let listed = cloud.backend.list(&namespace).await.unwrap();
        assert_eq!(listed.len(), wanted.len());
        for entity in &wanted {
            let found = &listed.iter().find(|found| found.entity.id == entity.id).unwrap().entity;
            assert_eq!(entity.differences(found), [], "{} on {namespace}", entity.id);
            assert!(found.settings.entity_status.is_some());
        }
        assert_eq!(cloud.take_write_names(), [""; 0]);
    }
}

#[tokio::test]
async fn a_basic_queue_is_sent_only_what_the_tier_takes() {
    let cloud = Cloud::with(BASIC, &[]).await;
    cloud.converge(&cloud.entity(queue("payments/eu"))).await;
    let write = cloud.take_writes().remove(0);
    assert!(write.path.ends_with("/queues/payments~eu"), "{}", write.path);
    let properties = json!({
        "lockDuration": "PT1M",
        "maxSizeInMegabytes": 1024,
        "defaultMessageTimeToLive": "P14D",
        "deadLetteringOnMessageExpiration": false,
        "maxDeliveryCount": 10,
        "enableBatchedOperations": true,
        "enablePartitioning": false,
    });
    assert_eq!(write.body, json!({"properties": properties}));
}

#[tokio::test]
async fn a_suspension_made_by_hand_outlives_an_update_even_if_the_engine_has_not_seen_it() {
    let cloud = Cloud::with(STANDARD, &[queue("orders")]).await;
    let seen = cloud.get(&queue("orders")).await;
    cloud.by_hand(Method::PUT, "/queues/orders", json!({"properties": {"status": "ReceiveDisabled"}})).await;
    let mut wanted = cloud.entity(queue("orders"));
    wanted.settings.max_delivery_count = 3;
    let context = Context { found: seen.as_ref(), ..cloud.context() };
    assert_eq!(cloud.backend.apply(&Change::PutEntity(Box::new(wanted)), context).await, Outcome::Done);
    let now = &cloud.by_hand(Method::GET, "/queues/orders", Value::Null).await["properties"];
    assert_eq!((&now["status"], &now["maxDeliveryCount"]), (&json!("ReceiveDisabled"), &json!(3)));
}

#[tokio::test]
async fn a_missing_forwarding_target_or_topic_is_pending() {
    let cloud = Cloud::with(STANDARD, &[]).await;
    let mut forwarder = cloud.entity(queue("orders"));
    forwarder.settings.forward_to = Some(Name::new("later"));
    for entity in [forwarder, cloud.entity(subscription("later", "all"))] {
        let outcome = cloud.put(&entity).await;
        assert!(matches!(outcome, Outcome::Pending { .. }), "{outcome:?}");
    }
}

#[tokio::test]
async fn a_setting_that_the_tier_lacks_is_refused_and_not_dropped() {
    let cloud = Cloud::with(BASIC, &[]).await;
    let mut wanted = cloud.entity(queue("orders"));
    wanted.settings.requires_session = true;
    assert_refused(cloud.put(&wanted).await, Reason::Invalid, "Azure answered 400");
    assert_eq!(cloud.get(&wanted.id).await, None);
}
