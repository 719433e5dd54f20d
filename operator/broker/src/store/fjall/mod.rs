//! The embedded store.
//!
//! fjall keeps the journal and writes tables. Two jobs are not left to it: it takes a damaged journal for a torn one,
//! so [`inspection`] looks first, and a merge that fills the disk would end it, so [`upkeep`] does the merging.

mod inspection;
mod journals;
mod marks;
mod reclaim;
mod snapshot;
mod space;
#[cfg(test)]
mod tests;
mod upkeep;

use std::fs::{self, DirBuilder};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::{io, ops::RangeInclusive, path::Path};

use bytes::Bytes;
use fjall::compaction::Leveled;
use fjall::config::{PartitioningPolicy, PinningPolicy};
use fjall::{Database, Keyspace, KeyspaceCreateOptions, OwnedWriteBatch, PersistMode, Slice};
use lsm_tree::compaction::{CompactionStrategy, Factory};
use parking_lot::Mutex;

use super::{Batch, Key, OpenError, Records, Snapshot, Store, StoreError};
use marks::{Link, Witness};
use space::{MergeGuard, Space};
use upkeep::Upkeep;

const STORE: &str = "store";
const CACHE_BYTES: u64 = 24 << 20;
const MEMTABLE_BYTES: u64 = 16 << 20;
/// They only flush. With fewer, fjall's first worker would spin, and a full queue could block them all.
const WORKERS: usize = 3;
/// How many of its tables the store keeps open.
pub const OPEN_FILES: usize = 128;

pub struct FjallStore {
    upkeep: Upkeep,
    tree: Arc<Tree>,
}

/// All tables share one keyspace: with several, a quiet one would keep old journals, and slow the next start.
struct Tree {
    records: Keyspace,
    database: Database,
    /// Held for a commit.
    witness: Mutex<Witness>,
    space: Arc<Space>,
    /// How many records have been removed since the start.
    removed: AtomicU64,
}

impl From<io::Error> for StoreError {
    fn from(error: io::Error) -> Self {
        Self(error.to_string())
    }
}

impl From<lsm_tree::Error> for StoreError {
    fn from(error: lsm_tree::Error) -> Self {
        use io::ErrorKind::{NotFound, UnexpectedEof};
        match error {
            lsm_tree::Error::Io(error) if !matches!(error.kind(), NotFound | UnexpectedEof) => error.into(),
            error => Self(format!("a file in {STORE}/keyspaces is missing or damaged ({error}), so it needs a backup")),
        }
    }
}

impl From<fjall::Error> for StoreError {
    fn from(error: fjall::Error) -> Self {
        match error {
            fjall::Error::Io(error) => error.into(),
            fjall::Error::Storage(error) => error.into(),
            fjall::Error::Poisoned => Self("it could not write a table".to_owned()),
            error => Self(error.to_string()),
        }
    }
}

/// What fjall's own workers follow. Its thresholds are never reached.
fn no_merging() -> Leveled {
    Leveled::default().with_l0_threshold(u8::MAX).with_table_target_size(1 << 50)
}

fn options() -> KeyspaceCreateOptions {
    // A merged table's whole index or filter is too large for the cache, and would be read again for each record.
    let once_merged = || PartitioningPolicy::new([false, true]);
    KeyspaceCreateOptions::default()
        .max_memtable_size(MEMTABLE_BYTES)
        .compaction_strategy(Arc::new(no_merging()))
        .index_block_partitioning_policy(once_merged())
        .filter_block_partitioning_policy(once_merged())
        .index_block_pinning_policy(PinningPolicy::new([true, false]))
}

fn open_records(folder: &Path, space: &Arc<Space>) -> Result<(Keyspace, Database), OpenError> {
    let guard: Arc<dyn Factory> = Arc::new(MergeGuard(space.clone()));
    let builder = Database::builder(folder).cache_size(CACHE_BYTES).worker_threads(WORKERS);
    let builder = builder.with_compaction_filter_factories(Arc::new(move |_| Some(guard.clone())));
    let database = match builder.max_cached_files(Some(OPEN_FILES)).open() {
        Err(fjall::Error::Locked) => return Err(OpenError::InUse),
        opened => opened.map_err(StoreError::from)?,
    };
    let records = database.keyspace("records", options).map_err(StoreError::from)?;
    if records.config.compaction_strategy.get_config() != no_merging().get_config() {
        return Err(OpenError::other("its merging cannot be taken over from fjall"));
    }
    Ok((records, database))
}

