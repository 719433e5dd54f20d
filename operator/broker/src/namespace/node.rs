//! An entity with its queues, and what its settings allow.

use busway_amqp::Error;
use busway_model::{Counts, Entity, EntityKind, EntityStatus, Name, ObservedEntity};

use super::details::Details;
use super::duplicates::Duplicates;
use super::entity_record::EntityRecord;
use super::queue::Queue;
use super::routing::Routes;
use super::rules::Rules;
use super::usage::Usage;
use crate::address::SubQueue;
use crate::fault;
use crate::message::State;

pub struct Node {
    pub entity: Entity,
    pub record: EntityRecord,
    pub details: Details,
    pub rules: Rules,
    /// A topic's subscriptions.
    pub children: Vec<u64>,
    /// A topic's index of its subscriptions' rules. `None` until it is needed.
    pub routes: Option<Box<Routes>>,
    /// By [`SubQueue`]. A topic's first one numbers its messages, and holds only those that are scheduled.
    pub queues: [Queue; 3],
    pub duplicates: Option<Duplicates>,
    /// Counts sends, so that messages without a key go to each partition in turn.
    pub arrivals: u64,
}

impl Node {
    pub fn new(id: u64, entity: Entity, rules: Rules, usage: &Usage) -> Self {
        let settings = &entity.settings;
        let queue = |index| Queue::new(id * 4 + index, index == 0 && settings.requires_session, usage.clone());
        let queues = [0, 1, 2].map(queue);
        let duplicates = settings.requires_duplicate_detection.then(|| Duplicates::new(queues[0].id));
        Self {
            entity,
            record: EntityRecord::default(),
            details: Details::default(),
            rules,
            children: Vec::new(),
            routes: None,
            queues,
            duplicates,
            arrivals: 0,
        }
    }

    /// The entity and the position in [`Self::queues`] that a queue's id stands for.
    pub fn owner_of(queue: u64) -> (u64, usize) {
        (queue / 4, (queue % 4) as usize)
    }

    pub fn main(&self) -> &Queue {
        &self.queues[SubQueue::Main as usize]
    }

    pub fn queue(&mut self, which: SubQueue) -> &mut Queue {
        &mut self.queues[which as usize]
    }

    /// Its own bytes: a topic's leave out those of its subscriptions.
    pub fn bytes(&self) -> u64 {
        self.queues.iter().map(Queue::bytes).sum()
    }

    pub fn counts(&self) -> Counts {
        let held = |queue: &Queue| queue.count(State::Active) + queue.count(State::Deferred);
        let [active, dead_letter, transfer_dead_letter] = self.queues.each_ref().map(held);
        Counts {
            active,
            dead_letter,
            transfer_dead_letter,
            scheduled: self.main().count(State::Scheduled),
            transfer: 0,
        }
    }

    pub fn observe(&self) -> ObservedEntity {
        let bytes = if self.entity.id.kind() == EntityKind::Subscription { 0 } else { self.main().usage.of_entity() };
        ObservedEntity { entity: self.entity.clone(), counts: self.counts(), bytes, times: Default::default() }
    }

    pub fn takes_messages(&self) -> bool {
        !matches!(self.entity.settings.entity_status, Some(EntityStatus::Disabled | EntityStatus::SendDisabled))
    }

    pub fn gives_messages(&self) -> bool {
        !matches!(self.entity.settings.entity_status, Some(EntityStatus::Disabled | EntityStatus::ReceiveDisabled))
    }

    /// Whether a client may name this part of the entity as the place for its messages.
    pub fn check_addressable(&self, which: SubQueue) -> Result<(), Error> {
        let entity = &self.entity.id;
        if entity.kind() == EntityKind::Subscription {
            Err(fault::not_allowed(format!("Messages cannot be sent to {entity}: send them to the topic.")))
        } else if which != SubQueue::Main {
            Err(fault::not_allowed(format!("Messages cannot be sent to a dead-letter queue: send them to {entity}.")))
        } else {
            Ok(())
        }
    }

    pub fn check_takes_messages(&self) -> Result<(), Error> {
        if self.takes_messages() { Ok(()) } else { Err(fault::disabled(&self.entity.id, "Sending")) }
    }

    /// Whether messages may be peeked at, or fetched by their numbers.
    pub fn check_readable(&self) -> Result<(), Error> {
        if self.gives_messages() { Ok(()) } else { Err(fault::disabled(&self.entity.id, "Receiving")) }
    }

    pub fn check_receivable(&self, which: SubQueue, with_session: bool) -> Result<(), Error> {
        let entity = &self.entity.id;
        let has_sessions = self.queues[which as usize].sessions.is_some();
        let refusal = if entity.kind() == EntityKind::Topic && which != SubQueue::TransferDeadLetter {
            format!("Messages cannot be read from {entity}: use one of its subscriptions.")
        } else if let Some(target) = self.forward_target(which).filter(|_| which == SubQueue::Main) {
            let fix = format!("The {entity} forwards its messages: receive them from {:?}", target.as_str());
            format!("Cannot create a message receiver on an entity with auto-forwarding enabled. {fix}.")
        } else if has_sessions && !with_session {
            let cause = "It is not possible for an entity that requires sessions to create a non-sessionful";
            format!("{cause} message receiver. Accept a session of {entity}.")
        } else if with_session && !has_sessions {
            return Err(fault::no_sessions(entity));
        } else {
            return self.check_readable();
        };
        Err(fault::not_allowed(refusal))
    }

    pub fn forward_target(&self, which: SubQueue) -> Option<&Name> {
        match which {
            // Service Bus stores both settings, but an entity with sessions does not forward.
            SubQueue::Main => {
                self.entity.settings.forward_to.as_ref().filter(|_| !self.entity.settings.requires_session)
            }
            SubQueue::DeadLetter => self.entity.settings.forward_dead_lettered_messages_to.as_ref(),
            SubQueue::TransferDeadLetter => None,
        }
    }

    pub fn max_message_size(&self) -> usize {
        self.entity.settings.max_message_size_in_kilobytes as usize * 1024
    }
}
