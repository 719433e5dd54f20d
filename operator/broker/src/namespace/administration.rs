//! What the administration API reads and writes beyond a [`busway_model::Change`].

use busway_model::{Change, Credential, Entity, EntityId, EntityKind, Name, Refusal, Roles, Scope, tier};

use super::details::Details;
use super::keys::AccessKey;
use super::quotas::check_room;
use super::{Namespace, Node, from_json, put_json};
use crate::random_credential;
use crate::store::{Key, Table, or_exit};

/// No entity has the id 0.
pub(super) const NAMESPACE_DETAILS: Key = Table::Details.key(0);

/// An entity as an application describes it.
pub struct Description {
    pub entity: Entity,
    pub user_metadata: Option<String>,
    /// All of the entity's keys. `None` leaves them as they are.
    pub keys: Option<Vec<DescribedKey>>,
}

/// A value that is not given stays as it is, or is generated for a new key.
pub struct DescribedKey {
    pub name: Name,
    pub roles: Roles,
    pub primary: Option<Credential>,
    pub secondary: Option<Credential>,
}

impl Namespace {
    /// The queue or topic of this name.
    pub fn find_path(&self, path: &Name) -> Option<&Node> {
        self.find(&EntityId::Queue(path.clone())).or_else(|| self.find(&EntityId::Topic(path.clone())))
    }

    /// The ids of the queues, the topics, or one topic's subscriptions, in the order of their names from `first` on.
    pub fn siblings_from(&self, first: EntityId) -> impl Iterator<Item = u64> {
        let (kind, path) = (first.kind(), first.path().clone());
        let is_sibling =
            move |id: &EntityId| id.kind() == kind && (kind != EntityKind::Subscription || *id.path() == path);
        self.ids.range(first..).take_while(move |(id, _)| is_sibling(id)).map(|(_, id)| *id)
    }

    pub fn own_details(&self) -> Details {
        let record = or_exit(self.journal.get(NAMESPACE_DETAILS));
        record.map(|record| or_exit(from_json(NAMESPACE_DETAILS, &record))).unwrap_or_default()
    }

    pub(super) fn record_own_update(&mut self) {
        let created_at = Some(self.own_details().created_at).filter(|time| *time != 0).unwrap_or(self.now);
        let details = Details { created_at, updated_at: self.now, ..Details::default() };
        put_json(&mut self.journal, NAMESPACE_DETAILS, &details);
    }

    /// Creates or updates an entity with its metadata and keys, or changes nothing.
    pub fn put_description(&mut self, description: Description) -> Result<(), Refusal> {
        let Description { entity, user_metadata, keys } = description;
        let entity_id = entity.id.clone();
        if let Some(others) = keys.as_ref().and_then(|keys| keys.len().checked_sub(1)) {
            check_room(&entity_id, others, tier::KEYS_PER_SCOPE, "keys")?;
        }
        self.apply(Change::PutEntity(Box::new(entity)))?;
        let id = self.ids[&entity_id];
        self.nodes.entry(id).and_modify(|node| node.details.user_metadata = user_metadata);
        self.record_update(id);
        if let Some(keys) = keys {
            self.replace_keys(&Scope::Entity(entity_id), keys);
        }
        Ok(())
    }

    fn replace_keys(&mut self, scope: &Scope, keys: Vec<DescribedKey>) {
        let mut unnamed = self.keys.ids_on(scope);
        for DescribedKey { name, roles, primary, secondary } in keys {
            let (id, old_primary, old_secondary) = match self.keys.named(scope, &name) {
                Some((id, key)) => (id, key.secret.clone(), key.secondary.clone()),
                None => (self.take_id(), random_credential(), Some(random_credential())),
            };
            unnamed.retain(|other| *other != id);
            let (secret, secondary) = (primary.unwrap_or(old_primary), secondary.or(old_secondary));
            let key = AccessKey { scope: scope.clone(), name, roles: roles.reduced(), secret, secondary };
            self.put_key(id, key);
        }
        self.remove_keys(unnamed);
    }
}
