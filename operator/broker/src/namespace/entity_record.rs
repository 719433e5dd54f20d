//! An entity in the store: one whole record, and then one for each later edit of a rule.
//!
//! The whole is written again once the edits outweigh it, so an edit costs the same however many rules there are.

use std::collections::BTreeMap;
use std::ops::Range;

use busway_model::{Entity, Rule};
use serde::{Deserialize, Serialize};

use super::{from_json, to_json};
use crate::store::{Journal, Key, StoreError, Table};

/// What an edit weighs beside its text, so that small ones do not pile up either.
const EDIT_BYTES: usize = 256;

/// The rules at some positions go, and one may take their place.
#[derive(Serialize, Deserialize)]
pub struct RuleEdit {
    pub going: Range<usize>,
    pub coming: Option<Rule>,
}

#[derive(Default)]
pub struct EntityRecord {
    /// About what the entity would take if it were written whole now.
    pub bytes: usize,
    edits: u64,
    edit_bytes: usize,
}

/// The entities that some records of [`Table::Entities`] make up, by id.
#[derive(Default)]
pub struct StoredEntities(pub BTreeMap<u64, (Entity, EntityRecord)>);

impl StoredEntities {
    /// Takes the records in the order of their keys.
    pub fn read(&mut self, key: Key, text: &[u8]) -> Result<(), StoreError> {
        if key.item == 0 {
            self.0.insert(key.owner, (from_json(key, text)?, EntityRecord { bytes: text.len(), ..Default::default() }));
            return Ok(());
        }
        let (edit, owner) = (from_json(key, text)?, self.0.get_mut(&key.owner));
        let owner = owner.filter(|(_, record)| key.item == record.edits + 1);
        owner
            .and_then(|(entity, record)| record.apply(entity, edit, text.len()))
            .ok_or_else(|| StoreError::damaged(key))
    }
}

impl EntityRecord {
    pub fn create(journal: &mut Journal, id: u64, entity: &Entity) -> Self {
        let text = to_json(entity);
        let record = Self { bytes: text.len(), ..Self::default() };
        journal.put(Table::Entities.key(id), text);
        record
    }

    pub fn write(&mut self, journal: &mut Journal, id: u64, entity: &Entity) {
        self.remove(journal, id);
        *self = Self::create(journal, id, entity);
    }

    pub fn remove(&self, journal: &mut Journal, id: u64) {
        (0..=self.edits).for_each(|item| journal.remove(Table::Entities.item(id, item)));
    }

    /// Makes the edit in `entity` too.
    pub fn edit(&mut self, journal: &mut Journal, id: u64, entity: &mut Entity, edit: RuleEdit) {
        let text = to_json(&edit);
        self.apply(entity, edit, text.len()).expect("the caller has looked the rules up");
        journal.put(Table::Entities.item(id, self.edits), text);
        if self.edit_bytes > self.bytes {
            self.write(journal, id, entity);
        }
    }

    /// `None` if the entity has no such rules.
    fn apply(&mut self, entity: &mut Entity, RuleEdit { going, coming }: RuleEdit, text_bytes: usize) -> Option<()> {
        let weight = |rules: &[Rule]| rules.iter().map(|rule| to_json(rule).len() + 1).sum::<usize>();
        let rules = entity.rules.as_mut()?;
        self.bytes = (self.bytes + weight(coming.as_slice())).saturating_sub(weight(rules.get(going.clone())?));
        rules.splice(going, coming);
        self.edits += 1;
        self.edit_bytes += text_bytes + EDIT_BYTES;
        Some(())
    }
}
