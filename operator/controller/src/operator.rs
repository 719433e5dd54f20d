//! Start-up and shutdown.

use std::{collections::BTreeSet, net::SocketAddr, pin::pin, sync::Arc, time::Duration};

use tokio::{sync::watch, task::JoinSet};

use crate::{
    BrokerImage, MetricsOptions,
    accounts::Accounts,
    cluster::Cluster,
    events, health,
    in_cluster::{ClusterIssuer, roll_brokers},
    index::Index,
    lease::Lease,
    metrics::METRICS,
    pacing::paced,
    watch as watches, webhook, workers,
};

pub struct Options {
    /// Unset, in-cluster namespaces are refused.
    pub broker_image: Option<BrokerImage>,
    /// The only Kubernetes namespaces to serve. Empty means all.
    pub namespaces: BTreeSet<String>,
    /// Of brokers' certificates and the webhook's.
    pub certificate_lifetime: jiff::SignedDuration,
    /// How often each namespace is read again from its backend.
    pub resync: Duration,
    pub webhook_address: Option<SocketAddr>,
    pub health_address: Option<SocketAddr>,
    pub metrics: MetricsOptions,
    /// Unique among the operator's processes. A process that restarts under the same one gets the Lease at once.
    pub identity: String,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot find a cluster: run in a pod, or set KUBECONFIG: {0}")]
    NoCluster(#[source] kube::Error),
    #[error("cannot serve health checks on {0}: {1}")]
    Health(SocketAddr, #[source] std::io::Error),
    #[error("cannot serve the admission webhook on {0}: {1}")]
    Webhook(SocketAddr, #[source] std::io::Error),
    #[error("the Lease could not be renewed, so another operator may be active")]
    LeaseLost,
    #[error("a part of the operator stopped unexpectedly")]
    Stopped,
}

/// How long a replica keeps the Lease without having listed the objects.
const LONGEST_LISTING: Duration = Duration::from_secs(60);

/// Runs until `shutdown` completes, or the Lease is lost.
pub async fn run(options: Options, shutdown: impl Future<Output = ()>) -> Result<(), Error> {
    let client = kube::Client::try_default().await.map_err(Error::NoCluster)?;
    let accounts = Accounts::new(client.clone());
    let mut tasks = JoinSet::new();
    let (index, wakeups) = Index::new();
    let (events, publisher) = events::channel(client.clone(), &options.identity);
    tasks.spawn(publisher);
    let (synced, is_synced) = watch::channel(false);
    let lease = Lease::new(client.clone(), &options.identity);
    let issuer = ClusterIssuer::new(client.clone());
    let paced_client = paced(client.clone());
    let cluster =
        Arc::new(Cluster { client, paced_client, issuer, rollout: Arc::default(), index, events, accounts, options });
    tasks.spawn(roll_brokers(cluster.clone()));
    if let Some(address) = cluster.options.health_address {
        let health = health::serve(address, cluster.clone(), is_synced).await;
        tasks.spawn(health.map_err(|error| Error::Health(address, error))?);
    }

    let watches = watches::spawn(&cluster, &mut tasks);
    let lead = async {
        // With the Lease in hand first, one listing serves both the webhook and the workers.
        let mut leads_at_once = lease.take_if_free().await;
        let mut hold = pin!(lease.hold());
        let start = async {
            watches.sync().await.map_err(|_| Error::Stopped)?;
            let Some(address) = cluster.options.webhook_address else { return Ok(()) };
            webhook::start(&cluster, address, &mut tasks).await.map_err(|error| Error::Webhook(address, error))
        };
        {
            let mut start = pin!(start);
            loop {
                tokio::select! {
                    () = &mut hold, if leads_at_once => return Error::LeaseLost,
                    // Another replica may be able to list.
                    () = tokio::time::sleep(LONGEST_LISTING), if leads_at_once => {
                        leads_at_once = false;
                        hold.set(lease.hold());
                        lease.release().await;
                    }
                    started = &mut start => match started {
                        Ok(()) => break,
                        Err(error) => return error,
                    },
                }
            }
        }
        synced.send_replace(true);
        if !leads_at_once {
            lease.acquire().await;
        }
        METRICS.is_leader.set(1);
        let work = async {
            // A standby's watches may be behind, as after an outage, and it would then undo the last leader's work.
            if leads_at_once || watches.sync().await.is_ok() {
                tracing::info!("reconciling");
                workers::run(cluster.clone(), wakeups).await;
            }
        };
        tokio::select! {
            () = hold => Error::LeaseLost,
            () = work => Error::Stopped,
            _ = tasks.join_next() => Error::Stopped,
        }
    };
    tokio::select! {
        error = lead => return Err(error),
        () = shutdown => {}
    }
    lease.release().await;
    Ok(())
}
