//! What a restore keeps, replaces and refuses. The model test shows that messages come back as they were.

use busway_model::{EntityStatus, Grant, GrantId, Principal, Reason, Refusal, Role, Scope, TimeSpan};

use super::*;
use crate::backup::{Contents, RestoreOptions, Restored};
use crate::fault;

type Backup = Vec<(Key, Bytes)>;
type Obstacle = fn(&mut Fixture);

impl Fixture {
    pub(super) fn backup(&mut self) -> Backup {
        self.sync();
        self.store.snapshot().unwrap().map(Result::unwrap).collect()
    }

    fn begin(&mut self, records: &[(Key, Bytes)], with_access: bool) -> Result<u64, Refusal> {
        let id = self.namespace.begin_restore(RestoreOptions { with_access, bytes: None })?;
        let mut rest = records;
        while !rest.is_empty() {
            rest = &rest[self.namespace.continue_restore(id, &rest[..rest.len().min(5)])?..];
            self.step_commit();
        }
        Ok(id)
    }

    pub(super) fn restore(&mut self, backup: &[(Key, Bytes)], with_access: bool) -> Result<Restored, Refusal> {
        self.begin(backup, with_access).and_then(|id| self.namespace.finish_restore(id))
    }

    fn id(&self, entity: EntityId) -> u64 {
        self.namespace.ids[&entity]
    }

    fn grant(&mut self, id: &GrantId, role: Role) {
        self.namespace.apply(Change::PutGrant(Grant::new(id.clone(), [role].into_iter().collect()))).unwrap();
    }

    /// Once all clearing up is done. The next id rises even with a restore that fails.
    fn settled_records(&mut self) -> Backup {
        self.pass(0);
        self.backup().into_iter().filter(|(key, _)| *key != Key::NEXT_ID).collect()
    }
}

fn key(scope: Scope, name: &str) -> GrantId {
    GrantId { scope, principal: Principal::Key(Name::new(name)) }
}

fn account(name: &str) -> GrantId {
    let principal = Principal::ServiceAccount { namespace: "shop".into(), name: name.into(), identity: None };
    GrantId { scope: Scope::Namespace, principal }
}

fn declared() -> Fixture {
    let mut fixture = Fixture::new();
    fixture.put(queue("q"), |settings| settings.requires_duplicate_detection = true);
    fixture.put(topic(), |_| {});
    fixture.put(subscription("a"), |settings| settings.requires_session = true);
    fixture.put(subscription("b"), |_| {});
    fixture
}

/// It has records in every table, and four messages.
fn filled() -> Fixture {
    let mut fixture = declared();
    let (q, t, a) = (fixture.id(queue("q")), fixture.id(topic()), fixture.id(subscription("a")));
    fixture.send(q, &Draft { id: Some("one".into()), ..Draft::of("plain") }).unwrap();
    fixture.send(q, &Draft { due: Some(START + 1_000_000), ..Draft::of("later") }).unwrap();
    fixture.send(t, &Draft { session: Some("s".into()), ..Draft::of("shared") }).unwrap();
    fixture.namespace.outlet(Source::new(a, Main)).unwrap().set_session_state("s", Some("state".into()));
    fixture.grant(&key(Scope::Entity(queue("q")), "app"), Role::Owner);
    fixture.grant(&account("app"), Role::Owner);
    assert!(Table::ALL.into_iter().all(|table| fixture.records_in(table) > 0));
    fixture
}

#[test]
fn a_restore_that_is_cut_off_at_any_record_shows_nothing_and_leaves_nothing() {
    let backup = filled().backup();
    let cuts: [fn(&mut Fixture, u64); 5] = [
        |fixture, _| fixture.crash(),
        |fixture, _| fixture.restart(),
        |fixture, _| fixture.pass(30_001),
        |fixture, id| fixture.namespace.abandon_restore(id, "withdrawn"),
        |fixture, _| {
            let next = fixture.begin(&[], false).unwrap();
            fixture.namespace.abandon_restore(next, "withdrawn");
        },
    ];
    for (length, cut) in (0..=backup.len()).flat_map(|length| cuts.map(|cut| (length, cut))) {
        let mut fixture = declared();
        let (q, before, seen) = (fixture.id(queue("q")), fixture.settled_records(), fixture.namespace.snapshot());
        let id = fixture.begin(&backup[..length], true).unwrap();
        assert_eq!(fixture.namespace.snapshot(), seen);
        assert_eq!(fixture.send_bytes(q, 1), Err(fault::restoring()));
        cut(&mut fixture, id);
        assert_eq!(fixture.namespace.finish_restore(id), Err(restore_is_over()));
        assert_eq!(fixture.settled_records(), before, "after {length} records");
        fixture.send_bytes(q, 1).unwrap();
    }
}

