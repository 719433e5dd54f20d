//! What the long-running commands share: the runtime, logs and signals.

use std::io::IsTerminal;

use tracing_subscriber::{EnvFilter, filter::filter_fn, prelude::*};

/// kube logs a response that it cannot parse, and that can be a Secret. Its errors reach the log through us.
const LOGS_BODIES: &str = "kube_client::client";

/// Runs `service`, logging at `default_level` unless RUST_LOG says otherwise.
pub fn run(default_level: &str, service: impl Future<Output = anyhow::Result<()>>) -> anyhow::Result<()> {
    tracing_subscriber::registry()
        .with(EnvFilter::try_from_default_env().unwrap_or_else(|_| EnvFilter::new(default_level)))
        .with(filter_fn(|entry| !entry.target().starts_with(LOGS_BODIES)))
        .with(tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_ansi(std::io::stderr().is_terminal()))
        .init();
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but needs no CMake and is small")]
    let _already_installed = rustls::crypto::ring::default_provider().install_default();
    tokio::runtime::Runtime::new()?.block_on(service)
}

/// Completes on Ctrl-C or SIGTERM. It listens from when it is called.
pub fn shutdown() -> std::io::Result<impl Future<Output = ()>> {
    #[cfg(unix)]
    let (mut interrupt, mut terminate) = {
        use tokio::signal::unix::{SignalKind, signal};
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?)
    };
    #[cfg(windows)]
    let (mut interrupt, mut terminate) = (tokio::signal::windows::ctrl_c()?, tokio::signal::windows::ctrl_close()?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}
