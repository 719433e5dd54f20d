//! A durable message broker that speaks Azure Service Bus's protocol. One [`Broker`] is one namespace.
//!
//! Each connection is one task. It locks the namespace once for all the frames of a read, and its changes join the
//! open batch, which one thread commits. No byte leaves a connection before everything that it could have seen is
//! synced, so an answer is never ahead of the disk.

mod access_log;
mod address;
mod admission;
pub mod backup;
mod bearer;
mod broker;
mod client;
mod error;
mod fault;
mod http;
mod listener;
mod message;
mod metrics;
mod namespace;
mod pool;
mod rights;
mod sas;
mod shared;
mod standby;
mod storage;
mod store;
mod tls;
mod tokens;

pub use bearer::LocalIssuer;
pub use broker::{Broker, Config};
pub use error::Error;
pub use metrics::Page;
pub use namespace::{MAX_HOPS, Rehearsal};
pub use sas::random_credential;
pub use storage::Storage;
pub use store::Database;
pub use tls::{Certificates, Issued, PublicCertificate, TlsIdentity, provider as crypto_provider};
