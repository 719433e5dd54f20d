use std::net::SocketAddr;

use axum::{Json, Router, http::StatusCode, routing::get};
use busway_broker::{Broker, Config, TlsIdentity};
use busway_model::{Credential, Endpoint, Trust};
use serde_json::json;
use tokio::{net::TcpListener, sync::watch};

use super::*;

const ADMIN_TOKEN: &str = "admin-token";

/// An API server whose keys have the ids that are sent. With `None` it refuses to say.
async fn api_server() -> (watch::Sender<Option<&'static [&'static str]>>, Arc<ClusterIssuer>) {
    let _already_installed = busway_broker::crypto_provider().install_default();
    let (ids, current) = watch::channel(None::<&[&str]>);
    let keys = async move || {
        let ids = current.borrow().ok_or(StatusCode::FORBIDDEN)?;
        let keys: Vec<_> = ids.iter().map(|id| json!({"use": "sig", "kty": "RSA", "kid": id})).collect();
        Ok::<_, StatusCode>(Json(json!({"keys": keys})))
    };
    let routes = Router::new().route(DESCRIPTION, get(Json(json!({"issuer": "cluster"})))).route(KEYS, get(keys));
    let socket = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let config = kube::Config::new(format!("http://{}", socket.local_addr().unwrap()).parse().unwrap());
    tokio::spawn(async move { axum::serve(socket, routes).await });
    let (client, interval) = (kube::Client::try_from(config).unwrap(), Duration::from_millis(10));
    (ids, Arc::new(ClusterIssuer { client, interval, last: Mutex::default() }))
}

async fn keys_of(broker: SocketAddr) -> Vec<String> {
    let http = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
    let answer = http.get(format!("http://{broker}/busway/v1/trust")).bearer_auth(ADMIN_TOKEN).send().await.unwrap();
    let trust: Option<Trust> = answer.json().await.unwrap();
    trust.into_iter().flat_map(|trust| trust.issuer.keys).map(|key| key.kid).collect()
}

async fn wait_for_keys(broker: SocketAddr, expected: &[&str]) {
    let arrived = async {
        while keys_of(broker).await != expected {
            sleep(Duration::from_millis(10)).await;
        }
    };
    timeout(Duration::from_secs(60), arrived).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_broker_follows_the_clusters_keys_and_keeps_them_while_they_cannot_be_read() {
    let (ids, issuer) = api_server().await;
    let (folder, tls) = (tempfile::tempdir().unwrap(), TlsIdentity::issue(&["127.0.0.1".into()]).unwrap());
    let endpoint = Endpoint { host: "bus".into(), ca_pem: tls.ca_pem.clone(), plaintext: true };
    let config = |address| Config {
        storage: busway_broker::Storage::Folder(folder.path().into()),
        listen: vec![address],
        tls: Some(tls.clone()),
        plaintext: true,
        admin_token: Credential::new(ADMIN_TOKEN),
    };
    let broker = Broker::start(config("127.0.0.1:0".parse().unwrap())).await.unwrap();
    let address = broker.addresses()[0];
    let client = BrokerClient::new(&address.to_string(), Credential::new(ADMIN_TOKEN), endpoint).unwrap();
    let mut tasks = JoinSet::new();
    let courier = Courier::start(issuer.clone(), client.standing_for("shop", "bus"), &mut tasks);
    let deliver_now = async || {
        *issuer.last.lock().await = None;
        courier.deliver().await
    };

    ids.send_replace(Some(&["old"]));
    wait_for_keys(address, &["old"]).await;
    ids.send_replace(Some(&["old", "new"]));
    wait_for_keys(address, &["new", "old"]).await;
    for unreadable in [None, Some([].as_slice())] {
        ids.send_replace(unreadable);
        assert!(deliver_now().await.unwrap_err().message.contains(KEYS));
        assert_eq!(keys_of(address).await, ["new", "old"]);
    }

    broker.shutdown().await;
    ids.send_replace(Some(&["new", "old"]));
    deliver_now().await.expect("the same keys in another order need no call");
    ids.send_replace(Some(&["new"]));
    deliver_now().await.unwrap_err();
    let _restarted = Broker::start(config(address)).await.unwrap();
    wait_for_keys(address, &["new"]).await;
}
