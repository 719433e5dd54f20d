//! Durable storage: an ordered map with atomic, synced batches. `docs/broker.md` describes the records.

mod fjall;
mod journal;
#[cfg(test)]
mod memory;
mod postgres;
mod snapshot;
#[cfg(test)]
mod tests;

use std::{collections::BTreeMap, fmt::Display, ops::RangeInclusive};

use bytes::{Buf, Bytes};

pub use self::fjall::{FjallStore, OPEN_FILES};
pub use journal::{BEHIND_BYTES, Journal, Ticket, while_written};
#[cfg(test)]
pub use memory::MemoryStore;
pub use postgres::{Candidacy, Database, Leader};
pub use snapshot::Snapshot;

/// The version of the records. It rises whenever an older broker would misread them.
pub const FORMAT: u64 = 5;

/// What a record is. The numbers are on disk. A new one must also be in [`Table::ALL`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Table {
    Meta = 0,
    Entities = 1,
    Keys = 2,
    Totals = 3,
    References = 4,
    Bodies = 5,
    Entries = 6,
    Details = 7,
    Sessions = 8,
    SessionStates = 9,
    SessionEntries = 10,
    SessionTurns = 11,
    Due = 12,
    Seen = 13,
    SeenOrder = 14,
    Accounts = 15,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    pub table: Table,
    pub owner: u64,
    pub item: u64,
    /// 0 in a table that has none.
    pub detail: u64,
}

impl Key {
    pub const FORMAT: Self = Table::Meta.key(0);
    pub const NAMESPACE: Self = Table::Meta.key(1);
    pub const NEXT_ID: Self = Table::Meta.key(2);
    pub const TRUST: Self = Table::Meta.key(3);
}

/// A key as every store has it. The bytes sort as the keys do.
pub struct EncodedKey([u8; 25], usize);

impl AsRef<[u8]> for EncodedKey {
    fn as_ref(&self) -> &[u8] {
        &self.0[..self.1]
    }
}

impl Key {
    pub fn encode(self) -> EncodedKey {
        let mut bytes = [self.table as u8; 25];
        bytes[1..].copy_from_slice([self.owner, self.item, self.detail].map(u64::to_be_bytes).as_flattened());
        EncodedKey(bytes, if self.table.has_details() { 25 } else { 17 })
    }

    pub fn decode(table: Table, bytes: &[u8]) -> Result<Self, StoreError> {
        let numbers = bytes.get(1..).unwrap_or_default();
        if table.has_details() {
            decode_numbers(table.key(0), numbers).map(|[owner, item, detail]| table.detail(owner, item, detail))
        } else {
            decode_numbers(table.key(0), numbers).map(|[owner, item]| table.item(owner, item))
        }
    }
}

impl Table {
    pub const fn key(self, owner: u64) -> Key {
        self.item(owner, 0)
    }

    pub const fn item(self, owner: u64, item: u64) -> Key {
        self.detail(owner, item, 0)
    }

    pub const fn detail(self, owner: u64, item: u64, detail: u64) -> Key {
        Key { table: self, owner, item, detail }
    }

    pub fn has_details(self) -> bool {
        self >= Self::Sessions
    }

    pub const fn of(self, owner: u64) -> RangeInclusive<Key> {
        self.key(owner)..=self.detail(owner, u64::MAX, u64::MAX)
    }

    pub const fn all(self) -> RangeInclusive<Key> {
        self.key(0)..=self.detail(u64::MAX, u64::MAX, u64::MAX)
    }
}

/// Writes that take effect together. `None` removes.
pub type Batch = BTreeMap<Key, Option<Bytes>>;
pub type Records<'a> = Box<dyn Iterator<Item = Result<(Key, Bytes), StoreError>> + 'a>;

pub trait Store: Send + Sync {
    /// Applies all of the batch or none of it, and returns only once that would survive a power cut.
    fn commit(&self, batch: &Batch) -> Result<(), StoreError>;

    fn get(&self, key: Key) -> Result<Option<Bytes>, StoreError>;

    /// [`Self::get`] for each key, in order. A store that is far away answers them together.
    fn get_each(&self, keys: &[Key]) -> Result<Vec<Option<Bytes>>, StoreError> {
        keys.iter().map(|key| self.get(*key)).collect()
    }

    /// The records in a range within one table, in order, read as they are asked for.
    fn scan(&self, range: RangeInclusive<Key>) -> Records<'_>;

    /// Every record as of the last commit. Getting it and reading it both block.
    fn snapshot(&self) -> Result<Snapshot, StoreError>;

    /// Fails if another broker has taken the store over, and blocks while that is in doubt.
    fn confirm_tenure(&self) -> Result<(), StoreError> {
        Ok(())
    }

    /// `None` if the store cannot tell.
    fn bytes_on_disk(&self) -> Option<u64> {
        None
    }

    /// How many more bytes of messages it has room for, beside what draining needs. `None` if it cannot tell.
    fn room(&self) -> Option<u64> {
        None
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct StoreError(pub String);

impl StoreError {
    pub fn damaged(key: Key) -> Self {
        Self(format!("record {:?}/{}/{} is missing or damaged", key.table, key.owner, key.item))
    }
}

#[derive(Debug)]
pub enum OpenError {
    InUse,
    NewerFormat(u64),
    /// Something that was committed is gone.
    Damaged(String),
    Other(String),
}

impl OpenError {
    pub fn other(cause: impl Display) -> Self {
        Self::Other(cause.to_string())
    }
}

impl From<std::io::Error> for OpenError {
    fn from(error: std::io::Error) -> Self {
        Self::other(error)
    }
}

impl From<StoreError> for OpenError {
    fn from(error: StoreError) -> Self {
        Self::other(error)
    }
}

/// After a failed read or commit, memory and disk may disagree. Only a restart makes them agree again.
pub fn or_exit<T>(result: Result<T, StoreError>) -> T {
    result.unwrap_or_else(|error| {
        let cause = format!("the broker's store failed: {error}: check its disk or database, then start it again");
        if tracing::enabled!(tracing::Level::ERROR) {
            tracing::error!("{cause}");
        } else {
            eprintln!("error: {cause}");
        }
        std::process::exit(1)
    })
}

pub fn encode_numbers<const N: usize>(numbers: [u64; N]) -> Bytes {
    Bytes::copy_from_slice(numbers.map(u64::to_be_bytes).as_flattened())
}

pub fn decode_numbers<const N: usize>(key: Key, mut record: &[u8]) -> Result<[u64; N], StoreError> {
    if record.len() < N * 8 {
        return Err(StoreError::damaged(key));
    }
    Ok(std::array::from_fn(|_| record.get_u64()))
}
