//! The errors that clients get. SDKs choose their exceptions by the condition, and some by the wording.

use busway_amqp::{Error, condition};
use busway_model::EntityId;

use crate::address::Address;

const LOCK_LOST: &str = "com.microsoft:message-lock-lost";
const DISABLED: &str = "com.microsoft:entity-disabled";
const ARGUMENT: &str = "com.microsoft:argument-error";

pub fn not_implemented(feature: &str) -> Error {
    Error::new(condition::NOT_IMPLEMENTED, format!("Busway's broker does not support {feature} yet."))
}

pub fn not_found(address: &Address) -> Error {
    let fix = "Check the name, or declare the entity in a manifest.";
    Error::new(condition::NOT_FOUND, format!("The messaging entity {address} could not be found. {fix}"))
}

pub fn unauthorized(description: impl Into<String>) -> Error {
    Error::new(condition::UNAUTHORIZED_ACCESS, description)
}

pub fn not_allowed(description: impl Into<String>) -> Error {
    Error::new(condition::NOT_ALLOWED, description)
}

pub fn argument(description: impl Into<String>) -> Error {
    Error::new(ARGUMENT, description)
}

pub fn over_quota(description: impl Into<String>) -> Error {
    Error::new(condition::RESOURCE_LIMIT_EXCEEDED, description)
}

pub fn disabled(entity: &EntityId, operation: &str) -> Error {
    Error::new(DISABLED, format!("{operation} is disabled for {entity}: set its spec.entityStatus to Active."))
}

pub fn lock_lost() -> Error {
    let cause = "The message's lock has expired, or the message is already settled";
    Error::new(LOCK_LOST, format!("{cause}: settle sooner, renew the lock, or raise spec.lockDuration."))
}

pub fn too_large(what: &str, size: usize, limit: usize) -> Error {
    let description = format!("The size of {what} is {size} bytes, but the limit is {limit} bytes: send less.");
    Error::new(condition::MESSAGE_SIZE_EXCEEDED, description)
}

/// The status code that goes with an error in a reply.
pub fn status(error: &Error) -> i32 {
    match error.condition.as_str() {
        condition::UNAUTHORIZED_ACCESS => 401,
        condition::RESOURCE_LIMIT_EXCEEDED | condition::MESSAGE_SIZE_EXCEEDED => 403,
        condition::NOT_FOUND => 404,
        LOCK_LOST => 410,
        condition::NOT_IMPLEMENTED => 501,
        _ => 400,
    }
}
