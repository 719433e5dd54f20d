//! A folder with manifests, and a backend for them.

use std::{
    collections::BTreeMap,
    fs,
    path::PathBuf,
    process::{Child, Command, Stdio},
    time::Duration,
};

use busway_azure::{Arm, Config, Proof, Target};
use busway_broker::{Broker, TlsIdentity, random_credential};
use busway_engine::{Backend, BrokerClient, Context, Endpoint, NamespaceState, Outcome};
use busway_model::{Change, Credential, Entity, EntityId, GrantId, Name, NamespaceSettings, Roles, Tier};
use fake_arm::{Behaviour, FakeArm, Injected, LOCATION, Options, RESOURCE_GROUP, SUBSCRIPTION_ID};
use serde_json::{Value, json};

pub const STANDARD: NamespaceSettings = NamespaceSettings::of(Tier::Standard);
const NAME: &str = "default-bus";

pub fn object(kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": "busway.dev/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec})
}

pub fn bus(spec: Value) -> Value {
    object("ServiceBusNamespace", "bus", spec)
}

pub fn queue(name: &str, mut spec: Value) -> Value {
    spec["busRef"] = json!({"name": "bus"});
    object("Queue", name, spec)
}

pub fn topic(name: &str, mut spec: Value) -> Value {
    spec["busRef"] = json!({"name": "bus"});
    object("Topic", name, spec)
}

pub fn subscription(name: &str, topic: &str, mut spec: Value) -> Value {
    spec["topicRef"] = json!({"name": topic});
    object("Subscription", name, spec)
}

pub fn key(name: &str, kind: &str, scope: &str, roles: &[&str]) -> Value {
    let spec = json!({"roles": roles, "scope": {"kind": kind, "name": scope}, "principal": {"sharedAccessKey": {}}});
    object("RoleAssignment", name, spec)
}

pub fn queue_id(name: &str) -> EntityId {
    EntityId::Queue(Name::new(name))
}

pub fn arm_id() -> String {
    format!(
        "/subscriptions/{SUBSCRIPTION_ID}/resourceGroups/{RESOURCE_GROUP}/providers/Microsoft.ServiceBus/namespaces/{NAME}"
    )
}

pub async fn hit(fault: &Injected) {
    tokio::time::timeout(Duration::from_secs(60), fault.first_hit()).await.expect("the call did not come");
}

/// What a command printed, standard output first.
pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub text: String,
}

impl Ran {
    pub fn of(child: Child) -> Self {
        let output = child.wait_with_output().unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Self { code: output.status.code(), text: format!("{stdout}{stderr}"), stdout }
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{}", self.text);
        self
    }

    #[track_caller]
    pub fn says(self, part: &str) -> Self {
        assert!(self.text.contains(part), "expected {part:?} in:\n{}", self.text);
        self
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap()
    }
}

#[derive(Debug, Default, PartialEq)]
pub struct Contents {
    pub namespace: Option<NamespaceSettings>,
    pub entities: BTreeMap<EntityId, Entity>,
    pub grants: BTreeMap<GrantId, Roles>,
}

pub struct World {
    folder: tempfile::TempDir,
    pub backend: Box<dyn Backend>,
    /// Those that name the backend.
    pub flags: Vec<String>,
    variables: Vec<(String, String)>,
    fake: Option<FakeArm>,
    _broker: Option<Broker>,
}

fn new_folder() -> tempfile::TempDir {
    let _already_installed = busway_broker::crypto_provider().install_default();
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("app")).unwrap();
    folder
}

impl World {
    pub async fn on_broker() -> Self {
        let (folder, admin_token) = (new_folder(), random_credential());
        let tls = TlsIdentity::issue(&["127.0.0.1".to_owned()]).unwrap();
        fs::write(folder.path().join("ca.crt"), &tls.ca_pem).unwrap();
        let endpoint = Endpoint { host: "localhost".to_owned(), ca_pem: tls.ca_pem.clone(), plaintext: false };
        let config = busway_broker::Config {
            storage: busway_broker::Storage::Folder(folder.path().join("store")),
            listen: vec!["127.0.0.1:0".parse().unwrap()],
            tls: Some(tls),
            plaintext: false,
            admin_token: admin_token.clone(),
        };
        let broker = Broker::start(config).await.unwrap();
        let address = broker.addresses()[0].to_string();
        Self {
            flags: ["--broker", &address, "--ca-file", "ca.crt"].map(str::to_owned).into(),
            variables: vec![("BUSWAY_ADMIN_TOKEN".to_owned(), admin_token.expose().to_owned())],
            backend: Box::new(BrokerClient::new(&address, admin_token, endpoint).unwrap()),
            folder,
            fake: None,
            _broker: Some(broker),
        }
    }

    pub async fn on_azure() -> Self {
        Self::on_slow_azure(Duration::ZERO).await
    }

