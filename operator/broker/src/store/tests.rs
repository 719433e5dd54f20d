//! What every store must do, and how PostgreSQL's keeps to one writer.

use std::{collections::BTreeMap, path::PathBuf, time::Duration};

use bytes::Bytes;
use proptest::{
    collection::{btree_map, vec},
    option,
    prelude::*,
    test_runner::{Config, RngSeed, TestRunner},
};

use super::{Batch, Candidacy, Database, FjallStore, Key, Store, Table, postgres::PostgresStore};

/// A part of the server that `tests/run` has started, which no other test uses.
fn database() -> Option<Database> {
    let Some(settings) = std::env::var_os("BUSWAY_TEST_POSTGRES").map(PathBuf::from) else {
        assert!(std::env::var_os("CI").is_none(), "CI skips no test: set BUSWAY_TEST_POSTGRES");
        let _ = std::io::Write::write_all(&mut std::io::stderr(), b"SKIPPED: no PostgreSQL: use tests/run rust\n");
        return None;
    };
    Some(Database { settings, name: format!("test/{}'; --", uuid::Uuid::new_v4()) })
}

fn elect(database: &Database) -> PostgresStore {
    Candidacy::start(database.clone(), "first:1".to_owned()).unwrap().elected.blocking_recv().unwrap().unwrap()
}

fn key() -> impl Strategy<Value = Key> {
    let number = || prop_oneof![0..3_u64, Just(255), Just(256), Just(u64::MAX)];
    (any::<bool>(), number(), number(), number()).prop_map(|(has_details, owner, item, detail)| match has_details {
        true => Table::Sessions.detail(owner, item, detail),
        false => Table::Entries.item(owner, item),
    })
}

fn read_all(store: &dyn Store, range: std::ops::RangeInclusive<Key>) -> Vec<(Key, Bytes)> {
    store.scan(range).collect::<Result<_, _>>().unwrap()
}

/// `reopen` must give the same records each time.
fn behaves_as_an_ordered_map<S: Store>(reopen: impl Fn() -> S) {
    let expected = std::cell::RefCell::new(BTreeMap::<Key, Bytes>::new());
    let batch = btree_map(key(), option::of(vec(any::<u8>(), 0..20).prop_map(Bytes::from)), 0..60);
    let config = Config { cases: 60, rng_seed: RngSeed::Fixed(7), max_shrink_iters: 0, ..Config::default() };
    let store = reopen();
    let checked = TestRunner::new(config).run(&(batch, key()), |(batch, probe)| {
        store.commit(&batch).unwrap();
        let mut expected = expected.borrow_mut();
        for (key, value) in batch {
            expected.remove(&key);
            expected.extend(value.map(|value| (key, value)));
        }
        prop_assert_eq!(store.get(probe).unwrap(), expected.get(&probe).cloned());
        let asked: Vec<_> = expected.keys().rev().take(5).copied().chain([probe, Table::Seen.key(1), probe]).collect();
        let wanted: Vec<_> = asked.iter().map(|key| expected.get(key).cloned()).collect();
        prop_assert_eq!(store.get_each(&asked).unwrap(), wanted);
        for range in [probe.table.all(), probe.table.of(probe.owner), probe..=*probe.table.all().end()] {
            let wanted: Vec<_> = expected.range(range.clone()).map(|(key, value)| (*key, value.clone())).collect();
            prop_assert_eq!(read_all(&store, range), wanted);
        }
        Ok(())
    });
    checked.unwrap();

    // More, and larger, than one page.
    let size = |item| if item % 500 < 2 { 3 << 20 } else { 10 };
    let bodies: Vec<_> =
        (0..2_500).map(|item| (Table::Bodies.key(item), Bytes::from(vec![item as u8; size(item)]))).collect();
    store.commit(&bodies.iter().map(|(key, body)| (*key, Some(body.clone()))).collect()).unwrap();
    let mut snapshot = store.snapshot().unwrap().map(Result::unwrap);
    let first = snapshot.next();
    store.commit(&[(Table::Accounts.key(1), Some("later".into())), (Table::Bodies.key(2_499), None)].into()).unwrap();
    assert!(first.into_iter().chain(snapshot).eq(bodies.iter().cloned().chain(expected.borrow().clone())));
    store.commit(&[(bodies[2_499].0, Some(bodies[2_499].1.clone()))].into()).unwrap();
    drop(store);
    let store = reopen();
    assert!(read_all(&store, Table::Bodies.all()) == bodies);
    for (key, value) in expected.take() {
        assert_eq!(store.get(key).unwrap(), Some(value));
    }
}

#[test]
fn the_embedded_store_is_an_ordered_map() {
    let folder = tempfile::tempdir().unwrap();
    behaves_as_an_ordered_map(|| FjallStore::open(folder.path()).unwrap());
}

#[test]
fn the_store_in_postgresql_is_an_ordered_map() {
    let Some(database) = database() else { return };
    behaves_as_an_ordered_map(|| elect(&database));
}

fn write(store: &dyn Store, value: &'static str) -> Result<(), String> {
    let batch = Batch::from([(Table::Bodies.key(1), Some(Bytes::from(value))), (Table::Bodies.key(2), None)]);
    store.commit(&batch).map_err(|error| error.0)
}

