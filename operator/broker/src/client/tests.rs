#[path = "../../tests/broker/wire.rs"]
mod wire;

use std::{io::BufRead, sync::Arc, time::Duration};

use busway_model::{Change, Entity, EntityId, Grant, GrantId, Name, NamespaceSettings, Principal, Role, Scope, Tier};

use crate::listener::{self, Services};
use crate::namespace::Namespace;
use crate::shared::Shared;
use crate::store::{Journal, MemoryStore};
use wire::{ACCEPTED, DISPOSITION, TRANSFER, Wire};

fn hears_nothing(wire: &mut Wire) -> bool {
    wire.flush();
    let set_timeout =
        |wire: &Wire, millis| wire.stream.get_ref().set_read_timeout(Some(Duration::from_millis(millis))).unwrap();
    set_timeout(wire, 300);
    let is_silent = wire.stream.fill_buf().is_err();
    set_timeout(wire, 60_000);
    is_silent
}

#[tokio::test(flavor = "multi_thread")]
async fn nothing_is_answered_or_delivered_before_it_is_synced() {
    let store = Arc::new(MemoryStore::default());
    let mut namespace = Namespace::load(Journal::open(store.clone()).unwrap()).unwrap();
    let settings = NamespaceSettings::of(Tier::Standard);
    let id = GrantId { scope: Scope::Namespace, principal: Principal::Key(Name::new("key")) };
    namespace.apply(Change::PutNamespace(settings)).unwrap();
    namespace.apply(Change::PutEntity(Box::new(Entity::new(EntityId::Queue(Name::new("q")), &settings)))).unwrap();
    let roles = [Role::Owner].into_iter().collect();
    namespace.apply(Change::PutGrant(Grant { id: id.clone(), roles, principal_type: None })).unwrap();
    let token = wire::sas_token("q", "key", namespace.observe_grant(&id).unwrap().key.unwrap().expose(), 600);
    let (shared, _committer) = Shared::start(namespace).unwrap();
    let (address, socket) = listener::bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let (_stop, stopped) = tokio::sync::watch::channel(());
    let services = Services { shared, admin: axum::Router::new(), tls: None, plaintext: true };
    tokio::spawn(listener::serve(socket, Arc::new(services), stopped));

    let [mut sender, mut receiver] =
        [false, true].map(|receives| Wire::connect(address, &token, "q").attach("q", receives));
    sender.expect(wire::FLOW);
    receiver.credit(1, false);
    let gate = store.gate.lock();
    sender.send(&wire::data_message(b"one"));
    assert!(hears_nothing(&mut sender) && hears_nothing(&mut receiver));
    drop(gate);
    assert_eq!(sender.expect(DISPOSITION).outcome(), (ACCEPTED, None));

    let delivery = receiver.expect(TRANSFER).number(1);
    let gate = store.gate.lock();
    receiver.dispose(delivery, ACCEPTED, |_| {});
    assert!(hears_nothing(&mut receiver));
    drop(gate);
    assert_eq!(receiver.expect(DISPOSITION).outcome(), (ACCEPTED, None));
}
