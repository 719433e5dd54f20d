//! What a rule can see of a message.

use super::Value;

/// A message's properties. Rules ask only for those that they name, so an implementation can decode lazily.
pub trait Properties {
    /// [`Value::Null`] when the message does not set it. Identifiers are strings, whatever their type on the wire.
    fn system(&self, property: SystemProperty) -> Value<'_>;

    /// `None` when the message has no such application property. Names ignore case: compare with [`same_name`].
    fn user(&self, name: &str) -> Option<Value<'_>>;
}

/// Whether two property names are the same, ignoring case. Does not allocate.
pub fn same_name(left: &str, right: &str) -> bool {
    if left.is_ascii() && right.is_ascii() {
        return left.eq_ignore_ascii_case(right);
    }
    left.chars().flat_map(char::to_lowercase).eq(right.chars().flat_map(char::to_lowercase))
}

macro_rules! system_properties {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        /// What `sys.` can name. Each is a string unless it says otherwise.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum SystemProperty {
            $($(#[$doc])* $name,)*
        }

        impl SystemProperty {
            pub const ALL: &[Self] = &[$(Self::$name,)*];

            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$name => stringify!($name),)*
                }
            }
        }
    };
}

system_properties! {
    MessageId,
    CorrelationId,
    To,
    ReplyTo,
    /// AMQP's `subject`.
    Label,
    SessionId,
    ReplyToSessionId,
    ContentType,
    PartitionKey,
    ViaPartitionKey,
    /// A time span.
    TimeToLive,
    /// A timestamp.
    ScheduledEnqueueTimeUtc,
    /// A timestamp; read-only.
    EnqueuedTimeUtc,
    /// A timestamp; read-only.
    ExpiresAtUtc,
    /// An integer; read-only.
    SequenceNumber,
    /// An integer; read-only.
    EnqueuedSequenceNumber,
    /// An integer; read-only.
    DeliveryCount,
    /// An integer, in bytes; read-only.
    Size,
    /// Read-only.
    DeadLetterSource,
}

impl SystemProperty {
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|property| property.name().eq_ignore_ascii_case(name))
    }

    /// Whether an action may `SET` it.
    pub fn is_writable(self) -> bool {
        !matches!(
            self,
            Self::EnqueuedTimeUtc
                | Self::ExpiresAtUtc
                | Self::SequenceNumber
                | Self::EnqueuedSequenceNumber
                | Self::DeliveryCount
                | Self::Size
                | Self::DeadLetterSource
        )
    }
}

/// A message with nothing set, for evaluating constants.
pub(super) struct Blank;

impl Properties for Blank {
    fn system(&self, _: SystemProperty) -> Value<'_> {
        Value::Null
    }

    fn user(&self, _: &str) -> Option<Value<'_>> {
        None
    }
}
