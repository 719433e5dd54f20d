use busway_model::{Change, Role, Scope};

use crate::harness::*;
use crate::wire::sas_token;

const REFUSED: &[&str] = &["UnauthorizedAccess"];

async fn client_with(bus: &Bus, resource: &str, key: &str, valid_seconds: i64) -> Client {
    let mut client = bus.stranger().await;
    assert_eq!(client.put_token(resource, &sas_token(resource, "key", key, valid_seconds)).await, 202);
    client
}

#[tokio::test(flavor = "multi_thread")]
async fn a_stranger_gets_no_link_and_cannot_tell_what_exists() {
    let bus = Bus::start().await;
    let mut client = bus.stranger().await;
    for address in ["q", "absent", "q/$management"] {
        assert_mentions(&client.sender(address).await.unwrap_err(), REFUSED);
        assert_mentions(&client.receiver(address).await.unwrap_err(), REFUSED);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn wrong_expired_and_misaddressed_tokens_are_refused() {
    let bus = Bus::start().await;
    let key = bus.key(&Scope::Namespace, "key", &[Role::Owner]);
    let mut client = bus.stranger().await;
    for token in [
        sas_token("q", "key", "wrong", 600),
        sas_token("q", "other", &key, 600),
        sas_token("q", "key", &key, -1),
        sas_token("elsewhere", "key", &key, 600),
        sas_token("q/$DeadLetterQueue", "key", &key, 600),
        sas_token("q", "key", &key, 600).replace("&se=", "&se=9"),
        "SharedAccessSignature sr=q".into(),
        "e30.e30.e30".into(),
    ] {
        assert_eq!(client.put_token("q", &token).await, 401, "{token}");
    }
    assert_mentions(&client.sender("q").await.unwrap_err(), REFUSED);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_sender_cannot_read_and_a_receiver_cannot_send() {
    let bus = Bus::start().await;
    let mut sender = client_with(&bus, "q", &bus.key(&Scope::Entity(queue("q")), "key", &[Role::Sender]), 600).await;
    sender.send("q", &["one"]).await;
    assert_mentions(&sender.receiver("q").await.unwrap_err(), REFUSED);
    assert_eq!(sender.manage("q", "peek-message", &[]).await.0, 401);

    // The namespace's key has the same name, and is another key.
    let mut receiver = client_with(&bus, "q", &bus.key(&Scope::Namespace, "key", &[Role::Receiver]), 600).await;
    assert_mentions(&receiver.sender("q").await.unwrap_err(), REFUSED);
    assert_eq!(text(&receiver.take("q", 1).await[0]), "one");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_key_covers_its_entitys_parts_but_not_a_longer_name() {
    let bus = Bus::start().await;
    for id in [topic("a"), subscription("a", "s"), queue("a/b")] {
        bus.put(id, |_| {}).unwrap();
    }
    let key = bus.key(&Scope::Entity(topic("a")), "key", &[Role::Owner]);
    let mut client = client_with(&bus, "a", &key, 600).await;
    client.receiver("a/Subscriptions/s/$DeadLetterQueue").await.unwrap().close().await.unwrap();
    for (audience, resource) in [("a/b", "a/b"), ("a/b", "a"), ("a~b", "a"), ("a/b", "")] {
        assert_eq!(client.put_token(audience, &sas_token(resource, "key", &key, 600)).await, 401);
    }
    for address in ["a/b", "a~b", "a/../q", "a/Subscriptions/../../q"] {
        assert_mentions(&client.receiver(address).await.unwrap_err(), REFUSED);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn narrowing_a_key_closes_only_the_links_that_lose_their_right() {
    let bus = Bus::start().await;
    let key = bus.key(&Scope::Namespace, "key", &[Role::Sender, Role::Receiver]);
    let mut client = client_with(&bus, "q", &key, 600).await;
    let (mut sender, mut receiver) = (client.sender("q").await.unwrap(), client.receiver("q").await.unwrap());
    assert_eq!(bus.key(&Scope::Namespace, "key", &[Role::Sender]), key);
    assert_mentions(&closing_error(&mut receiver).await, REFUSED);
    assert!(sender.send("still").await.unwrap().is_accepted());
}

#[tokio::test(flavor = "multi_thread")]
async fn deleting_a_key_closes_its_links_even_if_the_name_comes_back() {
    let bus = Bus::start().await;
    let key = bus.key(&Scope::Namespace, "key", &[Role::Owner]);
    let mut client = client_with(&bus, "q", &key, 600).await;
    let mut receiver = client.receiver("q").await.unwrap();
    bus.change(Change::DeleteGrant(key_id(&Scope::Namespace, "key"))).unwrap();
    assert_ne!(bus.key(&Scope::Namespace, "key", &[Role::Owner]), key);
    assert_mentions(&closing_error(&mut receiver).await, REFUSED);
    assert_mentions(&client.sender("q").await.unwrap_err(), REFUSED);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_link_ends_with_its_token_unless_that_is_renewed() {
    let bus = Bus::start().await;
    let key = bus.key(&Scope::Namespace, "key", &[Role::Owner]);
    let mut renewing = client_with(&bus, "q", &key, 4).await;
    let mut sender = renewing.sender("q").await.unwrap();
    assert_eq!(renewing.put_token("q", &sas_token("q", "key", &key, 600)).await, 202);
    let mut lapsing = client_with(&bus, "q", &key, 4).await;
    assert_mentions(&closing_error(&mut lapsing.receiver("q").await.unwrap()).await, REFUSED);
    assert!(sender.send("still").await.unwrap().is_accepted());
}
