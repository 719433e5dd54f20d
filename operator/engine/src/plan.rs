//! What comes next for each claim. No I/O.

use std::collections::{HashMap, HashSet};

use busway_model::{
    Change, Claim, Difference, Entity, EntityId, EntityKind, Grant, GrantId, Name, NamespaceSettings, Principal,
    Reason, Refusal, Resource, Scope, Settings, Standing, Subject,
};

use crate::{
    NamespaceState, Observed,
    links::{Links, confirm_absence, recreated_target, without_missing_targets},
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Next {
    /// It is as claimed.
    Settled,
    Removed,
    Blocked(Refusal),
    /// Nothing can be said until the namespace answers.
    Unsure(Refusal),
    LookUp(GrantId),
    /// The answer rests on this entity being absent, and listings can skip entries.
    Confirm(EntityId),
    Apply(Change),
}

/// Plans one round. What it notes of other claims at the start can only make it wait a round longer.
pub struct Planner<'a> {
    namespace_is_bound: bool,
    going: HashSet<&'a Subject>,
    wanted: HashMap<&'a EntityId, &'a Entity>,
    /// Access is revoked before its scope is deleted: Azure can otherwise keep the role assignment.
    revocations: Vec<&'a GrantId>,
    links: Links,
    /// Declared entities that are not listed, and have not been looked up.
    unseen: Vec<&'a EntityId>,
    /// For the namespace and each topic, one of the entities in it.
    occupants: HashMap<Scope, EntityId>,
}

