//! Valid settings that a backend cannot honour. They are refused by name, never ignored.

use crate::{Entity, EntityKind, Reason, Refusal, Settings, TimeSpan};

/// What Busway cannot provision on Azure.
pub fn azure_gaps(entity: &Entity) -> Vec<Refusal> {
    let settings = &entity.settings;
    let mut gaps = Vec::new();
    if settings.client_affinity.is_some() {
        gaps.push("spec.isClientAffine is not supported yet: remove it, and let the JMS client make its subscription");
    }
    if entity.id.kind() == EntityKind::Subscription
        && settings.duplicate_detection_history_time_window != Settings::DEFAULT_DUPLICATE_WINDOW
    {
        gaps.push("spec.duplicateDetectionHistoryTimeWindow has no effect on a subscription: set it on the Topic");
    }
    gaps.into_iter().map(|message| Refusal::new(Reason::Unsupported, message)).collect()
}

/// What Busway's own broker cannot do.
pub fn broker_gaps(entity: &Entity) -> Vec<Refusal> {
    let settings = &entity.settings;
    [
        ("requiresSession", settings.requires_session),
        ("requiresDuplicateDetection", settings.requires_duplicate_detection),
        ("enablePartitioning", settings.enable_partitioning),
        ("autoDeleteOnIdle", settings.auto_delete_on_idle != TimeSpan::MAX),
        ("forwardTo", settings.forward_to.is_some()),
        ("forwardDeadLetteredMessagesTo", settings.forward_dead_lettered_messages_to.is_some()),
    ]
    .into_iter()
    .filter(|(_, is_set)| *is_set)
    .map(|(field, _)| format!("Busway's broker does not support spec.{field} yet: remove it, or use an Azure class"))
    .map(|message| Refusal::new(Reason::Unsupported, message))
    .chain(azure_gaps(entity))
    .collect()
}
