//! Brings one Service Bus namespace to the state that is wanted. No Kubernetes.

mod backend;

pub use backend::{Backend, BackendError, Context, NamespaceState, Outcome};
pub use busway_model::Endpoint;
