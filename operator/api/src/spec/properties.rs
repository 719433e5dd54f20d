//! The groups of properties that queues, topics and subscriptions share.

use busway_model::{EntityStatus, Name, Refusal, Settings, TimeSpan, quoted};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::DeletionPolicy;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CommonProperties {
    /// The name in Service Bus, where case does not count. Default: metadata.name.
    pub name: Option<String>,
    /// What deleting this object does. Default: its parent's.
    pub deletion_policy: Option<DeletionPolicy>,
    /// How long a message lives at most. Default: for ever, or on Basic its limit of 14d.
    pub default_message_time_to_live: Option<String>,
    /// Service Bus deletes the entity, with its messages, after this long without use. Busway then creates it again. Not on Basic. Default: never.
    pub auto_delete_on_idle: Option<String>,
    /// How long a queue or topic remembers message ids, with requiresDuplicateDetection. Not on Basic, and refused on a subscription. Default: 10m.
    pub duplicate_detection_history_time_window: Option<String>,
    /// Lets the service batch its writes. Default: true.
    pub enable_batched_operations: Option<bool>,
    /// ARM's "status". Unset: left as found, so an entity that was suspended by hand stays so.
    pub entity_status: Option<EntityStatus>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SendingProperties {
    /// How much it may hold, for each partition. Above 5120 needs Premium. Default: 1024.
    pub max_size_in_megabytes: Option<u32>,
    /// The largest message: 256, or on Premium 1024 (the default there) to 102400.
    pub max_message_size_in_kilobytes: Option<u32>,
    /// Drops a message whose id was seen within the window. Not on Basic. Default: false.
    pub requires_duplicate_detection: Option<bool>,
    /// Spreads it over 16 partitions. Default: false. On Premium it follows the namespace's partitions.
    pub enable_partitioning: Option<bool>,
    /// Lets Azure hold messages in memory before it stores them. Standard only. Default: false.
    pub enable_express: Option<bool>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ReceivingProperties {
    /// How long a receiver holds a message before others may have it. Default: 1m.
    pub lock_duration: Option<String>,
    /// After this many deliveries a message is dead-lettered. Default: 10.
    pub max_delivery_count: Option<u32>,
    /// Messages are received by session, in order. Not on Basic. Default: false.
    pub requires_session: Option<bool>,
    /// Expired messages are dead-lettered rather than dropped. Default: false.
    pub dead_lettering_on_message_expiration: Option<bool>,
    /// The Service Bus name of a queue or topic that every message goes on to. Not on Basic.
    pub forward_to: Option<String>,
    /// The Service Bus name of a queue or topic that dead letters go on to. Not on Basic.
    pub forward_dead_lettered_messages_to: Option<String>,
}

/// Lays what a spec sets over the defaults, and notes what does not parse.
pub(crate) struct Overlay<'a> {
    pub settings: &'a mut Settings,
    pub faults: &'a mut Vec<Refusal>,
}

pub(crate) fn set<T>(setting: &mut T, value: Option<T>) {
    if let Some(value) = value {
        *setting = value;
    }
}

impl Overlay<'_> {
    fn duration(&mut self, field: &str, text: &Option<String>, setting: fn(&mut Settings) -> &mut TimeSpan) {
        let Some(text) = text else { return };
        match text.parse() {
            Ok(span) => *setting(self.settings) = span,
            Err(error) => self.faults.push(Refusal::invalid(format!("spec.{field} {} {error}", quoted(text)))),
        }
    }

    pub fn common(&mut self, spec: &CommonProperties) {
        let CommonProperties {
            default_message_time_to_live,
            auto_delete_on_idle,
            duplicate_detection_history_time_window: window,
            ..
        } = spec;
        self.duration("defaultMessageTimeToLive", default_message_time_to_live, |s| {
            &mut s.default_message_time_to_live
        });
        self.duration("autoDeleteOnIdle", auto_delete_on_idle, |s| &mut s.auto_delete_on_idle);
        self.duration("duplicateDetectionHistoryTimeWindow", window, |s| {
            &mut s.duplicate_detection_history_time_window
        });
        set(&mut self.settings.enable_batched_operations, spec.enable_batched_operations);
        self.settings.entity_status = spec.entity_status;
    }

    pub fn sending(&mut self, spec: &SendingProperties) {
        set(&mut self.settings.max_size_in_megabytes, spec.max_size_in_megabytes);
        set(&mut self.settings.max_message_size_in_kilobytes, spec.max_message_size_in_kilobytes);
        set(&mut self.settings.requires_duplicate_detection, spec.requires_duplicate_detection);
        set(&mut self.settings.enable_partitioning, spec.enable_partitioning);
        set(&mut self.settings.enable_express, spec.enable_express);
    }

    pub fn receiving(&mut self, spec: &ReceivingProperties) {
        self.duration("lockDuration", &spec.lock_duration, |s| &mut s.lock_duration);
        set(&mut self.settings.max_delivery_count, spec.max_delivery_count);
        set(&mut self.settings.requires_session, spec.requires_session);
        set(&mut self.settings.dead_lettering_on_message_expiration, spec.dead_lettering_on_message_expiration);
        self.settings.forward_to = spec.forward_to.as_deref().map(Name::new);
        self.settings.forward_dead_lettered_messages_to =
            spec.forward_dead_lettered_messages_to.as_deref().map(Name::new);
    }
}
