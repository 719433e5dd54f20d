//! A stored message as a receiver gets it.

use busway_amqp::{Encoder, Item, Sections, Value, property, section};

use super::edits::write_properties;
use super::{LAST_TIMESTAMP, PARTITION_KEY, SCHEDULED_ENQUEUE_TIME, VIA_PARTITION_KEY};

const SEQUENCE_NUMBER: &str = "x-opt-sequence-number";
const ENQUEUED_TIME: &str = "x-opt-enqueued-time";
const LOCKED_UNTIL: &str = "x-opt-locked-until";
const MESSAGE_STATE: &str = "x-opt-message-state";
/// Annotations that only a broker may set. Senders repeat them when they send a received message again.
const RESERVED: [&str; 7] = [
    SEQUENCE_NUMBER,
    ENQUEUED_TIME,
    LOCKED_UNTIL,
    MESSAGE_STATE,
    "x-opt-enqueue-sequence-number",
    "x-opt-deadletter-source",
    "x-opt-lock-token",
];
const DEFAULT_PRIORITY: u8 = 4;

/// What the broker says about a message. Times are milliseconds since the Unix epoch.
pub struct Stamps {
    pub sequence: u64,
    pub enqueued_at: i64,
    pub id_seed: u64,
    pub expires_at: Option<i64>,
    pub locked_until: Option<i64>,
    pub failed_deliveries: u32,
}

/// The id of a message that was sent without one. The JavaScript SDK cannot settle a message that has none.
pub fn generated_id(seed: u64, enqueued_at: i64) -> String {
    format!("{seed:016x}{enqueued_at:016x}")
}

/// Passes on a sender's annotation. One that SDKs read goes out with the type that they expect, or not at all.
fn write_annotation(out: &mut Encoder<'_>, name: Item<'_>, value: Item<'_>) {
    let typed = match name.text().unwrap_or_default() {
        SCHEDULED_ENQUEUE_TIME => value.timestamp().map(Value::Timestamp),
        // The Python SDK turns these into bytes when it sends a received message on.
        PARTITION_KEY | VIA_PARTITION_KEY => {
            value.text().or_else(|| str::from_utf8(value.binary()?).ok()).map(Value::from)
        }
        name if RESERVED.contains(&name) => None,
        _ => {
            out.item(name).item(value);
            return;
        }
    };
    if let Some(value) = typed {
        out.item(name).value(&value);
    }
}

/// Appends everything that comes before the body. The types matter: some SDKs crash on others.
pub fn render(head: &mut Vec<u8>, sections: &Sections<'_>, stamps: &Stamps) {
    let out = &mut Encoder::new(head);
    // Without a time to live, the Go and Java SDKs would say that the message expired as it arrived.
    let expiry = stamps.expires_at.unwrap_or(LAST_TIMESTAMP);
    let [_durable, priority] = sections.header.fields().unwrap_or_default();
    out.described(section::HEADER).list(|out| {
        out.boolean(true).value(&Value::Ubyte(priority.unsigned().map_or(DEFAULT_PRIORITY, |priority| priority as u8)));
        out.uint((expiry - stamps.enqueued_at).try_into().unwrap_or(u32::MAX));
        out.boolean(false).uint(stamps.failed_deliveries);
    });
    out.described(section::MESSAGE_ANNOTATIONS).map(|out| {
        out.symbol(SEQUENCE_NUMBER).value(&Value::Long(stamps.sequence as i64));
        out.symbol(ENQUEUED_TIME).value(&Value::Timestamp(stamps.enqueued_at));
        out.symbol(MESSAGE_STATE).value(&Value::Int(0));
        if let Some(time) = stamps.locked_until {
            out.symbol(LOCKED_UNTIL).value(&Value::Timestamp(time));
        }
        for (name, value) in sections.annotations.map().unwrap_or_default().pairs() {
            write_annotation(out, name, value);
        }
    });
    let mut edits = vec![(property::ABSOLUTE_EXPIRY_TIME, Value::Timestamp(expiry))];
    if stamps.expires_at.is_some() || sections.property(property::CREATION_TIME).is_null() {
        // SDKs take the gap between this and the expiry for the time to live.
        edits.push((property::CREATION_TIME, Value::Timestamp(stamps.enqueued_at)));
    }
    if sections.property(property::MESSAGE_ID).is_null() {
        edits.push((property::MESSAGE_ID, Value::String(generated_id(stamps.id_seed, stamps.enqueued_at))));
    }
    write_properties(out, sections.properties, &edits);
    if !sections.application_properties.is_null() {
        out.item(sections.application_properties);
    }
}
