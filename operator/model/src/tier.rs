//! The tier table, and the settings of a namespace.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Entity, EntityKind, Reason, Refusal, TimeSpan, settings_check};

pub const SUBSCRIPTIONS_PER_TOPIC: usize = 2_000;
pub const SQL_FILTERS_PER_TOPIC: usize = 2_000;
pub const CORRELATION_FILTERS_PER_TOPIC: usize = 100_000;
/// On a namespace, Azure's own `RootManageSharedAccessKey` is one of them.
pub const KEYS_PER_SCOPE: usize = 12;
/// Outside Premium, where the namespace is what is partitioned.
pub const PARTITIONS_PER_ENTITY: u32 = 16;
pub const PARTITIONED_ENTITIES: usize = 100;
/// Open at once, on every tier. HTTP requests do not count.
pub const AMQP_CONNECTIONS_PER_NAMESPACE: usize = 5_000;
pub const PREMIUM_PARTITIONS: [u32; 3] = [1, 2, 4];
pub const UNITS_PER_PARTITION: [u32; 5] = [1, 2, 4, 8, 16];
/// In kilobytes. Premium's larger messages need AMQP.
pub const LARGEST_HTTP_MESSAGE: u32 = 1024;
const ENTITY_SIZES: [u32; 9] = [1024, 2048, 3072, 4096, 5120, 10_240, 20_480, 40_960, 81_920];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub enum Tier {
    Basic,
    #[default]
    Standard,
    Premium,
}

impl Tier {
    pub const ALL: [Self; 3] = [Self::Basic, Self::Standard, Self::Premium];

    /// Topics, sessions, duplicate detection, forwarding and auto-delete on idle.
    pub fn has_standard_features(self) -> bool {
        self != Self::Basic
    }

    pub fn has_express_entities(self) -> bool {
        self == Self::Standard
    }

    pub fn longest_time_to_live(self) -> TimeSpan {
        if self == Self::Basic { TimeSpan::days(14) } else { TimeSpan::MAX }
    }

    /// The sizes that a queue or topic may have, in megabytes for each partition.
    pub fn entity_sizes(self) -> &'static [u32] {
        if self == Self::Premium { &ENTITY_SIZES } else { &ENTITY_SIZES[..5] }
    }

    /// What an entity's largest message may be set to, in kilobytes. The lowest is the default.
    pub fn message_sizes(self) -> std::ops::RangeInclusive<u32> {
        if self == Self::Premium { 1024..=102_400 } else { 256..=256 }
    }
}

impl fmt::Display for Tier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct NamespaceSettings {
    pub tier: Tier,
    /// Premium only. Unset leaves them as found, so that an autoscaler may own them.
    pub messaging_units: Option<u32>,
    /// 1 outside Premium.
    pub partitions: u32,
    /// Whether the broker rehearses the 1,000 credits a second of Basic and Standard. Never set for Premium or Azure.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub throttled: bool,
    /// Whether the broker refuses keys. Unset leaves it as found. Azure has it among its own settings instead.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub disable_local_auth: Option<bool>,
}

impl NamespaceSettings {
    pub const fn of(tier: Tier) -> Self {
        Self { tier, messaging_units: None, partitions: 1, throttled: false, disable_local_auth: None }
    }

    /// The messaging units that a new Premium namespace gets.
    pub fn units(&self) -> u32 {
        self.messaging_units.unwrap_or(self.partitions)
    }

    /// How many queues and topics fit, together.
    pub fn most_entities(&self) -> usize {
        if self.tier == Tier::Premium { (self.units() as usize * 1_000).min(16_000) } else { 10_000 }
    }

    /// How much all entities may hold together.
    pub fn storage_in_megabytes(&self) -> u64 {
        if self.tier == Tier::Premium { u64::from(self.units()) * 1024 * 1024 } else { 400 * 1024 }
    }

    pub fn check(&self) -> Vec<Refusal> {
        let Self { tier, partitions, messaging_units, .. } = *self;
        if !PREMIUM_PARTITIONS.contains(&partitions) {
            return vec![Refusal::invalid(format!("spec.partitions is {partitions}: use 1, 2 or 4"))];
        }
        let choices = UNITS_PER_PARTITION.map(|units| units * partitions);
        if let Some(units) = messaging_units.filter(|units| !choices.contains(units)) {
            let fix = format!("with {partitions} partition(s) use one of {choices:?}");
            return vec![Refusal::invalid(format!("spec.messagingUnits is {units}: {fix}"))];
        }
        [("messagingUnits", messaging_units.is_some()), ("partitions", partitions > 1)]
            .into_iter()
            .filter(|(_, is_set)| *is_set && tier != Tier::Premium)
            .map(|(field, _)| format!("the {tier} tier has no spec.{field}: remove it, or set spec.tier to Premium"))
            .map(|message| Refusal::new(Reason::TierLimit, message))
            .collect()
    }

    /// Whether a namespace that has `found` needs no update.
    pub fn is_met_by(&self, found: &Self) -> bool {
        (self.tier, self.partitions, self.throttled) == (found.tier, found.partitions, found.throttled)
            && self.messaging_units.is_none_or(|units| units == found.units())
            && self.disable_local_auth.is_none_or(|wanted| wanted == found.refuses_keys())
    }

    pub fn refuses_keys(&self) -> bool {
        self.disable_local_auth == Some(true)
    }

    /// Refuses another tier if one of the namespace's entities would exceed it.
    pub fn check_tier_change<'a>(
        &self,
        found: &Self,
        entities: impl Iterator<Item = &'a Entity>,
    ) -> Result<(), Refusal> {
        let casualties = entities.take_while(|_| self.tier != found.tier).filter_map(|entity| {
            Some((&entity.id, settings_check::on_tier(entity.id.kind(), &entity.settings, self).into_iter().next()?))
        });
        let Some((id, fault)) = casualties.min_by_key(|(id, _)| (id.kind() != EntityKind::Topic, *id)) else {
            return Ok(());
        };
        Err(Refusal::new(Reason::TierLimit, format!("spec.tier cannot become {} because of {id}: {fault}", self.tier)))
    }

    /// Refuses what only a new namespace could give.
    pub fn check_change_from(&self, found: &Self) -> Result<(), Refusal> {
        let (field, from, to) = if (self.tier == Tier::Premium) != (found.tier == Tier::Premium) {
            ("tier", found.tier.to_string(), self.tier.to_string())
        } else if self.partitions != found.partitions {
            ("partitions", found.partitions.to_string(), self.partitions.to_string())
        } else {
            return Ok(());
        };
        let fix = "set it back, or create a second ServiceBusNamespace and move the applications to it";
        Err(Refusal::new(Reason::Immutable, format!("spec.{field} cannot change from {from} to {to} in place: {fix}")))
    }
}

impl fmt::Display for NamespaceSettings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.tier {
            Tier::Premium => write!(f, "tier Premium, messagingUnits {}, partitions {}", self.units(), self.partitions),
            tier if self.throttled => write!(f, "tier {tier} with throttling"),
            tier => write!(f, "tier {tier}"),
        }
    }
}
