//! Reads, writes and deletes the Kubernetes objects of one broker.

mod diagnosis;
mod store;

use busway_broker::random_credential;
use busway_engine::BackendError;
use busway_model::{Credential, Reason, Refusal};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::{
    apps::v1::StatefulSet,
    core::v1::{PersistentVolumeClaim, Secret, Service},
    networking::v1::NetworkPolicy,
    policy::v1::PodDisruptionBudget,
};
use kube::{
    Api, Client, ResourceExt,
    api::{ApiResource, DeleteParams, DynamicObject, Patch, PatchParams, PostParams},
};
use serde_json::{Value, json};

use super::{
    Rollout,
    manifests::{DIGEST, INSTANCE, OWNER, Workload, credential_files, promises},
};
use crate::{
    certificate::{put_issued, read_issued, text_in},
    cluster::{MANAGER, failed, is_not_found},
};

/// One of the objects, and whether it exists.
struct Part {
    api: Api<DynamicObject>,
    name: String,
    title: String,
    found: Option<DynamicObject>,
}

impl Part {
    fn unread(client: &Client, namespace: &str, resource: ApiResource, name: String) -> Self {
        let title = format!("the {} {name}", resource.kind);
        Self { api: Api::namespaced_with(client.clone(), namespace, &resource), name, title, found: None }
    }

    async fn read_if(mut self, may_exist: bool) -> Result<Self, BackendError> {
        if may_exist {
            let found = self.api.get_opt(&self.name).await;
            self.found = found.map_err(|error| failed(&format!("read {}", self.title), &error))?;
        }
        Ok(self)
    }

    fn field(&self, pointer: &str) -> Option<&Value> {
        self.found.as_ref()?.data.pointer(pointer)
    }

    fn is_foreign_to(&self, workload: &Workload) -> bool {
        self.found.as_ref().is_some_and(|found| found.annotations().get(OWNER) != Some(&workload.bus.name))
    }

    fn is_going(&self) -> bool {
        self.found.as_ref().is_some_and(|found| found.metadata.deletion_timestamp.is_some())
    }

    fn matches(&self, manifest: &Value) -> bool {
        let digest = self.found.as_ref().and_then(|found| found.annotations().get(DIGEST));
        digest.is_some_and(|digest| manifest["metadata"]["annotations"][DIGEST] == **digest)
    }

    /// `None` means that it should not exist.
    fn is_as(&self, wanted: Option<&Value>) -> bool {
        wanted.map_or(self.found.is_none(), |wanted| self.matches(wanted))
    }

    async fn apply_or_delete(&self, wanted: Option<Value>) -> Result<(), BackendError> {
        match wanted {
            Some(wanted) => self.apply(wanted).await,
            None => self.delete().await,
        }
    }

    async fn merge(&self, action: &str, patch: Value) -> Result<(), BackendError> {
        let answer = self.api.patch(&self.name, &PatchParams::default(), &Patch::Merge(patch)).await;
        answer.map(drop).map_err(|error| failed(&format!("{action} {}", self.title), &error))
    }

    /// Creates it, or replaces the version that was read.
    async fn write(&mut self, manifest: Value) -> Result<(), BackendError> {
        let action = format!("{} {}", if self.found.is_some() { "update" } else { "create" }, self.title);
        let object = serde_json::from_value(manifest).map_err(|error| BackendError::caused_by(&action, &error))?;
        let params = PostParams { field_manager: Some(MANAGER.to_owned()), ..PostParams::default() };
        let written = match self.found {
            Some(_) => self.api.replace(&self.name, &params, &object).await,
            None => self.api.create(&params, &object).await,
        };
        self.found = Some(written.map_err(|error| failed(&action, &error))?);
        Ok(())
    }

    async fn apply(&self, manifest: Value) -> Result<(), BackendError> {
        if !self.matches(&manifest) {
            let answer =
                self.api.patch(&self.name, &PatchParams::apply(MANAGER).force(), &Patch::Apply(manifest)).await;
            answer.map_err(|error| failed(&format!("apply {}", self.title), &error))?;
        }
        Ok(())
    }

    /// Takes off the label by which Argo CD could prune it, which a part made by an older operator has.
    async fn untrack(&self, workload: &Workload) -> Result<(), BackendError> {
        if self.found.as_ref().is_some_and(|found| found.labels().get(INSTANCE) == Some(&workload.name)) {
            self.merge("relabel", json!({"metadata": {"labels": {INSTANCE: null}}})).await?;
        }
        Ok(())
    }

    async fn delete(&self) -> Result<(), BackendError> {
        if self.found.is_none() || self.is_going() {
            return Ok(());
        }
        match self.api.delete(&self.name, &DeleteParams::background()).await {
            Err(error) if !is_not_found(&error) => Err(failed(&format!("delete {}", self.title), &error)),
            _ => Ok(()),
        }
    }
}

/// What the operator needs to administer a broker.
#[derive(Clone, PartialEq, Eq)]
pub struct Access {
    pub ca_pem: String,
    pub admin_token: Credential,
}

pub struct Parts<'a> {
    workload: &'a Workload,
    claim: Part,
    service: Part,
    secret: Part,
    stateful_set: Part,
    policy: Part,
    budget: Part,
    wanted_policy: Option<Value>,
    awaits_turn: bool,
}

