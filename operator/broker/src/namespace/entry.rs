//! One copy of a message in one queue, and the bodies that copies share.

use busway_amqp::Sections;
use bytes::Bytes;

use crate::message::{Edits, Stamps, render};
use crate::store::{Journal, Key, StoreError, Table, decode_numbers, encode_numbers, or_exit};

/// The expiry of a message that has none.
pub const NEVER: i64 = i64::MAX;
const FIXED_BYTES: usize = 7 * 8;

#[derive(Clone)]
pub struct Entry {
    pub footprint: Footprint,
    pub enqueued_at: i64,
    pub expires_at: i64,
    pub failed_deliveries: u32,
    /// What the message's id is made from if it has none; the same in all its copies.
    pub id_seed: u64,
    /// If not empty, sections that replace all of the message's own before its body.
    pub head: Bytes,
    /// The message as it was sent, unless it is in a shared record.
    pub inline: Bytes,
}

/// What it takes to remove an entry.
#[derive(Clone, Copy)]
pub struct Footprint {
    pub sequence: u64,
    pub size: u64,
    pub shared: Option<SharedBody>,
}

/// A message that is stored apart from its entries, with a count of them.
#[derive(Clone, Copy)]
pub struct SharedBody(u64);

impl SharedBody {
    pub fn store(journal: &mut Journal, id: u64, message: &[u8], references: usize) -> Self {
        journal.put(Table::Bodies.key(id), Bytes::copy_from_slice(message));
        journal.put(Table::References.key(id), encode_numbers([references as u64]));
        Self(id)
    }

    pub fn release(self, journal: &mut Journal) {
        let key = Table::References.key(self.0);
        match or_exit(decode_numbers(key, &journal.read(key))) {
            [references] if references > 1 => journal.put(key, encode_numbers([references - 1])),
            _ => {
                journal.remove(key);
                journal.remove(Table::Bodies.key(self.0));
            }
        }
    }
}

impl Entry {
    /// The record for this entry, with `inline` in place of its own.
    pub fn encode(&self, inline: &[u8]) -> Bytes {
        let Footprint { size, shared, .. } = self.footprint;
        let (enqueued_at, expires_at) = (self.enqueued_at as u64, self.expires_at as u64);
        let body = shared.map_or(0, |shared| shared.0);
        let numbers =
            [enqueued_at, expires_at, self.failed_deliveries.into(), self.id_seed, size, body, self.head.len() as u64];
        [numbers.map(u64::to_be_bytes).as_flattened(), &self.head, inline].concat().into()
    }

    pub fn decode(key: Key, record: Bytes) -> Self {
        let [enqueued_at, expires_at, failed_deliveries, id_seed, size, body, head_length] =
            or_exit(decode_numbers(key, &record));
        let head_end = FIXED_BYTES.checked_add(head_length as usize).filter(|end| *end <= record.len());
        let head_end = or_exit(head_end.ok_or_else(|| StoreError::damaged(key)));
        Self {
            footprint: Footprint { sequence: key.item, size, shared: (body != 0).then_some(SharedBody(body)) },
            enqueued_at: enqueued_at as i64,
            expires_at: expires_at as i64,
            failed_deliveries: failed_deliveries as u32,
            id_seed,
            head: record.slice(FIXED_BYTES..head_end),
            inline: record.slice(head_end..),
        }
    }

    pub fn bytes_in_memory(&self) -> usize {
        size_of::<Self>() + FIXED_BYTES + self.head.len() + self.inline.len()
    }

    fn message(&self, journal: &Journal) -> Bytes {
        self.footprint.shared.map_or_else(|| self.inline.clone(), |shared| journal.read(Table::Bodies.key(shared.0)))
    }

    fn sections<'a>(&'a self, message: &'a [u8]) -> Sections<'a> {
        let damaged = |_| StoreError(format!("message {} is damaged", self.footprint.sequence));
        let sent = or_exit(Sections::scan(message).map_err(damaged));
        if self.head.is_empty() {
            return sent;
        }
        Sections { header: sent.header, body: sent.body, ..or_exit(Sections::scan(&self.head).map_err(damaged)) }
    }

    pub fn edit(&mut self, journal: &Journal, edits: &Edits) {
        if !edits.is_empty() {
            self.head = edits.apply(&self.sections(&self.message(journal))).into();
        }
    }

    /// Appends to `head` all that a receiver gets before the body, and returns the body.
    pub fn render(&self, journal: &Journal, locked_until: Option<i64>, head: &mut Vec<u8>) -> Bytes {
        let message = self.message(journal);
        let sections = self.sections(&message);
        let stamps = Stamps {
            sequence: self.footprint.sequence,
            enqueued_at: self.enqueued_at,
            id_seed: self.id_seed,
            expires_at: (self.expires_at != NEVER).then_some(self.expires_at),
            locked_until,
            failed_deliveries: self.failed_deliveries,
        };
        render(head, &sections, &stamps);
        message.slice_ref(sections.body)
    }
}
