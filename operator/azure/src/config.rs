//! Where Azure is, and who Busway is to it.

use std::path::PathBuf;

use busway_model::{Credential, quoted};
use reqwest::Url;

pub(crate) const CA_FILE: &str = "BUSWAY_AZURE_CA_FILE";
pub(crate) const TOKEN_FILE: &str = "AZURE_FEDERATED_TOKEN_FILE";
const CLIENT_SECRET: &str = "AZURE_CLIENT_SECRET";

#[derive(Clone, Debug)]
pub struct Config {
    pub tenant_id: String,
    pub client_id: String,
    pub proof: Proof,
    /// Microsoft Entra ID.
    pub authority_host: Url,
    /// Resource Manager.
    pub endpoint: Url,
    /// PEM roots to trust besides Mozilla's.
    pub ca_file: Option<PathBuf>,
}

/// How the client proves who it is. There is no chain of guesses, so nothing probes a metadata address.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Proof {
    /// Workload identity: the file that holds a projected service-account token.
    FederatedTokenFile(PathBuf),
    ClientSecret(Credential),
}

/// Why there is no Azure client.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error(
        "Busway has no Azure credential, as {0} is not set: set the chart's azure.tenantId and azure.clientId, and \
         azure.workloadIdentity or azure.clientSecret; outside the chart, set AZURE_TENANT_ID and AZURE_CLIENT_ID, \
         and {TOKEN_FILE} or {CLIENT_SECRET}"
    )]
    NoCredential(String),
    #[error("{setting} cannot be used: {cause}")]
    Unusable { setting: &'static str, cause: String },
}

impl Error {
    pub(crate) fn unusable(setting: &'static str, cause: impl ToString) -> Self {
        Self::Unusable { setting, cause: cause.to_string() }
    }
}

impl Config {
    /// Reads the environment variables that `lookup` gives. An empty one counts as unset.
    /// A client secret wins over a token file, since AKS injects the file unasked into labelled pods.
    pub fn from_variables(lookup: impl Fn(&str) -> Option<String>) -> Result<Self, Error> {
        let variable = |name: &str| Some(lookup(name)?.trim().to_owned()).filter(|value| !value.is_empty());
        let required = |name: &str| variable(name).ok_or_else(|| Error::NoCredential(name.to_owned()));
        let origin = |name, default| https_origin(name, variable(name).as_deref().unwrap_or(default));
        Ok(Self {
            tenant_id: required("AZURE_TENANT_ID")?,
            client_id: required("AZURE_CLIENT_ID")?,
            proof: match (variable(CLIENT_SECRET), variable(TOKEN_FILE)) {
                (Some(secret), _) => Proof::ClientSecret(Credential::new(secret)),
                (None, Some(file)) => Proof::FederatedTokenFile(file.into()),
                (None, None) => return Err(Error::NoCredential(format!("{TOKEN_FILE} or {CLIENT_SECRET}"))),
            },
            authority_host: origin("AZURE_AUTHORITY_HOST", "https://login.microsoftonline.com")?,
            endpoint: origin("BUSWAY_ARM_ENDPOINT", "https://management.azure.com")?,
            ca_file: variable(CA_FILE).map(PathBuf::from),
        })
    }
}

fn https_origin(setting: &'static str, text: &str) -> Result<Url, Error> {
    let is_origin = |url: &Url| url.as_str() == format!("{}/", url.origin().ascii_serialization());
    Url::parse(text)
        .ok()
        .filter(|url| url.scheme() == "https" && is_origin(url))
        .ok_or_else(|| Error::unusable(setting, format!("{} is not of the form https://host[:port]", quoted(text))))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(lines: &str) -> Result<Config, Error> {
        Config::from_variables(|name| {
            lines.split(' ').find_map(|line| line.strip_prefix(name)?.strip_prefix('=')).map(str::to_owned)
        })
    }

    const IDS: &str = "AZURE_TENANT_ID=tenant AZURE_CLIENT_ID=client";

    #[test]
    fn a_missing_credential_names_what_to_set() {
        for (lines, missing) in [
            (String::new(), "as AZURE_TENANT_ID is not set"),
            (format!("{IDS} AZURE_CLIENT_SECRET="), "as AZURE_FEDERATED_TOKEN_FILE or AZURE_CLIENT_SECRET is not set"),
        ] {
            let message = read(&lines).unwrap_err().to_string();
            assert!(message.contains(missing) && message.contains("azure.workloadIdentity"), "{message}");
        }
    }

    #[test]
    fn a_secret_wins_loses_its_line_end_and_does_not_print() {
        let config = read(&format!("{IDS} AZURE_FEDERATED_TOKEN_FILE=/token AZURE_CLIENT_SECRET=hunter2\n")).unwrap();
        assert_eq!(config.proof, Proof::ClientSecret(Credential::new("hunter2")));
        assert_eq!(config.endpoint.as_str(), "https://management.azure.com/");
        assert!(!format!("{config:?}").contains("hunter2"));
    }

    #[test]
    fn endpoints_must_be_https_origins() {
        for name in ["BUSWAY_ARM_ENDPOINT", "AZURE_AUTHORITY_HOST"] {
            for url in ["http://localhost", "localhost", "https://localhost/path"] {
                let error = read(&format!("{IDS} AZURE_CLIENT_SECRET=s {name}={url}")).unwrap_err();
                assert!(error.to_string().starts_with(name), "{error}");
            }
        }
    }
}
