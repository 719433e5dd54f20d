use std::{
    fs,
    io::Write,
    process::{Command, Stdio},
};

use busway_broker::{Broker, Config, TlsIdentity};
use busway_engine::{Backend, BrokerClient, Context, Outcome};
use busway_model::{
    Change, Credential, Endpoint, Entity, EntityId, Filter, Grant, GrantId, Name, NamespaceSettings, Principal, Role,
    Rule, Scope, Tier,
};
use fe2o3_amqp::{
    Connection, Receiver, Session,
    link::{CreditMode, RecvError, delivery::DeliveryInfo},
    sasl_profile::SaslProfile,
    types::{
        definitions::{Error, ErrorCondition, Fields},
        messaging::Body,
        primitives::Value,
    },
};
use tempfile::TempDir;
use tokio::{net::TcpStream, runtime::Runtime};

const ADMIN_TOKEN: &str = "the-admin-token-of-a-test";
pub const STANDARD: NamespaceSettings = NamespaceSettings::of(Tier::Standard);

pub fn queue(name: &str) -> EntityId {
    EntityId::Queue(Name::new(name))
}

pub fn topic(name: &str) -> EntityId {
    EntityId::Topic(Name::new(name))
}

pub fn subscription(topic: &str, name: &str) -> EntityId {
    EntityId::Subscription { topic: Name::new(topic), name: Name::new(name) }
}

pub fn filtered(sql: &str) -> impl FnOnce(&mut Entity) {
    move |entity| entity.rules = Some(vec![Rule::new(Name::new("rule"), Filter::Sql(sql.into()), None)])
}

/// A Standard namespace with the queue `q`.
pub struct Bus {
    broker: Broker,
    client: BrokerClient,
    pub folder: TempDir,
    pub runtime: Runtime,
}

pub struct Ran {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    #[track_caller]
    pub fn succeeds(self) -> String {
        assert_eq!(self.code, 0, "{}{}", self.stdout, self.stderr);
        self.stdout + &self.stderr
    }

    #[track_caller]
    pub fn fails(self, cause: &str) -> String {
        let output = self.stdout + &self.stderr;
        assert!(self.code == 1 && output.contains(cause), "exit code {} with {output}", self.code);
        output
    }
}

impl Bus {
    pub fn start() -> Self {
        let _already_installed = busway_broker::crypto_provider().install_default();
        let (folder, runtime) = (tempfile::tempdir().unwrap(), Runtime::new().unwrap());
        let (tls, admin_token) = (TlsIdentity::issue(&["127.0.0.1".to_owned()]).unwrap(), Credential::new(ADMIN_TOKEN));
        fs::write(folder.path().join("ca.crt"), &tls.ca_pem).unwrap();
        let endpoint = Endpoint { host: String::new(), ca_pem: tls.ca_pem.clone(), plaintext: false };
        let config = Config {
            storage: busway_broker::Storage::Folder(folder.path().join("store")),
            listen: vec!["127.0.0.1:0".parse().unwrap()],
            tls: Some(tls),
            plaintext: true,
            admin_token: admin_token.clone(),
        };
        let broker = runtime.block_on(Broker::start(config)).unwrap();
        let client = BrokerClient::new(&broker.addresses()[0].to_string(), admin_token, endpoint).unwrap();
        let bus = Self { broker, client, folder, runtime };
        bus.change(Change::PutNamespace(STANDARD));
        bus.put(queue("q"), |_| {});
        bus
    }

    pub fn address(&self) -> String {
        self.broker.addresses()[0].to_string()
    }

    pub fn change(&self, change: Change) {
        let outcome = self.runtime.block_on(self.client.apply(&change, Context { namespace: &STANDARD, found: None }));
        assert_eq!(outcome, Outcome::Done);
    }

    pub fn put(&self, id: EntityId, adjust: impl FnOnce(&mut Entity)) {
        let mut entity = Entity::new(id, &STANDARD);
        adjust(&mut entity);
        self.change(Change::PutEntity(Box::new(entity)));
    }

    /// Active and dead-lettered messages.
    pub fn counts(&self, id: &EntityId) -> (u64, u64) {
        let counts = self.runtime.block_on(self.client.get(id, &STANDARD)).unwrap().unwrap().counts;
        (counts.active, counts.dead_letter)
    }

