//! Deciding whether an entity takes messages, and where their copies go. Nothing is stored here.

use std::collections::HashSet;

use busway_amqp::Error;
use busway_model::{EntityKind, Tier, tier};
use bytes::Bytes;

use super::body::SharedBody;
use super::digest::Digest;
use super::duplicates;
use super::entry::{History, NEVER};
use super::partition::{Partitioning, partition_of};
use super::rules::Selection;
use super::{Namespace, Node};
use crate::fault;
use crate::message::{Message, RuleView};
use crate::store::while_written;

/// About what a copy takes in memory until it is committed, apart from edited properties.
const COPY_BYTES: usize = 256;
const MAX_FAN_OUT_BYTES: usize = 128 << 20;
/// A smaller message counts as this much, so that empty ones fill an entity too.
const MIN_COUNTED_BYTES: u64 = 64;

/// A message on its way into an entity, from a sender or from another entity.
#[derive(Clone)]
pub struct Arrival<'a> {
    pub message: Message<'a>,
    pub id_seed: u64,
    /// In milliseconds.
    pub time_to_live: Option<i64>,
    /// When it is to be enqueued, if not now.
    pub due: Option<i64>,
    /// The number that its sender has been told already.
    pub sequence: Option<u64>,
    pub history: History,
    /// As in the entry that it comes from.
    pub head: Bytes,
    pub shared: Option<SharedBody>,
}

impl<'a> Arrival<'a> {
    pub fn new(message: Message<'a>, id_seed: u64, now: i64) -> Self {
        Self {
            time_to_live: message.time_to_live(),
            due: message.scheduled_time().filter(|time| *time > now),
            message,
            id_seed,
            sequence: None,
            history: History::default(),
            head: Bytes::new(),
            shared: None,
        }
    }

    pub fn counted_size(&self) -> u64 {
        (self.message.bytes.len() as u64).max(MIN_COUNTED_BYTES)
    }
}

/// An arrival that has been accepted.
pub struct Routed<'a> {
    pub arrival: Arrival<'a>,
    pub partition: usize,
    /// What later duplicates will be known by.
    pub identity: Option<Digest>,
    /// A topic's copies, each with its subscription. `None` if the message stays in the entity.
    pub copies: Option<Vec<(u64, Selection)>>,
}

impl Namespace {
    pub(super) fn partitioning(&self, node: &Node) -> Option<Partitioning> {
        let (settings, namespace) = (&node.entity.settings, self.settings?);
        let partitions =
            if namespace.tier == Tier::Premium { namespace.partitions } else { tier::PARTITIONS_PER_ENTITY };
        let detects_duplicates = settings.requires_duplicate_detection;
        settings.enable_partitioning.then_some(Partitioning { partitions, detects_duplicates })
    }

    /// Whether the entity and the namespace have room for so many more bytes.
    pub(super) fn check_room(&self, node: &Node, bytes: u64) -> Result<(), Error> {
        let Some(namespace) = self.settings else { return Ok(()) };
        let (settings, usage) = (&node.entity.settings, &node.main().usage);
        let megabytes = u64::from(settings.max_size_in_megabytes * settings.size_multiplier(namespace.tier));
        if usage.of_entity() + bytes > megabytes << 20 {
            let fix = "receive messages, dead-lettered ones too, or raise spec.maxSizeInMegabytes";
            return Err(fault::over_quota(format!("The {} is full at {megabytes} MB: {fix}.", node.entity.id)));
        }
        let megabytes = namespace.storage_in_megabytes();
        if usage.of_namespace() + bytes > megabytes << 20 {
            let fix = "receive messages, dead-lettered ones too";
            return Err(fault::over_quota(format!("The namespace is full at {megabytes} MB: {fix}.")));
        }
        Ok(())
    }

    pub(super) fn check_disk(&self, bytes: u64) -> Result<(), Error> {
        self.restores.check_none_running()?;
        let fix = "receive messages, dead-lettered ones too, or give the broker a larger volume";
        let full = || fault::over_quota(format!("The namespace is full, as its disk is: {fix}."));
        self.journal.has_room_for(while_written(bytes)).then_some(()).ok_or_else(full)
    }

