//! Changes to single rules, as applications make them over HTTP and AMQP.

use std::ops::Range;

use busway_amqp::Error;
use busway_model::{Entity, Name, Rule, quoted};

use super::entity_record::RuleEdit;
use super::quotas::FilterCounts;
use super::routing::Routes;
use super::{Namespace, Node};
use crate::fault;

/// A subscription is stored, and read by the operator, with all of its rules.
const MAX_RECORD_BYTES: usize = 16 << 20;

impl Namespace {
    pub fn rules_of(&self, node: u64) -> Result<&[Rule], Error> {
        let entity = &self.node(node)?.entity;
        let refusal = || fault::not_allowed(format!("Only subscriptions have rules, and this is {}.", entity.id));
        entity.rules.as_deref().ok_or_else(refusal)
    }

    /// Where the rule is in [`Self::rules_of`].
    pub fn rule_position(&self, node: u64, name: &Name) -> Result<usize, Error> {
        let position = self.rules_of(node)?.iter().position(|rule| rule.name == *name);
        position.ok_or_else(|| fault::missing(self.describe_rule(node, name)))
    }

    pub fn add_rule(&mut self, node: u64, rule: Rule) -> Result<(), Error> {
        if self.rules_of(node)?.iter().any(|other| other.name == rule.name) {
            return Err(fault::already_exists(self.describe_rule(node, &rule.name)));
        }
        self.check_rule(node, None, &rule)?;
        let end = self.rules_of(node)?.len();
        self.splice_rules(node, end..end, Some(rule))
    }

    pub fn replace_rule(&mut self, node: u64, rule: Rule) -> Result<(), Error> {
        let position = self.rule_position(node, &rule.name)?;
        let found = &self.rules_of(node)?[position];
        self.check_rule(node, Some(found), &rule)?;
        let rule = Rule { name: found.name.clone(), ..rule };
        self.splice_rules(node, position..position + 1, Some(rule))
    }

    pub fn remove_rule(&mut self, node: u64, name: &Name) -> Result<(), Error> {
        let position = self.rule_position(node, name)?;
        self.splice_rules(node, position..position + 1, None)
    }

    fn describe_rule(&self, node: u64, name: &Name) -> String {
        let owner = self.nodes.get(&node).map(|node| format!(" of {}", node.entity.id));
        format!("rule {}{}", quoted(name.as_str()), owner.unwrap_or_default())
    }

    fn check_rule(&self, node: u64, going: Option<&Rule>, coming: &Rule) -> Result<(), Error> {
        let Node { entity: Entity { id: subscription, .. }, record, .. } = self.node(node)?;
        if record.bytes > MAX_RECORD_BYTES {
            return Err(fault::over_quota(format!("The rules of {subscription} take 16 MiB already: delete some.")));
        }
        let fits = || self.check_filters(subscription, FilterCounts::of(going), FilterCounts::of([coming]));
        coming.check().and_then(|()| fits()).map_err(fault::refused)
    }

    /// Parses, indexes and stores only the rule that comes.
    fn splice_rules(&mut self, id: u64, going: Range<usize>, coming: Option<Rule>) -> Result<(), Error> {
        let (Node { entity, rules, .. }, position) = (self.node(id)?, going.start);
        let parsed = coming.as_ref().map(|rule| rules.parse_for(position, rule, &entity.id));
        let parsed = parsed.transpose().map_err(fault::refused)?;
        let (subscription, counts_going) = (entity.id.clone(), FilterCounts::of(&self.rules_of(id)?[going.clone()]));
        self.census.exchange_filters(&subscription, counts_going, FilterCounts::of(&coming));
        let come = position..position + usize::from(coming.is_some());
        self.reindex(id, going.clone(), Routes::remove);
        let (node, journal) = self.node_mut(id)?;
        node.rules.splice(going.clone(), parsed);
        node.record.edit(journal, id, &mut node.entity, RuleEdit { going, coming });
        self.reindex(id, come, Routes::add);
        self.record_update(id);
        Ok(())
    }
}