#[test]
fn a_crash_around_the_last_commit_leaves_all_or_nothing_and_no_body_behind() {
    let backup = filled().backup();
    for commits in 0..6 {
        let mut fixture = declared();
        fixture.restore(&backup, false).unwrap();
        for _ in 0..commits {
            fixture.step_commit();
            fixture.namespace.purge_orphans();
        }
        fixture.crash();
        fixture.pass(0);
        let bodies = [queue("q"), subscription("b")].map(|entity| fixture.bodies(fixture.id(entity))).concat();
        assert_eq!(bodies, if commits < 2 { &[][..] } else { &["plain", "shared"] });
        fixture.delete(topic());
        fixture.pass(0);
        assert_eq!([Table::Bodies, Table::Meta].map(|table| fixture.records_in(table)), [0, 3]);
    }
}

#[test]
fn settings_keys_and_roles_stay_as_they_are_now() {
    let (mut old, app) = (filled(), key(Scope::Entity(queue("q")), "app"));
    let revoked = [key(Scope::Namespace, "revoked"), account("app")];
    old.grant(&revoked[0], Role::Owner);
    for with_access in [false, true] {
        let mut fixture = declared();
        let former_id = fixture.put(queue("q"), |settings| settings.lock_duration = TimeSpan::seconds(7));
        fixture.grant(&app, Role::Sender);
        let fresh = fixture.namespace.observe_grant(&app);
        let restored = fixture.restore(&old.backup(), with_access).unwrap();
        assert_eq!(restored.contents, Contents { entities: 4, messages: 4 });
        assert_eq!(restored.notes.concat().contains("were left out (2)"), !with_access);
        assert_eq!(fixture.namespace.node(former_id).err(), Some(fault::restoring()));
        fixture.restart();
        assert_eq!(fixture.namespace.find(&queue("q")).unwrap().entity.settings.lock_duration, TimeSpan::seconds(7));
        assert_eq!(fixture.namespace.observe_grant(&app), fresh);
        for grant in &revoked {
            assert_eq!(
                fixture.namespace.observe_grant(grant),
                old.namespace.observe_grant(grant).filter(|_| with_access)
            );
        }
    }
}

#[test]
fn entities_of_one_side_only_are_kept_but_collect_and_forward_nothing_new() {
    let (mut old, mut fixture) = (filled(), declared());
    old.put(subscription("former"), |settings| settings.forward_to = Some(Name::new("q")));
    let deleted = old.put(queue("deleted"), |_| {});
    old.send_bytes(deleted, 50_000).unwrap();
    old.delete(queue("deleted"));
    fixture.delete(subscription("b"));
    fixture.put(subscription("new"), |_| {});
    let notes = fixture.restore(&old.backup(), false).unwrap().notes;
    assert!(notes[0].contains("as SendDisabled, since it would collect"), "{notes:?}");
    assert!(notes[1].contains("as Disabled, since it forwards"), "{notes:?}");
    for _ in 0..2 {
        fixture.send(fixture.id(topic()), &Draft::of("next")).unwrap();
        fixture.restart();
    }
    assert_eq!(fixture.bodies(fixture.id(subscription("b"))), ["shared"]);
    assert_eq!(fixture.bodies(fixture.id(subscription("new"))), ["next", "next"]);
    assert_eq!(fixture.bodies(fixture.id(queue("q"))), ["plain"]);
    let status = fixture.namespace.find(&subscription("former")).unwrap().entity.settings.entity_status;
    assert_eq!((status, fixture.namespace.nodes.len()), (Some(EntityStatus::Disabled), 6));
}

