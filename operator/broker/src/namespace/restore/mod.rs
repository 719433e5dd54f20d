//! Restoring a backup into a namespace that is being served.
//!
//! Its messages are stored under new ids that no entity has, so nobody sees them, and one commit then gives the
//! entities those ids. Until then they are what a deleted entity leaves: if the restore or the broker is cut off, they
//! are removed like any such records.

mod plan;
mod stage;
mod switch;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use busway_amqp::Error;
use busway_model::{NamespaceSettings, Reason, Refusal};
use bytes::Bytes;

use super::body::SharedBody;
use super::entity_record::StoredEntities;
use super::keys::AccessKey;
use super::partition::Partition;
use super::{Namespace, Node, STEP, accounts};
use crate::backup::RestoreOptions;
use crate::fault;
use crate::message::State;
use crate::store::{Journal, Key, StoreError, Table, decode_numbers, encode_numbers, or_exit, while_written};

/// A restore whose caller is silent for this long is given up, in milliseconds.
const PATIENCE: i64 = 30_000;
/// In [`Table::Meta`], the owner of the records of [`Restores::held`].
const HELD_BODIES: u64 = 4;
const STATES: [State; 3] = [State::Active, State::Deferred, State::Scheduled];

#[derive(Default)]
pub struct Restores {
    running: Option<Box<Restore>>,
    /// A body arrives before its entries, so its restore counts as one of its references. These are the ids of the
    /// bodies whose restore is over, and has yet to let go of them.
    held: Vec<Range<u64>>,
    /// The former ids of restored entities, which open links may still have.
    replaced: BTreeSet<u64>,
}

/// Its maps go by the ids that things have in the backup.
#[derive(Default)]
struct Restore {
    id: u64,
    heard_at: i64,
    with_access: bool,
    settings: Option<NamespaceSettings>,
    /// Every id in the backup is below this.
    next_id: u64,
    /// Until they are planned.
    entities: StoredEntities,
    totals: BTreeMap<Key, Partition>,
    /// Each with its new id.
    nodes: BTreeMap<u64, (u64, Node)>,
    /// The first body's id in the backup, and the new ids from that one on.
    bodies: Option<(u64, Range<u64>)>,
    /// Sessions whose state has yet to come.
    awaited_states: u64,
    keys: Vec<AccessKey>,
    accounts: Vec<accounts::Record>,
    notes: Vec<String>,
}

/// How many messages a record of [`Table::Totals`] counts.
pub fn messages_in(key: Key, totals: &[u8]) -> Result<u64, StoreError> {
    Partition::load(key, totals, false).map(|partition| count_of(&partition))
}

fn count_of(partition: &Partition) -> u64 {
    STATES.into_iter().map(|state| partition.count(state)).fold(0, u64::saturating_add)
}

fn contradictory(cause: StoreError) -> Refusal {
    Refusal::invalid(format!("the backup does not agree with itself, as {cause}: use an earlier backup"))
}

fn hold_key(bodies: &Range<u64>) -> Key {
    Table::Meta.item(HELD_BODIES, bodies.end)
}

impl Restores {
    pub fn load(journal: &Journal) -> Result<Self, StoreError> {
        let held = journal.scan(Table::Meta.of(HELD_BODIES)).map(|record| {
            let (key, record) = record?;
            decode_numbers(key, &record).map(|[first]| first..key.item)
        });
        Ok(Self { held: held.collect::<Result<_, _>>()?, ..Self::default() })
    }

    /// A message that came now would stand in the way of the restore.
    pub fn check_none_running(&self) -> Result<(), Error> {
        self.running.as_ref().map_or(Ok(()), |_| Err(fault::restoring()))
    }

    /// What looks empty now may be about to get its messages back.
    pub fn check_may_delete_if_empty(&self) -> Result<(), Refusal> {
        let waiting = || Refusal::waiting("a backup is being restored, so it may not stay empty: wait for the restore");
        self.running.as_ref().map_or(Ok(()), |_| Err(waiting()))
    }

    /// For a link to an entity whose id is gone.
    pub fn fault_for(&self, id: u64) -> Error {
        if self.replaced.contains(&id) { fault::restoring() } else { fault::deleted() }
    }
}

