//! Data folders and backups as released versions wrote them. `tests/data/README.md` says how to add the next.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use busway_amqp::Value;
use busway_broker::Broker;
use busway_broker::backup::Reader;

use crate::dotnet_client::DotNet;
use crate::harness::*;
use crate::rest::Rest;

fn kept(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data").join(name)
}

/// git would keep neither empty folders nor the holes in a journal.
fn tar(action: &str, archive: &Path, folder: &Path, rest: &[&str]) {
    assert!(Command::new("tar").arg(action).arg(archive).arg("-C").arg(folder).args(rest).status().unwrap().success());
}

/// From format 5 on, the sample has a rule that is stored as an edit.
fn assert_has_edited_rules(bus: &Bus, format: u64) {
    let rules = bus.entity(&subscription("t", "plain")).unwrap().entity.rules.unwrap();
    let names: Vec<_> = rules.iter().map(|rule| rule.name.as_str()).collect();
    assert_eq!(names, if format < 5 { &["$Default"][..] } else { &["$Default", "added"] });
}

async fn assert_store_opens_whole(archive: &Path, format: u64) {
    let folder = tempfile::tempdir().unwrap();
    tar("-xzf", archive, folder.path(), &["--no-same-owner"]);
    let bus = Bus { broker: Broker::start(embedded(&folder)).await.unwrap(), folder };
    let storage = embedded(&bus.folder).storage;
    let bus = bus.restart(|config| config.storage = storage).await;
    assert_mentions(&bus.http("GET /busway/v1/trust", ADMIN_TOKEN, "").1, &["audience"]);
    Rest::owner(&bus).take("filler").assert_is(200, "in the journal");
    assert_has_edited_rules(&bus, format);
    bus.assert_sample_is_whole();
    bus.broker.shutdown().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn the_data_folders_of_formats_3_to_5_open_whole() {
    if is_on_embedded_store() {
        for format in 3..=5 {
            assert_store_opens_whole(&kept(&format!("store-{format}.tar.gz")), format).await;
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_backups_of_formats_4_and_5_are_restored_whole() {
    for format in 4..=5 {
        let bus = Bus::blank(config).await;
        bus.restore(&std::fs::read(kept(&format!("backup-{format}.busway"))).unwrap(), true).unwrap();
        assert_has_edited_rules(&bus, format);
        bus.assert_sample_is_whole();
    }
}

fn add_rule(bus: &Bus) {
    let filter = Value::Map(vec![("expression".into(), "1 = 0".into())]);
    let rule = [("rule-name", "added".into()), ("rule-description", Value::Map(vec![("sql-filter".into(), filter)]))];
    let reply = DotNet::connect(bus).manage("t/Subscriptions/plain", "add-rule", &rule);
    assert_eq!(reply.property("statusCode"), Value::Int(200));
}

/// Sends and receives until the store has written a table, and then leaves one message in its journal alone.
fn spread_over_files(bus: &Bus) {
    let (rest, body) = (Rest::owner(bus), "x".repeat(250_000));
    let (tables, deadline) = (bus.folder.path().join("store/keyspaces/1/tables"), Instant::now() + PATIENCE);
    bus.put(queue("filler"), |_| {}).unwrap();
    for _ in 0..70 {
        rest.send("filler", &[], &body).assert_is(201, "");
        assert_eq!(rest.take("filler").status, 200);
    }
    while tables.read_dir().unwrap().next().is_none() {
        assert!(Instant::now() < deadline, "no table is written");
        std::thread::sleep(Duration::from_millis(20));
    }
    rest.send("filler", &[], "in the journal").assert_is(201, "");
}

#[tokio::test(flavor = "multi_thread")]
async fn what_this_version_writes_is_kept_as_a_fixture() {
    if !is_on_embedded_store() {
        return;
    }
    let (bus, scratch) = (Bus::start().await, tempfile::tempdir().unwrap());
    bus.fill_sample();
    add_rule(&bus);
    let (backup, mut reader) = (bus.back_up(), Reader::default());
    reader.check(&backup).unwrap();
    let format = reader.finish().unwrap().0.format;
    spread_over_files(&bus);
    let Bus { broker, folder } = bus;
    broker.shutdown().await;
    let archive = scratch.path().join("store.tar.gz");
    tar("-czSf", &archive, folder.path(), &["--numeric-owner", "--exclude=ballast", "."]);
    assert_store_opens_whole(&archive, format).await;

    let written = [
        (format!("store-{format}.tar.gz"), std::fs::read(archive).unwrap()),
        (format!("backup-{format}.busway"), backup),
    ];
    for (name, bytes) in written.into_iter().filter(|(name, _)| !kept(name).exists()) {
        assert!(std::env::var_os("BUSWAY_WRITE_FIXTURES").is_some(), "{name} is missing: see tests/data/README.md");
        std::fs::write(kept(&name), bytes).unwrap();
    }
}
