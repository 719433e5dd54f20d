//! Reading and writing records. A commit is one statement, and so one round trip.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::{error::Error, fmt, ops::RangeInclusive, sync::Arc};

use bytes::{Bytes, BytesMut};
use futures::executor::block_on;
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio_postgres::{
    Client, Row, Statement,
    types::{IsNull, ToSql, Type, accepts, to_sql_checked},
};

use super::database::Database;
use super::recent::{Recent, last_to_read_with, successor};
use super::tenure::{Tenure, deposed};
use crate::store::{Batch, Key, Records, Snapshot, Store, StoreError};

const FIRST_PAGE: i64 = 16;
const LARGEST_PAGE: i64 = 1_024;
const PAGE_GROWTH: i64 = 16;
const PAGE_BYTES: i64 = 2 << 20;
const READ_AHEAD_BYTES: i64 = 256 << 10;

const COMMIT: &str = "
    WITH held AS (SELECT FROM fence WHERE epoch = $1 FOR SHARE),
    removed AS (DELETE FROM records WHERE key = ANY($2) AND EXISTS (SELECT FROM held)),
    written AS (
        INSERT INTO records SELECT * FROM unnest($3::bytea[], $4::bytea[]) WHERE EXISTS (SELECT FROM held)
        ON CONFLICT (key) DO UPDATE SET value = excluded.value)
    SELECT EXISTS (SELECT FROM held)";

const GET: &str = "SELECT value FROM records WHERE key = $1";

const GET_EACH: &str = "
    SELECT (SELECT value FROM records WHERE key = asked.key)
    FROM unnest($1::bytea[]) WITH ORDINALITY AS asked (key, position) ORDER BY position";

/// After `$4` bytes of values the rest are null, and the next page starts there.
const PAGE: &str = "
    SELECT key, CASE WHEN sum(length(value)) OVER (ORDER BY key ROWS UNBOUNDED PRECEDING) - length(value) < $4
        THEN value END
    FROM (SELECT * FROM records WHERE key BETWEEN $1 AND $2 ORDER BY key LIMIT $3) AS page ORDER BY key";

type Page = (Vec<(Key, Bytes)>, Option<Key>);

/// The store of the active broker. Its calls block, while another thread drives its sessions.
pub struct PostgresStore {
    database: Database,
    epoch: i32,
    /// Reads have a session of their own, so that they do not wait for a commit.
    reader: Client,
    writer: Client,
    commit: Statement,
    get: Statement,
    get_each: Statement,
    page: Statement,
    /// Held from before a read until what that found is in it, so that a commit meanwhile has the last word.
    recent: Mutex<Recent>,
    /// Since the last vacuum.
    pub(super) removals: Arc<AtomicUsize>,
    tenure: Arc<Tenure>,
    /// Dropping it ends the term.
    _resignation: oneshot::Sender<()>,
}

/// tokio-postgres logs parameters, and records hold keys and messages.
struct Unlogged<'a>(&'a [u8]);

impl fmt::Debug for Unlogged<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("..")
    }
}

impl ToSql for Unlogged<'_> {
    fn to_sql(&self, kind: &Type, out: &mut BytesMut) -> Result<IsNull, Box<dyn Error + Send + Sync>> {
        self.0.to_sql(kind, out)
    }

    accepts!(BYTEA);
    to_sql_checked!();
}

impl PostgresStore {
    pub(super) async fn new(
        database: Database,
        epoch: i32,
        [reader, writer]: [Client; 2],
        tenure: Arc<Tenure>,
        resignation: oneshot::Sender<()>,
    ) -> Result<Self, tokio_postgres::Error> {
        Ok(Self {
            commit: writer.prepare(COMMIT).await?,
            get: reader.prepare(GET).await?,
            get_each: reader.prepare(GET_EACH).await?,
            page: reader.prepare(PAGE).await?,
            recent: Mutex::new(Recent::new()),
            removals: Arc::default(),
            database,
            epoch,
            reader,
            writer,
            tenure,
            _resignation: resignation,
        })
    }

    /// When the term ends its sessions close, and then the cause of that is the one to give.
    fn wait<T>(&self, call: impl Future<Output = Result<T, tokio_postgres::Error>>) -> Result<T, StoreError> {
        self.tenure
            .oversee(|| block_on(call))
            .map_err(|error| self.tenure.confirm().err().unwrap_or_else(|| error.into()))
    }

    fn read(&self, statement: &Statement, parameters: &[&(dyn ToSql + Sync)]) -> Result<Vec<Row>, StoreError> {
        let rows = self.wait(self.reader.query(statement, parameters))?;
        // What a successor has removed must not be taken for damage.
        self.tenure.confirm().map(|()| rows)
    }