impl Namespace {
    /// Returns its id. One that is under way is given up: its caller may have been killed.
    pub fn begin_restore(&mut self, options: RestoreOptions) -> Result<u64, Refusal> {
        self.check_holds_nothing()?;
        self.end_restore("another has begun");
        self.check_disk_for_restore(options.bytes.unwrap_or_default())?;
        let (id, with_access) = (self.nonces.take(), options.with_access);
        self.restores.running = Some(Box::new(Restore { id, heard_at: self.now, with_access, ..Restore::default() }));
        tracing::info!("restoring a backup, and refusing sends meanwhile");
        Ok(id)
    }

    /// Takes as many of the backup's next records as fit in one step, and says how many. A refusal ends the restore.
    pub fn continue_restore(&mut self, id: u64, records: &[(Key, Bytes)]) -> Result<usize, Refusal> {
        let mut restore = self.take_restore(id)?;
        restore.heard_at = self.now;
        let staged = self.stage_some(&mut restore, records);
        match &staged {
            Ok(_) => self.restores.running = Some(restore),
            Err(refusal) => self.discard_restore(*restore, &refusal.message),
        }
        staged
    }

    fn stage_some(&mut self, restore: &mut Restore, records: &[(Key, Bytes)]) -> Result<usize, Refusal> {
        for (index, (key, value)) in records.iter().enumerate() {
            if index > 0 && self.journal.is_step_over() {
                return Ok(index);
            }
            self.check_disk_for_restore(while_written(value.len() as u64))?;
            self.stage_record(restore, *key, value)?;
        }
        Ok(records.len())
    }

    pub(super) fn end_restore(&mut self, cause: &str) {
        if let Some(restore) = self.restores.running.take() {
            self.discard_restore(*restore, cause);
        }
    }

    pub fn abandon_restore(&mut self, id: u64, cause: &str) {
        if let Ok(restore) = self.take_restore(id) {
            self.discard_restore(*restore, cause);
        }
    }

    /// One step of clearing up after restores. True if there is more.
    pub(super) fn tend_restores(&mut self) -> bool {
        if let Some(silent) = self.restores.running.take_if(|restore| self.now - restore.heard_at > PATIENCE) {
            self.discard_restore(*silent, "its caller has gone silent");
        }
        let Some(bodies) = self.restores.held.pop() else { return false };
        let range = Table::References.key(bodies.start)..=Table::References.key(bodies.end - 1);
        let ids: Vec<u64> = self.journal.scan(range).map(or_exit).take(STEP).map(|(key, _)| key.owner).collect();
        ids.iter().for_each(|id| SharedBody(*id).release(&mut self.journal));
        match ids.last().map(|last| last + 1..bodies.end).filter(|rest| !rest.is_empty()) {
            Some(rest) => {
                self.journal.put(hold_key(&rest), encode_numbers([rest.start]));
                self.restores.held.push(rest);
            }
            None => self.journal.remove(hold_key(&bodies)),
        }
        true
    }

    fn take_restore(&mut self, id: u64) -> Result<Box<Restore>, Refusal> {
        self.restores.running.take_if(|restore| restore.id == id).ok_or_else(restore_is_over)
    }

    fn discard_restore(&mut self, restore: Restore, cause: &str) {
        tracing::warn!(cause, "a restore has been given up, and has changed nothing");
        self.orphans.extend(restore.nodes.into_values().flat_map(|(_, node)| node.queues));
        self.restores.held.extend(restore.bodies.map(|(_, ids)| ids));
    }

    fn check_holds_nothing(&self) -> Result<(), Refusal> {
        let Some(node) = self.nodes.values().find(|node| node.bytes() > 0 || !node.counts().is_empty()) else {
            return Ok(());
        };
        let held = if node.counts().is_empty() { "the state of a session" } else { "messages" };
        let fix = "stop the senders, then receive what is there or delete the entity";
        let message = format!("{} holds {held}, and a restore needs a namespace without: {fix}", node.entity.id);
        Err(Refusal::new(Reason::NotEmpty, message))
    }

    fn check_disk_for_restore(&self, bytes: u64) -> Result<(), Refusal> {
        let message = "the backup does not fit on the broker's disk, beside its reserve: give it a larger volume, or \
            wait until the space of a drain or of a restore that was cut off has come back";
        self.journal.has_room_for(bytes).then_some(()).ok_or_else(|| Refusal::new(Reason::QuotaExceeded, message))
    }
}

pub fn restore_is_over() -> Refusal {
    let causes = format!("it has restarted, another restore has begun, or no data came for {} s", PATIENCE / 1000);
    Refusal::waiting(format!("the broker has given this restore up, as {causes}: run it again"))
}
