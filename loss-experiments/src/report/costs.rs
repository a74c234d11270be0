//! Separates simulations whose table of costs had the same name and different contents.
//!
//! A result stores only the costs of its own scheme and size. Two runs are of one edition unless
//! they have different costs for the same operation.

use std::collections::BTreeMap;

use serde_json::json;

use super::{
    key::{Key, VERSION},
    settings::Settings,
};
use crate::{CpuCosts, RunConfig};

/// The costs seen so far, by the scheme and size that they are for.
type Edition = BTreeMap<String, CpuCosts>;

#[derive(Default)]
pub(super) struct CostTables {
    /// By the table's name, and the lab's version.
    editions: BTreeMap<Settings, Vec<Edition>>,
    /// What sets each later edition apart.
    pub warnings: Vec<String>,
}

fn table_of(settings: &Settings) -> Settings {
    let keys = ["backend", "costs", VERSION].map(Key::new);
    settings
        .only(&keys)
        .with_normalized_paths()
        .in_virtual_time()
}

impl CostTables {
    /// The edition that a simulation used, counted from 1.
    pub fn edition_of(&mut self, settings: &Settings, config: &RunConfig) -> Option<usize> {
        let charges = config.charges?;
        let subject = CpuCosts::subject(&config.key_plan());
        let conflict = |edition: &Edition| match edition.get(&subject) {
            Some(known) => difference(known, &charges),
            None => difference(&edition.values().next()?.of_node(), &charges.of_node()),
        };
        let editions = self.editions.entry(table_of(settings)).or_default();
        let fitting = editions.iter().position(|it| conflict(it).is_none());
        let index = fitting.unwrap_or(editions.len());
        if fitting.is_none() {
            if let Some(difference) = editions.first().and_then(conflict) {
                let name = match &config.costs {
                    Some(path) => path.display().to_string(),
                    None => "the built-in table of costs".to_owned(),
                };
                self.warnings.push(format!(
                    "{name} changed between runs, so they are kept apart as costs-edition 1 and {}: \
                     {difference}",
                    index + 1
                ));
            }
            editions.push(Edition::new());
        }
        editions[index].insert(subject, charges);
        Some(index + 1)
    }

    pub fn has_changed(&self, settings: &Settings) -> bool {
        let editions = self.editions.get(&table_of(settings));
        editions.is_some_and(|all| all.len() > 1)
    }
}

fn difference(one: &CpuCosts, other: &CpuCosts) -> Option<String> {
    if one == other {
        return None;
    }
    let one = json!(one);
    let other = json!(other);
    let mut fields = one.as_object()?.iter();
    let (name, value) = fields.find(|(name, value)| **value != other[name])?;
    Some(format!("{name} is {value} and {}", other[name]))
}
