//! A run of stored entries in sequence order, with a bounded window of them in memory.
//!
//! Each entry is in one of three states. Below the cursor it is in the window or locked; from the cursor on it is
//! locked or only in the store. Locks are not stored: after a restart every entry is available.

use std::collections::BTreeMap;

use super::entry::{Entry, Footprint, NEVER};
use super::waiters::Waiters;
use crate::store::{Journal, StoreError, Table, decode_numbers, encode_numbers, or_exit};

pub const WINDOW_BYTES: usize = 2 << 20;
/// How much is read from the store at a time.
pub const PAGE_BYTES: usize = WINDOW_BYTES / 8;
/// With this many messages locked, a queue delivers no more until one is settled.
const MAX_LOCKS: usize = 100_000;

pub struct Lock {
    pub footprint: Footprint,
    /// Tells this lock from earlier ones on the same message.
    pub nonce: u64,
    pub until: i64,
}

pub struct Queue {
    id: u64,
    pub bytes: u64,
    next_sequence: u64,
    window: BTreeMap<u64, Entry>,
    window_bytes: usize,
    cursor: u64,
    unloaded: u64,
    locks: BTreeMap<u64, Lock>,
    /// No lock ends before this.
    next_unlock: i64,
    /// When to look for expired messages at the front.
    pub next_sweep: i64,
    receivers: usize,
    pub waiters: Waiters,
}

impl Queue {
    pub fn new(id: u64) -> Self {
        Self {
            id,
            bytes: 0,
            next_sequence: 1,
            window: BTreeMap::new(),
            window_bytes: 0,
            cursor: 0,
            unloaded: 0,
            locks: BTreeMap::new(),
            next_unlock: NEVER,
            next_sweep: NEVER,
            receivers: 0,
            waiters: Waiters::default(),
        }
    }

    /// A queue as its totals record describes it. No entry is read.
    pub fn load(id: u64, totals: &[u8]) -> Result<Self, StoreError> {
        let [unloaded, bytes, cursor, next_sequence] = decode_numbers(Table::Totals.key(id), totals)?;
        Ok(Self { unloaded, bytes, cursor, next_sequence, next_sweep: 0, ..Self::new(id) })
    }

    pub fn len(&self) -> u64 {
        self.unloaded + (self.window.len() + self.locks.len()) as u64
    }

    /// No entry is below this, so scans start here and not among the remains of removed ones.
    fn floor(&self) -> u64 {
        let firsts = [self.window.keys().next(), self.locks.keys().next()];
        firsts.into_iter().flatten().fold(self.cursor, |floor, first| floor.min(*first))
    }

    pub fn save_totals(&self, journal: &mut Journal) {
        let totals = [self.len(), self.bytes, self.floor(), self.next_sequence];
        journal.put(Table::Totals.key(self.id), encode_numbers(totals));
    }

    pub fn next_sequence(&self) -> u64 {
        self.next_sequence
    }

    /// The caller must save the totals, as [`Self::insert`] does.
    pub fn take_sequence(&mut self) -> u64 {
        self.next_sequence += 1;
        self.next_sequence - 1
    }

    /// Stores an entry that is not in the queue, with `inline` as its message, and makes it available.
    pub fn insert(&mut self, journal: &mut Journal, entry: &Entry, inline: &[u8]) {
        let sequence = entry.footprint.sequence;
        let (key, record) = (Table::Entries.item(self.id, sequence), entry.encode(inline));
        journal.put(key, record.clone());
        self.bytes += entry.footprint.size;
        self.next_sweep = self.next_sweep.min(entry.expires_at);
        if self.unloaded == 0 {
            self.cursor = self.cursor.max(sequence + 1);
        }
        if sequence < self.cursor {
            self.admit(Entry::decode(key, record));
            self.trim();
        } else {
            self.unloaded += 1;
        }
        self.save_totals(journal);
        self.wake_if_ready();
    }

    /// Removes the record of an entry that has been popped or unlocked. A shared body stays.
    pub fn remove(&mut self, journal: &mut Journal, footprint: Footprint) {
        journal.remove(Table::Entries.item(self.id, footprint.sequence));
        self.bytes -= footprint.size;
        self.save_totals(journal);
    }

    /// [`Self::remove`], for a message that goes nowhere else.
    pub fn discard(&mut self, journal: &mut Journal, footprint: Footprint) {
        self.remove(journal, footprint);
        if let Some(shared) = footprint.shared {
            shared.release(journal);
        }
    }

    fn admit(&mut self, entry: Entry) {
        self.window_bytes += entry.bytes_in_memory();
        self.window.insert(entry.footprint.sequence, entry);
    }

