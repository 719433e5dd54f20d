use std::{sync::Arc, time::Duration};

use busway_broker::{Issued, PublicCertificate, TlsIdentity};
use busway_model::{Credential, name::digest};
use jiff::{SignedDuration, Timestamp};
use proptest::prelude::*;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::{
    client::{WebPkiServerVerifier, danger::ServerCertVerifier},
    pki_types::{CertificateDer, UnixTime, pem::PemObject},
};

use crate::{harness::*, lifecycle::trusting};

const HOST: &str = "bus.example.com";
const DAY: SignedDuration = SignedDuration::from_hours(24);
const YEAR: SignedDuration = SignedDuration::from_hours(24 * 365);

fn hosts() -> Vec<String> {
    vec![HOST.to_owned(), "localhost".to_owned()]
}

fn accepts(ca_pem: &str, issued: &Issued, at: Timestamp) -> bool {
    let mut roots = rustls::RootCertStore::empty();
    roots.add_parsable_certificates(CertificateDer::pem_slice_iter(ca_pem.as_bytes()).flatten());
    let provider = trusting(&issued.identity).crypto_provider().clone();
    let verifier = WebPkiServerVerifier::builder_with_provider(Arc::new(roots), provider).build().unwrap();
    let certificate = CertificateDer::from_pem_slice(issued.identity.cert_pem.as_bytes()).unwrap();
    let at = UnixTime::since_unix_epoch(Duration::from_secs(at.as_second() as u64));
    verifier.verify_server_cert(&certificate, &[], &HOST.try_into().unwrap(), &[], at).is_ok()
}

fn public(identity: &TlsIdentity) -> PublicCertificate {
    PublicCertificate { cert_pem: identity.cert_pem.clone(), key_pem: identity.key_pem.clone() }
}

/// Ten years for the certificate and its authority alike, and no key for the latter.
fn without_authority_key(now: Timestamp) -> Issued {
    let until_ten_years_on = |mut params: CertificateParams| {
        params.not_after = rcgen::date_time_ymd(1970, 1, 1) + (now + YEAR * 10).as_duration().unsigned_abs();
        params
    };
    let mut authority = until_ten_years_on(CertificateParams::default());
    authority.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    authority.distinguished_name.push(DnType::CommonName, "old authority");
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
    let key = KeyPair::generate().unwrap();
    let server = until_ten_years_on(CertificateParams::new(hosts()).unwrap()).signed_by(&key, &authority).unwrap();
    let identity =
        TlsIdentity { ca_pem: authority.pem(), cert_pem: server.pem(), key_pem: Credential::new(key.serialize_pem()) };
    Issued { identity, authority_keys: Credential::new("") }
}

fn renew_at_gaps(mut issued: Issued, mut now: Timestamp, gaps: &[i32]) {
    let mut bundles = vec![(now, issued.identity.ca_pem.clone())];
    for &days in gaps {
        now += DAY * days;
        assert!(accepts(&issued.identity.ca_pem, &issued, now), "it ran out by {now}");
        issued = issued.renewed(&hosts(), YEAR, now).unwrap();
        assert_eq!(issued.renewed(&hosts(), YEAR, now).unwrap(), issued);
        bundles.push((now, issued.identity.ca_pem.clone()));
        let (_, oldest) = bundles.iter().find(|(read, _)| *read + YEAR * 2 > now).unwrap();
        assert!(accepts(oldest, &issued, now), "an old bundle fails at {now}");
        assert!(issued.identity.ca_pem.matches("BEGIN CERTIFICATE").count() <= 2);
    }
    assert!(!accepts(&bundles[0].1, &issued, now));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1, rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn a_client_with_a_bundle_of_up_to_two_years_ago_always_connects(
        gaps in prop::collection::vec(20..115_i32, 80),
    ) {
        let now = Timestamp::from_second(1_800_000_000).unwrap();
        renew_at_gaps(Issued::new(&hosts(), YEAR, now).unwrap(), now, &gaps);
        renew_at_gaps(without_authority_key(now), now, &gaps);
    }
}

#[test]
fn a_ten_year_certificate_is_left_alone_for_six_years() {
    let now = Timestamp::now();
    let issued = without_authority_key(now);
    assert_eq!(issued.renewed(&hosts(), YEAR, now + YEAR * 6).unwrap(), issued);
}

#[test]
fn late_renewal_gives_clients_half_of_what_is_left_and_an_expired_certificate_goes_at_once() {
    let start = Timestamp::now();
    let (old, left) = (without_authority_key(start), |days| start + YEAR * 10 - DAY * days);
    let staged = old.renewed(&hosts(), YEAR, left(20)).unwrap();
    assert!(accepts(&old.identity.ca_pem, &staged.renewed(&hosts(), YEAR, left(11)).unwrap(), left(11)));
    assert!(accepts(&staged.identity.ca_pem, &staged.renewed(&hosts(), YEAR, left(9)).unwrap(), left(-1)));

    let revived = old.renewed(&hosts(), YEAR, left(-1)).unwrap();
    assert!(accepts(&revived.identity.ca_pem, &revived, left(-1)));
}

#[test]
fn a_new_host_gets_a_certificate_from_the_same_authority() {
    let now = Timestamp::now();
    let other = Issued::new(&["other".to_owned()], YEAR, now).unwrap();
    assert!(accepts(&other.identity.ca_pem, &other.renewed(&hosts(), YEAR, now).unwrap(), now));
}