/// Builds the store under another name, so that one with a part missing is never just unfinished.
fn create(folder: &Path, space: &Arc<Space>) -> Result<(), OpenError> {
    let unfinished = folder.join("store.new");
    if unfinished.exists() {
        fs::remove_dir_all(&unfinished)?;
    }
    private_folder().create(&unfinished)?;
    drop(open_records(&unfinished, space)?);
    inspection::shorten_empty_journals(&unfinished)?;
    fs::rename(unfinished, folder.join(STORE))?;
    Ok(lsm_tree::file::fsync_directory(folder)?)
}

/// The store holds the access keys.
fn private_folder() -> DirBuilder {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true);
    builder
}

impl FjallStore {
    pub fn open(folder: &Path) -> Result<Self, OpenError> {
        private_folder().create(folder)?;
        let space = Arc::new(Space::claim(folder)?);
        if !(folder.join(STORE).try_exists()? || Witness::exists(folder) || space.has_been_used()) {
            create(folder, &space)?;
        }
        let findings = inspection::inspect(folder, space.has_been_used())?;
        space.measure();
        let last_mark = findings.prepare()?;
        let (records, database) = open_records(&folder.join(STORE), &space)?;
        // In an empty store fjall would count from 0.
        database.supervisor.seqno.fetch_max(last_mark + 1);
        let witness = Mutex::new(Witness::create(folder, last_mark)?);
        let tree = Arc::new(Tree { records, database, witness, space, removed: AtomicU64::new(0) });
        Ok(Self { upkeep: Upkeep::start(tree.clone())?, tree })
    }
}

impl Tree {
    /// Commits with the next link of the chain. The witness follows the sync, so it is never ahead of the store.
    fn write(&self, witness: &mut Witness, mut writes: OwnedWriteBatch) -> Result<(), StoreError> {
        let link = Link { mark: self.database.seqno(), previous: witness.mark() };
        writes.insert(&self.records, Link::KEY, &link.encode()[..]);
        writes.durability(Some(PersistMode::SyncData)).commit()?;
        Ok(witness.record(link.mark)?)
    }
}

fn encode(key: Key) -> Slice {
    key.encode().as_ref().into()
}

impl Store for FjallStore {
    fn commit(&self, batch: &Batch) -> Result<(), StoreError> {
        let Tree { records, database, witness, removed, .. } = &*self.tree;
        let (mut writes, mut bytes, mut removals) = (database.batch(), 0, 0);
        for (key, value) in batch {
            match value {
                Some(value) => writes.insert(records, encode(*key), &value[..]),
                None => writes.remove(records, encode(*key)),
            }
            bytes += value.as_ref().map_or(0, |value| value.len() as u64);
            removals += u64::from(value.is_none());
        }
        self.upkeep.make_way(bytes);
        self.tree.write(&mut witness.lock(), writes)?;
        removed.fetch_add(removals, Ordering::Relaxed);
        self.tree.note_unflushed(bytes);
        // After a smaller one, the reserve covers what the last measure has missed.
        if bytes > MEMTABLE_BYTES {
            self.tree.space.measure();
        }
        Ok(())
    }

    fn snapshot(&self) -> Result<Snapshot, StoreError> {
        Ok(self.tree.snapshot())
    }

    fn bytes_on_disk(&self) -> Option<u64> {
        self.tree.database.disk_space().ok()
    }

    fn room(&self) -> Option<u64> {
        self.tree.space.room()
    }

    fn get(&self, key: Key) -> Result<Option<Bytes>, StoreError> {
        Ok(self.tree.records.get(encode(key))?.map(Bytes::from_owner))
    }

    fn scan(&self, range: RangeInclusive<Key>) -> Records<'_> {
        let (first, last) = range.into_inner();
        Box::new(self.tree.records.range(encode(first)..=encode(last)).map(move |record| {
            let (key, value) = record.into_inner()?;
            Ok((Key::decode(first.table, &key)?, Bytes::from_owner(value)))
        }))
    }
}
