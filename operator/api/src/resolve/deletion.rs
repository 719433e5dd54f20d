//! What deleting an object does.

use busway_model::{Claim, EntityId, Reason, Refusal, Scope, Subject};

use super::{Decision, Resolver};
use crate::{Binding, Kind, Object, Place, spec::DeletionPolicy};

impl Resolver<'_> {
    pub(super) fn deletion(&self, object: &Object) -> Decision {
        let Some(binding) = &object.binding else { return Decision::Release };
        let policy = self.deletion_policy(object);
        // Kubernetes is taking the broker with its namespace, so there is nobody left to ask.
        let broker_is_going = self.family.terminating && binding.home.place == Place::InCluster;
        if policy == DeletionPolicy::Retain || broker_is_going {
            return Decision::Release;
        }
        match &self.placement {
            Ok(placement) if placement.home == binding.home => {}
            // Its namespace was retained, and the object of that name now stands for another.
            Ok(_) if self.bus.is_some() => return Decision::Release,
            Ok(_) => return Decision::refused(Reason::Waiting, "other deletions come first".to_owned()),
            Err(_) if self.family.terminating => return Decision::Release,
            Err(refusal) => {
                let message =
                    format!("{refusal}; or set spec.deletionPolicy to Retain to leave {} as it is", binding.subject);
                return Decision::Refused(vec![Refusal::new(refusal.reason, message)]);
            }
        }
        if policy == DeletionPolicy::Delete
            && let Some((child, childs_policy)) = self.dissenting_child(object, binding)
        {
            let fix = "delete it first, or change one of the two policies";
            return Decision::refused(
                Reason::InUse,
                format!("{} has the deletion policy {childs_policy:?}: {fix}", child.id),
            );
        }
        Decision::Claim(Claim::Remove {
            subject: binding.subject.clone(),
            only_if_empty: policy != DeletionPolicy::Delete,
        })
    }

    fn deletion_policy(&self, object: &Object) -> DeletionPolicy {
        if let Some(policy) = object.own_deletion_policy() {
            return policy;
        }
        match object.id.kind {
            Kind::RoleAssignment => DeletionPolicy::Delete,
            // The field that could not be read may have been this one.
            _ if !object.faults.is_empty() => DeletionPolicy::DeleteIfEmpty,
            Kind::ServiceBusClass | Kind::ServiceBusNamespace => {
                self.placement.as_ref().ok().and_then(|placement| placement.spec.deletion_policy).unwrap_or_default()
            }
            // A parent goes before its children only by Retain, or by taking them with it.
            _ => self.parent(object).map_or(DeletionPolicy::Retain, |parent| self.deletion_policy(parent)),
        }
    }

    /// An entity that deleting `parent` would take with it, against its own policy.
    fn dissenting_child(&self, parent: &Object, binding: &Binding) -> Option<(&Object, DeletionPolicy)> {
        let scope = match &binding.subject {
            Subject::Namespace => Scope::Namespace,
            Subject::Entity(topic @ EntityId::Topic(_)) => Scope::Entity(topic.clone()),
            _ => return None,
        };
        let is_inside = |member: &Object| matches!(&member.binding, Some(Binding { subject: Subject::Entity(id), .. }) if scope.covers(id));
        let children = self.family.members.iter().filter(|member| member.id != parent.id && is_inside(member));
        children
            .map(|child| (child.as_ref(), self.deletion_policy(child)))
            .find(|(_, policy)| *policy != DeletionPolicy::Delete)
    }
}
