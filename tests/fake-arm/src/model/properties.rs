//! The properties of queues, topics and subscriptions: who has them, their defaults and their ranges.

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::exchange::{Response, bad_request, malformed};
use super::timespan::TimeSpan;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    Queue,
    Topic,
    Subscription,
}

pub(super) type Properties = Map<String, Value>;

#[derive(Deserialize)]
pub(super) struct Body {
    properties: Option<Properties>,
}

enum Form {
    Flag { default: bool },
    Span { default: TimeSpan, least: TimeSpan, most: TimeSpan },
    Count { default: i32 },
    Status,
    Target,
    Object,
}

const ALL: &[Kind] = &[Kind::Queue, Kind::Topic, Kind::Subscription];
const SENT_TO: &[Kind] = &[Kind::Queue, Kind::Topic];
const RECEIVED_FROM: &[Kind] = &[Kind::Queue, Kind::Subscription];
const OFF: Form = Form::Flag { default: false };
const ON: Form = Form::Flag { default: true };

const fn span(default: TimeSpan, least: TimeSpan, most: TimeSpan) -> Form {
    Form::Span { default, least, most }
}

const WRITABLE: &[(&str, &[Kind], Form)] = &[
    ("lockDuration", RECEIVED_FROM, span(TimeSpan::minutes(1), TimeSpan::TICK, TimeSpan::minutes(5))),
    ("defaultMessageTimeToLive", ALL, span(TimeSpan::MAX, TimeSpan::seconds(1), TimeSpan::MAX)),
    ("autoDeleteOnIdle", ALL, span(TimeSpan::MAX, TimeSpan::minutes(5), TimeSpan::MAX)),
    ("duplicateDetectionHistoryTimeWindow", ALL, span(TimeSpan::minutes(10), TimeSpan::seconds(20), TimeSpan::days(7))),
    ("maxSizeInMegabytes", SENT_TO, Form::Count { default: 1024 }),
    ("maxMessageSizeInKilobytes", SENT_TO, Form::Count { default: 256 }),
    ("maxDeliveryCount", RECEIVED_FROM, Form::Count { default: 10 }),
    ("requiresSession", RECEIVED_FROM, OFF),
    ("requiresDuplicateDetection", SENT_TO, OFF),
    ("enablePartitioning", SENT_TO, OFF),
    ("enableExpress", SENT_TO, OFF),
    ("enableBatchedOperations", ALL, ON),
    ("deadLetteringOnMessageExpiration", RECEIVED_FROM, OFF),
    ("deadLetteringOnFilterEvaluationExceptions", &[Kind::Subscription], ON),
    ("supportOrdering", &[Kind::Topic], ON),
    ("status", ALL, Form::Status),
    ("forwardTo", RECEIVED_FROM, Form::Target),
    ("forwardDeadLetteredMessagesTo", RECEIVED_FROM, Form::Target),
    ("isClientAffine", &[Kind::Subscription], OFF),
    ("clientAffineProperties", &[Kind::Subscription], Form::Object),
];

const READ_ONLY: &[&str] =
    &["createdAt", "updatedAt", "accessedAt", "countDetails", "messageCount", "sizeInBytes", "subscriptionCount"];

impl Body {
    /// The writable properties that were sent, each within its range and in Azure's notation.
    pub fn sent(self, kind: Kind) -> Result<Properties, Response> {
        let mut sent = Properties::new();
        for (name, value) in self.properties.unwrap_or_default() {
            if value.is_null() || READ_ONLY.contains(&name.as_str()) {
                continue;
            }
            let Some((_, form)) = writable(kind).find(|(known, _)| *known == name) else {
                return Err(malformed(format!("a {kind:?} has no property '{name}'")));
            };
            if !(matches!(form, Form::Target) && value == "") {
                let value = form.read(&name, value)?;
                sent.insert(name, value);
            }
        }
        Ok(sent)
    }
}

pub(super) fn defaults(kind: Kind) -> Properties {
    writable(kind).filter_map(|(name, form)| Some((name.to_owned(), form.default()?))).collect()
}

fn writable(kind: Kind) -> impl Iterator<Item = (&'static str, &'static Form)> {
    WRITABLE.iter().filter(move |(_, kinds, _)| kinds.contains(&kind)).map(|(name, _, form)| (*name, form))
}

impl Form {
    fn default(&self) -> Option<Value> {
        match self {
            Self::Flag { default } => Some(json!(default)),
            Self::Span { default, .. } => Some(json!(default.to_string())),
            Self::Count { default } => Some(json!(default)),
            Self::Status => Some(json!("Active")),
            Self::Target | Self::Object => None,
        }
    }

    fn read(&self, name: &str, value: Value) -> Result<Value, Response> {
        let out_of_range = |range: String| bad_request(format!("The value {value} for '{name}' must be {range}."));
        match (self, &value) {
            (Self::Span { least, most, .. }, Value::String(text)) => {
                let span = TimeSpan::parse(text).ok_or_else(|| out_of_range("an ISO 8601 duration".to_owned()))?;
                if span < *least || span > *most {
                    return Err(out_of_range(format!("between {least} and {most}")));
                }
                Ok(span.to_string().into())
            }
            (Self::Count { .. }, Value::Number(number)) => match number.as_i64().map(i32::try_from) {
                Some(Ok(1..)) => Ok(value),
                _ => Err(out_of_range(format!("a whole number between 1 and {}", i32::MAX))),
            },
            (Self::Status, Value::String(status)) => match status.as_str() {
                "Active" | "Disabled" | "SendDisabled" | "ReceiveDisabled" => Ok(value),
                _ => Err(out_of_range("Active, Disabled, SendDisabled or ReceiveDisabled".to_owned())),
            },
            (Self::Flag { .. }, Value::Bool(_))
            | (Self::Target, Value::String(_))
            | (Self::Object, Value::Object(_)) => Ok(value),
            _ => Err(malformed(format!("{value} has the wrong type for '{name}'"))),
        }
    }
}
