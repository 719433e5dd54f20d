use std::sync::{
    Mutex,
    atomic::{AtomicBool, Ordering::SeqCst},
};

use async_trait::async_trait;
use busway_broker::{Broker, Config, TlsIdentity, random_credential};
use busway_engine::{
    Backend, BackendError, BrokerClient, Context, Endpoint, Ledger, LedgerError, NamespaceState, Outcome, Reconciler,
};
use busway_model::{
    Change, Claim, EntityId, EntityStatus, GrantId, KeyValues, NamespaceSettings, ObservedEntity, ObservedGrant,
    Progress, Reason, Resource, Standing,
};

use crate::claims::{STANDARD, entity, id, key_on, plain, provide, remove};

/// A real broker behind faults that ARM has, with a journal of what the engine asked of it and of the ledger.
struct Rig {
    client: BrokerClient,
    journal: Mutex<Vec<String>>,
    drops_a_reply: AtomicBool,
    objects_have_changed: AtomicBool,
    closes_to_delete: bool,
    _broker: (Broker, tempfile::TempDir),
}

impl Rig {
    async fn start() -> Self {
        let _already_installed = busway_broker::crypto_provider().install_default();
        let (folder, token) = (tempfile::tempdir().unwrap(), random_credential());
        let tls = TlsIdentity::issue(&["127.0.0.1".to_owned()]).unwrap();
        let endpoint = Endpoint { host: "localhost".to_owned(), ca_pem: tls.ca_pem.clone(), plaintext: false };
        let listen = vec!["127.0.0.1:0".parse().unwrap()];
        let config = Config {
            storage: busway_broker::Storage::Folder(folder.path().into()),
            listen,
            tls: Some(tls),
            plaintext: false,
            admin_token: token.clone(),
        };
        let broker = Broker::start(config).await.unwrap();
        let client = BrokerClient::new(&broker.addresses()[0].to_string(), token, endpoint).unwrap();
        assert_eq!(
            client.apply(&Change::PutNamespace(STANDARD), Context { namespace: &STANDARD, found: None }).await,
            Outcome::Done
        );
        let (journal, drops_a_reply, objects_have_changed, closes_to_delete) = Default::default();
        Self { client, journal, drops_a_reply, objects_have_changed, closes_to_delete, _broker: (broker, folder) }
    }

    /// One pass, and what it wrote down or asked for.
    async fn pass(&self, reconciler: &mut Reconciler, claims: &[Claim]) -> (Vec<Progress>, Vec<String>) {
        reconciler.observe(self).await.unwrap();
        let report = reconciler.converge(self, self, &claims.iter().collect::<Vec<_>>(), true).await;
        (report.progress, std::mem::take(&mut self.journal.lock().unwrap()))
    }

    fn ask_ledger(&self, entry: &str) -> Result<(), LedgerError> {
        self.journal.lock().unwrap().push(entry.to_owned());
        if self.objects_have_changed.load(SeqCst) { Err(LedgerError::Outdated) } else { Ok(()) }
    }
}

#[async_trait]
impl Backend for Rig {
    async fn namespace(&self) -> Result<NamespaceState, BackendError> {
        self.client.namespace().await
    }

    async fn list(&self, namespace: &NamespaceSettings) -> Result<Vec<ObservedEntity>, BackendError> {
        self.client.list(namespace).await
    }

    async fn get(&self, id: &EntityId, namespace: &NamespaceSettings) -> Result<Option<ObservedEntity>, BackendError> {
        self.client.get(id, namespace).await
    }

    async fn grant(&self, id: &GrantId) -> Result<Option<ObservedGrant>, BackendError> {
        self.client.grant(id).await
    }

    async fn keys(&self, id: &GrantId) -> Result<KeyValues, BackendError> {
        self.client.keys(id).await
    }

    fn closes_to_delete(&self) -> bool {
        self.closes_to_delete
    }

    async fn apply(&self, change: &Change, context: Context<'_>) -> Outcome {
        self.journal.lock().unwrap().push("write".to_owned());
        let outcome = self.client.apply(change, context).await;
        if self.drops_a_reply.swap(false, SeqCst) { Outcome::Unknown(BackendError::new("no reply")) } else { outcome }
    }
}

#[async_trait]
impl Ledger for Rig {
    async fn bind(&self, _: usize) -> Result<(), LedgerError> {
        self.ask_ledger("bind")
    }