impl<'a> Parts<'a> {
    pub async fn read(client: &Client, workload: &'a Workload) -> Result<Self, BackendError> {
        let part = |resource, name| Part::unread(client, &workload.bus.namespace, resource, name);
        let read = |resource, name| part(resource, name).read_if(true);
        let (claim, service, secret, stateful_set, mut policy, mut budget) = futures::try_join!(
            read(ApiResource::erase::<PersistentVolumeClaim>(&()), workload.name.clone()),
            read(ApiResource::erase::<Service>(&()), workload.name.clone()),
            read(ApiResource::erase::<Secret>(&()), workload.secret_name()),
            read(ApiResource::erase::<StatefulSet>(&()), workload.name.clone()),
            read(ApiResource::erase::<NetworkPolicy>(&()), workload.name.clone()),
            // A broker on a volume has one pod, and its store never changes.
            part(ApiResource::erase::<PodDisruptionBudget>(&()), workload.name.clone())
                .read_if(workload.database().is_some()),
        )?;
        let wanted_policy = workload.network_policy(client.default_namespace());
        // A tenant's own policy or budget may have this name.
        for (part, is_wanted) in [(&mut policy, wanted_policy.is_some()), (&mut budget, workload.replicas() > 1)] {
            if !is_wanted && part.is_foreign_to(workload) {
                part.found = None;
            }
        }
        Ok(Self { workload, claim, service, secret, stateful_set, policy, budget, wanted_policy, awaits_turn: false })
    }

    /// The claim, or else the Service, is first: once it is going, a deletion that was cut off can finish without asking the broker.
    fn all(&self) -> [&Part; 6] {
        [&self.claim, &self.service, &self.secret, &self.stateful_set, &self.policy, &self.budget]
    }

    pub fn check_ownership(&self) -> Result<(), Refusal> {
        match self.all().into_iter().find(|part| part.is_foreign_to(self.workload)) {
            Some(part) => {
                let fix = "delete it, or give this object another name";
                Err(Refusal::new(
                    Reason::NameConflict,
                    format!("{} exists, and was not made for this object: {fix}", part.title),
                ))
            }
            None => self.check_store(),
        }
    }

    pub fn are_absent(&self) -> bool {
        self.all().iter().all(|part| part.found.is_none())
    }

    pub fn are_going(&self) -> bool {
        self.all().iter().all(|part| part.found.is_none() || part.is_going())
    }

    pub fn are_current(&self) -> bool {
        (self.claim.found.is_some() || self.workload.database().is_some())
            && self.policy.is_as(self.wanted_policy.as_ref())
            && self.budget.is_as(self.workload.disruption_budget().as_ref())
            && self.service.matches(&self.workload.service())
            && (self.awaits_turn || self.wanted_stateful_set().is_some_and(|wanted| self.stateful_set.matches(&wanted)))
    }

    /// Holds back an update of the pods until it is this broker's turn, unless it is down or clients need the update.
    pub fn await_turn(&mut self, rollout: &Rollout) {
        let (Some(wanted), Some(found)) = (self.wanted_stateful_set(), &self.stateful_set.found) else { return };
        let can_wait = self.is_serving() && promises(&found.data) == promises(&wanted);
        // A restart would end a volume whose claim is being deleted.
        self.awaits_turn = !self.stateful_set.matches(&wanted)
            && (self.claim.is_going() || can_wait && !rollout.admits(&self.workload.bus));
    }

    fn wanted_stateful_set(&self) -> Option<Value> {
        Some(self.workload.stateful_set(&self.access()?.admin_token))
    }

    fn credentials(&self) -> Option<Secret> {
        self.secret.found.clone()?.try_parse().ok()
    }

    pub fn access(&self) -> Option<Access> {
        let secret = self.credentials()?;
        Some(Access {
            ca_pem: text_in(&secret, credential_files::CA)?,
            admin_token: Credential::new(text_in(&secret, credential_files::ADMIN_TOKEN)?),
        })
    }

    /// Writes only when the certificate or its authority is due.
    pub async fn renew_certificate(&mut self, lifetime: SignedDuration) -> Result<(), BackendError> {
        match self.credentials().filter(|_| !self.secret.is_going()) {
            Some(secret) => self.certify(secret, lifetime).await,
            None => Ok(()),
        }
    }

    async fn certify(&mut self, mut secret: Secret, lifetime: SignedDuration) -> Result<(), BackendError> {
        let issued = read_issued(&secret);
        let renewed = issued.renewed(&self.workload.certificate_hosts(), lifetime, Timestamp::now());
        let renewed = renewed.map_err(|error| BackendError::new(error.to_string()))?;
        if renewed != issued {
            put_issued(&mut secret, &renewed);
            self.secret.write(json!(secret)).await?;
            tracing::info!("issued a certificate into {}", self.secret.title);
        }
        Ok(())
    }

    /// Makes what is missing, and updates what is out of date. An existing Secret or claim keeps its content.
    pub async fn complete(&mut self, certificate_lifetime: SignedDuration) -> Result<(), BackendError> {
        if self.secret.found.is_none() {
            let secret = serde_json::from_value(self.workload.secret(&random_credential()));
            let secret = secret.map_err(|error| BackendError::caused_by("cannot make the broker's Secret", &error))?;
            self.certify(secret, certificate_lifetime).await?;
        }
        let access = self.access().ok_or_else(|| {
            BackendError::new(format!("{} is damaged: delete it, and Busway issues new credentials", self.secret.title))
        })?;
        if let Some(claim) = self.workload.claim().filter(|_| self.claim.found.is_none()) {
            self.claim.write(claim).await?;
        }
        for part in self.all() {
            part.untrack(self.workload).await?;
        }
        self.policy.apply_or_delete(self.wanted_policy.clone()).await?;
        self.budget.apply_or_delete(self.workload.disruption_budget()).await?;
        self.service.apply(self.workload.service()).await?;
        if self.awaits_turn {
            return Ok(());
        }
        self.stateful_set.apply(self.workload.stateful_set(&access.admin_token)).await
    }

    pub async fn delete(&self) -> Result<(), BackendError> {
        for part in self.all() {
            part.delete().await?;
        }
        Ok(())
    }
}
