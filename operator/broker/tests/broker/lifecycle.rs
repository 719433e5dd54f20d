use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::Arc;

use busway_broker::{Broker, Config, TlsIdentity};
use fe2o3_amqp::types::messaging::Modified;
use fe2o3_amqp::types::primitives::Value;
use rustls::pki_types::{CertificateDer, pem::PemObject};

use crate::harness::*;
use crate::wire;

pub fn trusting(identity: &TlsIdentity) -> Arc<rustls::ClientConfig> {
    let mut roots = rustls::RootCertStore::empty();
    roots.add(CertificateDer::from_pem_slice(identity.ca_pem.as_bytes()).unwrap()).unwrap();
    let builder = rustls::ClientConfig::builder_with_provider(Arc::new(busway_broker::crypto_provider()));
    Arc::new(builder.with_safe_default_protocol_versions().unwrap().with_root_certificates(roots).with_no_client_auth())
}

fn reply_to(bus: &Bus, bytes: &[u8]) -> Vec<u8> {
    let (mut stream, mut reply) = (TcpStream::connect(bus.address()).unwrap(), Vec::new());
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream.write_all(bytes).unwrap();
    stream.read_to_end(&mut reply).unwrap();
    reply
}

#[tokio::test(flavor = "multi_thread")]
async fn messages_counts_numbers_and_keys_survive_a_restart() {
    let bus = Bus::start().await;
    let (mut client, token) = (bus.client().await, bus.root_token());
    client.send("q", &["gone", "failed", "waiting"]).await;
    client.take("q", 1).await;
    let mut receiver = client.receiver("q").await.unwrap();
    let message = receive(&mut receiver).await;
    let abandon = Modified { delivery_failed: Some(true), undeliverable_here: None, message_annotations: None };
    receiver.modify(&message, abandon).await.unwrap();
    receive(&mut receiver).await;

    let bus = bus.restart(|_| {}).await;
    assert_mentions(&format!("{:?}", client.connection.on_close().await), &["shutting down"]);
    let mut client = bus.stranger().await;
    assert_eq!(client.put_token("q", &token).await, 202);
    client.send("q", &["new"]).await;
    let messages = client.take("q", 3).await;
    let seen = messages
        .iter()
        .map(|message| (text(message), failed_deliveries(message), annotation(message, "x-opt-sequence-number")));
    let expected = [("failed", 1, 2), ("waiting", 0, 3), ("new", 0, 4)];
    assert_eq!(
        seen.collect::<Vec<_>>(),
        expected.map(|(body, failures, number)| (body, failures, Some(Value::Long(number))))
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn one_port_serves_amqp_and_http_inside_tls_and_refuses_both_outside() {
    let identity = TlsIdentity::issue(&["localhost".into(), "127.0.0.1".into()]).unwrap();
    let (bus, trust) = (Bus::start().await, trusting(&identity));
    let token = bus.root_token();
    let bus = bus.restart(|config| (config.tls, config.plaintext) = (Some(identity), false)).await;

    let socket = tokio::net::TcpStream::connect(bus.address()).await.unwrap();
    let stream = tokio_rustls::TlsConnector::from(trust.clone()).connect("localhost".try_into().unwrap(), socket).await;
    let mut client = Client::over(stream.unwrap()).await;
    assert_eq!(client.put_token("q", &token).await, 202);
    let large = "x".repeat(200_000);
    client.send("q", &[&large]).await;
    assert_eq!(text(&client.take("q", 1).await[0]), large);

    let tls = rustls::ClientConnection::new(trust, "127.0.0.1".try_into().unwrap()).unwrap();
    let stream = rustls::StreamOwned::new(tls, TcpStream::connect(bus.address()).unwrap());
    assert_eq!(wire::http(stream, "GET /busway/v1/snapshot", ADMIN_TOKEN, "").0, 200);

    assert_eq!(
        bus.http("GET /busway/v1/snapshot", ADMIN_TOKEN, ""),
        (403, "This broker takes only TLS: use https.\n".into())
    );
    assert_eq!(reply_to(&bus, b"AMQP\x03\x01\x00\x00"), b"AMQP\x02\x01\x00\x00");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_taken_port_or_folder_is_named() {
    let (bus, other) = (Bus::start().await, tempfile::tempdir().unwrap());
    let error = Broker::start(Config { listen: vec![bus.address()], ..config(&other) }).await.unwrap_err();
    assert!(error.is_address_in_use());
    assert_mentions(&error.to_string(), &[&bus.address().to_string(), "another port"]);
    let _first = Broker::start(embedded(&other)).await.unwrap();
    let error = Broker::start(embedded(&other)).await.unwrap_err();
    assert!(!error.is_address_in_use());
    assert_mentions(&error.to_string(), &[&format!("{:?}", other.path()), "in use by another broker"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_unspecified_ipv6_address_also_serves_ipv4() {
    let bus = Bus::start().await.restart(|config| config.listen = vec!["[::]:0".parse().unwrap()]).await;
    let stream = TcpStream::connect(("127.0.0.1", bus.address().port())).unwrap();
    assert_eq!(wire::http(stream, "GET /healthz", "", "").0, 200);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_oversized_frame_closes_only_its_connection() {
    let bus = Bus::start().await;
    let reply = reply_to(&bus, b"AMQP\x00\x01\x00\x00\xff\xff\xff\xff\x02\x00\x00\x00");
    assert_mentions(&String::from_utf8_lossy(&reply), &["framing-error", "over the limit"]);
    bus.client().await.send("q", &["fine"]).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_silent_connection_gets_heartbeats() {
    let bus = Bus::start().await;
    let mut stream = TcpStream::connect(bus.address()).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    // An open whose idle-time-out is 255 ms.
    stream
        .write_all(
            b"AMQP\x00\x01\x00\x00\x00\x00\x00\x15\x02\x00\x00\x00\x00\x53\x10\xc0\x08\x05\xa1\x00\x40\x40\x40\x52\xff",
        )
        .unwrap();
    let mut header = [0; 12];
    stream.read_exact(&mut header).unwrap();
    let mut rest = vec![0; usize::from(header[11]) - 4 + 16];
    stream.read_exact(&mut rest).unwrap();
    assert!(rest.ends_with(&[0, 0, 0, 8, 2, 0, 0, 0].repeat(2)));
}
