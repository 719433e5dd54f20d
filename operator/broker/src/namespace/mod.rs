//! All that a broker knows: entities, keys and messages. It reads no clock and no socket.

mod accounts;
mod administration;
mod agenda;
mod backlog;
mod body;
mod catalog;
mod census;
mod details;
mod digest;
mod duplicates;
mod entity_record;
mod entry;
mod housekeeping;
mod intake;
mod keys;
mod locks;
mod node;
mod operations;
mod orphans;
mod outlet;
mod partition;
mod publish;
mod queue;
mod quotas;
mod rehearsal;
mod relay;
mod restore;
mod routing;
mod rule_edits;
mod rules;
mod session_locks;
mod sessions;
mod settle;
#[cfg(test)]
mod tests;
mod throttle;
mod usage;
mod waiters;

use std::{collections::BTreeMap, ops::RangeInclusive, sync::Arc};

use busway_amqp::Error;
use busway_model::{Entity, EntityId, NamespaceSettings};
use bytes::Bytes;
use serde::{Serialize, de::DeserializeOwned};

pub use administration::{DescribedKey, Description};
pub use keys::{Signer, key_label};
pub use locks::LockToken;
pub use node::Node;
pub use operations::Operation;
pub use outlet::{Next, Outlet, Source};
pub use publish::Target;
pub use rehearsal::Rehearsal;
pub use relay::MAX_HOPS;
pub use restore::{messages_in, restore_is_over};
pub use session_locks::{Parting, SessionLock};
pub use settle::Settlement;
pub use throttle::Throttle;
pub use usage::Usage;
pub use waiters::Waiter;

use crate::access_log::AccessLog;
use crate::address::Address;
use crate::bearer::Seal;
use crate::metrics::Meters;
use crate::sas::{random_bytes, random_credential};
use crate::store::{Journal, Key, OpenError, StoreError, Table, decode_numbers, encode_numbers};
use accounts::Accounts;
use census::Census;
use entity_record::{EntityRecord, StoredEntities};
use keys::Keys;
use orphans::Orphans;
use relay::Forwarders;
use restore::Restores;
use rules::Rules;

/// How many messages one step of background work handles, so that it does not hold up clients.
const STEP: usize = 1_000;

pub struct Namespace {
    pub journal: Journal,
    /// Milliseconds since the Unix epoch, set by whoever is about to work on the namespace.
    pub now: i64,
    /// Rises when open links may have lost their entity or their right.
    pub revision: u64,
    pub nodes: BTreeMap<u64, Node>,
    pub keys: Keys,
    pub accounts: Accounts,
    /// Until the broker puts its admin token here, one that nobody knows.
    pub seal: Seal,
    pub access_log: AccessLog,
    settings: Option<NamespaceSettings>,
    ids: BTreeMap<EntityId, u64>,
    census: Census,
    orphans: Orphans,
    restores: Restores,
    forwarders: Forwarders,
    throttle: Throttle,
    pub usage: Usage,
    pub meters: Arc<Meters>,
    /// When the housekeeping began.
    started_at: Option<i64>,
    /// When the first scheduled message is due, as the housekeeping last found it.
    pub next_due: Option<i64>,
    /// For entities, keys and shared bodies. An id is never used again.
    next_id: u64,
    pub nonces: Nonces,
}

/// Numbers that start at random, so that a lock from before a restart matches none after it.
pub struct Nonces(u64);

impl Nonces {
    pub fn take(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(1);
        self.0
    }
}

/// The parser's own message could quote a key, so it is not passed on.
fn from_json<T: DeserializeOwned>(key: Key, record: &[u8]) -> Result<T, StoreError> {
    serde_json::from_slice(record).map_err(|_| StoreError::damaged(key))
}

fn to_json(value: &impl Serialize) -> Bytes {
    serde_json::to_vec(value).expect("the model's types have no map with other keys than text").into()
}

fn put_json(journal: &mut Journal, key: Key, value: &impl Serialize) {
    journal.put(key, to_json(value));
}

