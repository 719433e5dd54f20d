//! Writes to Busway's own objects: the finalizer with the binding, and the status.

use std::sync::Arc;

use busway_api::{Binding, Kind, annotation, crd, status::Status};
use busway_engine::{BackendError, LedgerError};
use busway_model::{EntityStatus, Reason, Refusal};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{
    Api,
    api::{Patch, PatchParams},
};
use serde_json::json;

use crate::{
    cluster::{Cluster, MANAGER, failed, is_outdated},
    index::{FINALIZER, Record},
    stored::Stored,
};

/// A write that lost to a newer version of its object needs no retry: that version brings its own pass.
pub fn unless_outdated<T>(result: Result<T, LedgerError>) -> Result<(), BackendError> {
    match result {
        Err(LedgerError::Failed(error)) => Err(error),
        Ok(_) | Err(LedgerError::Outdated) => Ok(()),
    }
}

fn params() -> PatchParams {
    PatchParams { field_manager: Some(MANAGER.to_owned()), ..PatchParams::default() }
}

fn now() -> String {
    jiff::Timestamp::now().strftime("%Y-%m-%dT%H:%M:%SZ").to_string()
}

impl Cluster {
    /// Adds the finalizer and records `binding`, in one patch.
    pub async fn hold(&self, record: &Record, binding: Option<&Binding>) -> Result<Arc<Record>, LedgerError> {
        self.patch_metadata(record, true, binding).await
    }

    /// Drops the finalizer and the binding.
    pub async fn release(&self, record: &Record) -> Result<Arc<Record>, LedgerError> {
        if record.object.deleting || record.status.binding.is_none() {
            return self.patch_metadata(record, false, None).await;
        }
        // The copy goes first, or it would bring the binding back.
        let record = self.patch_status(record, &Status { binding: None, ..record.status.clone() }).await?;
        self.patch_metadata(&record, false, None).await
    }

    /// Records, or with `None` forgets, the status of an entity that its deletion closes to senders.
    pub async fn note_closure(
        &self,
        record: &Record,
        status: Option<EntityStatus>,
    ) -> Result<Arc<Record>, LedgerError> {
        self.annotate(record, json!({annotation::CLOSED_FROM: status})).await
    }

    /// Lets an heir that cannot take its entity over yet do so later, when the object that left it has gone.
    pub async fn note_inheritance(&self, record: &Record) -> Result<Arc<Record>, LedgerError> {
        self.annotate(record, json!({annotation::ADOPT: "overwrite"})).await
    }

    async fn annotate(&self, record: &Record, annotations: serde_json::Value) -> Result<Arc<Record>, LedgerError> {
        let patch = json!({"metadata": {"resourceVersion": record.resource_version, "annotations": annotations}});
        let id = &record.object.id;
        let answer = self.paced_api(id.kind, &id.namespace).patch(&id.name, &params(), &Patch::Merge(patch)).await;
        self.take_answer(record, "annotate", answer)
    }

    async fn patch_metadata(
        &self,
        record: &Record,
        hold: bool,
        binding: Option<&Binding>,
    ) -> Result<Arc<Record>, LedgerError> {
        let others = record.finalizers.iter().map(String::as_str).filter(|finalizer| *finalizer != FINALIZER);
        let patch = json!({"metadata": {
            "resourceVersion": record.resource_version,
            "finalizers": others.chain(hold.then_some(FINALIZER)).collect::<Vec<_>>(),
            "annotations": {annotation::BINDING: binding.map(ToString::to_string)},
        }});
        let id = &record.object.id;
        let answer = self.paced_api(id.kind, &id.namespace).patch(&id.name, &params(), &Patch::Merge(patch)).await;
        self.take_answer(record, "update the finalizer of", answer)
    }

    /// Writes the status if it differs, with an Event for a fault that is new. True if it did.
    pub async fn report(
        &self,
        record: &Record,
        verdict: Result<(), &Refusal>,
        details: impl FnOnce(&mut Status),
    ) -> Result<bool, LedgerError> {
        let mut status = record.status.with_verdict(verdict, record.generation, &now());
        details(&mut status);
        if status == record.status {
            return Ok(false);
        }
        self.patch_status(record, &status).await?;
        if status.data_lost_at != record.status.data_lost_at {
            self.events.data_lost(record);
        }
        if let Err(refusal) = verdict
            && !matches!(refusal.reason, Reason::Waiting | Reason::Paused)
            && record.status.ready().is_none_or(|old| {
                old.reason != refusal.reason.to_string() || old.observed_generation != Some(record.generation)
            })
        {
            self.events.warn(record, refusal);
        }
        Ok(true)
    }

    /// The Secret of an object that is not Ready is compared with its key, also by the next operator.
    pub async fn note_new_key(&self, record: &Record) -> Result<Arc<Record>, LedgerError> {
        let refusal = Refusal::waiting("its key has gone, and is being made anew");
        self.patch_status(record, &record.status.with_verdict(Err(&refusal), record.generation, &now())).await
    }

    pub async fn patch_status(&self, record: &Record, status: &Status) -> Result<Arc<Record>, LedgerError> {
        let id = &record.object.id;
        let patch = json!({"metadata": {"resourceVersion": record.resource_version}, "status": status});
        let answer =
            self.paced_api(id.kind, &id.namespace).patch_status(&id.name, &params(), &Patch::Merge(patch)).await;
        self.take_answer(record, "update the status of", answer)
    }

    /// Fails unless the API server still has exactly this version.
    pub async fn confirm(&self, record: &Record) -> Result<(), LedgerError> {
        let id = &record.object.id;
        let current = self.take_answer(record, "read", self.paced_api(id.kind, &id.namespace).get(&id.name).await)?;
        if current.resource_version == record.resource_version { Ok(()) } else { Err(LedgerError::Outdated) }
    }

    fn take_answer(
        &self,
        record: &Record,
        action: &str,
        answer: kube::Result<Stored>,
    ) -> Result<Arc<Record>, LedgerError> {
        let id = &record.object.id;
        match answer {
            Ok(found) => Ok(self.index.refresh(Record::read(id.kind, found))),
            Err(error) if is_outdated(&error) => Err(LedgerError::Outdated),
            Err(error) => Err(LedgerError::Failed(failed(&format!("{action} {id}"), &error))),
        }
    }

    /// Deleting a CRD deletes its objects, which nobody means as a wish to delete what they stand for.
    pub async fn is_crd_going(&self, kind: Kind) -> Result<bool, BackendError> {
        let name = crd::name(kind);
        let found = Api::<CustomResourceDefinition>::all(self.paced_client.clone()).get_metadata_opt(&name).await;
        let found = found.map_err(|error| failed(&format!("read the CRD {name}"), &error))?;
        Ok(found.is_none_or(|crd| crd.metadata.deletion_timestamp.is_some()))
    }
}