    async fn confirm_deletion(&self, _: usize) -> Result<(), LedgerError> {
        self.ask_ledger("confirm")
    }

    async fn note_closure(&self, _: usize, _: EntityStatus) -> Result<(), LedgerError> {
        self.ask_ledger("note closure")
    }
}

#[tokio::test]
async fn children_listed_first_settle_in_one_pass_and_a_restart_writes_nothing() {
    let rig = Rig::start().await;
    let claims = |standing| {
        [
            Claim::Provide(Resource::Grant(key_on("t")), standing),
            provide(plain("t/s"), standing),
            provide(plain("t"), standing),
        ]
    };
    let (progress, journal) = rig.pass(&mut Reconciler::default(), &claims(Standing::New)).await;
    assert_eq!((progress, journal.len()), (vec![Progress::Settled; 3], 6));
    assert_eq!(journal[..2], ["bind", "write"]);
    assert_eq!(
        rig.pass(&mut Reconciler::default(), &claims(Standing::Bound)).await,
        (vec![Progress::Settled; 3], vec![])
    );
}

#[tokio::test]
async fn an_object_that_has_changed_since_it_was_resolved_causes_no_write() {
    let (rig, mut reconciler) = (Rig::start().await, Reconciler::default());
    rig.pass(&mut reconciler, &[provide(plain("q"), Standing::New)]).await;
    rig.objects_have_changed.store(true, SeqCst);
    let (progress, mut journal) =
        rig.pass(&mut reconciler, &[remove("q"), provide(plain("other"), Standing::New)]).await;
    journal.sort();
    assert_eq!((progress, journal), (vec![Progress::Queued; 2], vec!["bind".to_owned(), "confirm".to_owned()]));
    assert!(rig.client.get(&id("q"), &STANDARD).await.unwrap().is_some());
}

#[tokio::test]
async fn the_ledger_is_asked_once_before_a_deletion_and_can_stop_it() {
    let rig = Rig { closes_to_delete: true, ..Rig::start().await };
    let suspended = entity("suspended", |s| s.entity_status = Some(EntityStatus::SendDisabled));
    let claims = [plain("q"), suspended, plain("t"), plain("t/s")].map(|it| provide(it, Standing::New));
    rig.pass(&mut Reconciler::default(), &claims).await;
    for (name, question) in [("q", "note closure"), ("suspended", "confirm"), ("t/s", "confirm")] {
        for (has_changed, expected) in [(true, &[question][..]), (false, &[question, "write"])] {
            rig.objects_have_changed.store(has_changed, SeqCst);
            assert_eq!(rig.pass(&mut Reconciler::default(), &[remove(name)]).await.1, expected, "{name}");
        }
    }
}

#[tokio::test]
async fn after_a_lost_reply_it_looks_rather_than_writes_again() {
    let (rig, mut reconciler) = (Rig::start().await, Reconciler::default());
    let claims = [provide(plain("q"), Standing::Bound)];
    rig.drops_a_reply.store(true, SeqCst);
    let (progress, journal) = rig.pass(&mut reconciler, &claims).await;
    assert!(
        matches!(&progress[0], Progress::Blocked(refusal) if refusal.reason == Reason::BackendError),
        "{progress:?}"
    );
    assert_eq!(journal, ["write"]);
    tokio::time::sleep(busway_engine::backoff(0, std::time::Duration::MAX)).await;
    assert_eq!(rig.pass(&mut reconciler, &claims).await, (vec![Progress::Settled], vec![]));
}

#[tokio::test]
async fn a_refused_claim_does_not_hold_up_its_neighbour_and_is_not_hammered() {
    let (rig, mut reconciler) = (Rig::start().await, Reconciler::default());
    let claims = [
        provide(entity("a", |s| s.max_size_in_megabytes = 81_920), Standing::Bound),
        provide(plain("b"), Standing::Bound),
    ];
    let (progress, _) = rig.pass(&mut reconciler, &claims).await;
    assert!(
        matches!(&progress[..], [Progress::Blocked(refusal), Progress::Settled] if refusal.reason == Reason::TierLimit)
    );
    assert_eq!(rig.pass(&mut reconciler, &claims).await, (progress, vec![]));
    let corrected = [provide(plain("a"), Standing::Bound)];
    assert_eq!(rig.pass(&mut reconciler, &corrected).await.0, [Progress::Settled]);
}
