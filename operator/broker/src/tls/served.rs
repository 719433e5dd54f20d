//! The certificates that a server presents. They can be replaced while it runs, and open connections go on.

use std::sync::Arc;

use busway_model::Credential;
use parking_lot::RwLock;
use rustls::{
    client::verify_server_name,
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, pem::PemObject},
    server::{ClientHello, ParsedCertificate, ResolvesServerCert},
    sign::CertifiedKey,
};
use tokio_rustls::TlsAcceptor;

use super::{PublicCertificate, TlsIdentity, provider};
use crate::Error;

#[derive(Debug)]
pub struct Certificates(RwLock<Pairs>);

#[derive(Debug)]
struct Pairs {
    own: Arc<CertifiedKey>,
    public: Option<Arc<CertifiedKey>>,
}

impl Certificates {
    pub fn new(own: &TlsIdentity) -> Result<Arc<Self>, Error> {
        Ok(Arc::new(Self(RwLock::new(Pairs { own: certified(&own.cert_pem, &own.key_pem)?, public: None }))))
    }

    /// `public` is for the clients that ask for one of its names. Those that ask for no name, or for `localhost`,
    /// still get `own`, so that the server can be administered whatever becomes of the other.
    pub(crate) fn replace(&self, own: &TlsIdentity, public: Option<&PublicCertificate>) -> Result<(), Error> {
        let public = public.map(|public| certified(&public.cert_pem, &public.key_pem)).transpose()?;
        *self.0.write() = Pairs { own: certified(&own.cert_pem, &own.key_pem)?, public };
        Ok(())
    }

    pub fn acceptor(self: &Arc<Self>) -> Result<TlsAcceptor, Error> {
        let mut provider = provider();
        // Whatever the order, rustls would ask for it of each client that lists it, which also takes a round trip more.
        provider.kx_groups.retain(|group| group.name() != rustls::NamedGroup::secp384r1);
        let builder = rustls::ServerConfig::builder_with_provider(Arc::new(provider))
            .with_safe_default_protocol_versions()
            .map_err(|error| Error::Tls(error.to_string()))?;
        Ok(TlsAcceptor::from(Arc::new(builder.with_no_client_auth().with_cert_resolver(self.clone()))))
    }
}

impl ResolvesServerCert for Certificates {
    fn resolve(&self, hello: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        let asked = hello.server_name().filter(|name| *name != "localhost");
        let Pairs { own, public } = &*self.0.read();
        let public = public.as_ref().filter(|public| asked.is_some_and(|host| names_host(&public.cert[0], host)));
        Some(public.unwrap_or(own).clone())
    }
}

pub(super) fn names_host(certificate: &CertificateDer<'_>, host: &str) -> bool {
    let (Ok(certificate), Ok(host)) = (ParsedCertificate::try_from(certificate), ServerName::try_from(host)) else {
        return false;
    };
    verify_server_name(&certificate, &host).is_ok()
}

/// Its chain is never empty.
pub(super) fn certified(cert_pem: &str, key_pem: &Credential) -> Result<Arc<CertifiedKey>, Error> {
    let chain = CertificateDer::pem_slice_iter(cert_pem.as_bytes()).collect::<Result<Vec<_>, _>>();
    let chain = chain.ok().filter(|chain| !chain.is_empty());
    let chain = chain.ok_or_else(|| Error::Tls("the certificate is not PEM".into()))?;
    // A PEM error can quote its input, so it is not passed on.
    let key = PrivateKeyDer::from_pem_slice(key_pem.expose().as_bytes())
        .map_err(|_| Error::Tls("the private key is not PEM".into()))?;
    CertifiedKey::from_der(chain, key, &provider()).map(Arc::new).map_err(|error| Error::Tls(error.to_string()))
}
