//! `--system`: someone's own programs in place of consensus, and what that means for the other settings.

use std::path::PathBuf;

use clap::Args;
use profiles::{RtoProfile, System};
use serde::{Deserialize, Serialize};

use super::dimension::{Label, NoneIfUnset, Position};
use crate::LabError;

/// The programs that the nodes run, if they are not the lab's own.
#[derive(Debug, Clone, Default, PartialEq, Args, Serialize, Deserialize)]
#[serde(default)]
#[command(about = None, long_about = None, next_help_heading = "System")]
pub struct SystemSettings {
    /// Runs other programs in place of consensus: etcd, nats, or a system file with your commands
    #[arg(id = "system", long, value_name = "PROFILE")]
    #[serde(rename = "system")]
    #[arg(add = Position(0), add = Label::Value, add = NoneIfUnset)]
    pub name: Option<String>,
    /// Its commands, so that a result does not depend on the user's file.
    #[arg(skip)]
    pub system_file: Option<System>,
    /// The stored run that they are from, under `--from`.
    #[arg(skip)]
    #[serde(skip)]
    pub stored_in: Option<PathBuf>,
}

/// All that the nodes of a system need to know.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct SystemPlan {
    pub system: System,
    /// For the TCP of each namespace.
    pub profile: RtoProfile,
    /// Of all clients together.
    pub rate: Option<f64>,
    pub payload: usize,
}

impl SystemSettings {
    /// Loads the system, if one is named.
    pub(super) fn resolve(&mut self) -> Result<(), LabError> {
        if let (Some(name), None) = (&mut self.name, &self.system_file) {
            let system = System::load(name)?;
            name.clone_from(&system.name);
            self.system_file = Some(system);
        }
        Ok(())
    }
}
