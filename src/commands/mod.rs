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
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

/// Starts nodes as copies of this program.
fn launcher() -> Result<Launcher, LabError> {
    Ok(Launcher::new(std::env::current_exe()?, ["node"]))
}

/// A flag that Ctrl-C, SIGTERM and a hang-up set, in place of ending the program.
fn interrupt() -> Result<Arc<AtomicBool>, LabError> {
    let flag = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register(signal, flag.clone())?;
    }
    if !is_under_nohup() {
        signal_hook::flag::register(SIGHUP, flag.clone())?;
    }
    Ok(flag)
}

/// Whether SIGHUP is ignored, which a handler would undo.
fn is_under_nohup() -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    let ignored = mask.and_then(|mask| u64::from_str_radix(mask.trim(), 16).ok());
    ignored.is_some_and(|signals| signals & (1 << (SIGHUP - 1)) != 0)
}

/// Ansible takes its time, and prints nothing here.
fn note_hosts<'a>(runs: impl IntoIterator<Item = &'a loss_experiments::RunConfig>) {
    if runs.into_iter().any(|config| config.inventory.is_some()) {
        crate::output::note("checking the hosts, copying the program and measuring the links");
    }
}
