//! A certificate that Busway renews, with the authorities behind it.
//!
//! A certificate is renewed when a third of its lifetime is left, under the same authority, so clients notice nothing.
//! An authority lives ten times as long. With a third of that left a successor joins it in the bundle, and signs only
//! once the old one no longer can: by then every client has long had both.

use busway_model::{Credential, name::digest};
use jiff::{SignedDuration, Timestamp};
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair, KeyUsagePurpose,
};
use x509_parser::pem::parse_x509_pem;

use super::{TlsIdentity, served::names_host};
use crate::Error;

const AUTHORITY_LIFETIMES: i32 = 10;
/// For clients whose clock is behind.
const BACKDATING: SignedDuration = SignedDuration::from_hours(24);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Issued {
    pub identity: TlsIdentity,
    /// The private keys of the authorities, in PEM. One without a key stays in the bundle until it expires.
    pub authority_keys: Credential,
}

impl Issued {
    pub fn new(hosts: &[String], lifetime: SignedDuration, now: Timestamp) -> Result<Self, Error> {
        let none = || Credential::new("");
        let identity = TlsIdentity { ca_pem: String::new(), cert_pem: String::new(), key_pem: none() };
        Self { identity, authority_keys: none() }.renewed(hosts, lifetime, now)
    }

    /// The same, unless something is due.
    pub fn renewed(&self, hosts: &[String], lifetime: SignedDuration, now: Timestamp) -> Result<Self, Error> {
        let refuse = |cause: String| Error::Issue { hosts: hosts.to_vec(), cause };
        if hosts.is_empty() {
            return Err(refuse("it would name no host".into()));
        }
        self.renew(hosts, lifetime, now).map_err(|error| refuse(error.to_string()))
    }

    fn renew(&self, hosts: &[String], lifetime: SignedDuration, now: Timestamp) -> Result<Self, rcgen::Error> {
        let mut renewed = self.clone();
        let expiry = self.expiry_for(hosts).unwrap_or(now);
        let is_due = expiry < now + lifetime / 3;

        let mut authorities = self.authorities();
        let count = authorities.len();
        authorities.retain(|authority| authority.expiry > now);
        let authority_lifetime = lifetime * AUTHORITY_LIFETIMES;
        let needs_successor = !authorities
            .iter()
            .any(|authority| authority.expiry > now + authority_lifetime / 3 && (authority.key.is_some() || !is_due));
        if needs_successor {
            authorities.push(Authority::new(now, now + authority_lifetime)?);
        }
        if needs_successor || authorities.len() != count {
            renewed.identity.ca_pem = authorities.iter().map(|authority| authority.pem.as_str()).collect();
            let keys = authorities.iter().filter_map(|authority| Some(authority.key.as_ref()?.serialize_pem()));
            renewed.authority_keys = Credential::new(keys.collect::<String>());
        }

        let mut able = authorities.iter().filter(|authority| authority.expiry >= now + lifetime);
        let signer = able.find_map(|authority| Some((authority.created, authority.key.as_ref()?)));
        // Clients get half of the time that was left to learn of an authority that is new.
        if let Some((_, key)) =
            signer.filter(|(created, _)| is_due && now >= *created + expiry.duration_since(*created) / 2)
        {
            (renewed.identity.cert_pem, renewed.identity.key_pem) = sign(key, hosts, now, now + lifetime)?;
        }
        Ok(renewed)
    }

    /// `None` for a certificate that is of no use for these hosts.
    fn expiry_for(&self, hosts: &[String]) -> Option<Timestamp> {
        let (_, pem) = parse_x509_pem(self.identity.cert_pem.as_bytes()).ok()?;
        let expiry = Timestamp::from_second(pem.parse_x509().ok()?.validity().not_after.timestamp()).ok()?;
        hosts.iter().all(|host| names_host(&pem.contents.as_slice().into(), host)).then_some(expiry)
    }

    fn authorities(&self) -> Vec<Authority> {
        let read = |text: &str| {
            let (_, pem) = parse_x509_pem(text.trim().as_bytes()).ok()?;
            let certificate = pem.parse_x509().ok()?;
            let keys = self.authority_keys.expose().split_inclusive("-----END PRIVATE KEY-----");
            let mut keys = keys.filter_map(|key| KeyPair::from_pem(key).ok());
            Some(Authority {
                pem: format!("{}\n", text.trim()),
                created: Timestamp::from_second(certificate.validity().not_before.timestamp()).ok()? + BACKDATING,
                expiry: Timestamp::from_second(certificate.validity().not_after.timestamp()).ok()?,
                key: keys.find(|key| key.public_key_raw() == certificate.public_key().subject_public_key.as_ref()),
            })
        };
        self.identity.ca_pem.split_inclusive("-----END CERTIFICATE-----").filter_map(read).collect()
    }
}

struct Authority {
    pem: String,
    created: Timestamp,
    expiry: Timestamp,
    key: Option<KeyPair>,
}

impl Authority {
    fn new(created: Timestamp, expiry: Timestamp) -> Result<Self, rcgen::Error> {
        let key = new_key()?;
        let pem = valid(authority_params(&key), created, expiry).self_signed(&key)?.pem();
        Ok(Self { pem, created, expiry, key: Some(key) })
    }
}

/// With rcgen's own choice, P-384, a handshake would take many times as long.
fn new_key() -> Result<KeyPair, rcgen::Error> {
    KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)
}

fn authority_params(key: &KeyPair) -> CertificateParams {
    let mut params = CertificateParams::default();
    // Trust stores find an authority by its name, so each needs its own.
    params.distinguished_name.push(DnType::CommonName, format!("Busway CA {}", digest(&[&key.public_key_pem()], 8)));
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
    params
}

/// A server certificate and its key.
fn sign(
    authority: &KeyPair,
    hosts: &[String],
    now: Timestamp,
    expiry: Timestamp,
) -> Result<(String, Credential), rcgen::Error> {
    let mut params = valid(CertificateParams::new(hosts)?, now, expiry);
    params.distinguished_name.push(DnType::CommonName, "Busway");
    params.is_ca = IsCa::ExplicitNoCa;
    params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    params.use_authority_key_identifier_extension = true;
    let key = new_key()?;
    let certificate = params.signed_by(&key, &Issuer::new(authority_params(authority), authority))?;
    Ok((certificate.pem(), Credential::new(key.serialize_pem())))
}

fn valid(mut params: CertificateParams, now: Timestamp, expiry: Timestamp) -> CertificateParams {
    let time = |time: Timestamp| rcgen::date_time_ymd(1970, 1, 1) + time.as_duration().unsigned_abs();
    (params.not_before, params.not_after) = (time(now - BACKDATING), time(expiry));
    params
}
