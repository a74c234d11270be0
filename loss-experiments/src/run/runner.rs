//! One run, from its settings to its result.

use std::{
    path::Path,
    sync::atomic::AtomicBool,
    time::{Duration, Instant},
};

use consensus_shim::Digest;

use super::{
    assemble::assemble,
    outcome::{ConsensusOutcome, Outcome, WorkloadOutcome},
};
use crate::{
    LabError, Launcher, Plan, RunConfig, RunResult,
    netlab::{self, AbortReason, Backend, Record, backend::choose_seed, uml::kernel},
    workload::{
        consensus::{ConsensusNode, deal, entropy},
        system::{SystemSpec, remove_scratch, store_remote_logs},
        traffic::TrafficSpec,
    },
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
    let record = &mut outcome.record;
    record.spec.recordings.folder = folder.to_owned();
    if record.spec.backend == Backend::Uml {
        // Before the dealer, which may take long.
        kernel::path()?;
    }
    let mut observe = |elapsed, record: &mut Record| {
        let completed = record.requests().map(|client| client.completed).sum();
        on_progress(Progress { elapsed, completed });
    };
    match &mut outcome.workload {
        WorkloadOutcome::Consensus(consensus) => {
            run_consensus(consensus, record, launcher, interrupt, &mut observe)?;
        }
        WorkloadOutcome::Traffic(plan) => {
            netlab::run(
                record,
                &TrafficSpec::all(plan),
                launcher,
                interrupt,
                &mut observe,
            )?;
        }
        WorkloadOutcome::System(plan) => {
            let nodes = SystemSpec::all(plan, &record.spec)?;
            let ended = netlab::run(record, &nodes, launcher, interrupt, &mut observe);
            remove_scratch(folder);
            match ended {
                // That a system does not come up is a finding about it.
                Err(LabError::Failed(why)) => record.abort(AbortReason::Failed(why)),
                other => other?,
            }
            store_remote_logs(record);
        }
    }
    Ok(assemble(outcome))
}

fn run_consensus(
    consensus: &mut ConsensusOutcome,
    record: &mut Record,
    launcher: &Launcher,
    interrupt: &AtomicBool,
    observe: &mut dyn FnMut(Duration, &mut Record),
) -> Result<(), LabError> {
    let entropy = if record.spec.backend == Backend::Sim {
        // The seed replays the keys too.
        Digest::of([&choose_seed(&mut record.spec)?.to_be_bytes()[..]]).0
    } else {
        entropy()?
    };
    let dealing = Instant::now();
    let Some(keys) = deal(consensus.plan.keys, entropy, interrupt) else {
        record.abort(AbortReason::Interrupted);
        return Ok(());
    };
    consensus.dealing = Some(dealing.elapsed());
    let nodes = ConsensusNode::all(&consensus.plan, keys);
    netlab::run(
        record,
        &nodes,
        launcher,
        interrupt,
        &mut |elapsed, record| {
            consensus.agreement.update(record);
            observe(elapsed, record);
        },
    )
}

pub(crate) fn failed_result(plan: Plan, cause: String) -> RunResult {
    let mut outcome = Outcome::new(plan);
    outcome.record.abort(AbortReason::Failed(cause));
    assemble(outcome)
}
