//! Correlation filters: equality on a fixed set of system properties and on any user properties.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Properties, SystemProperty, Value};

/// Selects a message that has every value set here. Values are compared as strings, and case matters.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub struct CorrelationFilter {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub correlation_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub to: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reply_to: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reply_to_session_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub content_type: Option<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub properties: BTreeMap<String, String>,
}

impl CorrelationFilter {
    /// Whether it sets no condition at all.
    pub fn is_empty(&self) -> bool {
        self.properties.is_empty() && self.system_conditions().next().is_none()
    }

    pub fn matches(&self, message: &impl Properties) -> bool {
        self.system_conditions().all(|(property, wanted)| message.system(property) == wanted)
            && self.properties.iter().all(|(name, wanted)| message.user(name) == Some(wanted.as_str().into()))
    }

    fn system_conditions(&self) -> impl Iterator<Item = (SystemProperty, Value<'_>)> {
        [
            (SystemProperty::CorrelationId, &self.correlation_id),
            (SystemProperty::MessageId, &self.message_id),
            (SystemProperty::To, &self.to),
            (SystemProperty::ReplyTo, &self.reply_to),
            (SystemProperty::Label, &self.label),
            (SystemProperty::SessionId, &self.session_id),
            (SystemProperty::ReplyToSessionId, &self.reply_to_session_id),
            (SystemProperty::ContentType, &self.content_type),
        ]
        .into_iter()
        .filter_map(|(property, wanted)| Some((property, wanted.as_deref()?.into())))
    }
}
