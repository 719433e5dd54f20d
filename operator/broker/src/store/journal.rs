//! The store as the namespace sees it: with the writes that are not committed yet laid over it.

use std::{cell::Cell, ops::RangeInclusive, sync::Arc};

use bytes::Bytes;

use super::{Batch, FORMAT, Key, OpenError, Store, StoreError, decode_numbers, encode_numbers, or_exit};

/// The number of a batch. Batches are committed in order.
pub type Ticket = u64;

/// With this much waiting to be committed, connections stop reading until the disk has caught up.
pub const BEHIND_BYTES: usize = 8 << 20;

/// The room that one commit needs: for a while its bytes are in both the store's log and its tables.
pub fn while_written(bytes: u64) -> u64 {
    2 * bytes
}

pub struct Journal {
    store: Arc<dyn Store>,
    open: Batch,
    open_bytes: usize,
    /// Since [`Self::begin_step`].
    bytes_read: Cell<usize>,
    committing: Option<Arc<Batch>>,
    committing_bytes: usize,
    sealed: Ticket,
}

impl Journal {
    pub fn open(store: Arc<dyn Store>) -> Result<Self, OpenError> {
        let format = store.get(Key::FORMAT)?;
        let mut journal = Self {
            store,
            open: Batch::new(),
            open_bytes: 0,
            bytes_read: Cell::new(0),
            committing: None,
            committing_bytes: 0,
            sealed: 0,
        };
        match format.map(|record| decode_numbers(Key::FORMAT, &record)).transpose()? {
            Some([found]) if found > FORMAT => return Err(OpenError::NewerFormat(found)),
            Some([FORMAT]) => {}
            // Every record of an older format is also one of this.
            _ => journal.put(Key::FORMAT, encode_numbers([FORMAT])),
        }
        Ok(journal)
    }

    pub fn store(&self) -> Arc<dyn Store> {
        self.store.clone()
    }

    pub fn put(&mut self, key: Key, value: Bytes) {
        self.open_bytes += size_of::<(Key, Bytes)>() + value.len();
        self.open.insert(key, Some(value));
    }

    pub fn remove(&mut self, key: Key) {
        self.open_bytes += size_of::<(Key, Bytes)>();
        self.open.insert(key, None);
    }

    fn written(&self, key: Key) -> Option<Option<Bytes>> {
        self.open.get(&key).or_else(|| self.committing.as_ref()?.get(&key)).cloned()
    }

    pub fn get(&self, key: Key) -> Result<Option<Bytes>, StoreError> {
        self.written(key).map_or_else(|| self.store.get(key), Ok)
    }

    /// [`Self::get`] for each key, in order.
    pub fn get_each(&self, keys: &[Key]) -> Result<impl Iterator<Item = Option<Bytes>>, StoreError> {
        Ok(keys.iter().zip(self.store.get_each(keys)?).map(|(key, stored)| self.written(*key).unwrap_or(stored)))
    }

    /// A record that must be there.
    pub fn read(&self, key: Key) -> Bytes {
        let record = or_exit(self.get(key).and_then(|record| record.ok_or_else(|| StoreError::damaged(key))));
        self.bytes_read.update(|bytes| bytes + record.len());
        record
    }

    pub fn scan(&self, range: RangeInclusive<Key>) -> impl Iterator<Item = Result<(Key, Bytes), StoreError>> {
        let mut stored = self.store.scan(range.clone()).peekable();
        let mut committing =
            self.committing.as_ref().map(|batch| batch.range(range.clone())).unwrap_or_default().peekable();
        let mut open = self.open.range(range).peekable();
        std::iter::from_fn(move || {
            loop {
                let in_store = match stored.peek() {
                    Some(Err(_)) => return stored.next(),
                    record => record.and_then(|record| record.as_ref().ok()).map(|(key, _)| *key),
                };
                let written = [committing.peek(), open.peek()].into_iter().flatten().map(|(key, _)| **key);
                let key = written.chain(in_store).min()?;
                let old = stored.next_if(|_| in_store == Some(key));
                let newer = committing.next_if(|(next, _)| **next == key);
                match open.next_if(|(next, _)| **next == key).or(newer) {
                    Some((_, Some(value))) => return Some(Ok((key, value.clone()))),
                    Some((_, None)) => {}
                    None => return old,
                }
            }
        })
    }

    pub fn has_open_writes(&self) -> bool {
        !self.open.is_empty()
    }

    pub fn open_bytes(&self) -> usize {
        self.open_bytes
    }

    pub fn is_behind(&self) -> bool {
        self.open_bytes > BEHIND_BYTES
    }

    /// Whether the store has room for so many more bytes, after those that wait to be committed.
    pub fn has_room_for(&self, bytes: u64) -> bool {
        let waiting = (self.open_bytes + self.committing_bytes) as u64;
        self.store.room().is_none_or(|room| bytes.saturating_add(while_written(waiting)) <= room)
    }

    pub fn begin_step(&mut self) {
        or_exit(self.store.confirm_tenure());
        self.bytes_read.set(0);
    }

    /// Whether so much has been read or written that work which can wait should let others have the namespace.
    pub fn is_step_over(&self) -> bool {
        self.is_behind() || self.bytes_read.get() > BEHIND_BYTES
    }

    /// The batch that makes every write so far durable.
    pub fn ticket(&self) -> Ticket {
        self.sealed + Ticket::from(self.has_open_writes())
    }

    /// Hands over the open batch for committing. The one before it must have been committed.
    pub fn seal(&mut self) -> Option<(Ticket, Arc<Batch>)> {
        if !self.has_open_writes() {
            return None;
        }
        self.sealed += 1;
        self.committing_bytes = std::mem::take(&mut self.open_bytes);
        let batch = self.committing.insert(Arc::new(std::mem::take(&mut self.open)));
        Some((self.sealed, batch.clone()))
    }

    /// Stops consulting the sealed batch, now that the store has it. The caller frees it, outside the lock.
    pub fn take_committed(&mut self) -> Option<Arc<Batch>> {
        self.committing_bytes = 0;
        self.committing.take()
    }
}
