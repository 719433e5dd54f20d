//! Taking messages in, and fanning them out to subscriptions.

use busway_amqp::Error;
use busway_model::{EntityKind, TimeSpan};
use bytes::Bytes;

use super::entry::{Entry, Footprint, NEVER, SharedBody};
use super::rules::Selection;
use super::{Namespace, Node};
use crate::address::SubQueue;
use crate::fault;
use crate::message::{LAST_TIMESTAMP, Message, RuleView};

/// A larger message is stored apart from its entry, so that a failed delivery does not write it again.
const MAX_INLINE_BYTES: usize = 16 * 1024;
/// About what a copy takes in memory until it is committed, apart from edited properties.
const COPY_BYTES: usize = 256;
const MAX_FAN_OUT_BYTES: usize = 128 << 20;
/// A smaller message counts as this much, so that empty ones fill an entity too.
const MIN_COUNTED_BYTES: u64 = 64;

/// The copies of one message, each with its entity.
type Copies = Vec<(u64, Selection)>;

fn counted_size(message: &Message<'_>) -> u64 {
    (message.bytes.len() as u64).max(MIN_COUNTED_BYTES)
}

impl Namespace {
    /// Stores all of the messages in a queue or topic, or none.
    pub fn publish(&mut self, id: u64, messages: &[Message<'_>]) -> Result<(), Error> {
        let node = self.node(id)?;
        let used =
            node.bytes() + node.children.iter().filter_map(|id| self.nodes.get(id)).map(Node::bytes).sum::<u64>();
        let incoming: u64 = messages.iter().map(counted_size).sum();
        let megabytes = node.entity.settings.max_size_in_megabytes;
        if used + incoming > u64::from(megabytes) << 20 {
            let fix = "receive messages, dead-lettered ones too, or raise spec.maxSizeInMegabytes";
            return Err(fault::over_quota(format!("The {} is full at {megabytes} MB: {fix}.", node.entity.id)));
        }
        let (kind, ceiling) = (node.entity.id.kind(), node.entity.settings.default_message_time_to_live);
        let id_seeds: Vec<u64> = messages.iter().map(|_| self.take_nonce()).collect();
        let copies = if kind == EntityKind::Topic {
            self.fan_out(id, messages, &id_seeds)?
        } else {
            let copy =
                |message: &Message<'_>| Selection { time_to_live: message.time_to_live(), ..Selection::default() };
            messages.iter().map(|message| vec![(id, copy(message))]).collect()
        };
        for ((message, id_seed), copies) in messages.iter().zip(id_seeds).zip(copies) {
            self.store_copies(message, id_seed, &copies, ceiling);
        }
        Ok(())
    }

    /// Numbers the messages and selects the copies of each, unless those are too many to store at once.
    fn fan_out(&mut self, id: u64, messages: &[Message<'_>], id_seeds: &[u64]) -> Result<Vec<Copies>, Error> {
        let topic = self.node(id)?;
        let ceiling = topic.entity.settings.default_message_time_to_live.as_millis();
        let subscriptions = topic.children.iter().filter_map(|id| Some((*id, self.nodes.get(id)?)));
        let subscriptions: Vec<_> = subscriptions.filter(|(_, node)| node.takes_messages()).collect();
        let sequences = topic.queues[SubQueue::Main as usize].next_sequence()..;
        let (mut selected, mut memory) = (Vec::new(), 0);
        for ((message, &id_seed), sequence) in messages.iter().zip(id_seeds).zip(sequences) {
            let time_to_live = message.time_to_live().unwrap_or(NEVER).min(ceiling);
            let view = RuleView { message, sequence, enqueued_at: self.now, id_seed, time_to_live };
            let mut copies = Copies::new();
            for (id, subscription) in &subscriptions {
                subscription.rules.select(&view, |copy| {
                    memory += COPY_BYTES + if copy.edits.is_empty() { 0 } else { message.property_bytes() };
                    copies.push((*id, copy));
                });
                if memory > MAX_FAN_OUT_BYTES {
                    let (topic, fix) = (&topic.entity.id, "send smaller batches, or messages with fewer properties");
                    return Err(fault::over_quota(format!("The {topic} cannot make so many copies at once: {fix}.")));
                }
            }
            selected.push(copies);
        }
        let (topic, journal) = self.node_mut(id)?;
        let counter = topic.queue(SubQueue::Main);
        messages.iter().for_each(|_| _ = counter.take_sequence());
        counter.save_totals(journal);
        Ok(selected)
    }

    fn store_copies(&mut self, message: &Message<'_>, id_seed: u64, copies: &[(u64, Selection)], ceiling: TimeSpan) {
        let is_shared = copies.len() > 1 || (copies.len() == 1 && message.bytes.len() > MAX_INLINE_BYTES);
        let shared = is_shared.then(|| {
            let id = self.take_id();
            SharedBody::store(&mut self.journal, id, message.bytes, copies.len())
        });
        for (id, copy) in copies {
            let Some(node) = self.nodes.get_mut(id) else { continue };
            let ceiling = ceiling.min(node.entity.settings.default_message_time_to_live).as_millis();
            let expiry = self.now + copy.time_to_live.unwrap_or(NEVER).min(ceiling);
            let sequence = node.queue(SubQueue::Main).take_sequence();
            let entry = Entry {
                footprint: Footprint { sequence, size: counted_size(message), shared },
                enqueued_at: self.now,
                expires_at: if expiry > LAST_TIMESTAMP { NEVER } else { expiry },
                failed_deliveries: 0,
                id_seed,
                head: if copy.edits.is_empty() { Bytes::new() } else { copy.edits.apply(&message.sections).into() },
                inline: Bytes::new(),
            };
            node.queue(copy.destination).insert(&mut self.journal, &entry, if is_shared { &[] } else { message.bytes });
            if copy.destination != SubQueue::Main {
                // The main queue numbers the messages of both.
                node.queue(SubQueue::Main).save_totals(&mut self.journal);
            }
        }
    }
}
