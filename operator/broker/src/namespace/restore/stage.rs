//! Storing a backup's records under their new ids. Counts and indexes are not copied, but built anew.

use busway_amqp::Sections;
use busway_model::Refusal;
use bytes::Bytes;

use super::plan::LAST_PARTITION;
use super::{Restore, contradictory, hold_key};
use crate::message::session_id;
use crate::namespace::body::SharedBody;
use crate::namespace::entry::Entry;
use crate::namespace::partition::{Partition, partition_of};
use crate::namespace::queue::Queue;
use crate::namespace::sessions::Session;
use crate::namespace::{Namespace, Node, from_json};
use crate::store::{Journal, Key, StoreError, Table, decode_numbers, encode_numbers, or_exit};

/// Far above any id that a broker gives, and far below an overflow.
const MAX_ID: u64 = 1 << 52;

impl Restore {
    /// `None` for the queue of an entity that had been deleted, or is left out.
    fn queue(&mut self, old_id: u64) -> Option<&mut Queue> {
        let (entity, index) = Node::owner_of(old_id);
        self.nodes.get_mut(&entity)?.1.queues.get_mut(index)
    }

    fn body(&self, old_id: u64) -> Option<SharedBody> {
        let (first, ids) = self.bodies.as_ref()?;
        ids.start.checked_add(old_id.checked_sub(*first)?).filter(|id| ids.contains(id)).map(SharedBody)
    }

    fn stage_entry(&mut self, journal: &mut Journal, key: Key, record: &Bytes) -> Option<()> {
        let mut entry = Entry::try_decode(key.item, record.clone())?;
        match entry.footprint.shared {
            Some(SharedBody(old_id)) => {
                let body = self.body(old_id)?;
                or_exit(journal.get(Table::References.key(body.0)))?;
                entry.footprint.shared = Some(body);
            }
            None => _ = Sections::scan(&entry.inline).ok()?,
        }
        let is_sound = entry.head.is_empty() || Sections::scan(&entry.head).is_ok();
        let queue = self.queue(key.owner).filter(|_| is_sound && partition_of(key.item) <= LAST_PARTITION)?;
        // A session's digest depends on its queue's id.
        let name = match queue.sessions {
            Some(_) => Some(session_id(&entry.message(&entry.sent(journal)).sections)?.to_owned()),
            None => None,
        };
        entry.footprint.session = queue.sessions.as_ref().zip(name.as_ref()).map(|(all, name)| all.id_of(name));
        entry.footprint.shared.into_iter().for_each(|body| body.retain(journal, 1));
        queue.add(journal, &entry, &entry.inline, name.as_deref());
        Some(())
    }

    /// A state comes later than its session's name, and without it. So the session waits in the state's table.
    fn stage_session(&mut self, journal: &mut Journal, key: Key, record: &Bytes) -> Option<()> {
        let queue = self.queue(key.owner)?;
        let waiting = Table::SessionStates.detail(queue.id, key.item, key.detail);
        if key.table == Table::SessionStates {
            let Session { name, state, .. } = Session::try_decode(key, &or_exit(journal.get(waiting))?).ok()?;
            journal.remove(waiting);
            let growth = queue.sessions.as_mut()?.set_state(journal, &name, Some(record.clone()), state?.1);
            queue.change_bytes(journal, growth);
            self.awaited_states = self.awaited_states.checked_sub(1)?;
        } else if Session::try_decode(key, record).ok()?.state.is_some() {
            // The totals tell a restart that there is something to remove.
            queue.change_bytes(journal, 0);
            journal.put(waiting, record.clone());
            self.awaited_states += 1;
        }
        Some(())
    }
}

impl Namespace {
    pub(super) fn stage_record(&mut self, restore: &mut Restore, key: Key, record: &Bytes) -> Result<(), Refusal> {
        if key.table > Table::Totals && !restore.entities.0.is_empty() {
            self.plan_restore(restore)?;
        }
        self.stage_if_sound(restore, key, record).ok_or_else(|| contradictory(StoreError::damaged(key)))
    }

    /// A record that would stop the broker when it is read is never stored.
    fn stage_if_sound(&mut self, restore: &mut Restore, key: Key, record: &Bytes) -> Option<()> {
        match key.table {
            Table::Meta if key == Key::NAMESPACE => restore.settings = Some(from_json(key, record).ok()?),
            Table::Meta if key == Key::NEXT_ID => {
                restore.next_id = decode_numbers(key, record).ok().map(|[id]| id).filter(|id| *id < MAX_ID)?;
            }
            Table::Entities | Table::Bodies if key.owner >= restore.next_id => return None,
            Table::Entities => restore.entities.read(key, record).ok()?,
            Table::Keys => restore.keys.push(from_json(key, record).ok()?),
            Table::Accounts => restore.accounts.push(from_json(key, record).ok()?),
            Table::Totals if key.item > LAST_PARTITION as u64 => return None,
            Table::Totals => _ = restore.totals.insert(key, Partition::load(key, record, false).ok()?),
            Table::Bodies => self.stage_body(restore, key.owner, record)?,
            Table::Details => {
                if let Some((_, node)) = restore.nodes.get_mut(&key.owner) {
                    node.details = from_json(key, record).ok()?;
                }
            }
            Table::Meta | Table::References | Table::SessionEntries | Table::SessionTurns | Table::Due => {}
            _ if restore.queue(key.owner).is_none() => {}
            Table::Entries => restore.stage_entry(&mut self.journal, key, record)?,
            Table::Sessions | Table::SessionStates => restore.stage_session(&mut self.journal, key, record)?,
            Table::Seen if decode_numbers::<1>(key, record).is_err() => return None,
            Table::SeenOrder if decode_numbers::<2>(key, record).is_err() => return None,
            Table::Seen | Table::SeenOrder => {
                self.journal.put(Key { owner: restore.queue(key.owner)?.id, ..key }, record.clone());
            }
        }
        Some(())
    }

    fn stage_body(&mut self, restore: &mut Restore, old_id: u64, message: &[u8]) -> Option<()> {
        Sections::scan(message).ok()?;
        if restore.bodies.is_none() {
            let ids = self.next_id..self.next_id + (restore.next_id - old_id);
            self.next_id = ids.end;
            self.journal.put(Key::NEXT_ID, encode_numbers([ids.end]));
            self.journal.put(hold_key(&ids), encode_numbers([ids.start]));
            restore.bodies = Some((old_id, ids));
        }
        SharedBody::store(&mut self.journal, restore.body(old_id)?.0, message, 1);
        Some(())
    }
}
