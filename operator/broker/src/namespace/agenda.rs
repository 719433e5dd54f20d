//! A stored index that is worked through from its front.

use bytes::Bytes;

use crate::store::{Journal, Key, Table, or_exit};

/// One owner's records in a table whose items are times. The cursor spares reading past removed records.
pub struct Agenda {
    /// Every record below this has been passed. `None` if all have.
    cursor: Option<Key>,
    last: Key,
}

impl Agenda {
    /// An index that has no records.
    pub fn empty(table: Table, owner: u64) -> Self {
        Self { cursor: None, last: *table.of(owner).end() }
    }

    /// Makes it look at what the store holds.
    pub fn rewind(&mut self) {
        self.cursor = Some(self.last.table.key(self.last.owner));
    }

    fn key(&self, time: i64, number: u64) -> Key {
        Key { item: time as u64, detail: number, ..self.last }
    }

    pub fn add(&mut self, journal: &mut Journal, time: i64, number: u64, value: Bytes) {
        let key = self.key(time, number);
        journal.put(key, value);
        self.return_to(key);
    }

    /// Makes it pass a record, and those after it, once more.
    pub fn return_to(&mut self, key: Key) {
        self.cursor = Some(self.cursor.map_or(key, |cursor| cursor.min(key)));
    }

    pub fn remove(&self, journal: &mut Journal, time: i64, number: u64) {
        journal.remove(self.key(time, number));
    }

    /// No record is earlier than this.
    pub fn next_time(&self) -> Option<i64> {
        self.cursor.map(|key| key.item as i64)
    }

    /// Passes up to `most` records whose time is `until` or earlier, and returns them. They stay in the store.
    pub fn pass(&mut self, journal: &Journal, until: i64, most: usize) -> Vec<(Key, Bytes)> {
        let is_due = |key: &Key| key.item as i64 <= until;
        let Some(cursor) = self.cursor.filter(is_due) else { return Vec::new() };
        let mut records = journal.scan(cursor..=self.last).map(or_exit).peekable();
        let due = std::iter::from_fn(|| records.next_if(|(key, _)| is_due(key))).take(most).collect();
        self.cursor = records.peek().map(|(key, _)| *key);
        due
    }
}
