//! Busway's Kubernetes operator.
//!
//! Watches feed one index. Each ServiceBusNamespace, with all that hangs on it, has a worker of its own, which
//! resolves the objects, lets the engine converge the backend, and writes the results back.

mod accounts;
mod backends;
mod certificate;
mod class;
mod closures;
mod cluster;
mod events;
mod health;
mod in_cluster;
mod index;
mod lease;
mod metrics;
mod objects;
mod operator;
pub mod outside;
mod pacing;
mod pass;
mod secrets;
mod settle;
mod stored;
mod watch;
mod webhook;
mod workers;

pub use in_cluster::{BrokerImage, credential_files};
pub use metrics::MetricsOptions;
pub use operator::{Error, Options, run};
