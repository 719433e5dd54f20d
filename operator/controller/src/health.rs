//! Liveness and readiness. An operator that waits for the Lease is ready, or a rollout could never finish.

use std::{io, net::SocketAddr};

use axum::{Router, http::StatusCode, routing::get};
use tokio::{net::TcpListener, sync::watch};

/// Binds `address`, and returns the task that serves it.
pub async fn serve(address: SocketAddr, is_synced: watch::Receiver<bool>) -> io::Result<impl Future<Output = ()>> {
    let listener = TcpListener::bind(address).await?;
    let readiness =
        move || std::future::ready(if *is_synced.borrow() { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE });
    let routes = Router::new().route("/healthz", get(async || StatusCode::OK)).route("/readyz", get(readiness));
    Ok(async move {
        if let Err(error) = axum::serve(listener, routes).await {
            tracing::error!("cannot serve health checks: {error}");
        }
    })
}
