//! A subscription's rules.

use std::{
    collections::{BTreeMap, HashSet},
    fmt,
};

use serde::{Deserialize, Serialize};

use crate::{
    Difference, Name, Refusal,
    filter::{CorrelationFilter, SqlAction, SqlFilter},
    name, quoted,
};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Filter {
    Sql(String),
    Correlation(Box<CorrelationFilter>),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rule {
    pub name: Name,
    pub filter: Filter,
    /// A SQL action.
    pub action: Option<String>,
}

impl Rule {
    pub const DEFAULT_NAME: &str = "$Default";
    /// What `$Default` is stored as where it cannot be written under its own name.
    pub const DEFAULT_ALIAS: &str = "busway-default";

    /// The rule that a new subscription has.
    pub fn match_all() -> Self {
        Self { name: Name::new(Self::DEFAULT_NAME), filter: Filter::Sql("1=1".to_owned()), action: None }
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.filter {
            Filter::Sql(text) => f.write_str(&quoted(text))?,
            Filter::Correlation(_) => f.write_str("a correlation filter")?,
        }
        self.action.iter().try_for_each(|action| write!(f, " with action {}", quoted(action)))
    }
}

pub(crate) fn check(rules: &[Rule]) -> Vec<Refusal> {
    if rules.is_empty() {
        let fix = "remove the field to match all messages, or add a rule";
        return vec![Refusal::invalid(format!(
            "spec.rules is empty, so the subscription would receive nothing: {fix}"
        ))];
    }
    let mut faults = Vec::new();
    let mut names = HashSet::new();
    for (index, rule) in rules.iter().enumerate() {
        let name = rule.name.as_str();
        if !name.eq_ignore_ascii_case(Rule::DEFAULT_NAME) {
            faults.extend(name::SEGMENT.check(&format!("spec.rules[{index}].name"), name).err());
        }
        let mut refuse = |field: &str, fault: String| {
            faults.push(Refusal::invalid(format!("spec.rules[{index}].{field} {fault}")));
        };
        if name.eq_ignore_ascii_case(Rule::DEFAULT_ALIAS) {
            refuse("name", format!("{} is reserved: choose another", quoted(name)));
        }
        if !names.insert(&rule.name) {
            refuse("name", format!("{} is used twice (names ignore case): rename one", quoted(name)));
        }
        match &rule.filter {
            Filter::Sql(text) => {
                if let Err(error) = SqlFilter::parse(text) {
                    refuse("sqlFilter", format!("{} does not parse: {error}", quoted(text)));
                }
            }
            Filter::Correlation(filter) if filter.is_empty() => {
                refuse("correlationFilter", "has no condition: set at least one field or property".to_owned());
            }
            Filter::Correlation(_) => {}
        }
        if let Some(text) = &rule.action
            && let Err(error) = SqlAction::parse(text)
        {
            refuse("action", format!("{} does not parse: {error}", quoted(text)));
        }
    }
    faults
}

/// Compares two sets of rules by name, in any order.
pub(crate) fn differences(wanted: &[Rule], found: &[Rule]) -> Vec<Difference> {
    if wanted == found {
        return Vec::new();
    }
    // A backend that stores `$Default` under its alias can hold two rules of that name.
    let mut by_name: BTreeMap<&Name, (Vec<&Rule>, Vec<&Rule>)> = BTreeMap::new();
    for rule in wanted {
        by_name.entry(&rule.name).or_default().0.push(rule);
    }
    for rule in found {
        by_name.entry(&rule.name).or_default().1.push(rule);
    }
    let show = |rules: &[&Rule]| match rules {
        [] => "absent".to_owned(),
        rules => rules.iter().map(ToString::to_string).collect::<Vec<_>>().join(" and "),
    };
    by_name
        .into_iter()
        .filter(|(_, (wanted, found))| wanted != found)
        .map(|(name, (wanted, found))| {
            Difference::new(format!("rule {}", quoted(name.as_str())), show(&found), show(&wanted))
        })
        .collect()
}