/// Runs `meddle` in a session of its own, which lasts until that returns.
fn with_session<T>(database: &Database, meddle: impl AsyncFnOnce(&tokio_postgres::Client) -> T) -> T {
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let mut drivers = tokio::task::JoinSet::new();
        meddle(&database.connect(&mut drivers).await.unwrap()).await
    })
}

#[test]
fn a_commit_of_an_earlier_epoch_changes_nothing() {
    let Some(database) = database() else { return };
    let store = elect(&database);
    store.commit(&[1, 2].map(|id| (Table::Bodies.key(id), Some(Bytes::from("old")))).into()).unwrap();
    // The pulse is left alone, so only the commit's own check can tell.
    with_session(&database, async |session| session.batch_execute("UPDATE fence SET epoch = 9").await.unwrap());
    assert_eq!(write(&store, "new"), Err("another broker has taken over this namespace".to_owned()));
    let values: Vec<_> = read_all(&store, Table::Bodies.all()).into_iter().map(|(_, value)| value).collect();
    assert_eq!(values, ["old", "old"]);
}

#[tokio::test]
async fn a_standby_names_the_leader_and_takes_over_when_that_ends() {
    let Some(database) = database() else { return };
    let first = Candidacy::start(database.clone(), "first:1".to_owned()).unwrap().elected.await.unwrap().unwrap();
    let mut standby = Candidacy::start(database, "second:1".to_owned()).unwrap();
    let leader = standby.leader.wait_for(Option::is_some).await.unwrap().clone().unwrap();
    assert_eq!(leader.address, "first:1");
    write(&first, "kept").unwrap();
    assert!(standby.elected.try_recv().is_err());
    drop(first);
    let second = standby.elected.await.unwrap().unwrap();
    assert_eq!(second.get(Table::Bodies.key(1)).unwrap().unwrap(), "kept");
}

#[test]
fn a_leader_that_froze_in_the_middle_of_a_commit_is_replaced() {
    let Some(database) = database() else { return };
    drop(elect(&database));
    with_session(&database, async |frozen| {
        let hold = "SELECT pg_advisory_lock_shared('fence'::regclass::oid::int, 1); BEGIN; SELECT FROM fence FOR SHARE";
        frozen.batch_execute(hold).await.unwrap();
        let successor = Candidacy::start(database.clone(), "second:1".to_owned()).unwrap().elected;
        let successor = tokio::time::timeout(Duration::from_secs(60), successor).await.unwrap().unwrap().unwrap();
        assert_eq!(write(&successor, "new"), Ok(()));
        assert!(frozen.batch_execute("COMMIT").await.is_err());
    });
}

#[test]
fn records_that_were_read_ahead_follow_later_commits() {
    let Some(database) = database() else { return };
    let key = |item| Table::Entries.item(1, item);
    elect(&database).commit(&(1..=4).map(|item| (key(item), Some(Bytes::from("old")))).collect()).unwrap();
    let store = elect(&database);
    assert_eq!(store.get(key(0)).unwrap(), None);
    store.commit(&[(key(1), None), (key(2), Some(Bytes::from("new")))].into()).unwrap();
    // So that only what was read ahead can be found.
    with_session(&database, async |session| session.batch_execute("DELETE FROM records").await.unwrap());
    let found = [1, 2, 3].map(|item| store.get(key(item)).unwrap());
    assert_eq!(found, [None, Some(Bytes::from("new")), Some(Bytes::from("old"))]);
}

#[test]
fn postgresql_gets_back_the_space_of_removed_records() {
    let Some(database) = database() else { return };
    let store = elect(&database);
    for value in [Some(Bytes::from(vec![7; 1_000])), None] {
        store.commit(&(0..2_000).map(|item| (Table::Entries.item(1, item), value.clone())).collect()).unwrap();
    }
    with_session(&database, async |session| {
        let shrunk = async {
            while session.query_one("SELECT pg_relation_size('records') > 0", &[]).await.unwrap().get(0) {
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        };
        tokio::time::timeout(Duration::from_secs(120), shrunk).await.unwrap();
    });
}

#[test]
fn a_wrong_password_or_certificate_is_named_and_not_waited_for() {
    let Some(database) = database() else { return };
    let stranger = crate::TlsIdentity::issue(&["127.0.0.1".to_owned()]).unwrap().ca_pem;
    for (file, content, complaint) in [
        ("password", Some("not-the-password"), "password authentication failed"),
        ("dbname", Some("absent"), "\"absent\" does not exist"),
        ("ca.crt", Some(stranger.as_str()), "that ca.crt has signed"),
        ("ca.crt", None, "that ca.crt has signed"),
        ("host", Some("localhost\r\n"), "not valid for name"),
        ("port", Some("http"), "no port number"),
        ("username", None, "username\": it is missing"),
    ] {
        let folder = tempfile::tempdir().unwrap();
        for entry in std::fs::read_dir(&database.settings).unwrap().flatten().filter(|entry| entry.file_name() != file)
        {
            std::fs::copy(entry.path(), folder.path().join(entry.file_name())).unwrap();
        }
        content.inspect(|content| std::fs::write(folder.path().join(file), content).unwrap());
        let changed = Database { settings: folder.path().into(), ..database.clone() };
        let error =
            Candidacy::start(changed, "first:1".to_owned()).unwrap().elected.blocking_recv().unwrap().err().unwrap();
        assert!(error.0.contains(complaint) && !error.0.contains("not-the-password"), "{file}: {error}");
    }
}
