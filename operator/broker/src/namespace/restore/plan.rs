//! Which of a backup's entities the namespace can take. It is decided before any message is stored.

use busway_model::{Entity, NamespaceSettings, Reason, Refusal, gaps, tier};

use super::{Restore, contradictory, count_of};
use crate::namespace::partition::base_of;
use crate::namespace::queue::Queue;
use crate::namespace::rules::Rules;
use crate::namespace::{Namespace, Node, Usage};
use crate::store::{Journal, Key, StoreError, Table, encode_numbers, or_exit};

pub(super) const LAST_PARTITION: usize = tier::PARTITIONS_PER_ENTITY as usize;

/// Has an empty queue give no sequence number below `next` in a partition.
fn number_from(queue: &mut Queue, journal: &mut Journal, partition: usize, next: u64) {
    if next > queue.next_sequence(partition) {
        let key = Table::Totals.item(queue.id, partition as u64);
        or_exit(queue.load_totals(key, &encode_numbers([0, 0, base_of(partition), next])));
        queue.save_totals(journal, partition);
    }
}

/// Has an empty entity give none of the sequence numbers that another has given.
pub(super) fn number_after(node: &mut Node, journal: &mut Journal, other: &Node) {
    for partition in 0..=LAST_PARTITION {
        number_from(&mut node.queues[0], journal, partition, other.main().next_sequence(partition));
    }
}

impl Namespace {
    /// The settings that the namespace will have.
    pub(super) fn settings_after(&self, restore: &Restore) -> Result<NamespaceSettings, Refusal> {
        let theirs = restore.settings.ok_or_else(|| contradictory(StoreError::damaged(Key::NAMESPACE)))?;
        let ours = self.settings.unwrap_or(theirs);
        if ours.check_change_from(&theirs).is_err() {
            let fix = "restore it into a namespace of that tier, with as many partitions";
            let message = format!("the backup is of a namespace with {theirs}, but this one has {ours}: {fix}");
            return Err(Refusal::new(Reason::Immutable, message));
        }
        Ok(ours)
    }

    /// Whether an entity of the backup can stand here, or else why not.
    pub(super) fn check_fit(&self, entity: &Entity, settings: &NamespaceSettings) -> Result<(), Refusal> {
        let id = &entity.id;
        let rival = id.parent().unwrap_or_else(|| id.clone()).namesake();
        if let Some(rival) = rival.filter(|rival| self.find(rival).is_some()) {
            return Err(Refusal::new(Reason::NameConflict, format!("it cannot exist beside {rival}: delete that")));
        }
        let Some(Node { entity: ours, .. }) = self.find(id) else {
            return Refusal::combine(&[entity.check_as_service(settings), gaps(entity)].concat()).map_or(Ok(()), Err);
        };
        let differences = ours.settings.differences(id.kind(), &entity.settings);
        differences.into_iter().find(|difference| difference.is_immutable()).map_or(Ok(()), |difference| {
            let (field, theirs, ours) = (difference.field, difference.found, difference.wanted);
            let fix = format!("delete it, and declare it with {theirs}");
            Err(Refusal::new(Reason::Immutable, format!("spec.{field} is {ours} here, but {theirs} there: {fix}")))
        })
    }

    /// Gives each entity that fits a new id. One that does not fit is left out, unless something would be lost.
    pub(super) fn plan_restore(&mut self, restore: &mut Restore) -> Result<(), Refusal> {
        let (settings, mut left_out) = (self.settings_after(restore)?, Vec::new());
        for (old_id, (entity, _)) in std::mem::take(&mut restore.entities.0) {
            let totals = || restore.totals.range(Table::Totals.key(old_id * 4)..Table::Totals.key(old_id * 4 + 4));
            let fit = match left_out.iter().find(|(id, _)| entity.id.parent().as_ref() == Some(id)) {
                Some((_, of_topic)) => Err(Refusal::clone(of_topic)),
                None => self.check_fit(&entity, &settings),
            };
            if let Err(refusal) = fit {
                let (id, cause) = (entity.id, &refusal.message);
                if totals().any(|(_, partition)| partition.bytes > 0 || count_of(partition) > 0) {
                    let message = format!("the backup's {id} is not empty, and does not fit here: {cause}");
                    return Err(Refusal::new(refusal.reason, message));
                }
                restore.notes.push(format!("the backup's {id} is empty, and was left out: {cause}"));
                left_out.push((id, refusal));
                continue;
            }
            let (rules, id) = (Rules::of(&entity)?, self.take_id());
            let mut node = Node::new(id, entity, rules, &Usage::default());
            for (key, partition) in totals().filter(|(key, _)| key.owner == old_id * 4) {
                number_from(&mut node.queues[0], &mut self.journal, key.item as usize, partition.next_sequence);
            }
            if let Some(ours) = self.ids.get(&node.entity.id).and_then(|id| self.nodes.get(id)) {
                number_after(&mut node, &mut self.journal, ours);
            }
            restore.nodes.insert(old_id, (id, node));
        }
        Ok(())
    }
}
