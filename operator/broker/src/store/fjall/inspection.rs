//! Checks a data folder before fjall opens it.
//!
//! fjall cuts a journal off at the first thing that it cannot read, and deletes what a missing or damaged manifest no
//! longer names. So it is let in only once every commit is accounted for. The blocks of tables are checked when they
//! are read.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

use lsm_tree::compaction::CompactionStrategy;
use lsm_tree::{AbstractTree, AnyTree, SeqNo};

use super::journals::{self, JournalFile, MAGIC};
use super::marks::{Link, WITNESS, Witness};
use super::{STORE, no_merging};
use crate::store::{FORMAT, Key, OpenError, StoreError, decode_numbers};

/// A store that has all that was committed to it.
pub struct Findings {
    /// The mark of the last commit.
    reached: u64,
    /// Each journal, and where its last whole commit ends.
    journals: Vec<(PathBuf, u64)>,
    /// The tree in which fjall keeps the settings of keyspaces.
    settings: AnyTree,
    keyspace: u64,
    _lock: File,
}

fn damaged(path: &Path, fault: &str) -> OpenError {
    OpenError::Damaged(format!("{path:?} {fault}"))
}

fn must_exist<T>(path: &Path, read: io::Result<T>) -> Result<T, OpenError> {
    read.map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => damaged(path, "is missing"),
        _ => OpenError::other(format!("{path:?}: {error}")),
    })
}

/// The entries of a folder that are named by a number and a suffix, in order. There must be one at least.
fn numbered(folder: &Path, suffix: &str, what: &str) -> Result<Vec<(u64, PathBuf)>, OpenError> {
    let entries: Vec<_> = must_exist(folder, fs::read_dir(folder).and_then(Iterator::collect))?;
    let number = |entry: &fs::DirEntry| entry.file_name().to_str()?.strip_suffix(suffix)?.parse().ok();
    let mut found: Vec<_> = entries.iter().filter_map(|entry| Some((number(entry)?, entry.path()))).collect();
    found.sort();
    if found.is_empty() { Err(damaged(folder, &format!("has lost its {what}"))) } else { Ok(found) }
}

fn unreadable(folder: &Path, error: lsm_tree::Error) -> OpenError {
    match error {
        lsm_tree::Error::Io(error) if error.raw_os_error().is_some() && error.kind() != io::ErrorKind::InvalidInput => {
            OpenError::other(format!("{folder:?}: {error}"))
        }
        error => damaged(&folder.join("tables"), &format!("has a table that is missing or damaged ({error})")),
    }
}

/// `current` has the number of the manifest and its checksum, which fjall does not look at.
fn open_tree(folder: &Path) -> Result<AnyTree, OpenError> {
    let pointer = folder.join("current");
    let current = must_exist(&pointer, fs::read(&pointer))?;
    let (number, checksum) = current.split_first_chunk().ok_or_else(|| damaged(&pointer, "is cut short"))?;
    let manifest = folder.join(format!("v{}", u64::from_le_bytes(*number)));
    let actual = xxhash_rust::xxh3::xxh3_128(&must_exist(&manifest, fs::read(&manifest))?);
    if !checksum.starts_with(&actual.to_le_bytes()) {
        return Err(damaged(&manifest, "does not have the checksum that is in the file current"));
    }
    let config = lsm_tree::Config::new(folder, Default::default(), Default::default());
    config.open().map_err(|error| unreadable(folder, error))
}

/// Opens a file, and locks it until it is closed.
pub fn lock(path: &Path) -> Result<File, OpenError> {
    let file = File::options().write(true).create(true).truncate(false).open(path)?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => Err(OpenError::InUse),
        Err(TryLockError::Error(error)) => Err(error.into()),
    }
}

fn check_format(record: Option<&[u8]>) -> Result<(), OpenError> {
    match record.map(|record| decode_numbers(Key::FORMAT, record)).transpose()? {
        Some([found]) if found > FORMAT => Err(OpenError::NewerFormat(found)),
        _ => Ok(()),
    }
}