    pub async fn on_slow_azure(namespace_time: Duration) -> Self {
        let folder = new_folder();
        let files = folder.path().join("arm");
        let behaviour = Behaviour { throttled: false, namespace_time, ..Behaviour::default() };
        let fake = FakeArm::start(Options { dir: Some(files.clone()), behaviour, ..Options::default() }).await.unwrap();
        let credentials = fake.credentials().clone();
        let arm = Arm::new(Config {
            tenant_id: credentials.tenant_id,
            client_id: credentials.client_id,
            proof: Proof::ClientSecret(Credential::new(credentials.client_secret)),
            authority_host: fake.endpoint().parse().unwrap(),
            endpoint: fake.endpoint().parse().unwrap(),
            ca_file: Some(files.join("ca.crt")),
        });
        let [subscription_id, resource_group, name, location, owner] =
            [SUBSCRIPTION_ID, RESOURCE_GROUP, NAME, LOCATION, ""].map(str::to_owned);
        let backend =
            arm.unwrap().backend(Target { subscription_id, resource_group, name, location, owner, adopt: true });
        let lines = fs::read_to_string(files.join("env")).unwrap();
        let variables = lines.lines().filter_map(|line| line.split_once('='));
        let variables = variables.map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
        let world =
            Self { folder, backend: Box::new(backend), flags: Vec::new(), variables, fake: Some(fake), _broker: None };
        world.set_class(json!({}));
        world
    }

    pub async fn both() -> [Self; 2] {
        [Self::on_broker().await, Self::on_azure().await]
    }

    pub fn is_azure(&self) -> bool {
        self.fake.is_some()
    }

    pub fn fake(&self) -> &FakeArm {
        self.fake.as_ref().unwrap()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// An Azure class, with these of its fields changed.
    pub fn set_class(&self, changes: Value) {
        let mut azure = json!({
            "subscriptionId": SUBSCRIPTION_ID, "resourceGroup": RESOURCE_GROUP, "location": LOCATION,
            "ownerId": "ci", "nameTemplate": "{namespace}-{name}",
        });
        azure.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        let policy = json!({"principals": ["sharedAccessKey", "entra"]});
        let mut class = object("ServiceBusClass", "azure", json!({"azure": azure, "policy": policy}));
        class["metadata"]["annotations"] = json!({"busway.dev/default-class": "true"});
        fs::write(self.path("app/class.json"), class.to_string()).unwrap();
    }

    pub fn declare(&self, objects: &[Value]) -> &Self {
        fs::write(self.path("app/bus.json"), json!({"kind": "List", "items": objects}).to_string()).unwrap();
        self
    }

    /// It sees nothing of this machine's settings, so it can reach only the test's own backend.
    pub fn start(&self, words: &str) -> Child {
        let mut command = Command::new(env!("CARGO_BIN_EXE_busway"));
        command.env_clear().envs(self.variables.clone()).env("BUSWAY_AZURE_CREDENTIAL", "environment");
        command.env("KUBECONFIG", self.path("no-cluster")).current_dir(&self.folder);
        command.args(words.split(' ')).args(&self.flags);
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    }

    pub fn run(&self, words: &str) -> Ran {
        Ran::of(self.start(words))
    }

    #[track_caller]
    pub fn provision(&self, objects: &[Value]) {
        self.declare(objects).run("apply app --yes").exits(0);
    }

    /// ARM's calls other than GET, listKeys among them.
    pub fn writes(&self) -> Vec<String> {
        let calls = self.fake.iter().flat_map(FakeArm::calls).filter(|call| call.method != "GET");
        calls
            .map(|call| format!("{} {}", call.method, call.url.split('?').next().unwrap().replace(&arm_id(), "")))
            .collect()
    }

    pub fn hold_messages(&self, below: &str, count: u64) {
        assert!(self.fake().set_counts(&format!("{}/{below}", arm_id()), &json!({"activeMessageCount": count})));
    }

    pub async fn by_hand(&self, change: Change) {
        assert_eq!(self.backend.apply(&change, Context { namespace: &STANDARD, found: None }).await, Outcome::Done);
    }

    pub async fn make_by_hand(&self, id: EntityId) {
        self.by_hand(Change::PutEntity(Box::new(Entity::new(id, &STANDARD)))).await;
    }

    pub async fn contents(&self) -> Contents {
        let NamespaceState::Ready { settings, .. } = self.backend.namespace().await.unwrap() else {
            return Contents::default();
        };
        let listed = self.backend.list(&settings).await.unwrap().into_iter();
        let entities: BTreeMap<_, _> = listed.map(|found| (found.entity.id.clone(), found.entity)).collect();
        let grants = self.backend.list_grants(&Vec::from_iter(entities.keys().cloned())).await.unwrap().into_iter();
        let grants = grants.filter(|(id, _)| !id.to_string().contains("RootManageSharedAccessKey"));
        Contents { namespace: Some(settings), entities, grants: grants.map(|(id, found)| (id, found.roles)).collect() }
    }

    /// The addresses of its entities, and then its grants.
    pub async fn names(&self) -> Vec<String> {
        let Contents { entities, grants, .. } = self.contents().await;
        entities.keys().map(EntityId::address).chain(grants.keys().map(GrantId::to_string)).collect()
    }
}
