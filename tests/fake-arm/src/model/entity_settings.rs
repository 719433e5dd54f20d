//! What an entity's PUT comes to, given its namespace's tier and what the entity was before.

use serde_json::Value;

use super::exchange::{Response, bad_request};
use super::namespace_settings::{Settings, Tier};
use super::properties::{Kind, Properties, defaults};
use super::timespan::TimeSpan;

pub(super) const FORWARDS: [&str; 2] = ["forwardTo", "forwardDeadLetteredMessagesTo"];
const IMMUTABLE: [&str; 4] = ["requiresSession", "requiresDuplicateDetection", "enablePartitioning", "isClientAffine"];
const SIZES: [i64; 5] = [1024, 2048, 3072, 4096, 5120];
const PREMIUM_SIZES: [i64; 4] = [10240, 20480, 40960, 81920];
const PARTITIONS: i64 = 16;
const BASIC_TIME_TO_LIVE: TimeSpan = TimeSpan::days(14);

/// Whatever was not sent takes its default, also in an update.
pub(super) fn resolve(
    kind: Kind,
    sent: Properties,
    namespace: &Settings,
    before: Option<&Properties>,
) -> Result<Properties, Response> {
    let tier = namespace.tier();
    check_tier(&sent, namespace)?;
    let mut settings = defaults(kind);
    // Only creation has the shorter default: a bare update asks for the maximum, and Basic refuses it.
    if tier == Tier::Basic && before.is_none() {
        settings["defaultMessageTimeToLive"] = BASIC_TIME_TO_LIVE.to_string().into();
    }
    if tier == Tier::Premium && kind != Kind::Subscription {
        settings["maxMessageSizeInKilobytes"] = 1024.into();
    }
    settings.extend(sent);

    if kind == Kind::Subscription {
        settings.shift_remove("duplicateDetectionHistoryTimeWindow");
    } else {
        if namespace.partitions > 1 {
            settings["enablePartitioning"] = true.into();
        }
        settings["maxSizeInMegabytes"] = reported_size(&settings, tier, before)?.into();
    }
    if settings.contains_key("forwardTo") {
        settings["autoDeleteOnIdle"] = TimeSpan::MAX.to_string().into();
    }
    check_combinations(&settings, tier)?;
    match IMMUTABLE.iter().find(|name| before.is_some_and(|before| before.get(**name) != settings.get(**name))) {
        Some(name) => Err(bad_request(format!("The value for '{name}' of an existing {kind:?} cannot be changed."))),
        None => Ok(settings),
    }
}

pub(super) fn is_on(settings: &Properties, name: &str) -> bool {
    settings.get(name) == Some(&Value::Bool(true))
}

/// A feature in use that Basic lacks.
pub(super) fn beyond_basic(settings: &Properties) -> Option<&'static str> {
    let flags = ["requiresSession", "requiresDuplicateDetection", "enableExpress"];
    let flag = flags.into_iter().find(|name| is_on(settings, name));
    flag.or_else(|| FORWARDS.into_iter().find(|name| settings.contains_key(*name)))
}

fn check_tier(sent: &Properties, namespace: &Settings) -> Result<(), Response> {
    let tier = namespace.tier();
    let refused = match tier {
        // Basic reports these two, yet refuses them at any value.
        Tier::Basic => beyond_basic(sent).or_else(|| {
            ["autoDeleteOnIdle", "duplicateDetectionHistoryTimeWindow"]
                .into_iter()
                .find(|name| sent.contains_key(*name))
        }),
        Tier::Standard => Some("isClientAffine").filter(|name| is_on(sent, name)),
        Tier::Premium => Some("enableExpress").filter(|name| is_on(sent, name)),
    };
    if let Some(name) = refused {
        return Err(bad_request(format!("The property '{name}' cannot be set in the '{tier:?}' tier.")));
    }
    if namespace.partitions == 1 && is_on(sent, "enablePartitioning") {
        return Err(bad_request("'enablePartitioning' cannot be set in a 'Premium' namespace with one partition."));
    }
    let allowed = if tier == Tier::Premium { 1024..=102_400 } else { 256..=256 };
    if sent.get("maxMessageSizeInKilobytes").and_then(Value::as_i64).is_some_and(|size| !allowed.contains(&size)) {
        return Err(bad_request(format!("'maxMessageSizeInKilobytes' must be in {allowed:?} in the '{tier:?}' tier.")));
    }
    Ok(())
}

/// Outside Premium a partitioned entity is sized per partition and reported in total.
fn reported_size(settings: &Properties, tier: Tier, before: Option<&Properties>) -> Result<i64, Response> {
    let asked = &settings["maxSizeInMegabytes"];
    let size = asked.as_i64().unwrap_or_default();
    let multiplied = tier != Tier::Premium && is_on(settings, "enablePartitioning");
    if SIZES.contains(&size) || (tier == Tier::Premium && PREMIUM_SIZES.contains(&size)) {
        return Ok(if multiplied { size * PARTITIONS } else { size });
    }
    // Azure takes its own total back, except the largest.
    if multiplied && size != 81920 && before.is_some_and(|before| before["maxSizeInMegabytes"] == *asked) {
        return Ok(size);
    }
    Err(bad_request(format!("The value {size} for 'maxSizeInMegabytes' is not supported in the '{tier:?}' tier.")))
}

fn check_combinations(settings: &Properties, tier: Tier) -> Result<(), Response> {
    let time_to_live = settings["defaultMessageTimeToLive"].as_str().and_then(TimeSpan::parse);
    if tier == Tier::Basic && time_to_live > Some(BASIC_TIME_TO_LIVE) {
        return Err(bad_request("'defaultMessageTimeToLive' must be between PT1S and P14D in the 'Basic' tier."));
    }
    if is_on(settings, "enableExpress") && is_on(settings, "requiresDuplicateDetection") {
        return Err(bad_request("'requiresDuplicateDetection' cannot be combined with 'enableExpress'."));
    }
    if is_on(settings, "requiresSession") && settings.contains_key("forwardTo") {
        return Err(bad_request("An entity with 'requiresSession' cannot have 'forwardTo'."));
    }
    Ok(())
}
