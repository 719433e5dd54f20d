//! From an AdmissionRequest to its answer. The rules are those of [`busway_api::admission`].

use std::{sync::Arc, time::Duration};

use busway_api::{
    Kind, Object, ObjectRef,
    admission::{Applicant, Outlook, Verdict, as_written},
    annotation,
};
use busway_model::{Reason, Refusal};
use futures::future::OptionFuture;
use k8s_openapi::api::core::v1::Namespace;
use kube::{
    Api, ResourceExt,
    api::DynamicObject,
    core::admission::{AdmissionRequest, AdmissionResponse},
};
use tokio::time::{sleep, timeout};

use crate::{cluster::Cluster, index::Record, metrics::METRICS};

/// The field managers of tools that give up on a whole set of objects if one of them is refused.
const ALL_OR_NOTHING: [&str; 5] = ["argocd-controller", "helm", "helm-controller", "kustomize-controller", "Terraform"];
/// How long a refusal waits for the watches. Well within the API server's timeout.
const CATCH_UP: Duration = Duration::from_millis(500);
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

pub async fn decide(cluster: &Cluster, operator: &str, request: AdmissionRequest<DynamicObject>) -> AdmissionResponse {
    let mut response = AdmissionResponse::from(&request);
    let (Some(kind), Some(new)) = (Kind::named(&request.kind.kind), request.object) else { return response };
    if request.user_info.username.as_deref() == Some(operator) || !cluster.serves(&new.namespace().unwrap_or_default())
    {
        return response;
    }
    let manager = request.options.as_ref().and_then(|options| options.0["fieldManager"].as_str());
    let (old, new) = (request.old_object.map(|old| Version::read(kind, old)), Version::read(kind, new));
    let verdict = match &old {
        Some(old) if let Err(refusal) = check_binding(old, &new) => Verdict::Refuse(refusal),
        // Finalizers, labels and owners are changed by controllers, and a deletion must be able to finish.
        Some(old)
            if new.object.deleting
                || (&old.object.spec, &old.object.faults) == (&new.object.spec, &new.object.faults) =>
        {
            Verdict::Admit(None)
        }
        None if new.object.binding.is_some() => judge(cluster, None, &new.object, Applicant::Restore).await,
        _ => {
            let is_batch = manager.is_some_and(|manager| ALL_OR_NOTHING.contains(&manager));
            let applicant = if is_batch { Applicant::AllOrNothing } else { Applicant::OneByOne };
            judge(cluster, old.as_ref().map(|old| &old.object), &new.object, applicant).await
        }
    };
    METRICS.admissions_of(kind, matches!(verdict, Verdict::Admit(_))).inc();
    match verdict {
        Verdict::Refuse(refusal) => response.deny(format!("{}: {refusal}", refusal.reason)),
        Verdict::Admit(fault) => {
            response.warnings = fault.map(|fault| vec![format!("{}: {}: {fault}", new.object.id, fault.reason)]);
            response
        }
    }
}

struct Version {
    /// With the faults of the fields that the API server has dropped.
    object: Arc<Object>,
    /// The annotation as it is written.
    binding: Option<String>,
    record: Record,
}

impl Version {
    fn read(kind: Kind, found: DynamicObject) -> Self {
        let [binding, written] = [annotation::BINDING, LAST_APPLIED].map(|key| found.annotations().get(key).cloned());
        let record = Record::read(kind, found.into());
        let object = written.map_or_else(|| record.object.clone(), |written| as_written(&record.object, &written));
        Self { object, binding, record }
    }
}

/// The binding may be dropped, as `kubectl replace` does, where the status brings it back. It may not be made up.
fn check_binding(old: &Version, new: &Version) -> Result<(), Refusal> {
    let is_released = old.record.finalizers.iter().any(|finalizer| !new.record.finalizers.contains(finalizer));
    let is_sound = new.binding == old.binding
        || match &new.binding {
            Some(_) => new.binding == old.record.status.binding || (is_released && new.object.deleting),
            None => old.binding == old.record.status.binding || is_released,
        };
    if is_sound {
        return Ok(());
    }
    let fix = "leave it as it is, and keep it out of manifests";
    Err(Refusal::new(Reason::NotPermitted, format!("the annotation {} is the operator's: {fix}", annotation::BINDING)))
}

async fn judge(cluster: &Cluster, old: Option<&Arc<Object>>, new: &Arc<Object>, applicant: Applicant) -> Verdict {
    // Among the objects of one second, one that does not exist yet is the newest.
    let newest = || Arc::new(Object { created: i64::MAX, ..Object::clone(new) });
    let new = if old.is_some() { new.clone() } else { newest() };
    let mut has_caught_up = false;
    loop {
        let outlook = outlook_of(cluster, &new).await;
        let mut verdict = outlook.verdict(None, applicant);
        if let (Verdict::Refuse(_), Some(old)) = (&verdict, old) {
            verdict = outlook.verdict(Some(&outlook_of(cluster, old).await), applicant);
        }
        let reason = match &verdict {
            Verdict::Refuse(refusal) if refusal.reason != Reason::Invalid && !has_caught_up => refusal.reason,
            _ => return verdict,
        };
        // The edit that would allow this object may have been stored an instant ago.
        let neighbours = futures::future::join_all(outlook.rests_on.iter().map(|id| await_object(cluster, id)));
        // No label lifts a limit of a tier.
        let labels =
            OptionFuture::from((reason != Reason::TierLimit).then(|| await_labels(cluster, &new.id.namespace)));
        let _ = timeout(CATCH_UP, futures::future::join(neighbours, labels)).await;
        has_caught_up = true;
    }
}

async fn outlook_of(cluster: &Cluster, object: &Arc<Object>) -> Outlook {
    let supposition = cluster.index.suppose(object);
    // Near a limit it resolves a whole family, which can take a while.
    let resolving = tokio::task::spawn_blocking(move || supposition.outlook());
    resolving.await.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
}

async fn await_object(cluster: &Cluster, id: &ObjectRef) {
    if cluster.serves(&id.namespace)
        && let Ok(found) = cluster.api(id.kind, &id.namespace).get(&id.name).await
    {
        let current = Record::read(id.kind, found);
        until(|| cluster.index.has_seen(&current)).await;
    }
}

async fn await_labels(cluster: &Cluster, namespace: &str) {
    if !namespace.is_empty()
        && let Ok(found) = Api::<Namespace>::all(cluster.client.clone()).get(namespace).await
    {
        until(|| cluster.index.has_labels(namespace, found.labels())).await;
    }
}

async fn until(holds: impl Fn() -> bool) {
    while !holds() {
        sleep(Duration::from_millis(2)).await;
    }
}