impl<'a> Planner<'a> {
    pub fn new(claims: &[&'a Claim], namespace_is_bound: bool, observed: &Observed) -> Self {
        let mut planner = Self {
            namespace_is_bound,
            going: HashSet::new(),
            wanted: HashMap::with_capacity(claims.len()),
            revocations: Vec::new(),
            links: Links::of(observed),
            unseen: Vec::new(),
            occupants: HashMap::new(),
        };
        for claim in claims {
            match claim {
                Claim::Provide(Resource::Entity(entity), _) => drop(planner.wanted.insert(&entity.id, entity)),
                Claim::Provide(..) => {}
                Claim::Remove { subject, .. } => {
                    planner.going.insert(subject);
                    if let (Subject::Grant(id), false) = (subject, observed.removed.contains(subject)) {
                        planner.revocations.push(id);
                    }
                }
            }
        }
        if !planner.going.is_empty() {
            planner.note_dependants(observed);
        }
        planner
    }

    fn note_dependants(&mut self, observed: &Observed) {
        let mut entities: Vec<&EntityId> = observed.entities.keys().collect();
        // A message names the first dependant. That should be one which stays, and the same one each time.
        entities.sort_by_cached_key(|id| (self.is_going(id), *id));
        for id in entities {
            self.occupants.entry(id.parent().map_or(Scope::Namespace, Scope::Entity)).or_insert_with(|| id.clone());
        }
        let going = self.going.iter().copied().filter(|subject| !observed.removed.contains(subject));
        let going = going.filter_map(|subject| if let Subject::Entity(id) = subject { Some(id) } else { None });
        self.unseen = self.wanted.keys().copied().chain(going).filter(|id| !observed.has_checked(id)).collect();
    }

    pub(crate) fn has_sources(&self, target: &EntityId) -> bool {
        !self.links.sources(target).is_empty()
    }

    fn is_going(&self, id: &EntityId) -> bool {
        self.going.contains(&Subject::Entity(id.clone()))
    }

    pub fn next(&self, claim: &Claim, observed: &Observed) -> Next {
        match (claim, &observed.namespace) {
            (Claim::Remove { subject, .. }, _)
                if matches!(subject, Subject::Grant(_)) && observed.removed.contains(subject) =>
            {
                Next::Removed
            }
            (Claim::Remove { subject: Subject::Grant(id), .. }, NamespaceState::Foreign(refusal)) => {
                let message =
                    format!("{id} cannot be revoked: {refusal}; or set spec.deletionPolicy to Retain to leave it");
                Next::Blocked(Refusal::new(refusal.reason, message))
            }
            // A role assignment can outlive its scope, and would then apply to the next namespace of that name.
            (Claim::Remove { subject: Subject::Grant(id), .. }, NamespaceState::Absent)
                if observed.roles_outlive_it && !matches!(id.principal, Principal::Key(_)) =>
            {
                Next::Apply(Change::DeleteGrant(id.clone()))
            }
            (Claim::Remove { .. }, NamespaceState::Absent | NamespaceState::Foreign(_)) => Next::Removed,
            (Claim::Remove { subject: Subject::Namespace, only_if_empty }, _) => {
                self.remove_namespace(*only_if_empty, observed)
            }
            (Claim::Provide(Resource::Namespace(wanted), standing), _) => {
                provide_namespace(wanted, *standing, self.wanted.values().copied(), observed)
            }
            (Claim::Provide(..), NamespaceState::Absent | NamespaceState::Foreign(_)) => {
                Next::Blocked(Refusal::not_ready())
            }
            (Claim::Provide(..), _) if !self.namespace_is_bound => Next::Blocked(Refusal::not_ready()),
            (_, NamespaceState::Pending(_) | NamespaceState::Incomplete(_)) => Next::Unsure(Refusal::not_ready()),
            (Claim::Remove { subject, .. }, _) if observed.removed.contains(subject) => Next::Removed,
            (Claim::Remove { subject: Subject::Grant(id), .. }, _) => Next::Apply(Change::DeleteGrant(id.clone())),
            (Claim::Remove { subject: Subject::Entity(id), only_if_empty }, _) => {
                self.remove_entity(id, *only_if_empty, observed)
            }
            (Claim::Provide(resource, Standing::Fresh), _) if is_taken(resource, observed) => {
                Next::Blocked(Refusal::taken(&resource.subject()))
            }
            (Claim::Provide(resource @ Resource::Entity(_), Standing::Kept), _) if !is_taken(resource, observed) => {
                Next::Blocked(Refusal::not_ready())
            }
            (Claim::Provide(Resource::Entity(wanted), standing), _) => {
                self.provide_entity(wanted, *standing, observed).unwrap_or_else(Next::Blocked)
            }
            (Claim::Provide(Resource::Grant(wanted), standing), _) => provide_grant(wanted, *standing, observed),
        }
    }

    fn provide_entity(&self, wanted: &Entity, standing: Standing, observed: &Observed) -> Result<Next, Refusal> {
        let Some(found) = observed.entities.get(&wanted.id) else {
            self.check_room_for(&wanted.id, observed)?;
            let obstacle = self.check_targets(wanted, None, observed)?;
            return Ok(obstacle.unwrap_or_else(|| put(wanted, wanted.settings.clone())));
        };
        let differences = wanted.differences(&found.entity);
        if !differences.is_empty() {
            wanted.check_change_from(&found.entity)?;
            if standing == Standing::New {
                return Err(adoption_refused(&wanted.id.to_string(), &busway_model::list(&differences)));
            }
            if observed.history.was_ignored(found, &differences) {
                return Err(ignored(&wanted.id, &differences));
            }
        }
        Ok(match self.check_targets(wanted, Some(&found.entity), observed)? {
            Some(obstacle) => obstacle,
            // A write that changes nothing need not renew the link. So it goes, and returns in the next round.
            None if recreated_target(found, observed).is_some() => put(wanted, wanted.settings.without_forwards()),
            None if differences.is_empty() => Next::Settled,
            None => put(wanted, wanted.settings.clone()),
        })
    }

    /// What has to come before `wanted` can have its forwarding.
    fn check_targets(
        &self,
        wanted: &Entity,
        found: Option<&Entity>,
        observed: &Observed,
    ) -> Result<Option<Next>, Refusal> {
        let is_linked =
            |target: &Name| found.is_some_and(|found| found.settings.forwards().any(|(_, old)| old == target));
        for (field, target) in wanted.settings.forwards() {
            match observed.path(target).map(|found| &found.entity.id) {
                Some(id) if self.is_going(id) && !is_linked(target) => {
                    return Err(Refusal::waiting(format!("spec.{field} names {id}, which is being deleted")));
                }
                Some(_) => {}
                // In a cycle one has to go first, and gets its forwarding in a later round.
                None if found.is_none() && self.awaits_a_target(target, observed) => {
                    return Ok(Some(put(wanted, wanted.settings.without_forwards())));
                }
                None => {
                    // A declared target is looked up for its own claim.
                    let queue = EntityId::Queue(target.clone());
                    let is_declared =
                        [queue.namesake(), Some(queue)].iter().flatten().any(|id| self.wanted.contains_key(id));
                    let inquiry = confirm_absence(target, observed).filter(|_| !is_declared);
                    return inquiry.map(Some).ok_or_else(|| Refusal::missing_target(field, target));
                }
            }
        }
        Ok(None)
    }

    fn awaits_a_target(&self, queue: &Name, observed: &Observed) -> bool {
        let is_awaited =
            |name: &Name| self.wanted.contains_key(&EntityId::Queue(name.clone())) && observed.path(name).is_none();
        let wanted = self.wanted.get(&EntityId::Queue(queue.clone()));
        wanted.is_some_and(|queue| queue.settings.forwards().any(|(_, target)| is_awaited(target)))
    }

    fn check_room_for(&self, id: &EntityId, observed: &Observed) -> Result<(), Refusal> {
        if self.going.contains(&Subject::Namespace) {
            return Err(Refusal::waiting("the ServiceBusNamespace is being deleted"));
        }
        match (id.parent(), id.namesake().filter(|namesake| observed.entities.contains_key(namesake))) {
            (Some(topic), _) if !observed.entities.contains_key(&topic) => Err(awaiting(&topic)),
            (Some(other), _) | (_, Some(other)) if self.is_going(&other) => {
                Err(Refusal::waiting(format!("{other} is being deleted")))
            }
            (_, Some(namesake)) => {
                let message =
                    format!("{namesake} exists, and queues and topics share their names: set another spec.name");
                Err(Refusal::new(Reason::NameConflict, message))
            }
            _ => Ok(()),
        }
    }

    fn remove_entity(&self, id: &EntityId, only_if_empty: bool, observed: &Observed) -> Next {
        let scope = Scope::Entity(id.clone());
        if let Some(grant) =
            self.revocations.iter().find(|grant| grant.scope.entity().is_some_and(|on| scope.covers(on)))
        {
            return revoking(grant);
        }
        let delete = Next::Apply(Change::DeleteEntity { id: id.clone(), only_if_empty });
        if !only_if_empty {
            return delete;
        }
        let Some(found) = observed.entities.get(id) else {
            // One that a listing skipped may have dependants too.
            return if self.has_sources(id) && !observed.has_checked(id) { Next::Confirm(id.clone()) } else { delete };
        };
        if let Some(subscription) = self.occupants.get(&scope) {
            return Next::Blocked(Refusal::has_children(id, subscription));
        }
        let settings = &found.entity.settings;
        if let Some(source) = self.links.sources(id).iter().min_by_key(|source| (self.is_going(source), *source)) {
            let is_spent = |id: &EntityId| {
                self.is_going(id) && observed.entities.get(id).is_none_or(|found| found.counts.is_empty())
            };
            // Forwarders that are all going would wait for each other for ever.
            if settings.forwards().next().is_some() && self.links.is_on_spent_cycle(id, is_spent) {
                return put(&found.entity, settings.without_forwards());
            }
            return Next::Blocked(Refusal::forwarded_to(id, source));
        }
        if id.kind() == EntityKind::Subscription {
            return delete;
        }
        let may_forward_here = |source: &&&EntityId| {
            self.wanted.get(**source).is_some_and(|source| source.settings.forwards().any(|(_, to)| to == id.path()))
        };
        if let Some(source) = self.unseen.iter().find(may_forward_here) {
            return Next::Confirm((*source).clone());
        }
        // Closing it to senders is a write, which a missing target would fail.
        match settings.forwards().find(|(_, target)| found.counts.is_empty() && observed.path(target).is_none()) {
            Some((_, target)) => confirm_absence(target, observed)
                .unwrap_or_else(|| put(&found.entity, without_missing_targets(settings, observed))),
            None => delete,
        }
    }

    fn remove_namespace(&self, only_if_empty: bool, observed: &Observed) -> Next {
        match &observed.namespace {
            NamespaceState::Pending(awaited) if observed.removed.contains(&Subject::Namespace) => {
                return Next::Blocked(Refusal::waiting(awaited));
            }
            NamespaceState::Ready { .. } => {
                if let Some(grant) = self.revocations.first() {
                    return revoking(grant);
                }
                if let (true, Some(entity)) = (only_if_empty, self.occupants.get(&Scope::Namespace)) {
                    return Next::Blocked(Refusal::has_children(Scope::Namespace, entity));
                }
                if let (true, Some(entity)) = (only_if_empty, self.unseen.first()) {
                    return Next::Confirm((*entity).clone());
                }
            }
            // One that never came up must still be deletable. The backend judges whether it is empty.
            _ => {}
        }
        Next::Apply(Change::DeleteNamespace { only_if_empty })
    }
}

fn provide_namespace<'a>(
    wanted: &NamespaceSettings,
    standing: Standing,
    declared: impl Iterator<Item = &'a Entity>,
    observed: &'a Observed,
) -> Next {
    let put = Next::Apply(Change::PutNamespace(*wanted));
    let (found, outdated, azure) = match &observed.namespace {
        NamespaceState::Absent | NamespaceState::Incomplete(_) => return put,
        NamespaceState::Pending(awaited) => return Next::Blocked(Refusal::waiting(awaited)),
        NamespaceState::Foreign(refusal) => return Next::Blocked(refusal.clone()),
        NamespaceState::Ready { settings, outdated, azure, .. } => (settings, *outdated, azure),
    };
    if let Some(refusal) = &azure.obstacle {
        return Next::Blocked(refusal.clone());
    }
    if wanted.is_met_by(found) && azure.differences.is_empty() {
        return if outdated { put } else { Next::Settled };
    }
    if let Err(refusal) = wanted.check_change_from(found) {
        return Next::Blocked(refusal);
    }
    if standing == Standing::New {
        let size = (!wanted.is_met_by(found)).then(|| format!("{found} to {wanted}"));
        let differences: Vec<_> = size.into_iter().chain(azure.differences.iter().map(ToString::to_string)).collect();
        return Next::Blocked(adoption_refused("the namespace", &busway_model::list(&differences)));
    }
    let entities = observed.entities.values().map(|found| &found.entity).chain(declared);
    wanted.check_tier_change(found, entities).map_or_else(Next::Blocked, |()| put)
}