    /// Shrinks the window to its limit. A queue without receivers keeps nothing in memory.
    pub fn trim(&mut self) {
        let limit = if self.receivers > 0 { WINDOW_BYTES } else { 0 };
        while self.window_bytes > limit
            && let Some((sequence, entry)) = self.window.pop_last()
        {
            self.window_bytes -= entry.bytes_in_memory();
            self.cursor = sequence;
            self.unloaded += 1;
        }
    }

    /// The stored entries from a sequence number on, locked ones included.
    pub fn scan<'a>(&self, journal: &'a Journal, from: u64) -> impl Iterator<Item = Entry> + use<'a> {
        let range = Table::Entries.item(self.id, from.max(self.floor()))..=Table::Entries.item(self.id, u64::MAX);
        journal.scan(range).map(or_exit).map(|(key, record)| Entry::decode(key, record))
    }

    pub fn read(&self, journal: &Journal, sequence: u64) -> Entry {
        let key = Table::Entries.item(self.id, sequence);
        Entry::decode(key, journal.read(key))
    }

    /// The first available entry. If the window is empty, about `page_bytes` are read into it.
    pub fn front(&mut self, journal: &Journal, page_bytes: usize) -> Option<&Entry> {
        if self.window.is_empty() && self.unloaded > 0 {
            let mut entries = self.scan(journal, self.cursor);
            while self.unloaded > 0 && self.window_bytes <= page_bytes {
                let entry = or_exit(
                    entries.next().ok_or_else(|| StoreError::damaged(Table::Entries.item(self.id, self.cursor))),
                );
                self.cursor = entry.footprint.sequence + 1;
                if !self.locks.contains_key(&entry.footprint.sequence) {
                    self.unloaded -= 1;
                    self.admit(entry);
                }
            }
        }
        self.window.values().next()
    }

    /// Takes the first available entry. The caller must lock or remove it.
    pub fn pop(&mut self, journal: &Journal) -> Option<Entry> {
        self.front(journal, PAGE_BYTES)?;
        let (_, entry) = self.window.pop_first()?;
        self.window_bytes -= entry.bytes_in_memory();
        Some(entry)
    }

    pub fn lock(&mut self, lock: Lock) {
        self.next_unlock = self.next_unlock.min(lock.until);
        self.locks.insert(lock.footprint.sequence, lock);
    }

    pub fn lock_on(&self, sequence: u64) -> Option<&Lock> {
        self.locks.get(&sequence)
    }

    /// The caller must lock the entry again, or remove it.
    pub fn unlock(&mut self, sequence: u64) -> Option<Lock> {
        let was_at_limit = self.locks.len() >= MAX_LOCKS;
        let lock = self.locks.remove(&sequence);
        if was_at_limit {
            self.wake_if_ready();
        }
        lock
    }

    /// Up to `most` of the sequence numbers whose locks have run out.
    pub fn ended_locks(&mut self, now: i64, most: usize) -> Vec<u64> {
        if now < self.next_unlock {
            return Vec::new();
        }
        let ended = self.locks.iter().filter(|(_, lock)| lock.until <= now).map(|(sequence, _)| *sequence);
        let ended: Vec<u64> = ended.take(most).collect();
        if ended.len() < most {
            self.next_unlock =
                self.locks.values().map(|lock| lock.until).filter(|until| *until > now).min().unwrap_or(NEVER);
        }
        ended
    }

    pub fn is_ready(&self) -> bool {
        (self.unloaded > 0 || !self.window.is_empty()) && self.locks.len() < MAX_LOCKS
    }

    pub fn wake_if_ready(&mut self) {
        if self.is_ready() {
            self.waiters.wake_one();
        }
    }

    pub fn add_receiver(&mut self) {
        self.receivers += 1;
    }

    pub fn remove_receiver(&mut self) {
        self.receivers -= 1;
        self.trim();
        self.wake_if_ready();
    }

    /// Removes up to `most` entries of a queue whose entity is gone, and at last its totals. True if it is done.
    pub fn purge(&mut self, journal: &mut Journal, most: usize) -> bool {
        for _ in 0..most {
            let locked = self.locks.pop_first().map(|(_, lock)| lock.footprint);
            let Some(footprint) = locked.or_else(|| self.pop(journal).map(|entry| entry.footprint)) else {
                journal.remove(Table::Totals.key(self.id));
                return true;
            };
            self.discard(journal, footprint);
        }
        false
    }

    #[cfg(test)]
    pub fn window_bytes(&self) -> usize {
        self.window_bytes
    }
}
