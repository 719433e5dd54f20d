//! Taking messages in, and fanning them out to subscriptions.

use busway_amqp::Error;
use busway_model::{EntityKind, TimeSpan};
use bytes::Bytes;

use super::entry::{Entry, Footprint, NEVER, SharedBody};
use super::rules::Selection;
use super::{Namespace, Node};
use crate::address::SubQueue;
use crate::fault;
use crate::message::{Message, RuleView};

/// A larger message is stored apart from its entry, so that a failed delivery does not write it again.
const MAX_INLINE_BYTES: usize = 16 * 1024;
/// The end of the year 9999. SDKs cannot show a later time.
const LAST_TIMESTAMP: i64 = 253_402_300_799_999;

impl Namespace {
    /// Stores all of the messages in a queue or topic, or none.
    pub fn publish(&mut self, id: u64, messages: &[Message<'_>]) -> Result<(), Error> {
        let node = self.node(id)?;
        let used =
            node.bytes() + node.children.iter().filter_map(|id| self.nodes.get(id)).map(Node::bytes).sum::<u64>();
        let incoming: usize = messages.iter().map(|message| message.bytes.len()).sum();
        let megabytes = node.entity.settings.max_size_in_megabytes;
        if used + incoming as u64 > u64::from(megabytes) << 20 {
            let fix = "receive messages, dead-lettered ones too, or raise spec.maxSizeInMegabytes";
            return Err(fault::over_quota(format!("The {} is full at {megabytes} MB: {fix}.", node.entity.id)));
        }
        let (kind, ceiling) = (node.entity.id.kind(), node.entity.settings.default_message_time_to_live);
        for message in messages {
            let id_seed = self.take_nonce();
            if kind == EntityKind::Topic {
                let copies = self.select(id, message, id_seed, ceiling);
                self.store_copies(message, id_seed, &copies, ceiling);
            } else {
                let copy = Selection { time_to_live: message.time_to_live(), ..Selection::default() };
                self.store_copies(message, id_seed, &[(id, copy)], ceiling);
            }
        }
        Ok(())
    }

    fn select(&mut self, topic: u64, message: &Message<'_>, id_seed: u64, ceiling: TimeSpan) -> Vec<(u64, Selection)> {
        let mut copies = Vec::new();
        let Some(counter) = self.nodes.get_mut(&topic).map(|topic| topic.queue(SubQueue::Main)) else { return copies };
        let sequence = counter.take_sequence();
        counter.save_totals(&mut self.journal);
        let time_to_live = message.time_to_live().unwrap_or(NEVER).min(ceiling.as_millis());
        let view = RuleView { message, sequence, enqueued_at: self.now, id_seed, time_to_live };
        for id in &self.nodes[&topic].children {
            if let Some(subscription) = self.nodes.get(id).filter(|subscription| subscription.takes_messages()) {
                subscription.rules.select(&view, |copy| copies.push((*id, copy)));
            }
        }
        copies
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
                footprint: Footprint { sequence, size: message.bytes.len() as u64, shared },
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
