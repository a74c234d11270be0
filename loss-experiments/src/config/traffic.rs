//! `--traffic`: a pattern in place of consensus, and what it means for the other settings.

use clap::Args;
use profiles::{TrafficOverride, TrafficPattern};
use serde::{Deserialize, Serialize};

use super::dimension::{Label, NoneIfUnset, Position};
use crate::{LabError, traffic::TrafficPlan};

/// The pattern that the nodes send, if they do not run consensus.
#[derive(Debug, Clone, Default, PartialEq, Args, Serialize, Deserialize)]
#[serde(default)]
#[command(about = None, long_about = None, next_help_heading = "Traffic")]
pub struct TrafficSettings {
    /// Sends a pattern in place of consensus: leader-block, coded-broadcast, all-to-all-votes, dag,
    /// mempool, gossip, raft, or a traffic file
    #[arg(id = "traffic", long, value_name = "PROFILE")]
    #[serde(rename = "traffic")]
    #[arg(add = Position(0), add = Label::Value, add = NoneIfUnset)]
    pub name: Option<String>,
    /// Changes one value of it, such as block.size=4MB or every=1s; repeatable
    #[arg(long, value_name = "KEY=VALUE")]
    #[arg(add = Position(2), add = Label::Value)]
    pub traffic_set: Vec<TrafficOverride>,
    /// The pattern with those applied, so that a result does not depend on the user's file.
    #[arg(skip)]
    pub traffic_pattern: Option<TrafficPattern>,
}

impl TrafficSettings {
    /// Loads the pattern, if one is named, and applies the flags to it.
    pub(super) fn resolve(&mut self) -> Result<(), LabError> {
        if self.traffic_pattern.is_some() {
            return Ok(());
        }
        if let Some(name) = &mut self.name {
            let pattern = TrafficPattern::load(name)?;
            name.clone_from(&pattern.name);
            self.traffic_pattern = Some(pattern);
        }
        let changes = std::mem::take(&mut self.traffic_set);
        self.change(&changes)
    }

    /// Applies more values of `--traffic-set` to the loaded pattern.
    pub(crate) fn change(&mut self, changes: &[TrafficOverride]) -> Result<(), LabError> {
        for change in changes {
            let Some(pattern) = &mut self.traffic_pattern else {
                refuse!("--traffic-set needs --traffic");
            };
            if let Err(cause) = pattern.apply(change) {
                refuse!("--traffic-set {change}: {cause}");
            }
            self.traffic_set.push(change.clone());
        }
        Ok(())
    }

    /// The pattern among so many nodes, once it is resolved.
    pub(crate) fn plan(&self, nodes: u16) -> Result<Option<TrafficPlan>, LabError> {
        let Some(pattern) = self.traffic_pattern.clone() else {
            return Ok(None);
        };
        if nodes < 2 {
            refuse!("--traffic needs two nodes or more");
        }
        match TrafficPlan::new(pattern, nodes) {
            Ok(plan) => Ok(Some(plan)),
            Err(error) if self.traffic_set.is_empty() => Err(error.into()),
            // The line that it names may no longer hold the value.
            Err(error) => refuse!("{error} (with the changes of --traffic-set)"),
        }
    }
}
