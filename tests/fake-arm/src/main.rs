use std::net::{AddrParseError, SocketAddr};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;
use fake_arm::{Behaviour, FakeArm, Options};

/// A stand-in for Azure Resource Manager, for Busway's tests.
#[derive(Parser)]
#[command(name = "fake-arm", version)]
enum Command {
    /// Serve Resource Manager and a token endpoint over HTTPS until stopped.
    Serve {
        /// Where to write env, class.yaml, ca.crt, federated-token and calls.jsonl.
        #[arg(long)]
        dir: PathBuf,
        /// Never answer 429.
        #[arg(long)]
        unthrottled: bool,
        /// How long a namespace takes to be created, rescaled or deleted.
        #[arg(long, value_name = "N", default_value = "2", value_parser = seconds)]
        namespace_seconds: Duration,
        /// The most entries in one page of a list.
        #[arg(long, value_name = "N", default_value_t = Behaviour::default().page_size)]
        page_size: NonZeroUsize,
        /// The IP address that clients use, with a port or else on a free one.
        #[arg(long, value_name = "ADDR", default_value_t = Options::default().listen, value_parser = address)]
        listen: SocketAddr,
    },
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().filter(|seconds| (0.0..=86_400.0).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or("expected a number of seconds from 0 to 86400")
}

fn address(text: &str) -> Result<SocketAddr, AddrParseError> {
    text.parse().map(|ip| SocketAddr::new(ip, 0)).or_else(|_| text.parse())
}

#[tokio::main]
async fn main() -> ExitCode {
    let Command::Serve { dir, unthrottled, namespace_seconds, page_size, listen } = Command::parse();
    let behaviour = Behaviour { throttled: !unthrottled, namespace_time: namespace_seconds, page_size };
    match FakeArm::start(Options { listen, dir: Some(dir), behaviour }).await {
        Ok(server) => {
            eprintln!("fake-arm: listening on {}", server.endpoint());
            std::future::pending().await
        }
        Err(error) => {
            eprintln!("fake-arm: {error}");
            ExitCode::FAILURE
        }
    }
}