fn provide_grant(wanted: &Grant, standing: Standing, observed: &Observed) -> Next {
    if let Some(scope) = wanted.id.scope.entity().filter(|scope| !observed.entities.contains_key(scope)) {
        return Next::Blocked(awaiting(scope));
    }
    let azure = observed.azure();
    if matches!(wanted.id.principal, Principal::Key(_)) && azure.is_some_and(|azure| azure.refuses_keys) {
        return Next::Blocked(Refusal::keys_disabled());
    }
    match observed.grants.get(&wanted.id) {
        Some(None) if azure.is_some_and(|azure| azure.withholds_access) => Next::Blocked(Refusal::not_ready()),
        None => Next::LookUp(wanted.id.clone()),
        Some(Some(found)) if found.meets(&wanted.roles) => Next::Settled,
        Some(found)
            if standing == Standing::Kept && found.as_ref().is_none_or(|found| found.roles == found.foreign) =>
        {
            Next::Blocked(Refusal::not_ready())
        }
        // Somebody may be using that key. An Entra principal's roles are only ever added to.
        Some(Some(found)) if standing == Standing::New && matches!(wanted.id.principal, Principal::Key(_)) => {
            let difference = format!("roles from {} to {}", found.roles, wanted.roles);
            Next::Blocked(adoption_refused(&wanted.id.to_string(), &difference))
        }
        Some(_) => Next::Apply(Change::PutGrant(wanted.clone())),
    }
}