#[test]
fn during_a_restore_nothing_is_deleted_for_being_empty_and_deleting_the_namespace_ends_it() {
    let (backup, mut fixture) = (filled().backup(), declared());
    let id = fixture.begin(&backup, false).unwrap();
    let refusal = fixture.namespace.apply(Change::DeleteEntity { id: queue("q"), only_if_empty: true }).unwrap_err();
    assert_eq!(refusal.reason, Reason::Waiting);
    [queue("q"), topic()].into_iter().for_each(|entity| fixture.delete(entity));
    let mut delete = |only_if_empty| fixture.namespace.apply(Change::DeleteNamespace { only_if_empty });
    assert_eq!([true, false].map(&mut delete), [Err(refusal), Ok(())]);
    assert_eq!(fixture.namespace.finish_restore(id), Err(restore_is_over()));
    fixture.pass(0);
    assert_eq!([Table::Entries, Table::Bodies].map(|table| fixture.records_in(table)), [0, 0]);
}

#[test]
fn no_sequence_number_of_either_side_is_given_again() {
    for (received_here, expected) in [(0, 3), (5, 6)] {
        let mut fixture = declared();
        (0..received_here).for_each(|_| fixture.send_bytes(fixture.id(queue("q")), 1).unwrap());
        fixture.bodies(fixture.id(queue("q")));
        fixture.restore(&filled().backup(), false).unwrap();
        let q = fixture.id(queue("q"));
        fixture.send_bytes(q, 1).unwrap();
        assert_eq!([(); 2].map(|()| fixture.receive(q, Main).unwrap().1.sequence()), [1, expected]);
    }
}

#[test]
fn a_restore_that_would_lose_something_is_refused() {
    let backup = filled().backup();
    let obstacles: [(Obstacle, _, _); 5] = [
        (|it| it.send_bytes(it.id(queue("q")), 1).unwrap(), Reason::NotEmpty, "\"q\" holds messages"),
        (
            |it| {
                let source = Source::new(it.id(subscription("a")), Main);
                it.namespace.outlet(source).unwrap().set_session_state("s", Some("state".into()));
            },
            Reason::NotEmpty,
            "the state of a session",
        ),
        (
            |it| {
                it.delete(subscription("a"));
                it.put(subscription("a"), |_| {});
            },
            Reason::Immutable,
            "spec.requiresSession is false here, but true there",
        ),
        (
            |it| {
                it.delete(topic());
                it.put(queue("t"), |_| {});
            },
            Reason::NameConflict,
            "cannot exist beside",
        ),
        (
            |it| {
                it.delete(topic());
                it.delete(queue("q"));
                it.namespace.apply(Change::PutNamespace(NamespaceSettings::of(Tier::Basic))).unwrap();
            },
            Reason::TierLimit,
            "Basic",
        ),
    ];
    for (index, (obstruct, reason, cause)) in obstacles.into_iter().enumerate() {
        // Entities can change while a restore runs, but no message can come.
        for is_running in [false, index > 1] {
            let mut fixture = declared();
            let id = is_running.then(|| fixture.begin(&backup, false).unwrap());
            obstruct(&mut fixture);
            let seen = fixture.namespace.snapshot();
            let restored = id.map_or_else(|| fixture.begin(&backup, false), Ok);
            let refusal = restored.and_then(|id| fixture.namespace.finish_restore(id)).unwrap_err();
            assert!(refusal.reason == reason && refusal.message.contains(cause), "{refusal:?}");
            fixture.pass(0);
            assert_eq!((fixture.namespace.snapshot(), fixture.records_in(Table::Bodies)), (seen, 0));
        }
    }
}

#[test]
fn records_that_disagree_are_refused_or_do_no_harm() {
    let (backup, mut refused) = (filled().backup(), 0);
    for (index, kept_bytes) in (0..backup.len()).flat_map(|index| [None, Some(0), Some(57)].map(|kept| (index, kept))) {
        let (mut changed, mut fixture) = (backup.clone(), declared());
        let table = changed[index].0.table;
        match kept_bytes {
            Some(length) => changed[index].1.truncate(length),
            None => drop(changed.remove(index)),
        }
        let restored = fixture.restore(&changed, true);
        assert!(restored.is_err() || !matches!(table, Table::Entries | Table::Bodies) || changed == backup, "{index}");
        refused += usize::from(restored.is_err());
        fixture.restart();
        fixture.pass(2_000_000);
        [queue("q"), subscription("b")].into_iter().for_each(|entity| drop(fixture.bodies(fixture.id(entity))));
    }
    assert!(refused > backup.len(), "{refused}");
}
