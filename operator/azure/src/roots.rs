//! Certificate authorities: those that Busway trusts, and those that it hands to applications.

use std::{path::Path, sync::LazyLock};

use base64::{Engine, prelude::BASE64_STANDARD};
use ring::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
use rustls::pki_types::{CertificateDer, pem::PemObject};
use webpki_root_certs::TLS_SERVER_ROOT_CERTS;

use crate::{Error, config::CA_FILE};

/// The roots in Microsoft's "Azure Certificate Authority details" that Mozilla trusts, by the thumbprints given there.
const AZURE_THUMBPRINTS: [&str; 6] = [
    "DF3C24F9BFD666761B268073FE06D1CC8D4F82A4", // DigiCert Global Root G2
    "7E04DE896A3E666D00E687D33FFAD93BE83D349E", // DigiCert Global Root G3
    "17F3DE5E9F0F19E98EF61F32266E20C407AE30EE", // DigiCert TLS ECC P384 Root G5
    "A78849DC5D7C758C8CDE399856B3AAD0B2A57135", // DigiCert TLS RSA4096 Root G5
    "999A64C37FF47D9FAB95F14769891460EEC4C3C5", // Microsoft ECC Root Certificate Authority 2017
    "73A5E64A3BFF8316FF0EDCCC618A906E4EAE4D74", // Microsoft RSA Root Certificate Authority 2017
];

/// The roots that Service Bus's certificates chain to.
pub(crate) static AZURE_ROOTS_PEM: LazyLock<String> = LazyLock::new(|| {
    TLS_SERVER_ROOT_CERTS
        .iter()
        .filter(|root| AZURE_THUMBPRINTS.contains(&thumbprint(root).as_str()))
        .map(pem)
        .collect()
});

fn thumbprint(certificate: &[u8]) -> String {
    digest(&SHA1_FOR_LEGACY_USE_ONLY, certificate).as_ref().iter().map(|byte| format!("{byte:02X}")).collect()
}

fn pem(certificate: &CertificateDer<'_>) -> String {
    let lines: String = certificate.chunks(48).map(|chunk| BASE64_STANDARD.encode(chunk) + "\n").collect();
    format!("-----BEGIN CERTIFICATE-----\n{lines}-----END CERTIFICATE-----\n")
}

/// Trusts the built-in roots, as the image has none of its own, and those in `ca_file`.
pub fn tls_config(ca_file: Option<&Path>) -> Result<rustls::ClientConfig, Error> {
    let mut roots = rustls::RootCertStore::empty();
    roots.add_parsable_certificates(TLS_SERVER_ROOT_CERTS.iter().cloned());
    if let Some(path) = ca_file {
        let extra: Vec<_> = CertificateDer::pem_file_iter(path)
            .and_then(Iterator::collect)
            .map_err(|error| Error::unusable(CA_FILE, format!("{path:?}: {error}")))?;
        if !matches!(roots.add_parsable_certificates(extra), (1.., 0)) {
            return Err(Error::unusable(CA_FILE, format!("{path:?} must hold PEM certificates, all of them valid")));
        }
    }
    #[allow(deprecated, reason = "it takes the provider that the program has installed")]
    Ok(rustls::ClientConfig::builder().with_root_certificates(roots).with_no_client_auth())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn applications_get_each_of_azures_roots_as_pem() {
        let roots = CertificateDer::pem_slice_iter(AZURE_ROOTS_PEM.as_bytes());
        let mut found: Vec<_> = roots.map(|root| thumbprint(&root.unwrap())).collect();
        let mut wanted = AZURE_THUMBPRINTS;
        found.sort();
        wanted.sort();
        assert_eq!(found, wanted);
    }

    #[test]
    fn a_ca_file_without_certificates_is_refused() {
        for path in [concat!(env!("CARGO_MANIFEST_DIR"), "/Cargo.toml"), "no-such-file.pem"] {
            let error = tls_config(Some(Path::new(path))).unwrap_err().to_string();
            assert!(error.starts_with(CA_FILE) && error.contains(path), "{error}");
        }
    }
}
