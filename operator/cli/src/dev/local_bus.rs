//! One ServiceBusNamespace as a broker in this process.

use std::net::{Ipv4Addr, SocketAddr};

use anyhow::anyhow;
use busway_api::ObjectRef;
use busway_broker::{Broker, Config, Error, Storage, TlsIdentity, random_credential};
use busway_engine::{BrokerClient, Reconciler};
use busway_model::Endpoint;

use super::{folder::Folder, identities::Identities};
use crate::credentials::Credentials;

pub struct LocalBus {
    pub broker: Broker,
    pub client: BrokerClient,
    pub reconciler: Reconciler,
    pub identities: Identities,
}

impl LocalBus {
    /// Port 0 takes any that is free. Each of `extra_ports` is taken too, unless another program has it.
    pub async fn start(folder: &Folder, bus: &ObjectRef, port: u16, extra_ports: &[u16]) -> anyhow::Result<Self> {
        let home = folder.broker(bus);
        let credentials = home.join("credentials");
        if !credentials.exists() {
            let tls = TlsIdentity::issue(&["localhost".to_owned(), Ipv4Addr::LOCALHOST.to_string()])?;
            folder.write_folder(&credentials, Credentials { tls, admin_token: random_credential() }.files())?;
        }
        let Credentials { tls, admin_token } = Credentials::read(&credentials)?;
        let identities = Identities::open(folder, &home)?;
        let on_loopback = |port: &u16| SocketAddr::from((Ipv4Addr::LOCALHOST, *port));
        let mut config = Config {
            storage: Storage::Folder(home.join("store")),
            listen: [port].iter().chain(extra_ports).map(on_loopback).collect(),
            tls: Some(tls.clone()),
            plaintext: true,
            admin_token: admin_token.clone(),
        };
        let started = loop {
            match Broker::start(config.clone()).await {
                Err(Error::Listen { address, .. }) if address.port() != port => {
                    config.listen.retain(|other| *other != address);
                }
                started => break started,
            }
        };
        let broker = started.map_err(|error| match error.is_address_in_use() {
            true => anyhow!("{bus} needs port {port}, which another program has: stop that, or give another --port"),
            false => error.into(),
        })?;
        let address = broker.addresses()[0];
        let endpoint = Endpoint { host: format!("localhost:{}", address.port()), ca_pem: tls.ca_pem, plaintext: true };
        let client =
            BrokerClient::new(&address.to_string(), admin_token, endpoint)?.standing_for(&bus.namespace, &bus.name);
        client.trust(&identities.issuer()).await?;
        Ok(Self { broker, client, reconciler: Reconciler::default(), identities })
    }

    pub fn extra_ports(&self) -> Vec<u16> {
        self.broker.addresses().iter().skip(1).map(SocketAddr::port).collect()
    }
}

#[cfg(test)]
mod tests {
    use std::net::TcpListener;

    use busway_api::Kind;

    use super::*;

    #[tokio::test]
    async fn an_extra_port_is_taken_only_if_it_is_free() {
        let _already_installed = busway_broker::crypto_provider().install_default();
        let data = tempfile::tempdir().unwrap();
        let (folder, id) =
            (Folder::open(data.path()).unwrap(), ObjectRef::new(Kind::ServiceBusNamespace, "shop", "bus"));
        let rival = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let taken = rival.local_addr().unwrap().port();
        let free = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap().local_addr().unwrap().port();
        let bus = LocalBus::start(&folder, &id, 0, &[taken, free]).await.unwrap();
        assert_eq!(bus.extra_ports(), [free]);
        bus.broker.shutdown().await;
    }
}