    /// Up to `size` records or about `bytes`, and where the rest of the range begins.
    fn read_page(&self, range: RangeInclusive<Key>, size: i64, bytes: i64) -> Result<Page, StoreError> {
        let [first, last] = [range.start(), range.end()].map(|key| key.encode());
        let mut recent = last_to_read_with(*range.start()).map(|_| self.recent.lock());
        let mut records = Vec::new();
        for row in self.read(&self.page, &[&first.as_ref(), &last.as_ref(), &(size + 1), &bytes])? {
            let key = Key::decode(range.start().table, row.get(0))?;
            let Some(value) = row.get::<_, Option<&[u8]>>(1).filter(|_| records.len() < size as usize) else {
                return Ok((records, Some(key)));
            };
            let value = Bytes::copy_from_slice(value);
            if let Some(recent) = &mut recent {
                recent.set(key, Some(&value), Bytes::clone);
            }
            records.push((key, value));
        }
        Ok((records, None))
    }
}

impl Store for PostgresStore {
    fn commit(&self, batch: &Batch) -> Result<(), StoreError> {
        let encoded: Vec<_> = batch.keys().map(|key| key.encode()).collect();
        let (mut removed, mut written, mut values) = (Vec::new(), Vec::new(), Vec::new());
        for (key, value) in encoded.iter().zip(batch.values()) {
            if value.is_some() { &mut written } else { &mut removed }.push(key.as_ref());
            values.extend(value.as_deref().map(Unlogged));
        }
        let is_held = self.wait(self.writer.query_one(&self.commit, &[&self.epoch, &removed, &written, &values]))?;
        if !is_held.get::<_, bool>(0) {
            return Err(deposed());
        }
        self.removals.fetch_add(removed.len(), Relaxed);
        let mut recent = self.recent.lock();
        // A copy, since a value may be a slice of a much larger buffer.
        batch.iter().for_each(|(key, value)| recent.set(*key, value.as_ref(), |value| Bytes::copy_from_slice(value)));
        Ok(())
    }

    fn get(&self, key: Key) -> Result<Option<Bytes>, StoreError> {
        if let found @ Some(_) = self.recent.lock().get(key) {
            return Ok(found);
        }
        let Some(last) = last_to_read_with(key) else {
            let rows = self.read(&self.get, &[&key.encode().as_ref()])?;
            return Ok(rows.first().map(|row| Bytes::copy_from_slice(row.get(0))));
        };
        let (records, _) = self.read_page(key..=last, LARGEST_PAGE, READ_AHEAD_BYTES)?;
        Ok(records.into_iter().next().filter(|(found, _)| *found == key).map(|(_, value)| value))
    }

    fn get_each(&self, keys: &[Key]) -> Result<Vec<Option<Bytes>>, StoreError> {
        if keys.len() < 2 {
            return keys.iter().map(|key| self.get(*key)).collect();
        }
        let encoded: Vec<_> = keys.iter().map(|key| key.encode()).collect();
        let rows = self.read(&self.get_each, &[&encoded.iter().map(AsRef::as_ref).collect::<Vec<&[u8]>>()])?;
        Ok(rows.iter().map(|row| row.get::<_, Option<&[u8]>>(0).map(Bytes::copy_from_slice)).collect())
    }

    fn scan(&self, range: RangeInclusive<Key>) -> Records<'_> {
        let (first, last) = range.into_inner();
        let (mut from, mut size) = (Some(first), FIRST_PAGE);
        let mut page = Vec::new().into_iter();
        Box::new(std::iter::from_fn(move || {
            if let Some(record) = page.next() {
                return Some(Ok(record));
            }
            let key = from.take().filter(|key| *key <= last)?;
            // A queue's entries are mostly numbered without gaps, so a reader that keeps up needs no query.
            if let Some(next) = successor(key)
                && let Some(value) = self.recent.lock().get(key)
            {
                (from, size) = (Some(next), size.max(FIRST_PAGE * PAGE_GROWTH));
                return Some(Ok((key, value)));
            }
            match self.read_page(key..=last, size, PAGE_BYTES) {
                Ok((records, rest)) => (page, from) = (records.into_iter(), rest),
                Err(error) => return Some(Err(error)),
            }
            size = LARGEST_PAGE.min(size * PAGE_GROWTH);
            page.next().map(Ok)
        }))
    }

    fn snapshot(&self) -> Result<Snapshot, StoreError> {
        self.database.snapshot(self.epoch)
    }

    fn confirm_tenure(&self) -> Result<(), StoreError> {
        self.tenure.confirm()
    }
}
