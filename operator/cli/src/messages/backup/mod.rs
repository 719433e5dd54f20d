//! What `busway backup` and `busway restore` share.

pub mod restore;
pub mod take;

use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use busway_broker::backup::{Contents, Head};
use busway_engine::BrokerClient;
use busway_model::{Refusal, list, quoted};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use reqwest::{RequestBuilder, Response, StatusCode};

use super::counted;
use super::scope::{self, short_name};
use crate::reach::{Door, hiding};

/// How long the broker may be silent.
const PATIENCE: Duration = Duration::from_secs(120);
const STANDARD_STREAM: &str = "-";

#[derive(clap::Args)]
#[group(id = "target")]
#[command(mut_args(hiding(&["arm_id", "azure_credential", "filename"])))]
struct Target {
    #[command(flatten)]
    scope: scope::Args,
    /// The ServiceBusNamespace, where there are several
    #[arg(long, value_name = "NAME")]
    bus: Option<String>,
}

struct Broker<'a> {
    client: &'a BrokerClient,
    title: &'a str,
}

impl Target {
    async fn with_broker<T>(&self, work: impl AsyncFnOnce(Broker<'_>) -> anyhow::Result<T>) -> anyhow::Result<T> {
        let mut scope = self.scope.open().await?;
        scope.read(false).await?;
        let mut families = scope.buses(self.bus.as_deref());
        let names: Vec<_> = families.iter().map(|family| short_name(&family.root)).collect();
        ensure!(names.len() < 2, "{} has {}: choose one with --bus", scope.describe(), list(&names));
        let reached = scope.reach(&families.pop().with_context(|| scope.no_bus(self.bus.as_deref()))?).await?;
        let title = &reached.title;
        let outcome = match &reached.door {
            Door::Broker(door) => work(Broker { client: &door.client, title }).await,
            Door::Azure(_) => bail!(
                "{title} is on Azure, which has no way to copy its messages: backup and restore are for Busway's own \
                 broker. `busway import` prints its entities"
            ),
            Door::None => bail!("{title} does not exist yet: run `busway dev` or `busway apply` first"),
        };
        scope.rest().await;
        outcome
    }
}

impl Broker<'_> {
    /// A [`Refusal`] as the error means that the broker has changed nothing.
    async fn ask(&self, request: RequestBuilder) -> anyhow::Result<Response> {
        let response = self.hear(request.timeout(Duration::MAX).send()).await?;
        match response.status() {
            status if status.is_success() => Ok(response),
            StatusCode::CONFLICT => Err(self.hear(response.json::<Refusal>()).await?.into()),
            status => {
                let answer = quoted(self.hear(response.text()).await?.trim());
                bail!("it answered {status}: {answer}: check the admin token, and that it is as new as this command")
            }
        }
    }

    async fn hear<T>(&self, call: impl Future<Output = reqwest::Result<T>>) -> anyhow::Result<T> {
        let heard = tokio::time::timeout(PATIENCE, call).await;
        let heard = heard.map_err(|_| anyhow!("it has been silent for {} s", PATIENCE.as_secs()))?;
        heard.map_err(reqwest::Error::without_url).context("it does not answer")
    }
}

/// Shown only on a terminal.
fn progress(bytes: Option<u64>) -> ProgressBar {
    let template = if bytes.is_some() { "{bytes} of {total_bytes} {wide_bar}" } else { "{spinner} {bytes}" };
    let style = ProgressStyle::with_template(template).expect("the templates are fixed");
    ProgressBar::new(bytes.unwrap_or_default()).with_style(style).with_finish(ProgressFinish::AndClear)
}

fn describe(head: &Head, Contents { entities, messages }: Contents) -> String {
    let noun = if entities == 1 { "entity" } else { "entities" };
    format!("{} in {entities} {noun}, as of {}", counted(messages, "message"), head.taken_at)
}
