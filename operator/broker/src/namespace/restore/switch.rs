//! The one commit that makes a restore take effect.
//!
//! What the namespace says now goes before what the backup says: its settings, its entities' settings and rules, its
//! keys and its roles stay as they are. So Secrets keep working, and what has been revoked stays so.

use std::collections::BTreeSet;

use busway_model::{Change, Entity, EntityStatus, Refusal, Scope, tier};

use super::plan::number_after;
use super::{Restore, STATES, contradictory, count_of};
use crate::backup::{Contents, Restored};
use crate::namespace::details::Details;
use crate::namespace::entity_record::EntityRecord;
use crate::namespace::rules::Rules;
use crate::namespace::{Namespace, Node, Usage, put_json};
use crate::store::{StoreError, Table, or_exit};

impl Restore {
    /// How many messages have been stored, if that is what the backup's totals say.
    fn count_messages(&self) -> Result<u64, StoreError> {
        let is_taken = |queue| self.nodes.contains_key(&Node::owner_of(queue).0);
        let totals = self.totals.iter().filter(|(key, _)| is_taken(key.owner));
        let expected = totals.map(|(_, partition)| count_of(partition)).fold(0, u64::saturating_add);
        let queues = self.nodes.values().flat_map(|(_, node)| &node.queues);
        let stored = queues.flat_map(|queue| STATES.map(|state| queue.count(state))).sum();
        match (stored == expected, self.awaited_states) {
            (true, 0) => Ok(stored),
            (true, _) => Err(StoreError("the state of a session is missing".to_owned())),
            (false, _) => Err(StoreError(format!("it counts {expected} messages and has {stored}"))),
        }
    }
}

impl Namespace {
    pub fn finish_restore(&mut self, id: u64) -> Result<Restored, Refusal> {
        let mut restore = *self.take_restore(id)?;
        match self.prepare_switch(&mut restore) {
            Ok(messages) => Ok(self.switch(restore, messages)),
            Err(refusal) => {
                self.discard_restore(restore, &refusal.message);
                Err(refusal)
            }
        }
    }

    /// Entities may have come and gone since the plan. Returns the number of messages.
    fn prepare_switch(&mut self, restore: &mut Restore) -> Result<u64, Refusal> {
        self.plan_restore(restore)?;
        self.check_holds_nothing()?;
        let (settings, mut earlier) = (self.settings_after(restore)?, BTreeSet::new());
        for (_, Node { entity, .. }) in restore.nodes.values() {
            self.check_fit(entity, &settings).map_err(|refusal| {
                let message = format!("the backup's {} no longer fits here: {}", entity.id, refusal.message);
                Refusal::new(refusal.reason, message)
            })?;
            if entity.id.parent().is_some_and(|topic| !earlier.contains(&topic)) || !earlier.insert(entity.id.clone()) {
                return Err(contradictory(StoreError(format!("{} is there twice, or has no topic", entity.id))));
            }
        }
        let messages = restore.count_messages().map_err(contradictory)?;
        self.apply(Change::PutNamespace(settings)).map(|()| messages)
    }

    fn switch(&mut self, mut restore: Restore, messages: u64) -> Restored {
        let contents = Contents { entities: restore.nodes.len() as u64, messages };
        for (_, Node { entity, .. }) in restore.nodes.values_mut().filter(|(_, it)| self.find(&it.entity.id).is_none())
        {
            restore.notes.push(self.introduce(entity, restore.with_access));
        }
        let ids = restore.nodes.values().map(|(id, _)| *id);
        let (first, last, mut strays) = (ids.clone().min(), ids.max(), Vec::new());
        for (id, node) in std::mem::take(&mut restore.nodes).into_values() {
            strays.extend(self.seat(id, node));
        }
        if let Some((first, last)) = first.zip(last) {
            self.load_totals_of(first, last);
        }
        strays.into_iter().for_each(|id| self.renumber(id));
        self.restore_access(&mut restore);
        self.restores.held.extend(restore.bodies.map(|(_, ids)| ids));
        self.revision += 1;
        tracing::info!(contents.entities, contents.messages, "a backup has been restored");
        Restored { contents, notes: restore.notes }
    }

