//! Access tokens for Resource Manager.

use std::sync::Arc;

use azure_core::{
    cloud::CustomConfiguration,
    credentials::{Secret, TokenCredential},
    http::{ClientOptions, RetryOptions, Transport},
};
use azure_identity::{
    ClientAssertionCredentialOptions, ClientSecretCredential, ClientSecretCredentialOptions,
    WorkloadIdentityCredential, WorkloadIdentityCredentialOptions,
};
use busway_engine::BackendError;

use crate::{
    Config, Error, Proof,
    failure::{Failure, Result, presentable},
};

#[derive(Debug)]
pub(crate) struct SignIn {
    credential: Arc<dyn TokenCredential>,
    scope: String,
    config: Config,
}

impl SignIn {
    pub fn new(config: Config, http: reqwest::Client) -> Result<Self, Error> {
        let mut cloud = CustomConfiguration::default();
        cloud.authority_host = config.authority_host.to_string();
        let client_options = ClientOptions {
            transport: Some(Transport::new(Arc::new(http))),
            cloud: Some(Arc::new(cloud.into())),
            // The engine retries, without holding up a worker.
            retry: RetryOptions::none(),
            ..ClientOptions::default()
        };
        let unusable =
            |error| Error::unusable("the Azure credential", BackendError::caused_by("it is invalid", &error));
        let credential: Arc<dyn TokenCredential> = match &config.proof {
            Proof::FederatedTokenFile(path) => {
                WorkloadIdentityCredential::new(Some(WorkloadIdentityCredentialOptions {
                    credential_options: ClientAssertionCredentialOptions { client_options },
                    client_id: Some(config.client_id.clone()),
                    tenant_id: Some(config.tenant_id.clone()),
                    token_file_path: Some(path.clone()),
                }))
                .map_err(unusable)?
            }
            Proof::ClientSecret(secret) => ClientSecretCredential::new(
                &config.tenant_id,
                config.client_id.clone(),
                Secret::new(secret.expose().to_owned()),
                Some(ClientSecretCredentialOptions { client_options }),
            )
            .map_err(unusable)?,
        };
        Ok(Self { credential, scope: format!("{}.default", config.endpoint), config })
    }

    /// From the cache, until shortly before it expires.
    pub async fn token(&self) -> Result<Secret> {
        match self.credential.get_token(&[&self.scope], None).await {
            Ok(access) => Ok(access.token),
            Err(error) => Err(self.failure(&error)),
        }
    }

    fn failure(&self, error: &azure_core::Error) -> Failure {
        // The outer errors only add a link and repeat the innermost.
        let causes = std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source());
        let cause = causes.last().map(ToString::to_string).unwrap_or_default();
        // `azure_identity` fails to read a description that has a line break, as Entra's do, and quotes it instead.
        let cause = cause.trim_start_matches("invalid type: string \"");
        let (cause, check) = match &self.config.proof {
            Proof::ClientSecret(secret) => (presentable(cause, secret.expose()), "its secret"),
            Proof::FederatedTokenFile(path) => {
                let assertion = std::fs::read_to_string(path).unwrap_or_default();
                (presentable(cause, assertion.trim()), "its federated credential")
            }
        };
        let Config { client_id, authority_host, .. } = &self.config;
        Failure::unknown(format!(
            "cannot sign in to {authority_host} as client {client_id}: {cause}; check the tenant, the client and {check}"
        ))
    }
}
