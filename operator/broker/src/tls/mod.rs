//! Certificates: issuing and renewing them, and serving them.

mod issued;
mod public;
mod served;

use busway_model::Credential;
pub use issued::Issued;
use jiff::{SignedDuration, Timestamp};
pub use public::PublicCertificate;
use rustls::crypto::CryptoProvider;
use rustls::crypto::ring::kx_group::{SECP256R1, SECP384R1, X25519};
pub use served::Certificates;

use crate::Error;

/// A server certificate, its key, and the authorities that clients must trust.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TlsIdentity {
    pub ca_pem: String,
    pub cert_pem: String,
    pub key_pem: Credential,
}

impl TlsIdentity {
    /// A ten-year certificate for these DNS names and IP addresses, from a new authority.
    /// The authority's key is thrown away, so trusting it trusts nothing else.
    pub fn issue(hosts: &[String]) -> Result<Self, Error> {
        Ok(Issued::new(hosts, SignedDuration::from_hours(24 * 3653), Timestamp::now())?.identity)
    }
}

#[allow(deprecated, reason = "ring has no post-quantum key exchange, and is the one provider that Busway links")]
pub fn provider() -> CryptoProvider {
    // The library's own order starts with P-384, which makes a handshake many times as costly on both sides.
    CryptoProvider { kx_groups: vec![X25519, SECP256R1, SECP384R1], ..rustls::crypto::ring::default_provider() }
}
