//! Deleting where the backend cannot count and delete in one step, and so closes the entity to senders first.
//!
//! The status to go back to is on record before that happens. So whoever comes next can reopen the entity, and can
//! tell it from one that was suspended by hand.

use busway_model::{Change, Entity, EntityId, EntityStatus, NamespaceSettings, Refusal, Settings, Subject};

use crate::{
    Backend, BackendError, Context, NamespaceState, Outcome, Reconciler,
    execute::{Executor, Setback},
    links::without_missing_targets,
};

impl Executor<'_> {
    /// The entity as the backend is to restore it, and its status if it will be closed. It fails while the entity holds
    /// messages, so that nothing is written anywhere.
    pub(crate) async fn prepare_closure(
        &self,
        id: &EntityId,
        namespace: &NamespaceSettings,
    ) -> Result<Option<(Entity, Option<EntityStatus>)>, Setback> {
        let was_just_put = self.state().observed.was_just_put(id);
        if id.parent().is_some() && !was_just_put {
            return Ok(None);
        }
        let Some(mut found) = self.backend.get(id, namespace).await? else {
            let lag = Refusal::waiting(format!("the backend does not show {id} yet, which has only just been written"));
            return if was_just_put { Err(Setback::Retry(lag, None)) } else { Ok(None) };
        };
        if !found.counts.is_empty() {
            return Err(Setback::Retry(Refusal::not_empty(id, &found.counts), None));
        }
        let shown = found.entity.settings.entity_status.unwrap_or_default();
        let status = self.state().observed.history.status_behind(id, shown);
        found.entity.settings.entity_status = Some(status);
        Ok(Some((found.entity, Some(status).filter(|_| id.parent().is_none() && status != status.closed()))))
    }
}

impl Reconciler {
    /// Undoes a closure that [`crate::Ledger::note_closure`] has on record, after which the record can go.
    /// Call it after [`Self::observe`], and before any claim on the entity. True if the entity was still closed.
    pub async fn reopen(
        &mut self,
        backend: &dyn Backend,
        id: &EntityId,
        status: EntityStatus,
    ) -> Result<bool, BackendError> {
        let observed = &mut self.observed;
        let is_gone = matches!(observed.namespace(), NamespaceState::Absent | NamespaceState::Foreign(_));
        if is_gone || observed.removed.contains(&Subject::Entity(id.clone())) {
            return Ok(false);
        }
        let namespace = observed.settings().ok_or_else(|| BackendError::new(Refusal::not_ready().message))?;
        let Some(found) = backend.get(id, &namespace).await? else { return Ok(false) };
        let found = found.entity;
        let shown = found.settings.entity_status.unwrap_or_default();
        // Any other status was set by hand since. One that reads as open may be stale, and is written all the same.
        if shown != status && shown != status.closed() {
            return Ok(false);
        }
        let open = Settings { entity_status: Some(status), ..found.settings.clone() };
        let unlinked = Some(without_missing_targets(&open, observed)).filter(|unlinked| *unlinked != open);
        let mut failure = BackendError::new("");
        for settings in std::iter::once(open).chain(unlinked) {
            let change = Change::PutEntity(Box::new(Entity { settings, ..found.clone() }));
            failure = match backend.apply(&change, Context { namespace: &namespace, found: Some(&found) }).await {
                Outcome::Done | Outcome::Unfiltered(_) => {
                    observed.record(&change);
                    observed.history.note_reopening(id, status);
                    // An update keeps the status that it reads, so the record must outlast every stale read.
                    let echo = backend.get(id, &namespace).await?.and_then(|echo| echo.entity.settings.entity_status);
                    if echo == Some(status.closed()) {
                        return Err(BackendError::new("the backend does not show the change yet"));
                    }
                    return Ok(shown != status);
                }
                Outcome::Pending { message, retry_after } => BackendError { message, retry_after },
                Outcome::Refused(refusal) => BackendError::new(refusal.message),
                Outcome::Unknown(error) => return Err(error),
            };
        }
        Err(failure)
    }
}
