//! Whether an inventory has enough hosts in its groups.

use std::path::Path;

use serde_json::json;

use super::ansible;
use crate::LabError;

const PLAYBOOK: &str = include_str!("../../playbooks/groups.yml");

/// The hosts of `replicas`, and those of `clients`.
pub(super) type Groups = [Vec<String>; 2];

/// Checks that `inventory` can seat so many replicas, without reaching any host.
pub(crate) fn check_groups(inventory: &Path, replicas: u16) -> Result<(), LabError> {
    let mut reports: Vec<Groups> = ansible::play(PLAYBOOK, inventory, &json!({}))?;
    require(inventory, &reports.pop().unwrap_or_default(), replicas)
}

pub(super) fn require(inventory: &Path, groups: &Groups, replicas: u16) -> Result<(), LabError> {
    for (group, names, needed) in [
        ("replicas", &groups[0], replicas),
        ("clients", &groups[1], 1),
    ] {
        if names.len() < needed.into() {
            return Err(LabError::BadInput(format!(
                "the group {group} of {} needs {needed} or more hosts, and has {}: [{}]",
                inventory.display(),
                names.len(),
                names.join(", ")
            )));
        }
    }
    Ok(())
}
