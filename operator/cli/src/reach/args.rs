//! The flags that say where a command's namespaces are.

use std::path::{Path, PathBuf};

use super::{Azure, Cluster, DevFolder, Intent, Remote, Site, azure::SignIn};
use crate::dev;

const CLUSTER_FLAGS: [&str; 2] = ["context", "kubeconfig"];

#[derive(clap::Args, Clone, Default)]
#[group(id = "reach")]
#[command(next_help_heading = "Where")]
pub struct Args {
    /// The Kubernetes namespace. Default: the context's
    #[arg(short, long, value_name = "NAME", value_parser = namespace_name)]
    pub namespace: Option<String>,
    /// All Kubernetes namespaces
    #[arg(short = 'A', long, conflicts_with = "namespace")]
    pub all_namespaces: bool,
    /// The kubeconfig's context
    #[arg(long, value_name = "NAME")]
    pub context: Option<String>,
    /// The kubeconfig. Default: KUBECONFIG, or ~/.kube/config
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// The folder of `busway dev`, whether that is running or not
    #[arg(long, value_name = "DIR", conflicts_with_all = CLUSTER_FLAGS)]
    pub data: Option<PathBuf>,
    /// A broker that `busway broker` runs
    #[arg(long, value_name = "HOST:PORT", requires = "ca_file", conflicts_with = "data", conflicts_with_all = CLUSTER_FLAGS)]
    pub broker: Option<String>,
    /// The authority of the broker's certificate, in PEM
    #[arg(long, value_name = "FILE")]
    pub ca_file: Option<PathBuf>,
    /// The broker's admin token. Default: BUSWAY_ADMIN_TOKEN
    #[arg(long, value_name = "FILE", requires = "broker")]
    pub admin_token_file: Option<PathBuf>,
    /// How to sign in to Azure. Default: the environment if it has a secret or a token file, else the Azure CLI
    #[arg(long, value_enum, value_name = "KIND", env = "BUSWAY_AZURE_CREDENTIAL")]
    pub azure_credential: Option<SignIn>,
}

/// Leaves shared flags out of the help of a command that can only say why it refuses them.
pub fn hiding(flags: &[&str]) -> impl Fn(clap::Arg) -> clap::Arg {
    |arg| if flags.contains(&arg.get_id().as_str()) { arg.hide(true) } else { arg }
}

/// It goes into URLs.
fn namespace_name(text: &str) -> Result<String, &'static str> {
    let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    match !text.is_empty() && text.chars().all(is_allowed) {
        true => Ok(text.to_owned()),
        false => Err("use lower-case letters, digits and hyphens"),
    }
}

impl Args {
    /// The site that a flag names, if any does.
    pub async fn named_site(&self, intent: Intent) -> anyhow::Result<Option<Site>> {
        Ok(Some(if let Some(folder) = &self.data {
            Site::Dev(DevFolder::new(folder, intent))
        } else if let (Some(address), Some(ca_file)) = (&self.broker, &self.ca_file) {
            Site::Broker(Remote::new(address, ca_file, self.admin_token_file.as_deref())?)
        } else if self.context.is_some() || self.kubeconfig.is_some() || self.all_namespaces {
            Site::Cluster(self.cluster().await?)
        } else {
            return Ok(None);
        }))
    }

    /// The site that a flag names, or else the folder that `busway dev` has made here, or else the current context.
    pub async fn site(&self) -> anyhow::Result<Site> {
        let here = DevFolder::new(Path::new(dev::DEFAULT_FOLDER), Intent::Read);
        let names_cluster = self.context.is_some() || self.kubeconfig.is_some();
        if !names_cluster && self.data.is_none() && self.broker.is_none() && here.exists() {
            return Ok(Site::Dev(here));
        }
        Ok(match self.named_site(Intent::Read).await? {
            Some(site) => site,
            None => Site::Cluster(self.cluster().await?),
        })
    }

    pub async fn cluster(&self) -> anyhow::Result<Cluster> {
        Cluster::open(self).await
    }

    pub fn azure(&self) -> Azure {
        Azure::new(self.azure_credential)
    }
}
