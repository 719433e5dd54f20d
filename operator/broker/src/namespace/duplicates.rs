//! The ids of the messages that an entity has accepted lately. They are all in the store, and none in memory.

use bytes::Bytes;

use super::agenda::Agenda;
use super::digest::Digest;
use crate::message::Message;
use crate::store::{Journal, Key, Table, decode_numbers, encode_numbers, or_exit};

pub struct Duplicates {
    queue: u64,
    by_age: Agenda,
}

/// What makes two messages the same. One without an id is like no other.
pub fn identity(message: &Message<'_>, is_partitioned: bool) -> Option<Digest> {
    let key = message.session_id().or(message.partition_key()).filter(|_| is_partitioned);
    Some(Digest::of(&[message.id()?, key.unwrap_or_default().as_bytes()]))
}

impl Duplicates {
    pub fn new(queue: u64) -> Self {
        let mut by_age = Agenda::empty(Table::SeenOrder, queue);
        by_age.rewind();
        Self { queue, by_age }
    }

    fn key(&self, Digest([high, low]): Digest) -> Key {
        Table::Seen.detail(self.queue, high, low)
    }

    /// When each of these was last accepted, if that is on record.
    pub fn seen_at(&self, journal: &Journal, identities: impl Iterator<Item = Digest>) -> Vec<Option<i64>> {
        let keys: Vec<_> = identities.map(|identity| self.key(identity)).collect();
        let time = |key: &Key, record: Bytes| or_exit(decode_numbers::<1>(*key, &record))[0] as i64;
        keys.iter().zip(or_exit(journal.get_each(&keys))).map(|(key, record)| Some(time(key, record?))).collect()
    }

    pub fn remember(&mut self, journal: &mut Journal, identity: Digest, now: i64, nonce: u64) {
        journal.put(self.key(identity), encode_numbers([now as u64]));
        self.by_age.add(journal, now, nonce, encode_numbers(identity.0));
    }

    /// Forgets up to `most` ids that were seen at `until` or earlier. True if there may be more.
    pub fn forget(&mut self, journal: &mut Journal, until: i64, most: usize) -> bool {
        let old = self.by_age.pass(journal, until, most);
        let identities = || old.iter().map(|(key, record)| Digest(or_exit(decode_numbers(*key, record))));
        for (((key, _), identity), seen_at) in old.iter().zip(identities()).zip(self.seen_at(journal, identities())) {
            journal.remove(*key);
            // It may have come again since its window closed.
            if seen_at == Some(key.item as i64) {
                journal.remove(self.key(identity));
            }
        }
        old.len() == most
    }
}