#[test]
fn a_new_certificate_has_a_p256_key_also_under_a_stored_p384_authority() {
    let mut authority = CertificateParams::default();
    let (key, now) = (KeyPair::generate_for(&rcgen::PKCS_ECDSA_P384_SHA384).unwrap(), Timestamp::now());
    authority.distinguished_name.push(DnType::CommonName, format!("Busway CA {}", digest(&[&key.public_key_pem()], 8)));
    authority.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    let mut stored = Issued::new(&["old".to_owned()], YEAR, now).unwrap();
    stored.identity.ca_pem = authority.self_signed(&key).unwrap().pem();
    stored.authority_keys = Credential::new(key.serialize_pem());
    let renewed = stored.renewed(&hosts(), YEAR, now).unwrap();
    assert!(accepts(&stored.identity.ca_pem, &renewed, now));
    let algorithm = KeyPair::from_pem(renewed.identity.key_pem.expose()).unwrap().algorithm();
    assert_eq!(algorithm, &rcgen::PKCS_ECDSA_P256_SHA256);
}

async fn connect(bus: &Bus, trusted: &TlsIdentity, name: &'static str) -> Option<Client> {
    let socket = tokio::net::TcpStream::connect(bus.address()).await.unwrap();
    let stream = tokio_rustls::TlsConnector::from(trusting(trusted)).connect(name.try_into().unwrap(), socket).await;
    Some(Client::over(stream.ok()?).await)
}

#[tokio::test(flavor = "multi_thread")]
async fn a_client_that_also_lists_p384_gets_x25519_in_one_round_trip() {
    let identity = TlsIdentity::issue(&[HOST.to_owned()]).unwrap();
    let bus = Bus::start().await.restart(|config| config.tls = Some(identity.clone())).await;
    let socket = tokio::net::TcpStream::connect(bus.address()).await.unwrap();
    let stream = tokio_rustls::TlsConnector::from(trusting(&identity)).connect(HOST.try_into().unwrap(), socket).await;
    let (_, connection) = stream.unwrap().into_inner();
    assert_eq!(connection.negotiated_key_exchange_group().unwrap().name(), rustls::NamedGroup::X25519);
    assert_eq!(connection.handshake_kind(), Some(rustls::HandshakeKind::Full));
}

#[tokio::test(flavor = "multi_thread")]
async fn certificates_change_under_an_open_connection_and_only_named_hosts_get_the_users() {
    let names = [HOST, "localhost", "127.0.0.1"].map(str::to_owned);
    let [first, second, users] = [(); 3].map(|()| TlsIdentity::issue(&names).unwrap());
    let bus = Bus::start().await.restart(|config| config.tls = Some(first.clone())).await;
    let mut open = connect(&bus, &first, HOST).await.unwrap();

    bus.broker.present(&second, Some(&public(&users))).unwrap();
    let mismatched = TlsIdentity { key_pem: first.key_pem.clone(), ..second.clone() };
    assert!(bus.broker.present(&mismatched, None).is_err());

    assert!(connect(&bus, &users, HOST).await.is_some());
    for name in ["localhost", "127.0.0.1"] {
        assert!(connect(&bus, &second, name).await.is_some() && connect(&bus, &first, name).await.is_none());
    }
    assert_eq!(open.put_token("q", &bus.root_token()).await, 202);
    open.send("q", &["still open"]).await;
}

#[test]
fn a_users_certificate_that_clients_would_refuse_says_why() {
    let (good, other) = (TlsIdentity::issue(&hosts()).unwrap(), TlsIdentity::issue(&hosts()).unwrap());
    let expired = Issued::new(&hosts(), YEAR, Timestamp::now() - YEAR * 2).unwrap().identity;
    let fault = |certificate: PublicCertificate, host, ca_pem| certificate.check(host, ca_pem).unwrap_err();
    assert_eq!(public(&good).check(HOST, &good.ca_pem), Ok(()));
    assert_mentions(&fault(public(&good), "other.example.com", &good.ca_pem), &["not for other.example.com"]);
    assert_mentions(&fault(public(&good), HOST, &other.ca_pem), &["UnknownIssuer", "ca.crt"]);
    assert_mentions(&fault(public(&expired), HOST, &expired.ca_pem), &["expired", "renew"]);
    assert_mentions(
        &fault(PublicCertificate { key_pem: other.key_pem, ..public(&good) }, HOST, &good.ca_pem),
        &["KeyMismatch"],
    );
}

#[test]
fn only_certificates_are_published_and_a_public_root_is_found_when_none_is_given() {
    let identity = TlsIdentity::issue(&hosts()).unwrap();
    let saved = format!("# ours\n{}{}", identity.key_pem.expose(), identity.ca_pem).replace('\n', "\r\n");
    assert_eq!(public(&identity).roots(&saved), identity.ca_pem);
    assert_eq!(public(&identity).roots(""), "");

    // A root names itself as its issuer, as an intermediate would name it.
    let root = &webpki_root_certs::TLS_SERVER_ROOT_CERTS[0];
    let cert_pem = identity.cert_pem.clone() + &pem::encode(&pem::Pem::new("CERTIFICATE", root.as_ref()));
    let found = PublicCertificate { cert_pem, ..public(&identity) }.roots("");
    assert_eq!(CertificateDer::from_pem_slice(found.as_bytes()).unwrap(), *root);
}