/// Follows the chain of commits through a journal. Returns where its last whole commit ends.
fn follow(path: &Path, reached: &mut u64, last_number: &mut u64) -> Result<u64, OpenError> {
    let mut journal = JournalFile::open(path)?;
    while let Some(commit) = journal.next_commit()? {
        check_format(commit.format.as_deref())?;
        let Some(link) = commit.link else { continue };
        if link.mark <= std::mem::replace(last_number, commit.sequence_number) {
            return Err(damaged(path, "has commits that are out of order"));
        }
        if link.previous > *reached {
            return Err(damaged(path, "follows commits that are gone: the journal before it is missing or damaged"));
        }
        *reached = link.mark.max(*reached);
    }
    Ok(journal.whole_bytes)
}

/// For a store that has had no commit. fjall gives a journal 64 MiB of zeros, which [`inspect`] would search.
pub fn shorten_empty_journals(store: &Path) -> Result<(), OpenError> {
    Ok(numbered(store, ".jnl", "journal")?.iter().try_for_each(|(_, path)| File::create(path).map(drop))?)
}

pub fn inspect(folder: &Path, has_been_used: bool) -> Result<Findings, OpenError> {
    let (last_mark, format) = Witness::read(folder).unzip();
    check_format(format.map(u64::to_be_bytes).as_ref().map(|bytes| &bytes[..]))?;
    let store = folder.join(STORE);
    let marker = store.join("version");
    if must_exist(&marker, fs::read(&marker))? != MAGIC {
        return Err(damaged(&marker, "is damaged, or is from a newer Busway"));
    }
    let _lock = lock(&store.join("lock"))?;
    let keyspaces = store.join("keyspaces");
    let settings = open_tree(&keyspaces.join("0"))?;
    settings.len(SeqNo::MAX, None).map_err(|error| unreadable(&keyspaces.join("0"), error))?;
    let last_keyspace = numbered(&keyspaces, "", "records")?.pop().filter(|(number, _)| *number > 0);
    let (keyspace, tables) = last_keyspace.ok_or_else(|| damaged(&keyspaces, "has lost its records"))?;
    let records = open_tree(&tables)?;
    let read = |key: &[u8]| records.get(key, SeqNo::MAX).map_err(|error| unreadable(&tables, error));
    check_format(read(Key::FORMAT.encode().as_ref())?.as_deref())?;

    let mut reached = read(Link::KEY)?.and_then(|record| Link::decode(&record)).map_or(0, |link| link.mark);
    let (mut journals, mut last_number) = (Vec::new(), 0);
    for (_, path) in numbered(&store, ".jnl", "journal")? {
        let whole_bytes = follow(&path, &mut reached, &mut last_number)?;
        journals.push((path, whole_bytes));
    }
    match (last_mark, journals.last()) {
        (Some(mark), Some((path, whole_bytes))) if mark > reached => {
            let fault = format!("has lost commits after byte {whole_bytes}, or the journal after it is missing");
            return Err(damaged(path, &fault));
        }
        (None, _) if reached > 0 || has_been_used => {
            tracing::warn!("{WITNESS} is missing or damaged: starting with the commits that the store has");
        }
        // Formats up to 3 do not tell what a store has had, but a power cut tears only the last commit.
        (None, _) => {
            for (path, whole_bytes) in &journals {
                if journals::has_commits_after(path, *whole_bytes)? {
                    let fault =
                        format!("is damaged after byte {whole_bytes}. Cut off there, it has the earlier commits");
                    return Err(damaged(path, &fault));
                }
            }
        }
        _ => {}
    }
    Ok(Findings { reached, journals, settings, keyspace, _lock })
}

impl Findings {
    /// Makes the store ready for fjall, and returns the last mark.
    pub fn prepare(self) -> Result<u64, StoreError> {
        // A commit that a power cut has torn was never answered. fjall would refuse one whose end has arrived.
        for (path, whole_bytes) in &self.journals {
            File::options().write(true).open(path)?.set_len(*whole_bytes)?;
        }
        // Formats up to 3 had fjall merge, and it has no call that changes a keyspace's settings.
        let next_number = self.settings.get_highest_seqno().unwrap_or_default() + 1;
        for (name, value) in no_merging().get_config() {
            let key = [b"c", &self.keyspace.to_be_bytes()[..], &name].concat();
            if self.settings.get(&key, SeqNo::MAX)?.as_ref() != Some(&value) {
                self.settings.insert(key, value, next_number);
            }
        }
        self.settings.flush_active_memtable(0)?;
        Ok(self.reached)
    }
}
