//! How edits of single rules are stored.

use busway_model::{Filter, Rule};
use proptest::test_runner::{Config, RngSeed};
use proptest::{collection::vec, prelude::*};

use super::*;

fn rule(number: usize, limit: usize) -> Rule {
    Rule::new(Name::new(&format!("r{number}")), Filter::Sql(format!("total > {limit}").as_str().into()), None)
}

fn subscribed() -> (Fixture, u64) {
    let mut fixture = Fixture::new();
    fixture.put(topic(), |_| {});
    let id = fixture.put(subscription("s"), |_| {});
    (fixture, id)
}

proptest! {
    #![proptest_config(Config { cases: 40, rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..Config::default() })]

    #[test]
    fn edited_rules_outlast_restarts_and_restores_and_go_with_their_subscription(steps in vec((0..20, 0..30_usize), 1..150)) {
        let ((mut fixture, mut id), mut expected) = (subscribed(), vec![Rule::match_all()]);
        for (step, (action, number)) in steps.into_iter().enumerate() {
            let coming = rule(number, step);
            match (action, expected.iter().position(|rule| rule.name == coming.name)) {
                (0 | 1, _) => fixture.restart(),
                (2, _) => _ = fixture.put(subscription("s"), |settings| settings.max_delivery_count += 1),
                (3, _) => {
                    let backup = fixture.backup();
                    // Its own rules go before a backup's, so the other case needs an empty namespace.
                    if number % 2 == 0 {
                        fixture = Fixture::new();
                    }
                    fixture.restore(&backup, true).unwrap();
                    id = fixture.namespace.ids[&subscription("s")];
                }
                (_, None) => {
                    fixture.namespace.add_rule(id, coming.clone()).unwrap();
                    expected.push(coming);
                }
                (4..12, Some(position)) => {
                    fixture.namespace.replace_rule(id, coming.clone()).unwrap();
                    expected[position] = coming;
                }
                (_, Some(position)) => fixture.namespace.remove_rule(id, &expected.remove(position).name).unwrap(),
            }
            let node = &fixture.namespace.nodes[&id];
            prop_assert_eq!(node.entity.rules.as_ref(), Some(&expected));
            prop_assert_eq!(node.record.bytes, to_json(&node.entity).len());
        }
        fixture.delete(topic());
        prop_assert_eq!(fixture.records_in(Table::Entities), 0);
    }
}

#[test]
fn an_edit_writes_no_more_among_many_rules_and_edits_do_not_pile_up() {
    let (mut fixture, id) = subscribed();
    let mut written = 0;
    for number in 0..1_500 {
        fixture.namespace.add_rule(id, rule(number, 0)).unwrap();
        written += fixture.namespace.journal.open_bytes();
        fixture.sync();
    }
    assert!(written / 1_500 < 1_500, "{written}");
    (0..1_500).for_each(|number| fixture.namespace.remove_rule(id, &rule(number, 0).name).unwrap());
    assert!(fixture.records_in(Table::Entities) < 8);
}

#[test]
fn a_store_that_lacks_an_edit_does_not_open() {
    let (mut fixture, id) = subscribed();
    let rules = Some((0..50).map(|number| rule(number, 0)).collect());
    let entity = Entity { rules, ..fixture.namespace.nodes[&id].entity.clone() };
    fixture.namespace.apply(Change::PutEntity(Box::new(entity))).unwrap();
    (50..52).for_each(|number| fixture.namespace.add_rule(id, rule(number, 0)).unwrap());
    fixture.sync();
    fixture.store.records.lock().remove(&Table::Entities.item(id, 1)).unwrap();
    let opened = Namespace::load(Journal::open(fixture.store).unwrap());
    assert!(matches!(opened, Err(OpenError::Other(cause)) if cause.contains("missing or damaged")));
}
