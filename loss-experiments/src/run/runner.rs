//! One run, from its settings to its result.

use std::{
    path::Path,
    sync::atomic::AtomicBool,
    time::{Duration, Instant},
};

use consensus_shim::Digest;

use super::{assemble::assemble, outcome::Outcome};
use crate::{
    LabError, Launcher, Plan, RunConfig, RunResult,
    netlab::{self, AbortReason, Backend, Record, backend::choose_seed, uml::kernel},
    workload::consensus::{ConsensusNode, deal, entropy},
};

/// How far a run has come.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Progress {
    /// Since warm-up began.
    pub elapsed: Duration,
    /// Requests completed since warm-up ended.
    pub completed: u64,
}

/// Resolves `config`, and calls [`run_plan`].
pub fn run(
    config: RunConfig,
    folder: &Path,
    launcher: &Launcher,
    interrupt: &AtomicBool,
    on_progress: impl FnMut(Progress),
) -> Result<RunResult, LabError> {
    run_plan(config.resolve()?, folder, launcher, interrupt, on_progress)
}

/// Carries out a run, whose capture, trace and samples go to `folder`. Setting `interrupt` ends it
/// early, with what has been measured.
///
/// An error means that nothing ran. Once the nodes are up, whatever happens is a result.
pub fn run_plan(
    plan: Plan,
    folder: &Path,
    launcher: &Launcher,
    interrupt: &AtomicBool,
    mut on_progress: impl FnMut(Progress),
) -> Result<RunResult, LabError> {
    let mut outcome = Outcome::new(plan);
    let spec = &mut outcome.record.spec;
    if spec.backend == Backend::Uml {
        // Before the dealer, which may take long.
        kernel::path()?;
    }
    let entropy = if spec.backend == Backend::Sim {
        // The seed replays the keys too.
        Digest::of([&choose_seed(spec)?.to_be_bytes()[..]]).0
    } else {
        entropy()?
    };
    let dealing = Instant::now();
    let Some(keys) = deal(outcome.consensus.keys, entropy, interrupt) else {
        outcome.record.abort(AbortReason::Interrupted);
        return Ok(assemble(outcome));
    };
    outcome.dealing = Some(dealing.elapsed());

    let nodes = ConsensusNode::all(&outcome.consensus, keys);
    let mut observe = |elapsed, record: &mut Record| {
        outcome.agreement.update(record);
        let completed = record.requests().map(|client| client.completed).sum();
        on_progress(Progress { elapsed, completed });
    };
    let record = &mut outcome.record;
    record.spec.recordings.folder = folder.to_owned();
    netlab::run(record, &nodes, launcher, interrupt, &mut observe)?;
    Ok(assemble(outcome))
}

pub(crate) fn failed_result(plan: Plan, cause: String) -> RunResult {
    let mut outcome = Outcome::new(plan);
    outcome.record.abort(AbortReason::Failed(cause));
    assemble(outcome)
}
