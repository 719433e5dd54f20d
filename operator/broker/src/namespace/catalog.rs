//! The admin API's changes. Each is checked in full before anything is written.

use busway_model::{
    Change, Entity, EntityId, EntityKind, Grant, GrantId, NamespaceSettings, ObservedEntity, ObservedGrant, Principal,
    Reason, Refusal, Rule, Scope, Snapshot, gaps, name, tier,
};

use super::accounts::account_of;
use super::administration::NAMESPACE_DETAILS;
use super::entity_record::EntityRecord;
use super::keys::AccessKey;
use super::quotas::{FilterCounts, check_room};
use super::routing::Routes;
use super::rules::Rules;
use super::{Namespace, Node, put_json};
use crate::access_log::{GRANTED, REVOKED};
use crate::random_credential;
use crate::store::{Key, Table};

fn refuse_any(faults: &[Refusal]) -> Result<(), Refusal> {
    Refusal::combine(faults).map_or(Ok(()), Err)
}

impl Namespace {
    pub fn snapshot(&self) -> Snapshot {
        Snapshot { namespace: self.settings, entities: self.nodes.values().map(Node::observe).collect() }
    }

    pub fn observe_entity(&self, id: &EntityId) -> Option<ObservedEntity> {
        self.find(id).map(Node::observe)
    }

    pub fn observe_grant(&self, id: &GrantId) -> Option<ObservedGrant> {
        if let Some(account) = account_of(&id.principal) {
            return self.accounts.roles(&id.scope, &account).cloned().map(ObservedGrant::of);
        }
        self.keys.find(id).map(|(_, key)| ObservedGrant {
            key: Some(key.secret.clone()),
            secondary_key: key.secondary.clone(),
            ..ObservedGrant::of(key.roles.clone())
        })
    }

    /// Without the values of keys.
    pub fn observe_grants(&self) -> Vec<(GrantId, ObservedGrant)> {
        let observe = |id| Some((ObservedGrant::of(self.observe_grant(&id)?.roles), id));
        self.keys.grants().chain(self.accounts.grants()).filter_map(observe).map(|(found, id)| (id, found)).collect()
    }

    pub fn apply(&mut self, change: Change) -> Result<(), Refusal> {
        match change {
            Change::PutNamespace(settings) => self.put_namespace(settings),
            Change::DeleteNamespace { only_if_empty } => self.delete_namespace(only_if_empty),
            Change::PutEntity(entity) => self.put_entity(*entity),
            Change::DeleteEntity { id, only_if_empty } => self.delete_entity(&id, only_if_empty),
            Change::PutGrant(grant) => self.put_grant(grant),
            Change::RenewKey { id, slot, value } => self.renew_key(&id, slot, value),
            Change::DeleteGrant(grant) => {
                match account_of(&grant.principal) {
                    Some(account) => self.remove_account(&grant.scope, &account),
                    None => self.remove_keys(self.keys.find(&grant).map(|(id, _)| id)),
                }
                Ok(())
            }
        }
    }

    pub fn find(&self, id: &EntityId) -> Option<&Node> {
        self.nodes.get(self.ids.get(id)?)
    }

    pub(super) fn require(&self, id: &EntityId) -> Result<&Node, Refusal> {
        self.find(id).ok_or_else(|| Refusal::waiting(format!("{id} does not exist: create it first")))
    }

    pub fn require_settings(&self) -> Result<NamespaceSettings, Refusal> {
        self.settings.ok_or_else(|| Refusal::waiting("the namespace does not exist: create it first"))
    }

    fn put_namespace(&mut self, mut settings: NamespaceSettings) -> Result<(), Refusal> {
        refuse_any(&settings.check())?;
        if let Some(found) = &self.settings {
            settings.check_change_from(found)?;
            settings.check_tier_change(found, self.nodes.values().map(|node| &node.entity))?;
            settings.messaging_units = settings.messaging_units.or(found.messaging_units);
            settings.disable_local_auth = settings.disable_local_auth.or(found.disable_local_auth);
        }
        if settings.refuses_keys() != self.refuses_keys() {
            let event = if settings.refuses_keys() { REVOKED } else { GRANTED };
            self.access_log.changed(event, "every key", &Scope::Namespace, "disableLocalAuth");
            self.revision += 1;
        }
        put_json(&mut self.journal, Key::NAMESPACE, &settings);
        self.throttle.follow(Some(&settings));
        if self.settings.replace(settings) != Some(settings) {
            self.record_own_update();
        }
        Ok(())
    }

    fn delete_namespace(&mut self, only_if_empty: bool) -> Result<(), Refusal> {
        if let Some(child) = self.ids.keys().next().filter(|_| only_if_empty) {
            return Err(Refusal::has_children("the namespace", child));
        }
        if only_if_empty {
            self.restores.check_may_delete_if_empty()?;
        }
        self.end_restore("the namespace has been deleted");
        while let Some(&id) = self.nodes.keys().next() {
            self.remove_node(id);
        }
        self.revoke_all_on(&Scope::Namespace);
        if self.settings.take().is_some() {
            self.journal.remove(Key::NAMESPACE);
            self.journal.remove(NAMESPACE_DETAILS);
        }
        Ok(())
    }

