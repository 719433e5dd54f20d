//! What every part of the operator shares.

use std::sync::Arc;

use busway_api::{API_VERSION, GROUP, Kind, VERSION};
use busway_engine::BackendError;
use kube::{Api, Client, api::ApiResource};

use crate::{
    Options,
    accounts::Accounts,
    events::Events,
    in_cluster::{ClusterIssuer, Rollout},
    index::Index,
    stored::Stored,
};

/// Names Busway in managed fields, labels and Events.
pub const MANAGER: &str = "busway";
pub const MANAGED_BY: &str = "app.kubernetes.io/managed-by";

pub struct Cluster {
    /// For what must not wait behind the passes: the watches, the Lease and the webhook.
    pub client: Client,
    pub paced_client: Client,
    pub index: Index,
    pub events: Events,
    pub accounts: Accounts,
    pub issuer: Arc<ClusterIssuer>,
    pub rollout: Arc<Rollout>,
    pub options: Options,
}

impl Cluster {
    /// Whether the objects of a Kubernetes namespace are this operator's. Those of none, the classes, always are.
    pub fn serves(&self, namespace: &str) -> bool {
        let listed = &self.options.namespaces;
        namespace.is_empty() || listed.is_empty() || listed.contains(namespace)
    }

    pub fn api(&self, kind: Kind, namespace: &str) -> Api<Stored> {
        api(&self.client, kind, namespace)
    }

    pub fn paced_api(&self, kind: Kind, namespace: &str) -> Api<Stored> {
        api(&self.paced_client, kind, namespace)
    }
}

/// An empty `namespace` means all of them.
pub fn api(client: &Client, kind: Kind, namespace: &str) -> Api<Stored> {
    let resource = ApiResource {
        group: GROUP.to_owned(),
        version: VERSION.to_owned(),
        api_version: API_VERSION.to_owned(),
        kind: kind.to_string(),
        plural: kind.plural(),
    };
    if namespace.is_empty() {
        Api::all_with(client.clone(), &resource)
    } else {
        Api::namespaced_with(client.clone(), namespace, &resource)
    }
}

/// A failed call to Kubernetes, without the dump of the whole response that kube's own text has.
pub fn failed(action: &str, error: &kube::Error) -> BackendError {
    match error {
        kube::Error::Api(status) => BackendError::new(format!("cannot {action}: {}", status.message)),
        other => BackendError::caused_by(&format!("cannot {action}"), other),
    }
}

pub fn is_not_found(error: &kube::Error) -> bool {
    matches!(error, kube::Error::Api(status) if status.code == 404)
}

/// The object has changed or gone since it was read.
pub fn is_outdated(error: &kube::Error) -> bool {
    matches!(error, kube::Error::Api(status) if matches!(status.code, 404 | 409))
}
