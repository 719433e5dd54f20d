//! `busway plan`, `apply` and `destroy`.
//!
//! A plan is the operator's own work, done on a copy of the namespace in memory. Applying does it again for real.

mod apply;
mod closures;
mod cluster;
mod direct;
mod passes;
mod plan;
mod removal;
mod render;
mod rotation;
mod secrets;

use std::{
    cell::RefCell,
    collections::{HashMap, HashSet},
    path::PathBuf,
};

use anyhow::{bail, ensure};
use busway_api::{ObjectRef, Spec};
use busway_model::TimeSpan;
use plan::Plan;

use crate::{
    manifests::{self, Input},
    reach::{self, Intent, Site},
    service,
    terminal::{say, warn},
};

/// 1 and 2 mean failure and wrong usage in every command.
const CHANGES: i32 = 3;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show what applying manifests would change, on their backend or in a cluster. It writes nothing
    Plan(PlanArgs),
    /// Make the backend agree with manifests, without a cluster or a state file
    Apply(ApplyArgs),
    /// Delete what manifests declare, as their deletion policies allow
    Destroy(WriteArgs),
}

#[derive(clap::Args)]
struct Common {
    /// Files, folders, or - for standard input
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Also remove what the manifests do not declare, as the deletion policy allows
    #[arg(long)]
    prune: bool,
    /// In an adopted Azure namespace, take over what differs from its manifest too
    #[arg(long)]
    overwrite: bool,
    /// Give up on a namespace that has made no progress for this long
    #[arg(long, default_value = "30m", value_name = "DURATION")]
    timeout: TimeSpan,
    #[command(flatten)]
    reach: reach::Args,
}

#[derive(clap::Args)]
pub struct PlanArgs {
    /// Show what deleting these objects would do
    #[arg(long)]
    destroy: bool,
    /// How to print the plan
    #[arg(short, long, value_enum, default_value_t)]
    output: Output,
    /// Exit with 3 rather than 0 if there are changes
    #[arg(long)]
    detailed_exitcode: bool,
    #[command(flatten)]
    common: Common,
}

#[derive(clap::Args)]
pub struct ApplyArgs {
    /// Write each RoleAssignment's Secret to DIR/<namespace>/<secretName>/<key>
    #[arg(long, value_name = "DIR", conflicts_with = "data")]
    secrets: Option<PathBuf>,
    #[command(flatten)]
    write: WriteArgs,
}

#[derive(clap::Args)]
#[command(mut_args(reach::hiding(&["context", "kubeconfig", "all_namespaces"])))]
pub struct WriteArgs {
    /// Do not ask for confirmation
    #[arg(short, long)]
    yes: bool,
    #[command(flatten)]
    common: Common,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum Output {
    #[default]
    Text,
    Json,
    Markdown,
}

/// What is asked for, whichever way it is planned.
struct Request<'a> {
    common: &'a Common,
    destroy: bool,
    /// The plan is to be carried out, not only shown.
    is_for_real: bool,
    input: Input,
    files: HashMap<ObjectRef, String>,
}

pub fn run(command: Command) -> anyhow::Result<()> {
    service::run("off", async {
        match command {
            Command::Plan(args) => plan(&args).await,
            Command::Apply(args) => write(&args.write, false, args.secrets).await,
            Command::Destroy(args) => write(&args, true, None).await,
        }
    })
}

async fn plan(args: &PlanArgs) -> anyhow::Result<()> {
    let (common, input) = (&args.common, read(&args.common.paths)?);
    let site = match written_site(common, &input, Intent::Read).await? {
        Some(site) => site,
        None => common.reach.site().await?,
    };
    let request = Request::new(common, args.destroy, input, &site)?;
    let plan = match &site {
        Site::Cluster(cluster) => cluster::forecast(&request, &site, cluster).await,
        _ => {
            let catalog = RefCell::new(request.input.catalog(false));
            direct::forecast(&request, &site, &catalog).await.map(|(plan, _)| plan)
        }
    };
    site.close().await;
    let plan = plan?;
    match args.output {
        Output::Text => render::text(&plan).show(),
        Output::Json => say(serde_json::to_string_pretty(&plan)?),
        Output::Markdown => say(render::markdown(&plan)),
    }
    check_refusals(&plan, "")?;
    if args.detailed_exitcode && plan.has_changes {
        std::process::exit(CHANGES);
    }
    Ok(())
}

