//! The namespace on a store in memory, with a clock and commits that move only when told to.

mod features;
mod forwarding;
mod model;
mod reference;
mod restore;
mod rule_edits;
mod storage;

use std::sync::Arc;

use busway_amqp::{Encoder, Sections, Value, property, section};
use busway_model::{Change, Name, Settings, Tier};
use bytes::Bytes;
use tokio::sync::Notify;

use super::*;
use crate::address::SubQueue::{self, DeadLetter, Main};
use crate::message::Message;
use crate::store::{Batch, MemoryStore, Store};

const STANDARD: NamespaceSettings = NamespaceSettings::of(Tier::Standard);
const LOCK_MILLIS: i64 = 60_000;
const START: i64 = 1_800_000_000_000;

struct Fixture {
    store: Arc<MemoryStore>,
    namespace: Namespace,
    sealed: Option<Arc<Batch>>,
}

/// A message to send.
#[derive(Clone, Debug, Default)]
struct Draft {
    body: Vec<u8>,
    id: Option<String>,
    session: Option<String>,
    key: Option<String>,
    due: Option<i64>,
    time_to_live: Option<u32>,
    properties: Vec<(&'static str, Value)>,
}

impl Draft {
    fn of(body: &str) -> Self {
        Self { body: body.into(), ..Self::default() }
    }

    fn encode(&self) -> Bytes {
        let text = |text: &Option<String>| text.as_deref().map_or(Value::Null, Value::from);
        let mut bytes = Vec::new();
        let out = &mut Encoder::new(&mut bytes);
        out.described(section::HEADER)
            .list(|out| _ = out.nulls(2).value(&self.time_to_live.map_or(Value::Null, Value::Uint)));
        out.described(section::MESSAGE_ANNOTATIONS).map(|out| {
            out.symbol("x-opt-partition-key").value(&text(&self.key));
            out.symbol("x-opt-scheduled-enqueue-time").value(&self.due.map_or(Value::Null, Value::Timestamp));
        });
        out.described(section::PROPERTIES).list(|out| {
            out.value(&text(&self.id)).nulls(property::GROUP_ID - 1).value(&text(&self.session));
        });
        let properties = self.properties.iter().map(|(name, value)| ((*name).into(), value.clone()));
        out.described(section::APPLICATION_PROPERTIES).entries(&properties.collect());
        out.described(section::DATA).binary(&self.body);
        bytes.into()
    }
}

/// A message as a receiver gets it.
struct Received(Vec<u8>);

impl Received {
    fn sections(&self) -> Sections<'_> {
        Sections::parse(&self.0).unwrap()
    }

    fn body(&self) -> &str {
        str::from_utf8(self.sections().data().next().unwrap()).unwrap()
    }

    fn annotation(&self, name: &str) -> Value {
        self.sections().annotation(name).to_value().unwrap()
    }

    fn sequence(&self) -> u64 {
        self.annotation("x-opt-sequence-number").integer().unwrap() as u64
    }

    fn failed_deliveries(&self) -> u32 {
        self.sections().header.fields::<5>().unwrap()[4].uint().unwrap()
    }
}

fn load(store: &Arc<MemoryStore>) -> Namespace {
    Namespace::load(Journal::open(store.clone()).unwrap()).unwrap()
}

fn waiter() -> Arc<Waiter> {
    Waiter::new(Arc::new(Notify::new()))
}

impl Fixture {
    fn new() -> Self {
        let store = Arc::default();
        let mut namespace = Namespace { now: START, ..load(&store) };
        namespace.apply(Change::PutNamespace(STANDARD)).unwrap();
        Self { store, namespace, sealed: None }
    }

    fn put(&mut self, id: EntityId, adjust: impl FnOnce(&mut Settings)) -> u64 {
        let found = self.namespace.find(&id).map(|node| node.entity.clone());
        let mut entity = found.unwrap_or_else(|| Entity::new(id.clone(), &STANDARD));
        adjust(&mut entity.settings);
        self.namespace.apply(Change::PutEntity(Box::new(entity))).unwrap();
        self.namespace.ids[&id]
    }

    fn delete(&mut self, id: EntityId) {
        self.namespace.apply(Change::DeleteEntity { id, only_if_empty: false }).unwrap();
    }

    /// To a size that no tier has.
    fn shrink(&mut self, id: u64, megabytes: u32) {
        self.namespace.nodes.get_mut(&id).unwrap().entity.settings.max_size_in_megabytes = megabytes;
    }

    /// Receives and deletes all that there is.
    fn bodies(&mut self, id: u64) -> Vec<String> {
        std::iter::from_fn(|| self.take(Source::new(id, Main), true)).map(|(_, it)| it.body().to_owned()).collect()
    }

    fn send(&mut self, id: u64, draft: &Draft) -> Result<(), Error> {
        let sent = self.namespace.publish(Target::direct(id), &Message::unpack(0, &draft.encode())?);
        self.namespace.forward();
        sent
    }

    fn send_bytes(&mut self, id: u64, size: usize) -> Result<(), Error> {
        self.send(id, &Draft { body: vec![b'x'; size], ..Draft::default() })
    }

    fn take(&mut self, source: Source, deletes: bool) -> Option<(LockToken, Received)> {
        let (mut outlet, mut message) = (self.namespace.outlet(source).unwrap(), Vec::new());
        let Next::Message(token, body) = outlet.receive(deletes, &mut message) else { return None };
        message.extend_from_slice(&body);
        Some((token, Received(message)))
    }

    fn receive(&mut self, id: u64, which: SubQueue) -> Option<(LockToken, Received)> {
        self.take(Source::new(id, which), false)
    }

    fn settle(&mut self, source: Source, token: LockToken, settlement: Settlement) -> Result<(), Error> {
        let settled = self.namespace.outlet(source)?.settle(token, &settlement);
        self.namespace.forward();
        settled
    }

    fn pass(&mut self, millis: i64) {
        self.namespace.now += millis;
        self.namespace.journal.begin_step();
        while self.namespace.keep_house() {
            self.step_commit();
        }
    }

    /// Commits the sealed batch and seals the open one.
    fn step_commit(&mut self) {
        self.namespace.journal.begin_step();
        if let Some(batch) = self.sealed.take() {
            self.store.commit(&batch).unwrap();
            self.namespace.journal.take_committed();
        }
        self.sealed = self.namespace.journal.seal().map(|(_, batch)| batch);
    }

    fn sync(&mut self) {
        self.step_commit();
        self.step_commit();
    }

    /// Loses all that has not been committed.
    fn crash(&mut self) {
        self.sealed = None;
        self.namespace = Namespace { now: self.namespace.now, ..load(&self.store) };
    }

    fn restart(&mut self) {
        self.sync();
        self.crash();
    }

    fn records_in(&mut self, table: Table) -> usize {
        self.namespace.journal.scan(table.all()).count()
    }

    /// Active and dead-lettered messages.
    fn counts(&self, id: u64) -> (u64, u64) {
        let counts = self.namespace.nodes[&id].counts();
        (counts.active, counts.dead_letter)
    }
}

fn queue(name: &str) -> EntityId {
    EntityId::Queue(Name::new(name))
}

fn topic() -> EntityId {
    EntityId::Topic(Name::new("t"))
}

fn subscription(name: &str) -> EntityId {
    EntityId::Subscription { topic: Name::new("t"), name: Name::new(name) }
}
