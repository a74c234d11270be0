//! One file for each command.

pub mod analyze;
pub mod bench;
pub mod compare;
pub mod completions;
pub mod dissectors;
pub mod doctor;
pub mod exec;
pub mod explain;
pub mod kernel;
pub mod load;
pub mod manual;
pub mod profiles;
pub mod report;
pub mod run;
pub mod sweep;
pub mod tune;

use std::sync::{Arc, atomic::AtomicBool};

use itertools::Itertools;
use loss_experiments::{LabError, Launcher, RunConfig};
use procfs_core::{FromRead, process::Status};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

fn launcher() -> Result<Launcher, LabError> {
    let mut arguments = vec!["node".to_owned()];
    if let Some(filter) = crate::logging::filter() {
        arguments.push(format!("--log={filter}"));
    }
    Ok(Launcher::new(std::env::current_exe()?, arguments))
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
    let status = Status::from_file("/proc/self/status");
    status.is_ok_and(|status| status.sigign & (1 << (SIGHUP - 1)) != 0)
}

/// Shows the commands that a stored run brings along, since it may be someone else's.
fn note_stored_commands<'a>(runs: impl IntoIterator<Item = &'a RunConfig>) {
    let stored = runs.into_iter().filter_map(|config| {
        let system = &config.system;
        Some((
            system.stored_in.as_ref()?,
            system.system_file.as_ref()?.to_toml(),
        ))
    });
    for (path, commands) in stored.unique() {
        crate::output::note(&format!(
            "the commands are from {}:\n{commands}",
            path.display()
        ));
    }
}

/// Says why there is a wait: Ansible is slow, and prints nothing here.
fn note_hosts<'a>(runs: impl IntoIterator<Item = &'a RunConfig>) {
    if runs.into_iter().any(|config| config.inventory.is_some()) {
        crate::output::note("checking the hosts, copying the program and measuring the links");
    }
}
