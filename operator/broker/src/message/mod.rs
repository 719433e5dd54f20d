//! Service Bus's view of an AMQP message: what is checked on the way in, and what is added on the way out.

mod edits;
mod render;
mod view;

use busway_amqp::{Error, Sections, property};

pub use edits::Edits;
pub use render::{Stamps, render};
pub use view::RuleView;

use crate::fault;

const SCHEDULED_ENQUEUE_TIME: &str = "x-opt-scheduled-enqueue-time";
const PARTITION_KEY: &str = "x-opt-partition-key";
const VIA_PARTITION_KEY: &str = "x-opt-via-partition-key";
const BATCH_FORMAT: u32 = 0x8001_3700;
/// Service Bus's limit on everything but the body.
pub const MAX_PROPERTY_BYTES: usize = 64 * 1024;
const MAX_ID_LENGTH: usize = 128;

/// A message from a sender that has passed its checks.
pub struct Message<'a> {
    pub bytes: &'a [u8],
    pub sections: Sections<'a>,
}

impl<'a> Message<'a> {
    /// The message in a transfer, or all those in a batch.
    pub fn unpack(format: u32, payload: &'a [u8], now: i64) -> Result<Vec<Self>, Error> {
        match format {
            0 => Ok(vec![Self::check(payload, now)?]),
            BATCH_FORMAT => Sections::parse(payload)?.data().map(|message| Self::check(message, now)).collect(),
            _ => Err(fault::not_implemented(&format!("message format {format:#x}"))),
        }
    }

    fn check(bytes: &'a [u8], now: i64) -> Result<Self, Error> {
        let sections = Sections::parse(bytes)?;
        let property_bytes = bytes.len() - sections.body.len();
        if property_bytes > MAX_PROPERTY_BYTES {
            return Err(fault::too_large("the message's properties", property_bytes, MAX_PROPERTY_BYTES));
        }
        let scheduled = sections.annotation(SCHEDULED_ENQUEUE_TIME);
        if !scheduled.is_null() && scheduled.timestamp().is_none_or(|time| time > now) {
            return Err(fault::not_implemented("scheduled messages"));
        }
        for (position, name) in [(property::MESSAGE_ID, "message id"), (property::GROUP_ID, "session id")] {
            if sections.property(position).text().is_some_and(|id| id.chars().count() > MAX_ID_LENGTH) {
                return Err(fault::argument(format!(
                    "The {name} is too long: use at most {MAX_ID_LENGTH} characters."
                )));
            }
        }
        Ok(Self { bytes, sections })
    }

    /// The sender's time to live, in milliseconds.
    pub fn time_to_live(&self) -> Option<i64> {
        let in_header = self.sections.time_to_live().filter(|millis| *millis > 0)?;
        if in_header < u32::MAX {
            return Some(in_header.into());
        }
        // The header holds 49 days at most. SDKs give a longer time as the gap between two properties.
        let time = |position| self.sections.property(position).timestamp();
        let gap = time(property::ABSOLUTE_EXPIRY_TIME)?.saturating_sub(time(property::CREATION_TIME)?);
        Some(gap.max(in_header.into()))
    }
}
