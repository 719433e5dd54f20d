//! The broker's certificate.

use std::sync::Arc;

use busway_model::{Credential, name::digest};
use jiff::{SignedDuration, Timestamp, tz::TimeZone};
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa, KeyPair,
    KeyUsagePurpose,
};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use tokio_rustls::TlsAcceptor;

use crate::Error;

/// A server certificate, its key, and the authority that clients must trust.
#[derive(Clone, Debug)]
pub struct TlsIdentity {
    pub ca_pem: String,
    pub cert_pem: String,
    pub key_pem: Credential,
}

impl TlsIdentity {
    /// A ten-year certificate for these DNS names and IP addresses, from a new authority.
    /// The authority's key is thrown away, so trusting it trusts nothing else.
    pub fn issue(hosts: &[String]) -> Result<Self, Error> {
        let refuse = |cause: String| Error::Issue { hosts: hosts.to_vec(), cause };
        if hosts.is_empty() {
            return Err(refuse("it would name no host".into()));
        }
        Self::generate(hosts).map_err(|error| refuse(error.to_string()))
    }

    fn generate(hosts: &[String]) -> Result<Self, rcgen::Error> {
        let authority_key = KeyPair::generate()?;
        // Trust stores find an authority by its name, so each needs its own.
        let mut authority = params(&[], &format!("Busway CA {}", digest(&[&authority_key.public_key_pem()], 8)))?;
        authority.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        authority.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        let authority = CertifiedIssuer::self_signed(authority, authority_key)?;

        let key = KeyPair::generate()?;
        let mut server = params(hosts, "Busway broker")?;
        server.is_ca = IsCa::ExplicitNoCa;
        server.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        server.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        server.use_authority_key_identifier_extension = true;
        let cert_pem = server.signed_by(&key, &authority)?.pem();
        Ok(Self { ca_pem: authority.pem(), cert_pem, key_pem: Credential::new(key.serialize_pem()) })
    }

    pub(crate) fn acceptor(&self) -> Result<TlsAcceptor, Error> {
        let chain = CertificateDer::pem_slice_iter(self.cert_pem.as_bytes()).collect::<Result<Vec<_>, _>>();
        let chain = chain.map_err(|_| Error::Tls("the certificate is not PEM".into()))?;
        // A PEM error can quote its input, so it is not passed on.
        let key = PrivateKeyDer::from_pem_slice(self.key_pem.expose().as_bytes())
            .map_err(|_| Error::Tls("the private key is not PEM".into()))?;
        #[allow(
            deprecated,
            reason = "ring has no post-quantum key exchange, and is the one provider that Busway links"
        )]
        let provider = rustls::crypto::ring::default_provider();
        rustls::ServerConfig::builder_with_provider(Arc::new(provider))
            .with_safe_default_protocol_versions()
            .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key))
            .map(|config| TlsAcceptor::from(Arc::new(config)))
            .map_err(|error| Error::Tls(error.to_string()))
    }
}

fn params(hosts: &[String], name: &str) -> Result<CertificateParams, rcgen::Error> {
    let in_days = |days: i64| {
        let date = (Timestamp::now() + SignedDuration::from_hours(24 * days)).to_zoned(TimeZone::UTC).date();
        rcgen::date_time_ymd(date.year().into(), date.month() as u8, date.day() as u8)
    };
    let mut params = CertificateParams::new(hosts)?;
    params.distinguished_name.push(DnType::CommonName, name);
    // Backdated for clients whose clock is behind.
    params.not_before = in_days(-1);
    params.not_after = in_days(3653);
    Ok(params)
}
