//! One ServiceBusNamespace as a broker in this process.

use std::net::{Ipv4Addr, SocketAddr};

use anyhow::anyhow;
use busway_api::ObjectRef;
use busway_broker::{Broker, Config, TlsIdentity, random_credential};
use busway_engine::{BrokerClient, Reconciler};
use busway_model::Endpoint;

use super::folder::Folder;
use crate::credentials::Credentials;

pub struct LocalBus {
    pub broker: Broker,
    pub client: BrokerClient,
    pub reconciler: Reconciler,
}

impl LocalBus {
    /// Port 0 takes any that is free.
    pub async fn start(folder: &Folder, bus: &ObjectRef, port: u16) -> anyhow::Result<Self> {
        let home = folder.broker(bus);
        let credentials = home.join("credentials");
        if !credentials.exists() {
            let tls = TlsIdentity::issue(&["localhost".to_owned(), Ipv4Addr::LOCALHOST.to_string()])?;
            folder.write_folder(&credentials, Credentials { tls, admin_token: random_credential() }.files())?;
        }
        let Credentials { tls, admin_token } = Credentials::read(&credentials)?;
        let config = Config {
            data_dir: home.join("store"),
            listen: vec![SocketAddr::from((Ipv4Addr::LOCALHOST, port))],
            tls: Some(tls.clone()),
            plaintext: true,
            admin_token: admin_token.clone(),
        };
        let broker = Broker::start(config).await.map_err(|error| match error.is_address_in_use() {
            true => anyhow!("{bus} needs port {port}, which another program has: stop that, or give another --port"),
            false => error.into(),
        })?;
        let address = broker.addresses()[0];
        let endpoint = Endpoint { host: format!("localhost:{}", address.port()), ca_pem: tls.ca_pem, plaintext: true };
        let client = BrokerClient::new(&address.to_string(), admin_token, endpoint)?;
        Ok(Self { broker, client, reconciler: Reconciler::default() })
    }
}
