//! One file for each command.

pub mod analyze;
pub mod bench;
pub mod completions;
pub mod dissectors;
pub mod doctor;
pub mod exec;
pub mod explain;
pub mod manual;
pub mod profiles;
pub mod report;
pub mod run;
pub mod sweep;

use std::sync::{Arc, atomic::AtomicBool};

use loss_experiments::{LabError, Launcher};
use signal_hook::consts::{SIGINT, SIGTERM};

/// Starts nodes as copies of this program.
fn launcher() -> Result<Launcher, LabError> {
    Ok(Launcher::new(std::env::current_exe()?, ["node"]))
}

/// A flag that Ctrl-C sets, in place of ending the program.
fn interrupt() -> Result<Arc<AtomicBool>, LabError> {
    let flag = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register(signal, flag.clone())?;
    }
    Ok(flag)
}

/// Ansible takes its time, and prints nothing here.
fn note_hosts<'a>(runs: impl IntoIterator<Item = &'a loss_experiments::RunConfig>) {
    if runs.into_iter().any(|config| config.inventory.is_some()) {
        crate::output::note("checking the hosts, copying the program and measuring the links");
    }
}
