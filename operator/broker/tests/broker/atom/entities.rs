use busway_model::{Change, Name, NamespaceSettings, Tier, TimeSpan};

use super::*;

#[tokio::test(flavor = "multi_thread")]
async fn each_outcome_has_the_status_that_the_sdks_expect() {
    let (_bus, admin) = start().await;
    admin.create("Q", "Queue", "").refused(409, &["already exists"]);
    admin.create("q", "Topic", "").refused(409, &["queue \"q\""]);
    admin.create("t/subscriptions/S", "Subscription", "").refused(409, &["already exists"]);
    admin.create("q/Subscriptions/s", "Subscription", "").refused(404, &["topic \"q\""]);
    admin.create("new", "Subscription", "").refused(400, &["QueueDescription"]);
    admin.create("a%20b", "Queue", "").refused(400, &["holds ' '"]);
    admin.create("", "Queue", "").refused(400, &["names nothing"]);
    admin.update("absent", "Queue", "").refused(404, &["could not be found"]);
    admin.update("q", "Topic", "").refused(404, &["topic \"q\""]);
    admin.update("q", "Queue", &field("RequiresSession", true)).refused(400, &["RequiresSession", "cannot change"]);
    admin.update("q", "Queue", &field("LockDuration", "PT6M")).refused(400, &["LockDuration is PT6M", "PT5M"]);
    admin.update("q", "Queue", &field("MaxMessageSizeInKilobytes", 1024)).refused(400, &["Premium"]);
    admin.update("q", "Queue", &field("IsAnonymousAccessible", true)).refused(400, &["IsAnonymousAccessible"]);
    admin.get("t/Subscriptions/absent").refused(404, &["could not be found"]);
    admin.get("absent/Subscriptions").refused(404, &["could not be found"]);
    admin.delete("t/Subscriptions").refused(400, &["DELETE"]);
    admin.delete("t").expect(200);
    admin.delete("t").refused(404, &["could not be found"]);
    for missing in ["t", "$nservicebus-verification-queue"] {
        assert_eq!(admin.get(missing).expect(200).one("title"), "Publicly Listed Services");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_tier_limits_what_applications_make() {
    let bus = Bus::start().await;
    let admin = Admin::of(&bus);
    assert_eq!(admin.get("$namespaceinfo").one("MessagingSKU"), "Standard");
    bus.change(Change::DeleteEntity { id: queue("q"), only_if_empty: true }).unwrap();
    bus.change(Change::PutNamespace(NamespaceSettings::of(Tier::Basic))).unwrap();
    let info = admin.get("$namespaceinfo");
    assert_eq!([info.one("MessagingSKU"), info.one("Name")], ["Basic", "shop"]);
    assert!(info.one("CreatedTime").parse::<jiff::Timestamp>().unwrap().as_second() > 1_700_000_000);
    admin.create("t", "Topic", "").refused(400, &["Basic tier has no topics"]);
    assert_eq!(admin.create("new", "Queue", "").expect(201).one("DefaultMessageTimeToLive"), "P14D");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_description_that_is_sent_back_changes_nothing() {
    let (bus, admin) = start().await;
    let fields = field("EnablePartitioning", true) + &field("MaxSizeInMegabytes", 2048) + &field("ForwardTo", "t");
    let created = admin.create("Fault--Shop%2FOrder--", "Queue", &fields).expect(201);
    assert_eq!([created.one("MaxSizeInMegabytes"), created.one("ForwardTo")], ["32768", "sb://shop.test/t"]);
    for (path, id) in [
        ("Fault--Shop/Order--", queue("Fault--Shop/Order--")),
        ("t", topic("t")),
        ("t/Subscriptions/s", subscription("t", "s")),
    ] {
        let before = bus.entity(&id).unwrap();
        // Python has only microseconds.
        let read = admin.get(path).body.replace("5.4775807S", "5.477539S");
        admin.call(&format!("PUT /{path}"), &[UPDATE], read).expect(200);
        assert_eq!(bus.entity(&id).unwrap(), before);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn an_update_resets_what_it_leaves_out_but_a_manifest_keeps_the_metadata() {
    let (bus, admin) = start().await;
    admin.update("q", "Queue", &field("AutoDeleteOnIdle", "PT1H")).expect(200);
    let updated = admin.update("q", "Queue", &field("UserMetadata", "team shop")).expect(200);
    assert_eq!(updated.one("AutoDeleteOnIdle"), TimeSpan::MAX.to_string());
    bus.put(queue("q"), |queue| queue.settings.max_delivery_count = 3).unwrap();
    let bus = bus.restart(|_| {}).await;
    let found = Admin::of(&bus).get("q");
    assert_eq!([found.one("UserMetadata"), found.one("MaxDeliveryCount")], ["team shop", "3"]);
    assert_eq!(found.one("CreatedAt"), updated.one("CreatedAt"));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_forward_names_a_queue_or_topic_that_exists() {
    let (bus, admin) = start().await;
    let forward = |target| admin.update("q", "Queue", &field("ForwardTo", target));
    forward("absent").refused(400, &["SubCode=40400", "ForwardTo names \"absent\""]);
    forward("sb://shop.test/t/Subscriptions/s").refused(400, &["give a queue or a topic"]);
    forward("https://another-name:5671/T").expect(200);
    assert_eq!(bus.entity(&queue("q")).unwrap().entity.settings.forward_to, Some(Name::new("t")));
}

#[tokio::test(flavor = "multi_thread")]
async fn counts_and_sizes_follow_the_messages() {
    let (bus, admin) = start().await;
    let mut client = bus.client().await;
    client.send("t", &["a", "b", "c"]).await;
    let mut receiver = client.receiver("t/Subscriptions/s").await.unwrap();
    let message = receive(&mut receiver).await;
    receiver.reject(&message, None).await.unwrap();
    receiver.close().await.unwrap();
    let found = admin.get("t/Subscriptions/s");
    assert_eq!(
        ["MessageCount", "ActiveMessageCount", "DeadLetterMessageCount"].map(|name| found.one(name)),
        ["3", "2", "1"]
    );
    let found = admin.get("t?api-version=2024-05");
    assert_eq!(
        ["ActiveMessageCount", "SubscriptionCount", "SqlFilterCount"].map(|name| found.one(name)),
        ["0", "1", "1"]
    );
    assert!(found.one("SizeInBytes").parse::<u64>().unwrap() >= 3 * 64);
    let oldest = admin.get("t?api-version=2017-04");
    assert!(oldest.all("SqlFilterCount").is_empty() && oldest.all("MaxMessageSizeInKilobytes").is_empty());
}

#[tokio::test(flavor = "multi_thread")]
async fn lists_are_sorted_and_link_to_their_next_page() {
    let (_bus, admin) = start().await;
    for name in ["d", "B", "a/x", "c"] {
        admin.create(name, "Queue", "").expect(201);
    }
    admin.create("u", "Topic", "").expect(201);
    admin.create("u/Subscriptions/other", "Subscription", "").expect(201);
    let (mut next, mut pages) = (Some("$Resources/Queues?$top=2".to_owned()), Vec::new());
    while let Some(path) = next {
        let page = admin.get(&path).expect(200);
        pages.push(page.all("title")[1..].join(" "));
        let link = |node: roxmltree::Node<'_, '_>| {
            let path = node.attribute("href")?.strip_prefix("https://shop.test/")?;
            (node.attribute("rel") == Some("next")).then(|| path.to_owned())
        };
        next = page.each("link", link).pop();
    }
    assert_eq!(pages, ["a/x B", "c d", "q"]);
    assert_eq!(admin.get("$resources/topics").all("title"), ["Topics", "t", "u"]);
    assert_eq!(admin.get("t/subscriptions/").all("title"), ["Subscriptions", "s"]);
    admin.get("$Resources/Queues?$skip=-1").refused(400, &["$skip"]);
}
