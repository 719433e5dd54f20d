use busway_model::{
    Change, Entity, EntityId, EntityStatus, Filter, NamespaceSettings, Reason, Role, Rule, Scope, Snapshot, Tier,
    TimeSpan,
};

use crate::harness::*;

fn snapshot(bus: &Bus) -> Snapshot {
    serde_json::from_str(&bus.http("GET /busway/v1/snapshot", ADMIN_TOKEN, "").1).unwrap()
}

fn delete(bus: &Bus, id: EntityId, only_if_empty: bool) -> Result<(), Reason> {
    bus.change(Change::DeleteEntity { id, only_if_empty }).map_err(|refusal| refusal.reason)
}

#[tokio::test(flavor = "multi_thread")]
async fn everything_but_health_needs_the_admin_token() {
    let bus = Bus::start().await;
    for request in [
        "GET /busway/v1/snapshot",
        "POST /busway/v1/changes",
        "POST /busway/v1/entity",
        "POST /busway/v1/grant",
        "GET /busway/v1/grants",
    ] {
        for token in ["", "admin", "admin-tokem", "admin-token2"] {
            assert_eq!(bus.http(request, token, "").0, 401, "{request} with {token:?}");
        }
    }
    assert_eq!(bus.http("GET /healthz", "", "").0, 200);
    assert_eq!(bus.http("POST /busway/v1/changes", ADMIN_TOKEN, "{").0, 400);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_refused_change_names_its_reason_and_changes_nothing() {
    let bus = Bus::start().await;
    bus.put(topic("t"), |_| {}).unwrap();
    let before = snapshot(&bus);
    let bad_rule = Rule { filter: Filter::Sql("total >".into()), ..Rule::match_all() };
    let own_window = |entity: &mut Entity| entity.settings.duplicate_detection_history_time_window = TimeSpan::days(1);
    for (result, reason) in [
        (bus.put(subscription("t", "s"), own_window), Reason::Unsupported),
        (bus.put(queue("q"), |queue| queue.settings.max_message_size_in_kilobytes = 1024), Reason::TierLimit),
        (bus.put(queue("$cbs"), |_| {}), Reason::Invalid),
        (bus.put(topic("Q"), |_| {}), Reason::NameConflict),
        (bus.put(subscription("absent", "s"), |_| {}), Reason::Waiting),
        (bus.put(subscription("t", "s"), |subscription| subscription.rules = Some(vec![bad_rule])), Reason::Invalid),
        (bus.change(Change::PutNamespace(NamespaceSettings::of(Tier::Premium))), Reason::Immutable),
        (bus.change(Change::PutNamespace(NamespaceSettings::of(Tier::Basic))), Reason::TierLimit),
        (bus.change(Change::DeleteNamespace { only_if_empty: true }), Reason::InUse),
    ] {
        assert_eq!(result.map_err(|refusal| refusal.reason), Err(reason));
    }
    assert_eq!(snapshot(&bus), before);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_tier_is_not_lowered_under_an_entity_that_needs_it() {
    let bus = Bus::start().await;
    let to_basic = || bus.change(Change::PutNamespace(NamespaceSettings::of(Tier::Basic)));
    let fortnight = |queue: &mut Entity| queue.settings.default_message_time_to_live = TimeSpan::days(14);
    assert_mentions(&to_basic().unwrap_err().message, &["queue \"q\"", "defaultMessageTimeToLive"]);
    bus.put(queue("q"), fortnight).unwrap();
    bus.put(queue("s"), |queue| {
        fortnight(queue);
        queue.settings.requires_session = true;
    })
    .unwrap();
    assert_mentions(&to_basic().unwrap_err().message, &["queue \"s\"", "requiresSession"]);
    bus.change(Change::DeleteEntity { id: queue("s"), only_if_empty: true }).unwrap();
    to_basic().unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn an_update_keeps_messages_and_what_it_leaves_unset() {
    let bus = Bus::start().await;
    let (id, rules) = (subscription("t", "s"), vec![Rule { filter: Filter::Sql("2 > 1".into()), ..Rule::match_all() }]);
    bus.put(topic("t"), |_| {}).unwrap();
    let created = bus.put(id.clone(), |subscription| {
        subscription.rules = Some(rules.clone());
        subscription.settings.entity_status = Some(EntityStatus::ReceiveDisabled);
    });
    created.unwrap();
    bus.client().await.send("t", &["kept"]).await;
    bus.put(id.clone(), |subscription| (subscription.rules, subscription.settings.max_delivery_count) = (None, 3))
        .unwrap();
    let found = bus.entity(&id).unwrap();
    assert_eq!(
        (found.counts.active, found.entity.rules, found.entity.settings.max_delivery_count),
        (1, Some(rules), 3)
    );
    assert_eq!(found.entity.settings.entity_status, Some(EntityStatus::ReceiveDisabled));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_conditional_deletion_waits_for_locked_and_dead_lettered_messages_and_subscriptions() {
    let bus = Bus::start().await;
    let mut client = bus.client().await;
    client.send("q", &["held"]).await;
    let mut receiver = client.receiver("q").await.unwrap();
    let message = receive(&mut receiver).await;
    assert_eq!(delete(&bus, queue("q"), true), Err(Reason::NotEmpty));
    receiver.reject(&message, None).await.unwrap();
    receiver.close().await.unwrap();
    assert_eq!((bus.counts(&queue("q")), delete(&bus, queue("q"), true)), ((0, 1), Err(Reason::NotEmpty)));
    client.take("q/$DeadLetterQueue", 1).await;

    bus.put(topic("t"), |_| {}).unwrap();
    bus.put(subscription("t", "s"), |_| {}).unwrap();
    assert_eq!(delete(&bus, topic("t"), true), Err(Reason::InUse));
    for id in [queue("q"), queue("q"), subscription("t", "s"), topic("t")] {
        assert_eq!(delete(&bus, id, true), Ok(()));
    }
    bus.change(Change::DeleteNamespace { only_if_empty: true }).unwrap();
    assert_eq!((snapshot(&bus), bus.grant(&key_id(&Scope::Namespace, "root"))), (Snapshot::default(), None));
}

#[tokio::test(flavor = "multi_thread")]
async fn deleting_an_entity_takes_its_links_keys_and_messages() {
    let bus = Bus::start().await;
    let scope = Scope::Entity(queue("q"));
    bus.key(&scope, "key", &[Role::Sender]);
    let mut client = bus.client().await;
    client.send("q", &["gone"]).await;
    let mut receiver = client.receiver("q").await.unwrap();
    delete(&bus, queue("q"), false).unwrap();
    bus.put(queue("q"), |_| {}).unwrap();
    assert_mentions(&closing_error(&mut receiver).await, &["NotFound"]);
    assert_eq!((bus.grant(&key_id(&scope, "key")), bus.counts(&queue("q"))), (None, (0, 0)));
}
