//! Starting and stopping a broker.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use busway_model::Credential;
use tokio::{net::TcpListener, sync::watch, task::JoinSet};
use tokio_rustls::TlsAcceptor;

use crate::admission::{Admission, most_connections};
use crate::bearer::Seal;
use crate::listener::{self, Services};
use crate::metrics::{self, Sources};
use crate::namespace::Namespace;
use crate::shared::{Committer, Shared, now};
use crate::store::{Journal, OpenError, Store};
use crate::{Certificates, Error, PublicCertificate, Storage, TlsIdentity, http, standby};

/// The pause in the housekeeping, in milliseconds. It is cut short for a scheduled message.
const LONGEST_PAUSE: i64 = 200;
/// Each round looks at every entity, so messages that are due at close times share one.
const SHORTEST_PAUSE: i64 = 20;

#[derive(Clone, Debug)]
pub struct Config {
    pub storage: Storage,
    /// Each address serves AMQP, WebSockets and the HTTP APIs alike.
    pub listen: Vec<SocketAddr>,
    pub tls: Option<TlsIdentity>,
    /// Whether connections without TLS are served.
    pub plaintext: bool,
    pub admin_token: Credential,
}

/// A running broker. Dropping it stops it in the background.
#[derive(Debug)]
pub struct Broker {
    addresses: Vec<SocketAddr>,
    certificates: Option<Arc<Certificates>>,
    metrics: Sources,
    stop: watch::Sender<()>,
    /// Closed once it has stopped, and set first if that was for a fault.
    fault: watch::Receiver<Option<String>>,
}

impl Broker {
    /// Returns once it serves: from the store, or as a standby. If the store fails later, the process ends.
    pub async fn start(config: Config) -> Result<Self, Error> {
        if config.tls.is_none() && !config.plaintext {
            return Err(Error::Config(
                "the broker would refuse every connection: give it a certificate or allow plaintext",
            ));
        }
        if config.admin_token.expose().is_empty() {
            return Err(Error::Config("the broker's admin token is empty: give it a long random one"));
        }
        let certificates = config.tls.as_ref().map(Certificates::new).transpose()?;
        let tls = certificates.as_ref().map(Certificates::acceptor).transpose()?;
        let (addresses, listeners): (Vec<_>, Vec<_>) =
            config.listen.iter().map(|address| listener::bind(*address)).collect::<Result<_, _>>()?;
        let first_address = *addresses.first().ok_or(Error::Config("the broker has no address to listen on"))?;
        let metrics = Sources::default();
        config.tls.iter().for_each(|identity| metrics.meters.note_certificate(identity, None));

        let (stop, stopped) = watch::channel(());
        let (serving, mut is_serving) = watch::channel(false);
        let (report, fault) = watch::channel(None);
        let life = Life { config, listeners, first_address, tls, metrics: metrics.clone(), serving, stopped };
        let running = tokio::spawn(async move {
            life.run().await.inspect_err(|error| drop(report.send_replace(Some(error.to_string()))))
        });
        if is_serving.wait_for(|is_serving| *is_serving).await.is_err() {
            running.await.map_err(|_| Error::Config("the broker stopped unexpectedly"))??;
        }
        Ok(Self { addresses, certificates, metrics, stop, fault })
    }

    /// Completes if a standby cannot go on, with the cause.
    pub async fn failed(&self) -> String {
        let fault = self.fault.clone().wait_for(Option::is_some).await.ok().and_then(|fault| fault.clone());
        fault.unwrap_or_else(|| "the broker stopped unexpectedly".to_owned())
    }

    /// Where it listens, in the order of [`Config::listen`].
    pub fn addresses(&self) -> &[SocketAddr] {
        &self.addresses
    }

    /// Replaces the certificates that new connections get. On an error nothing changes.
    pub fn present(&self, own: &TlsIdentity, public: Option<&PublicCertificate>) -> Result<(), Error> {
        self.certificates.as_ref().ok_or(Error::Config("the broker was started without TLS"))?.replace(own, public)?;
        self.metrics.meters.note_certificate(own, public);
        Ok(())
    }

    /// Serves `/metrics` over plain HTTP until the broker stops. Returns where.
    pub fn serve_metrics(&self, address: SocketAddr) -> Result<SocketAddr, Error> {
        let (address, socket) = listener::bind(address)?;
        tokio::spawn(metrics::serve(socket, self.metrics.clone(), self.stop.subscribe()));
        Ok(address)
    }

    /// Stops listening, closes the connections and releases the store.
    pub async fn shutdown(mut self) {
        drop(self.stop);
        while self.fault.changed().await.is_ok() {}
    }
}

/// From getting the store to releasing it.
struct Life {
    config: Config,
    listeners: Vec<TcpListener>,
    first_address: SocketAddr,
    tls: Option<TlsAcceptor>,
    metrics: Sources,
    serving: watch::Sender<bool>,
    stopped: watch::Receiver<()>,
}

impl Life {
    async fn run(self) -> Result<(), Error> {
        let Self { config, listeners, first_address, tls, metrics, serving, stopped } = self;
        let Config { storage, plaintext, admin_token, .. } = config;
        let admission = Admission::new(most_connections());
        let mut is_stopped = stopped.clone();
        let store = tokio::select! {
            store = storage.acquire(&listeners, first_address, &serving) => store,
            _ = is_stopped.changed() => {
                drop(listeners);
                if *serving.borrow() {
                    tokio::time::sleep(standby::FAREWELL).await;
                }
                return Ok(());
            }
        };
        let loading = tokio::task::spawn_blocking(move || load(store?, Seal::new(admin_token), &metrics));
        let (shared, committer) =
            loading.await.map_err(OpenError::other).flatten().map_err(|error| storage.explain(error))?;

        let admin = http::router(shared.clone(), stopped.clone());
        let services = Arc::new(Services { shared: shared.clone(), admission, admin, tls, plaintext });
        let mut tasks = JoinSet::new();
        for socket in listeners {
            tasks.spawn(listener::serve(socket, services.clone(), stopped.clone()));
        }
        tasks.spawn(keep_house(shared, stopped));
        serving.send_replace(true);
        tasks.join_all().await;
        let _ = tokio::task::spawn_blocking(move || drop((services, committer))).await;
        Ok(())
    }
}

fn load(store: Arc<dyn Store>, seal: Seal, metrics: &Sources) -> Result<(Arc<Shared>, Committer), OpenError> {
    let mut namespace = Namespace::load(Journal::open(store)?)?;
    namespace.seal = seal;
    metrics.follow(&mut namespace);
    Shared::start(namespace).map_err(OpenError::other)
}

async fn keep_house(shared: Arc<Shared>, mut stopped: watch::Receiver<()>) {
    loop {
        let ((has_more, next_due), ticket) = shared.with(|namespace| (namespace.keep_house(), namespace.next_due));
        shared.synced(ticket).await;
        let until_due = next_due.map_or(LONGEST_PAUSE, |due| (due - now()).clamp(SHORTEST_PAUSE, LONGEST_PAUSE));
        let pause = Duration::from_millis(if has_more { 1 } else { until_due as u64 });
        if tokio::time::timeout(pause, stopped.changed()).await.is_ok() {
            return;
        }
    }
}