    /// The checks that depend only on the message and the entity's settings. Returns the message's partition.
    pub(super) fn place(&self, node: &Node, message: &Message<'_>) -> Result<usize, Error> {
        if message.bytes.len() > node.max_message_size() {
            return Err(fault::too_large("the message", message.bytes.len(), node.max_message_size()));
        }
        if node.entity.settings.requires_session && message.session_id().is_none() {
            return Err(fault::needs_session_id(&node.entity.id));
        }
        let Some(partitioning) = self.partitioning(node) else { return Ok(0) };
        let key = partitioning.key(message)?;
        Ok(key.map_or_else(|| partitioning.in_turn(node.arrivals), |key| partitioning.for_key(key)))
    }

    /// Accepts all of the arrivals or none. Duplicates are accepted, and left out.
    pub(super) fn admit<'a>(&mut self, id: u64, arrivals: Vec<Arrival<'a>>) -> Result<Vec<Routed<'a>>, Error> {
        let node = self.node(id)?;
        node.check_takes_messages()?;
        self.check_room(node, arrivals.iter().map(Arrival::counted_size).sum())?;
        let mut accepted = Vec::with_capacity(arrivals.len());
        for arrival in arrivals {
            let placed = self.place(node, &arrival.message)?;
            let partition = arrival.sequence.map_or(placed, partition_of);
            accepted.push(Routed { arrival, partition, identity: None, copies: None });
        }
        self.drop_duplicates(node, &mut accepted);
        self.select_copies(id, &mut accepted, MAX_FAN_OUT_BYTES)?;
        Ok(accepted)
    }

    /// Gives the others their identities, if the entity detects duplicates.
    fn drop_duplicates(&self, node: &Node, routed: &mut Vec<Routed<'_>>) {
        let (Some(history), settings) = (&node.duplicates, &node.entity.settings) else { return };
        let window_start = self.now - settings.duplicate_detection_history_time_window.as_millis();
        for Routed { arrival, identity, .. } in routed.iter_mut() {
            *identity = duplicates::identity(&arrival.message, settings.enable_partitioning);
        }
        let mut seen_at = history.seen_at(&self.journal, routed.iter().filter_map(|it| it.identity)).into_iter();
        let mut earlier = HashSet::new();
        let mut is_new = |id| seen_at.next().flatten().is_none_or(|time| time <= window_start) && earlier.insert(id);
        routed.retain(|it| it.identity.is_none_or(&mut is_new));
    }

    /// Runs a topic's rules on the messages that are due, unless their copies would take more than `most_bytes`.
    pub(super) fn select_copies(&mut self, id: u64, routed: &mut [Routed<'_>], most_bytes: usize) -> Result<(), Error> {
        if self.node(id)?.entity.id.kind() != EntityKind::Topic {
            return Ok(());
        }
        self.index_rules(id);
        let topic = self.node(id)?;
        let ceiling = topic.entity.settings.default_message_time_to_live.as_millis();
        let (mut numbered, mut memory, mut evaluations) = ([0; 1 + tier::PARTITIONS_PER_ENTITY as usize], 0, 0);
        for Routed { arrival, partition, copies, .. } in routed {
            let sequence = topic.main().next_sequence(*partition) + numbered[*partition];
            numbered[*partition] += u64::from(arrival.sequence.is_none());
            if arrival.due.is_some() {
                continue;
            }
            let view = RuleView {
                message: &arrival.message,
                sequence,
                enqueued_at: self.now,
                id_seed: arrival.id_seed,
                time_to_live: arrival.time_to_live.unwrap_or(NEVER).min(ceiling),
                dead_letter_source: str::from_utf8(&arrival.history.dead_letter_source).unwrap_or_default(),
            };
            let copies = copies.insert(Vec::new());
            evaluations += self.route(topic, &view, |subscription, mut copy| {
                copy.time_to_live = copy.time_to_live.map(|millis| millis.min(ceiling));
                memory += COPY_BYTES + if copy.edits.is_empty() { 0 } else { view.message.property_bytes() };
                copies.push((subscription, copy));
            });
            if memory > most_bytes {
                let (topic, fix) = (&topic.entity.id, "send smaller batches, or messages with fewer properties");
                return Err(fault::over_quota(format!("The {topic} cannot make so many copies at once: {fix}.")));
            }
        }
        self.throttle.charge(self.now, evaluations);
        Ok(())
    }
}