    /// Puts a key on the namespace, and returns its value.
    pub fn key(&self, name: &str, roles: &[Role]) -> String {
        let id = GrantId { scope: Scope::Namespace, principal: Principal::Key(Name::new(name)) };
        self.change(Change::PutGrant(Grant::new(id.clone(), roles.iter().copied().collect())));
        self.runtime.block_on(self.client.key(&id)).unwrap().expose().to_owned()
    }

    /// Runs `busway` as the broker's administrator. Arguments are split at spaces.
    pub fn run(&self, line: &str) -> Ran {
        self.pipe(line, b"")
    }

    pub fn pipe(&self, line: &str, input: &[u8]) -> Ran {
        let line = format!("{line} --broker {} --ca-file ca.crt", self.address());
        self.run_with(&line, ("BUSWAY_ADMIN_TOKEN", ADMIN_TOKEN), input)
    }

    pub fn run_with_key(&self, line: &str, roles: &[Role]) -> Ran {
        let key = self.key("app", roles);
        let text = format!("Endpoint=sb://{}/;SharedAccessKeyName=app;SharedAccessKey={key}", self.address());
        self.run_with(&format!("{line} --ca-file ca.crt"), ("BUSWAY_CONNECTION_STRING", &text), b"")
    }

    pub fn run_with(&self, line: &str, variable: (&str, &str), input: &[u8]) -> Ran {
        let mut command = Command::new(env!("CARGO_BIN_EXE_busway"));
        command.args(line.split(' ')).current_dir(&self.folder).env_clear().envs([variable]);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(input).unwrap();
        let output = child.wait_with_output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap().replace(&self.address(), "127.0.0.1:nnnnn");
        Ran { code: output.status.code().unwrap(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }

    pub fn send(&self, entity: &str, count: usize) {
        let lines: String = (1..=count).map(|number| format!("{number}\n")).collect();
        self.pipe(&format!("send {entity} --lines"), lines.as_bytes()).succeeds();
    }

    pub fn peek(&self, line: &str) -> Vec<serde_json::Value> {
        serde_json::from_str(&self.run(&format!("peek {line} -c 10000 -o json")).succeeds()).unwrap()
    }

    /// The given field of each message.
    pub fn peek_at(&self, line: &str, field: &str) -> Vec<String> {
        self.peek(line).iter().map(|message| message[field].as_str().unwrap_or_default().to_owned()).collect()
    }

    /// An application's session, for as long as `work` takes.
    pub fn as_application<T>(&self, work: impl AsyncFnOnce(&mut fe2o3_amqp::session::SessionHandle<()>) -> T) -> T {
        let profile = SaslProfile::Plain { username: "root".to_owned(), password: self.key("root", &[Role::Owner]) };
        self.runtime.block_on(async {
            let stream = TcpStream::connect(self.address()).await.unwrap();
            let builder = Connection::builder().container_id("test").sasl_profile(profile);
            let mut connection = builder.open_with_stream(stream).await.unwrap();
            let mut session = Session::begin(&mut connection).await.unwrap();
            let result = work(&mut session).await;
            session.end().await.unwrap();
            connection.close().await.unwrap();
            result
        })
    }

    /// Receives so many messages, and dead-letters them.
    pub fn kill(&self, id: &EntityId, count: u32, reason: &str) {
        self.as_application(async |session| {
            let builder = Receiver::builder().name("killer").source(id.address()).credit_mode(CreditMode::Manual);
            let mut receiver = builder.attach(session).await.unwrap();
            receiver.set_credit(count).await.unwrap();
            for _ in 0..count {
                let delivery: DeliveryInfo = match receiver.recv::<Body<Value>>().await {
                    Err(RecvError::MessageDecode(error)) => error.info,
                    delivery => delivery.unwrap().into(),
                };
                let info = Fields::from_iter([("DeadLetterReason".into(), reason.into())]);
                let error = Error::new(ErrorCondition::Custom("com.microsoft:dead-letter".into()), None, Some(info));
                receiver.reject(delivery, error).await.unwrap();
            }
            receiver.close().await.unwrap();
        });
    }
}
