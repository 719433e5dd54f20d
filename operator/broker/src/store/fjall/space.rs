//! The disk's free space: how much senders may have, and the reserve that draining needs.

use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use fjall::compaction::filter::{CompactionFilter, CompactionFilterResult, Context, Factory, ItemAccessor, Verdict};

use crate::store::OpenError;

/// The reserve is a tenth of the disk, within these, but never over half. A journal grows to about 80 MiB.
const RESERVE: (u64, u64) = (256 << 20, 1 << 30);
/// A merge is given up when it leaves less than this.
pub const MERGE_FLOOR: u64 = 48 << 20;
/// With less than this, the ballast goes.
const BALLAST_FLOOR: u64 = 64 << 20;
const MOST_BALLAST: u64 = 128 << 20;
const BALLAST_STEP: u64 = 1 << 20;
const UNKNOWN: u64 = u64::MAX;

pub struct Space {
    /// A part of the reserve is held as a file, so that it is there even if something else fills the disk.
    ballast: File,
    pub ballast_bytes: AtomicU64,
    room: AtomicU64,
    /// What is in the journal only, and will take as much again in a table.
    pub unflushed: AtomicU64,
    /// What the merge under way has written. As much comes back when it ends.
    pub borrowed: AtomicU64,
    /// Set while merges have no room and tables pile up.
    pub is_clogged: AtomicBool,
    pub is_closing: AtomicBool,
    /// Set when the guard has ended a merge.
    pub has_given_up: AtomicBool,
}

/// The free bytes and the size of the file's disk.
#[cfg(unix)]
fn disk_of(file: &File) -> Option<(u64, u64)> {
    let disk = rustix::fs::fstatvfs(file).ok().filter(|disk| disk.f_blocks > 0)?;
    Some((disk.f_bavail.saturating_mul(disk.f_frsize), disk.f_blocks.saturating_mul(disk.f_frsize)))
}

#[cfg(not(unix))]
fn disk_of(_: &File) -> Option<(u64, u64)> {
    None
}

/// Makes a file of this length one step longer, in blocks that the disk has set aside.
fn extend(mut file: &File, length: u64) -> io::Result<()> {
    // Writing zeros takes a busy broker's processor and disk, but some file systems have no other way.
    #[cfg(target_os = "linux")]
    if rustix::fs::fallocate(file, rustix::fs::FallocateFlags::empty(), length, BALLAST_STEP).is_ok() {
        return Ok(());
    }
    file.seek(SeekFrom::Start(length))?;
    file.write_all(&vec![0; BALLAST_STEP as usize])
}

impl Space {
    /// The lock on the ballast keeps other brokers out from before there is a store.
    pub fn claim(folder: &Path) -> Result<Self, OpenError> {
        let ballast = super::inspection::lock(&folder.join("ballast"))?;
        Ok(Self {
            ballast_bytes: ballast.metadata()?.len().into(),
            ballast,
            room: UNKNOWN.into(),
            unflushed: 0.into(),
            borrowed: 0.into(),
            is_clogged: false.into(),
            is_closing: false.into(),
            has_given_up: false.into(),
        })
    }

    /// The ballast grows only once a store has been open.
    pub fn has_been_used(&self) -> bool {
        self.ballast_bytes.load(Relaxed) > 0
    }

    /// How many more bytes senders may have, as last measured.
    pub fn room(&self) -> Option<u64> {
        Some(self.room.load(Relaxed)).filter(|room| *room != UNKNOWN)
    }

    pub fn is_tight(&self) -> bool {
        self.room.load(Relaxed) < RESERVE.0
    }

    /// Returns the free bytes.
    pub fn measure(&self) -> u64 {
        let borrowed = self.borrowed.load(Relaxed);
        let Some((free, size)) = disk_of(&self.ballast) else { return UNKNOWN };
        let (ours, ballast) = (free.saturating_add(borrowed), self.ballast_bytes.load(Relaxed));
        if ours < BALLAST_FLOOR && ballast > 0 && self.shrink_ballast(0).is_ok() {
            return self.measure();
        }
        let reserve = (size / 10).clamp(RESERVE.0, RESERVE.1).min(size / 2) + self.unflushed.load(Relaxed);
        let room = if self.is_clogged.load(Relaxed) { 0 } else { ours.saturating_add(ballast).saturating_sub(reserve) };
        self.room.store(room, Relaxed);
        free
    }

    pub fn shrink_ballast(&self, bytes: u64) -> io::Result<()> {
        self.ballast.set_len(bytes)?;
        self.ballast_bytes.store(bytes, Relaxed);
        Ok(())
    }

    /// A small store needs little room to drain, so it holds little.
    pub fn adjust_ballast(&self, store_bytes: u64) -> io::Result<()> {
        let wanted = (2 * store_bytes + 1).next_multiple_of(BALLAST_STEP).min(MOST_BALLAST);
        let held = self.ballast.metadata()?.len();
        self.ballast_bytes.store(held, Relaxed);
        if held > 2 * wanted {
            return self.shrink_ballast(wanted);
        }
        for length in (held..wanted).step_by(BALLAST_STEP as usize) {
            if !(2 * BALLAST_FLOOR..UNKNOWN).contains(&self.measure()) || self.is_closing.load(Relaxed) {
                break;
            }
            extend(&self.ballast, length)?;
            self.ballast_bytes.fetch_add(BALLAST_STEP, Relaxed);
        }
        Ok(())
    }
}

/// Sees each record that a merge writes, and ends the merge before it fills the disk or holds up a shutdown.
pub struct MergeGuard(pub Arc<Space>);

impl Factory for MergeGuard {
    fn name(&self) -> &str {
        "space"
    }

    fn make_filter(&self, _: &Context) -> Box<dyn CompactionFilter> {
        Box::new(Self(self.0.clone()))
    }
}

impl CompactionFilter for MergeGuard {
    fn filter_item(&mut self, item: ItemAccessor<'_>, _: &Context) -> CompactionFilterResult {
        const LOOK_EVERY: u64 = 1 << 20;
        let (space, bytes) = (&self.0, (item.key().len() + item.value()?.len()) as u64);
        let before = space.borrowed.fetch_add(bytes, Relaxed);
        let is_due = before / LOOK_EVERY != (before + bytes) / LOOK_EVERY;
        if is_due && (space.measure() < MERGE_FLOOR + bytes || space.is_closing.load(Relaxed)) {
            space.has_given_up.store(true, Relaxed);
            return Err(io::Error::from(io::ErrorKind::StorageFull).into());
        }
        Ok(Verdict::Keep)
    }
}
