//! How commands find a namespace, and reach it.

mod args;
mod azure;
mod cluster;
mod dev;
mod remote;
mod secret;
mod tunnel;

use std::{collections::HashMap, fmt, sync::Arc};

pub use args::{Args, hiding};
pub use azure::{Azure, arm_id};
use busway_api::{Catalog, Family, Object, ObjectRef, place};
use busway_controller::outside::Record;
use busway_engine::{Backend, BrokerClient};
use busway_model::{Credential, Endpoint};
pub use cluster::Cluster;
pub use dev::DevFolder;
pub use remote::{Remote, read_file};
pub use secret::SecretDoor;
use tunnel::Tunnel;

/// Where a command's namespaces are.
pub enum Site {
    Cluster(Cluster),
    Dev(DevFolder),
    Broker(Remote),
    Azure(Azure),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Intent {
    /// No folder and no store is made.
    Read,
    Write,
}

/// The objects that a site keeps.
#[derive(Default)]
pub struct Inventory {
    pub catalog: Catalog,
    pub objects: Vec<Arc<Object>>,
    /// What a cluster has beside each object.
    pub records: HashMap<ObjectRef, Record>,
    /// What the user may not read.
    pub unread: Vec<String>,
}

/// One namespace. Its backend works for as long as this is kept.
pub struct Reached {
    pub backend: Box<dyn Backend>,
    /// Names it in messages.
    pub title: String,
    pub door: Door,
    _tunnel: Option<Tunnel>,
}

/// The way to a namespace's messages.
pub enum Door {
    Broker(BrokerDoor),
    /// The backend gives the host.
    Azure(Box<busway_azure::Config>),
    /// There is no broker yet.
    None,
}

pub struct BrokerDoor {
    /// The host and port to connect to, which may be a tunnel's.
    pub address: String,
    pub admin_token: Credential,
    pub client: BrokerClient,
}

impl Reached {
    fn broker(title: String, door: BrokerDoor) -> Self {
        Self { backend: Box::new(door.client.clone()), title, door: Door::Broker(door), _tunnel: None }
    }

    fn broker_at(title: String, address: &str, ca_pem: String, admin_token: Credential) -> anyhow::Result<Self> {
        let endpoint = Endpoint { host: address.to_owned(), ca_pem, plaintext: false };
        let client = BrokerClient::new(address, admin_token.clone(), endpoint)?;
        Ok(Self::broker(title, BrokerDoor { address: address.to_owned(), admin_token, client }))
    }
}

impl Site {
    pub async fn reach(&self, family: &Family) -> anyhow::Result<Reached> {
        match self {
            Self::Cluster(cluster) => cluster.reach(family).await,
            Self::Dev(folder) => folder.reach(&family.root).await,
            Self::Broker(broker) => broker.reach_for(&family.root),
            Self::Azure(azure) => azure.reach(&family.root, &place(family)?.target),
        }
    }

    /// The objects of these Kubernetes namespaces, or of all, with what they refer to. It may hold more.
    pub async fn inventory(&self, namespaces: Option<&[String]>) -> anyhow::Result<Inventory> {
        match self {
            Self::Cluster(cluster) => cluster.inventory(namespaces).await,
            Self::Dev(folder) => folder.inventory(),
            Self::Broker(_) | Self::Azure(_) => Ok(Inventory::default()),
        }
    }

    /// Stops the brokers that were opened in this process.
    pub async fn close(self) {
        if let Self::Dev(folder) = self {
            folder.close().await;
        }
    }
}

impl fmt::Display for Site {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cluster(cluster) => cluster.fmt(f),
            Self::Dev(folder) => folder.fmt(f),
            Self::Broker(broker) => broker.fmt(f),
            Self::Azure(_) => f.write_str("Azure"),
        }
    }
}
