use std::collections::BTreeMap;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{CommonProperties, ReceivingProperties, Reference, SendingProperties};
use crate::status::Status;

/// The queue's settings, with the names and defaults of Azure Resource Manager.
#[derive(CustomResource, Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "busway.dev", version = "v1alpha1", kind = "Queue", namespaced, status = "Status", shortname = "sbq")]
#[kube(doc = "A Service Bus queue: each message goes to one receiver.")]
#[serde(rename_all = "camelCase")]
pub struct QueueSpec {
    /// The ServiceBusNamespace that it belongs to.
    pub bus_ref: Reference,
    #[serde(flatten)]
    pub common: CommonProperties,
    #[serde(flatten)]
    pub sending: SendingProperties,
    #[serde(flatten)]
    pub receiving: ReceivingProperties,
}

/// The topic's settings, with the names and defaults of Azure Resource Manager.
#[derive(CustomResource, Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "busway.dev", version = "v1alpha1", kind = "Topic", namespaced, status = "Status", shortname = "sbt")]
#[kube(doc = "A Service Bus topic: each message goes to every subscription whose rules match. Not on Basic.")]
#[serde(rename_all = "camelCase")]
pub struct TopicSpec {
    /// The ServiceBusNamespace that it belongs to.
    pub bus_ref: Reference,
    #[serde(flatten)]
    pub common: CommonProperties,
    #[serde(flatten)]
    pub sending: SendingProperties,
    /// Subscriptions get messages in the order in which they were sent. Default: true.
    pub support_ordering: Option<bool>,
}

/// The subscription's rules and settings, with the names and defaults of Azure Resource Manager.
#[derive(CustomResource, Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "busway.dev", version = "v1alpha1", kind = "Subscription", namespaced, status = "Status")]
#[kube(shortname = "sbs", doc = "A subscription to a Service Bus topic, together with its rules.")]
#[serde(rename_all = "camelCase")]
pub struct SubscriptionSpec {
    /// The Topic that it subscribes to.
    pub topic_ref: Reference,
    #[serde(flatten)]
    pub common: CommonProperties,
    #[serde(flatten)]
    pub receiving: ReceivingProperties,
    /// The whole set of rules: any other is removed. Absent: match all messages.
    #[schemars(length(min = 1))]
    pub rules: Option<Vec<RuleSpec>>,
    /// False leaves the rules to the application. Default: true.
    pub manage_rules: Option<bool>,
    /// A message on which a filter fails is dead-lettered rather than skipped. Default: true.
    pub dead_lettering_on_filter_evaluation_exceptions: Option<bool>,
    /// Ties it to a JMS client. Premium only, and not supported yet. Default: false.
    pub is_client_affine: Option<bool>,
    /// The JMS client, with isClientAffine.
    pub client_affine_properties: Option<ClientAffineSpec>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClientAffineSpec {
    /// The JMS client's id.
    pub client_id: Option<String>,
    /// Whether it outlives the client's connection.
    pub is_durable: Option<bool>,
    /// Whether several consumers share it.
    pub is_shared: Option<bool>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RuleSpec {
    /// The rule's name.
    #[schemars(length(min = 1, max = 50))]
    pub name: String,
    /// A SQL condition on the message's properties, such as "total > 100". A rule has this or correlationFilter.
    #[schemars(length(max = 1024))]
    pub sql_filter: Option<String>,
    /// Matches when every field given here equals the message's.
    pub correlation_filter: Option<CorrelationSpec>,
    /// SQL statements that change this rule's copy of the message, such as "SET tier = 'gold'".
    #[schemars(length(max = 1024))]
    pub action: Option<String>,
    /// The version of the SQL grammar. Service Bus has only 20.
    pub compatibility_level: Option<u32>,
    /// Filters are always compiled in advance, so this can only be true.
    pub requires_preprocessing: Option<bool>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CorrelationSpec {
    /// The message's correlation id.
    pub correlation_id: Option<String>,
    /// The message's id.
    pub message_id: Option<String>,
    /// The message's "to" address.
    pub to: Option<String>,
    /// The message's "reply to" address.
    pub reply_to: Option<String>,
    /// The message's subject.
    pub label: Option<String>,
    /// The message's session id.
    pub session_id: Option<String>,
    /// The session id to reply to.
    pub reply_to_session_id: Option<String>,
    /// The message's content type.
    pub content_type: Option<String>,
    /// Application properties, with string values.
    pub properties: Option<BTreeMap<String, String>>,
}
