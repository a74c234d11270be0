//! `[[change]]`: what becomes of links and nodes at some time into a run.

use serde::{Deserialize, Serialize};

use super::{
    conditions::{CapacityChanges, ConditionChanges, LinkOverride, NodeOverride},
    file,
    node::Node,
};
use crate::{
    Result, Span,
    document::{Document, Entry},
};

/// Values that hold from some time on.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Change {
    /// The line of the file at which it begins.
    pub line: usize,
    /// Counted from the end of warm-up.
    pub at: Span,
    /// The senders of the links that it changes. Empty for all nodes.
    pub from: Vec<Node>,
    /// Their receivers, likewise.
    pub to: Vec<Node>,
    /// In place of those two: the links among these nodes, or all links of a single one.
    pub between: Vec<Node>,
    /// The new conditions of those links.
    #[serde(flatten)]
    pub conditions: ConditionChanges,
    /// The new capacity of each node that it names, or else of all.
    #[serde(flatten)]
    pub capacity: CapacityChanges,
}

impl Change {
    /// Reads the change that follows `earlier`.
    pub(super) fn read(
        document: &Document,
        line: usize,
        table: &[Entry],
        earlier: &[Self],
    ) -> Result<Self> {
        let mut change = Self {
            line: table.first().map_or(line, |entry| entry.line),
            ..Self::default()
        };
        let mut at = None;
        for entry in table {
            match entry.key.as_str() {
                "from" => change.from = file::nodes(document, entry)?,
                "to" => change.to = file::nodes(document, entry)?,
                "between" | "name" => change.between = file::nodes(document, entry)?,
                "at" => at = Some((entry.line, document.parse(entry)?)),
                _ => {
                    let own: &[&str] = &["at", "from", "to", "between"];
                    let known = [own, ConditionChanges::KEYS, CapacityChanges::KEYS];
                    file::set(document, entry, &known, |key, text| {
                        change.conditions.set(key, text)?;
                        change.capacity.set(key, text)
                    })?;
                }
            }
        }
        let Some((line, at)) = at else {
            let cause = r#"this change needs a time, as in at = "5s""#;
            return Err(document.error_at(change.line, cause));
        };
        change.at = at;
        if let Some(before) = earlier.last().filter(|before| before.at > at) {
            let cause = format!(
                "this change is at {at}, and the one before it, in line {}, at {}; write them in \
                 the order of time",
                before.line, before.at
            );
            return Err(document.error_at(line, cause));
        }
        match change.flaw() {
            Some(cause) => Err(document.error_at(change.line, cause)),
            None => Ok(change),
        }
    }

    fn flaw(&self) -> Option<&'static str> {
        let sets_capacity = self.capacity != CapacityChanges::default();
        if self.conditions == ConditionChanges::default() && !sets_capacity {
            Some("this change sets nothing")
        } else if self.capacity.bandwidth.is_some() && !self.to.is_empty() {
            Some("bandwidth is that of a sender's uplink, to all its peers; give it no `to`")
        } else if self.capacity.downlink.is_some() && !self.from.is_empty() {
            Some("downlink is that of a receiver, from all its peers; give it no `from`")
        } else {
            LinkOverride::flaw(&self.from, &self.to, &self.between)
        }
    }

    pub(super) fn named_nodes(&self) -> impl Iterator<Item = Node> {
        let all = self.from.iter().chain(&self.to).chain(&self.between);
        all.copied()
    }

    pub(super) fn links(&self) -> Vec<LinkOverride> {
        let link = LinkOverride {
            line: self.line,
            from: self.from.clone(),
            to: self.to.clone(),
            changes: self.conditions,
        };
        link.with_between(&self.between)
    }

    pub(super) fn nodes(&self) -> NodeOverride {
        NodeOverride {
            line: self.line,
            name: self.named_nodes().collect(),
            changes: self.capacity,
        }
    }
}