impl Namespace {
    /// Reads the entities, keys and totals. The time that it takes does not depend on the number of messages.
    pub fn load(journal: Journal) -> Result<Self, OpenError> {
        let settings = journal.get(Key::NAMESPACE)?.map(|record| from_json(Key::NAMESPACE, &record)).transpose()?;
        let next_id = journal.get(Key::NEXT_ID)?.map(|record| decode_numbers(Key::NEXT_ID, &record)).transpose()?;
        let mut entities = StoredEntities::default();
        journal
            .scan(Table::Entities.all())
            .try_for_each(|found| found.and_then(|(key, text)| entities.read(key, &text)))?;
        let mut namespace = Self {
            keys: Keys::load(&journal)?,
            accounts: Accounts::load(&journal)?,
            restores: Restores::load(&journal)?,
            seal: Seal::new(random_credential()),
            access_log: AccessLog::default(),
            journal,
            now: 0,
            revision: 0,
            nodes: BTreeMap::new(),
            settings,
            ids: BTreeMap::new(),
            census: Census::default(),
            orphans: Orphans::default(),
            forwarders: Forwarders::default(),
            throttle: Throttle::default(),
            usage: Usage::default(),
            meters: Arc::default(),
            started_at: None,
            next_due: None,
            next_id: next_id.map_or(1, |[id]| id),
            nonces: Nonces(u64::from_be_bytes(random_bytes())),
        };
        namespace.throttle.follow(settings.as_ref());
        // A topic is older than its subscriptions, so it comes first.
        for (id, (entity, record)) in entities.0 {
            let rules = Rules::of(&entity).map_err(OpenError::other)?;
            namespace.add_node(id, entity, rules, record);
        }
        for record in namespace.journal.scan(Table::Details.all()) {
            let (key, details) = record?;
            if let Some(node) = namespace.nodes.get_mut(&key.owner) {
                node.details = from_json(key, &details)?;
            }
        }
        namespace.load_totals(Table::Totals.all())?;
        Ok(namespace)
    }

    fn load_totals(&mut self, range: RangeInclusive<Key>) -> Result<(), StoreError> {
        for record in self.journal.scan(range) {
            let (key, totals) = record?;
            let (owner, index) = Node::owner_of(key.owner);
            match self.nodes.get_mut(&owner).and_then(|node| node.queues.get_mut(index)) {
                Some(queue) => queue.load_totals(key, &totals)?,
                None => self.orphans.add(key.owner),
            }
        }
        Ok(())
    }

    fn add_node(&mut self, id: u64, entity: Entity, rules: Rules, record: EntityRecord) {
        let mut usage = self.usage.sibling();
        if let Some(topic) = self.parent_of(&entity.id) {
            topic.children.push(id);
            usage = topic.main().usage.clone();
        }
        // An entity that only gets a new id is counted already.
        if self.ids.insert(entity.id.clone(), id).is_none() {
            self.census.add(&entity);
        }
        self.nodes.insert(id, Node { record, ..Node::new(id, entity, rules, &usage) });
    }

    fn parent_of(&mut self, entity: &EntityId) -> Option<&mut Node> {
        self.nodes.get_mut(self.ids.get(&entity.parent()?)?)
    }

    fn take_id(&mut self) -> u64 {
        self.next_id += 1;
        self.journal.put(Key::NEXT_ID, encode_numbers([self.next_id]));
        self.next_id - 1
    }

    /// Pays for an operation, unless the namespace is being throttled.
    pub fn spend(&mut self, credits: usize) -> Result<(), Error> {
        self.throttle.spend(self.now, credits)
    }

    pub fn resolve(&self, address: &Address) -> Option<u64> {
        address.candidates().iter().find_map(|entity| self.ids.get(entity)).copied()
    }

    pub fn node(&self, id: u64) -> Result<&Node, Error> {
        self.nodes.get(&id).ok_or_else(|| self.restores.fault_for(id))
    }

    fn node_mut(&mut self, id: u64) -> Result<(&mut Node, &mut Journal), Error> {
        Ok((self.nodes.get_mut(&id).ok_or_else(|| self.restores.fault_for(id))?, &mut self.journal))
    }

    /// The entity whose sizes and partitions apply to this one: a subscription's topic, or else itself.
    pub fn sizing<'a>(&'a self, node: &'a Node) -> &'a Node {
        node.entity.id.parent().and_then(|topic| self.find(&topic)).unwrap_or(node)
    }
}