fn is_taken(resource: &Resource, observed: &Observed) -> bool {
    match resource {
        Resource::Namespace(_) => false,
        Resource::Entity(entity) => observed.entities.contains_key(&entity.id),
        Resource::Grant(grant) => observed.grant(&grant.id).is_some_and(|found| found.roles != found.foreign),
    }
}

fn put(entity: &Entity, settings: Settings) -> Next {
    Next::Apply(Change::PutEntity(Box::new(Entity { settings, ..entity.clone() })))
}

fn ignored(id: &EntityId, differences: &[Difference]) -> Refusal {
    let fields: Vec<String> = differences
        .iter()
        .map(|Difference { field, found, wanted }| format!("{field} is {found}, not {wanted}"))
        .collect();
    let fix = "remove that from the spec, or make it agree";
    let message = format!(
        "the backend accepts the settings of {id} but does not keep them ({}): {fix}",
        busway_model::list(&fields)
    );
    Refusal::new(Reason::Unsupported, message)
}

fn awaiting(entity: &EntityId) -> Refusal {
    Refusal::waiting(format!("{entity} does not exist yet: see the status of its object"))
}

fn revoking(grant: &GrantId) -> Next {
    Next::Blocked(Refusal::waiting(format!("{grant} is being revoked first")))
}

fn adoption_refused(subject: &str, differences: &str) -> Refusal {
    let fix = "make the spec agree, or add the annotation busway.dev/adopt: overwrite";
    Refusal::new(
        Reason::AdoptionRefused,
        format!("{subject} exists already, and taking it over would change {differences}: {fix}"),
    )
}