async fn write(args: &WriteArgs, destroy: bool, secrets: Option<PathBuf>) -> anyhow::Result<()> {
    let (common, input) = (&args.common, read(&args.common.paths)?);
    let verb = if destroy { "delete" } else { "apply" };
    let site = match written_site(common, &input, if destroy { Intent::Read } else { Intent::Write }).await? {
        Some(Site::Cluster(cluster)) => {
            bail!("in {cluster} the operator makes the changes: use `kubectl {verb}`, or leave out the cluster's flags")
        }
        Some(site) => site,
        None => bail!(
            "the manifests have no Azure class: add their ServiceBusClass, name a broker with --data or --broker, \
             or use `kubectl {verb}` for a cluster"
        ),
    };
    let request = Request { is_for_real: true, ..Request::new(common, destroy, input, &site)? };
    let result = apply::run(&request, &site, args.yes, secrets.as_deref()).await;
    site.close().await;
    result
}

/// The site that a flag names, or else Azure if the manifests have a class for it. Only `plan` looks any further.
async fn written_site(common: &Common, input: &Input, intent: Intent) -> anyhow::Result<Option<Site>> {
    let is_azure = |spec: &Spec| matches!(spec, Spec::Class(class) if class.azure.is_some());
    let has_azure_class = input.manifests.iter().any(|manifest| is_azure(&manifest.object.spec));
    let named = common.reach.named_site(intent).await?;
    Ok(named.or_else(|| has_azure_class.then(|| Site::Azure(common.reach.azure()))))
}

/// While a file cannot be read, an object that seems to be absent may not be.
fn read(paths: &[PathBuf]) -> anyhow::Result<Input> {
    let input = manifests::parse(&manifests::read_sources(paths));
    input.problems.iter().for_each(warn);
    ensure!(input.problems.is_empty(), "the manifests cannot be read");
    ensure!(!input.manifests.is_empty(), "the input has no Busway objects: check the paths");
    Ok(input)
}

fn check_refusals(plan: &Plan, consequence: &str) -> anyhow::Result<()> {
    match plan.summary.refused {
        0 => Ok(()),
        1 => bail!("1 object is refused{consequence}"),
        count => bail!("{count} objects are refused{consequence}"),
    }
}

impl<'a> Request<'a> {
    fn new(common: &'a Common, destroy: bool, mut input: Input, site: &Site) -> anyhow::Result<Self> {
        let default_namespace = match site {
            Site::Cluster(cluster) => Some(&cluster.namespace),
            _ => common.reach.namespace.as_ref(),
        };
        let mut files = HashMap::new();
        for manifests::Manifest { file, document, object, .. } in &mut input.manifests {
            let names_none = document.metadata.namespace.as_ref().is_none_or(String::is_empty);
            if let Some(namespace) = default_namespace.filter(|_| names_none && !object.id.namespace.is_empty()) {
                object.id = ObjectRef::new(object.id.kind, namespace, &object.id.name);
            }
            if let Some(first) = files.insert(object.id.clone(), file.clone()) {
                bail!("{file}: {} is declared in {first} already: remove or rename one of the two", object.id);
            }
        }
        Ok(Self { common, destroy, is_for_real: false, input, files })
    }

    /// The Kubernetes namespaces that the manifests have objects in.
    fn namespaces(&self) -> HashSet<&String> {
        self.files.keys().map(|id| &id.namespace).filter(|namespace| !namespace.is_empty()).collect()
    }
}
