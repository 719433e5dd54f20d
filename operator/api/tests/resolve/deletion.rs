use busway_api::Decision;
use busway_model::{Claim, Reason};

use crate::world::{AZURE, World};

/// Delete, DeleteIfEmpty or Retain, as the decision shows it.
fn policy(world: &World, object: &str) -> &'static str {
    match world.decision(object) {
        Decision::Claim(Claim::Remove { only_if_empty: true, .. }) => "DeleteIfEmpty",
        Decision::Claim(Claim::Remove { only_if_empty: false, .. }) => "Delete",
        Decision::Release => "Retain",
        other => panic!("{other:?}"),
    }
}

fn shop() -> World {
    let mut world = World::with_bus("");
    world.put("Topic/t", "").put("Subscription/s", "topicRef: {name: t}").key("r", "Topic/t", "").provision();
    world
}

#[test]
fn the_nearest_policy_decides() {
    let mut world = shop();
    assert_eq!(policy(world.delete("Subscription/s"), "Subscription/s"), "DeleteIfEmpty");
    assert_eq!(policy(world.class(&format!("azure: {{{AZURE}}}, deletionPolicy: Delete")), "Subscription/s"), "Delete");
    assert_eq!(policy(world.put("ServiceBusNamespace/bus", "deletionPolicy: Retain"), "Subscription/s"), "Retain");
    assert_eq!(policy(world.put("Topic/t", "deletionPolicy: DeleteIfEmpty"), "Subscription/s"), "DeleteIfEmpty");
    assert_eq!(
        policy(world.put("Subscription/s", "topicRef: {name: t}, deletionPolicy: Delete"), "Subscription/s"),
        "Delete"
    );
}

#[test]
fn a_misspelt_policy_does_not_let_an_inherited_delete_through() {
    let mut world = shop();
    world.put("ServiceBusNamespace/bus", "deletionPolicy: Delete").put("Topic/t", "deletionPolicy: Retian");
    assert_eq!(policy(world.delete("Subscription/s"), "Subscription/s"), "DeleteIfEmpty");
}

#[test]
fn what_was_never_provisioned_deletes_nothing() {
    assert_eq!(policy(shop().put("Queue/q", "deletionPolicy: Delete").delete("Queue/q"), "Queue/q"), "Retain");
}

#[test]
fn a_parents_delete_waits_for_a_child_that_says_otherwise() {
    let mut world = shop();
    world.put("ServiceBusNamespace/bus", "deletionPolicy: Delete").delete("ServiceBusNamespace/bus").delete("Topic/t");
    world.put("Subscription/s", "topicRef: {name: t}, deletionPolicy: DeleteIfEmpty");
    for parent in ["ServiceBusNamespace/bus", "Topic/t"] {
        world.assert_refused(parent, Reason::InUse, "Subscription shop/s has the deletion policy DeleteIfEmpty");
    }
    assert_eq!(policy(world.put("Subscription/s", "topicRef: {name: t}"), "ServiceBusNamespace/bus"), "Delete");
}

#[test]
fn access_is_revoked_even_after_its_parents_were_retained() {
    let mut world = shop();
    world.forget("ServiceBusNamespace/bus").forget("Topic/t").delete("RoleAssignment/r").delete("Subscription/s");
    assert_eq!(policy(&world, "RoleAssignment/r"), "Delete");
    assert_eq!(policy(&world, "Subscription/s"), "Retain");
}

#[test]
fn without_its_class_a_deletion_waits_and_retain_releases_it() {
    let mut world = shop();
    world.forget("ServiceBusClass/main").delete("Topic/t").assert_refused(
        "Topic/t",
        Reason::Waiting,
        "deletionPolicy to Retain",
    );
    assert_eq!(policy(world.put("Topic/t", "deletionPolicy: Retain"), "Topic/t"), "Retain");
}

#[test]
fn pausing_stops_everything_but_revocations() {
    let mut world = shop();
    world.edit("ServiceBusNamespace/bus", |bus| bus.paused = true).delete("Subscription/s").delete("RoleAssignment/r");
    for object in ["Topic/t", "Subscription/s"] {
        world.assert_refused(object, Reason::Paused, "busway.dev/reconcile-paused");
    }
    assert_eq!(policy(&world, "RoleAssignment/r"), "Delete");
}

#[test]
fn nothing_but_deleting_its_object_removes_an_entity() {
    let edits: [fn(&mut World) -> &mut World; 6] = [
        |world| world.put("Topic/t", "name: other"),
        |world| world.put("Topic/t", "busRef: 7"),
        |world| world.put("ServiceBusNamespace/bus", "tier: Basic"),
        |world| world.forget("ServiceBusClass/main"),
        |world| world.forget("ServiceBusNamespace/bus"),
        |world| world.forget("Topic/t"),
    ];
    for edit in edits {
        for (id, decision) in edit(&mut shop()).decisions() {
            let removes =
                matches!(decision, Decision::Claim(Claim::Remove { subject: busway_model::Subject::Entity(_), .. }));
            assert!(!removes && decision != Decision::Release, "{id}: {decision:?}");
        }
    }
}