    /// For an entity that only the backup has. A subscription or a forward gives access to messages, as a role would.
    fn introduce(&self, entity: &mut Entity, with_access: bool) -> String {
        let created = format!("{} was only in the backup, and has been created", entity.id);
        let target = entity.settings.forwards().find_map(|(_, target)| self.find_path(target));
        let topic = entity.id.parent().and_then(|topic| self.find(&topic));
        let (status, cause) = match (target, topic, entity.settings.entity_status.unwrap_or_default()) {
            _ if with_access => return created,
            (Some(target), ..) => (EntityStatus::Disabled, format!("forwards to {}", target.entity.id)),
            (None, Some(topic), EntityStatus::Active) => {
                (EntityStatus::SendDisabled, format!("would collect from {}", topic.entity.id))
            }
            (None, Some(topic), EntityStatus::ReceiveDisabled) => {
                (EntityStatus::Disabled, format!("would collect from {}", topic.entity.id))
            }
            _ => return created,
        };
        entity.settings.entity_status = Some(status);
        format!("{created} as {status:?}, since it {cause}: make it Active, or delete it")
    }

    /// Serves an entity under a new id. Returns the former ids of its subscriptions.
    fn seat(&mut self, id: u64, node: Node) -> Vec<u64> {
        let Node { mut entity, mut rules, mut details, mut children, .. } = node;
        if let Some((old_id, ours)) = self.ids.get(&entity.id).and_then(|old_id| self.nodes.remove_entry(old_id)) {
            let user_metadata = ours.details.user_metadata.or(details.user_metadata);
            details = Details { user_metadata, ..ours.details };
            (entity, rules, children) = (ours.entity, ours.rules, ours.children);
            if let Some(topic) = self.parent_of(&entity.id) {
                topic.children.retain(|child| *child != old_id);
            }
            ours.record.remove(&mut self.journal, old_id);
            self.journal.remove(Table::Details.key(old_id));
            self.orphans.extend(ours.queues);
            self.restores.replaced.insert(old_id);
        }
        // The time in the backup does not count as idle.
        details.accessed_at = self.now;
        let record = EntityRecord::create(&mut self.journal, id, &entity);
        put_json(&mut self.journal, Table::Details.key(id), &details);
        self.add_node(id, entity, rules, record);
        self.nodes.entry(id).and_modify(|node| node.details = details);
        children
    }

    /// For a subscription that the backup lacks, since its id must be above its topic's.
    fn renumber(&mut self, old_id: u64) {
        let Some(entity) = self.nodes.get(&old_id).map(|node| node.entity.clone()) else { return };
        let id = self.take_id();
        let rules = Rules::of(&entity).expect("they parsed when it was stored");
        let mut node = Node::new(id, entity, rules, &Usage::default());
        number_after(&mut node, &mut self.journal, &self.nodes[&old_id]);
        self.seat(id, node);
        self.load_totals_of(id, id);
    }

    fn load_totals_of(&mut self, first: u64, last: u64) {
        or_exit(self.load_totals(Table::Totals.key(first * 4)..=*Table::Totals.of(last * 4 + 3).end()));
    }

    /// Adds the keys and roles that the namespace lacks, if that was asked for. None that it has is changed.
    fn restore_access(&mut self, restore: &mut Restore) {
        let exists = |scope: &Scope| scope.entity().is_none_or(|entity| self.find(entity).is_some());
        let Restore { keys, accounts, notes, with_access, .. } = restore;
        keys.retain(|key| exists(&key.scope) && self.keys.named(&key.scope, &key.name).is_none());
        accounts.retain(|it| exists(&it.scope) && self.accounts.roles(&it.scope, &it.account).is_none());
        if !*with_access {
            let count = keys.len() + accounts.len();
            let note = format!("keys and roles that only the backup has were left out ({count}): see --with-access");
            return notes.extend((count > 0).then_some(note));
        }
        for key in keys.drain(..) {
            if self.keys.ids_on(&key.scope).len() < tier::KEYS_PER_SCOPE {
                let id = self.take_id();
                self.put_key(id, key);
            } else {
                notes.push(format!("the key {} was left out, as {} has no room for another", key.name, key.scope));
            }
        }
        for record in accounts.drain(..) {
            self.put_account(record.scope, record.account, record.roles);
        }
    }
}
