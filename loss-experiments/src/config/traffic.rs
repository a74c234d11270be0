//! `--traffic`: a pattern in place of consensus, and what it means for the other settings.

use clap::{ArgMatches, Args, Command, parser::ValueSource};
use profiles::{TrafficOverride, TrafficPattern};
use serde::{Deserialize, Serialize};

use super::dimension::{Label, NoneIfUnset, Position};
use crate::{LabError, traffic::TrafficPlan};

/// The headings of the flags that only consensus takes.
const CONSENSUS_HEADINGS: [&str; 3] = ["Consensus", "Signatures", "Load"];
/// Under other headings.
const CLIENT_FLAGS: [&str; 2] = ["client_proto", "impair"];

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
        let Some(name) = &mut self.name else {
            if !self.traffic_set.is_empty() {
                refuse!("--traffic-set needs --traffic");
            }
            return Ok(());
        };
        let mut pattern = TrafficPattern::load(name)?;
        for change in &self.traffic_set {
            if let Err(cause) = pattern.apply(change) {
                refuse!("--traffic-set {change}: {cause}");
            }
        }
        name.clone_from(&pattern.name);
        self.traffic_pattern = Some(pattern);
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

pub(super) fn is_for_consensus(flag: &str) -> String {
    let flag = flag.replace('_', "-");
    format!(
        "--{flag} is for consensus, which --traffic replaces; --traffic-set changes the pattern"
    )
}

/// Refuses a flag of consensus beside `--traffic`, even at its default: `--leader fixed` would
/// otherwise run with the pattern's rotating leader. `matches` are of the command `run`.
pub fn check_flags_of_traffic(run: &Command, matches: &ArgMatches) -> Result<(), String> {
    let is_given = |flag: &&str| matches.value_source(flag) == Some(ValueSource::CommandLine);
    match consensus_flags(run).find(is_given) {
        Some(flag) if is_given(&"traffic") => Err(is_for_consensus(flag)),
        _ => Ok(()),
    }
}

/// The names of the flags of `run` that mean nothing to a pattern.
pub(crate) fn consensus_flags(run: &Command) -> impl Iterator<Item = &str> {
    let flags = run.get_arguments().filter(|flag| {
        let has_heading = |heading| CONSENSUS_HEADINGS.contains(&heading);
        flag.get_help_heading().is_some_and(has_heading)
            || CLIENT_FLAGS.contains(&flag.get_id().as_str())
    });
    let names = flags.map(|flag| flag.get_id().as_str());
    names.filter(|name| *name != "replicas")
}