    fn put_entity(&mut self, mut entity: Entity) -> Result<(), Refusal> {
        let namespace = self.require_settings()?;
        let is_subscription = entity.id.kind() == EntityKind::Subscription;
        if entity.rules.is_some() && !is_subscription {
            return Err(Refusal::invalid(format!(
                "{} has rules, which only a subscription can have: remove them",
                entity.id
            )));
        }
        refuse_any(&[entity.check_as_service(&namespace), gaps(&entity)].concat())?;
        match self.find(&entity.id) {
            Some(Node { entity: found, .. }) => {
                entity.check_change_from(found)?;
                entity.id = found.id.clone();
                entity.settings.entity_status = entity.settings.entity_status.or(found.settings.entity_status);
                entity.rules = entity.rules.or_else(|| found.rules.clone());
            }
            None => {
                self.check_new(&entity, &namespace)?;
                entity.settings.entity_status.get_or_insert_default();
                entity.rules = entity.rules.or_else(|| is_subscription.then(|| vec![Rule::match_all()]));
            }
        }
        self.check_targets(&entity)?;
        let filters = |entity: &Entity| FilterCounts::of(entity.rules.iter().flatten());
        let going = self.find(&entity.id).map(|node| filters(&node.entity)).unwrap_or_default();
        self.check_filters(&entity.id, going, filters(&entity))?;
        let rules = Rules::of(&entity)?;
        let id = self.ids.get(&entity.id).copied().unwrap_or_else(|| self.take_id());
        self.reindex(id, .., Routes::remove);
        match self.nodes.get_mut(&id) {
            Some(node) => {
                self.census.remove(&node.entity);
                self.census.add(&entity);
                node.record.write(&mut self.journal, id, &entity);
                (node.entity, node.rules) = (entity, rules);
                self.revision += 1;
            }
            None => {
                let record = EntityRecord::create(&mut self.journal, id, &entity);
                self.add_node(id, entity, rules, record);
            }
        }
        self.reindex(id, .., Routes::add);
        self.record_update(id);
        Ok(())
    }

    fn delete_entity(&mut self, entity: &EntityId, only_if_empty: bool) -> Result<(), Refusal> {
        let Some(&id) = self.ids.get(entity) else { return Ok(()) };
        if only_if_empty {
            self.restores.check_may_delete_if_empty()?;
            let node = self.require(entity)?;
            if let Some(child) = node.children.iter().find_map(|child| self.nodes.get(child)) {
                return Err(Refusal::has_children(entity, &child.entity.id));
            }
            if let Some(source) = self.census.forwarder_to(entity) {
                return Err(Refusal::forwarded_to(entity, source));
            }
            if !node.counts().is_empty() {
                return Err(Refusal::not_empty(entity, &node.counts()));
            }
        }
        self.remove_node(id);
        Ok(())
    }

    fn remove_node(&mut self, id: u64) {
        self.reindex(id, .., Routes::remove);
        let Some(Node { entity, record, children, queues, .. }) = self.nodes.remove(&id) else { return };
        self.ids.remove(&entity.id);
        self.census.remove(&entity);
        if let Some(topic) = self.parent_of(&entity.id) {
            topic.children.retain(|child| *child != id);
        }
        for child in children {
            self.remove_node(child);
        }
        self.revoke_all_on(&Scope::Entity(entity.id));
        record.remove(&mut self.journal, id);
        self.journal.remove(Table::Details.key(id));
        self.orphans.extend(queues);
        self.revision += 1;
    }

    fn put_grant(&mut self, grant: Grant) -> Result<(), Refusal> {
        self.require_settings()?;
        if grant.roles.0.is_empty() {
            return Err(Refusal::invalid(format!("{} has no roles: give it at least one", grant.id)));
        }
        if let Some(entity) = grant.id.scope.entity() {
            if entity.kind() == EntityKind::Subscription && matches!(grant.id.principal, Principal::Key(_)) {
                let fix = "put the key on the topic";
                return Err(Refusal::invalid(format!(
                    "Service Bus has no keys on subscriptions, as {entity} is: {fix}"
                )));
            }
            self.require(entity)?;
        }
        if let Some(account) = account_of(&grant.id.principal) {
            self.put_account(grant.id.scope, account, grant.roles);
            return Ok(());
        }
        let Principal::Key(name) = &grant.id.principal else {
            let message = "Busway's broker has no Entra principals: use another kind, or an Azure class";
            return Err(Refusal::new(Reason::Unsupported, message));
        };
        name::SEGMENT.check("spec.principal.sharedAccessKey.keyName", name.as_str())?;
        let (id, secret, secondary) = match self.keys.find(&grant.id) {
            Some((id, key)) => (id, key.secret.clone(), key.secondary.clone()),
            None => {
                check_room(&grant.id.scope, self.keys.ids_on(&grant.id.scope).len(), tier::KEYS_PER_SCOPE, "keys")?;
                (self.take_id(), random_credential(), None)
            }
        };
        let key =
            AccessKey { name: name.clone(), scope: grant.id.scope, roles: grant.roles.reduced(), secret, secondary };
        self.put_key(id, key);
        Ok(())
    }

    fn revoke_all_on(&mut self, scope: &Scope) {
        self.remove_keys(self.keys.ids_on(scope));
        for account in self.accounts.on(scope) {
            self.remove_account(scope, &account);
        }
    }
}
