//! What the long-running commands share: the runtime, logs and signals.

use std::io::IsTerminal;

use tracing_subscriber::{EnvFilter, filter::filter_fn, prelude::*};

/// kube logs a response that it cannot parse, and that can be a Secret. Its errors reach the log through us.
const LOGS_BODIES: &str = "kube_client::client";
const LAST_WORDS: &str = "busway::exit";

#[derive(clap::Args, Clone, Copy)]
pub struct Logs {
    /// How the log is written to standard error. RUST_LOG sets its level
    #[arg(long, env = "BUSWAY_LOG_FORMAT", default_value = "text", value_name = "FORMAT")]
    log_format: LogFormat,
}

#[derive(clap::ValueEnum, Clone, Copy, PartialEq, Eq)]
enum LogFormat {
    Text,
    Json,
}

impl Logs {
    pub fn are_json(self) -> bool {
        self.log_format == LogFormat::Json
    }
}

/// Runs the operator or a broker. In a JSON log, its last words are JSON too.
pub fn serve(logs: Logs, service: impl Future<Output = anyhow::Result<()>>) -> anyhow::Result<()> {
    if !logs.are_json() {
        return run("info", service);
    }
    let layer = tracing_subscriber::fmt::layer().json().flatten_event(true).with_span_list(false);
    // Whatever RUST_LOG says, the cause of an exit is told.
    let filter = filter("info").add_directive(format!("{LAST_WORDS}=error").parse()?);
    tracing_subscriber::registry()
        .with(filter)
        .with(filter_fn(holds_no_secret))
        .with(layer.with_writer(std::io::stderr))
        .init();
    std::panic::set_hook(Box::new(|panic| tracing::error!(target: LAST_WORDS, "{panic}")));
    block_on(service).inspect_err(|error| {
        tracing::error!(target: LAST_WORDS, "{error:#}");
        std::process::exit(1);
    })
}

/// Runs `service`, logging at `default_level` unless RUST_LOG says otherwise.
pub fn run(default_level: &str, service: impl Future<Output = anyhow::Result<()>>) -> anyhow::Result<()> {
    tracing_subscriber::registry()
        .with(filter(default_level))
        .with(filter_fn(holds_no_secret))
        .with(tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_ansi(std::io::stderr().is_terminal()))
        .init();
    block_on(service)
}

fn filter(default_level: &str) -> EnvFilter {
    EnvFilter::try_from_default_env().unwrap_or_else(|_| EnvFilter::new(default_level))
}

fn holds_no_secret(entry: &tracing::Metadata<'_>) -> bool {
    !entry.target().starts_with(LOGS_BODIES)
}

fn block_on(service: impl Future<Output = anyhow::Result<()>>) -> anyhow::Result<()> {
    let _already_installed = busway_broker::crypto_provider().install_default();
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
