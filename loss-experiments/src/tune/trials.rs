//! Carries out the runs of a search, within its budget.

use std::{
    sync::{
        atomic::{AtomicBool, Ordering},
        mpsc::{self, RecvTimeoutError},
    },
    thread,
    time::{Duration, Instant},
};

use profiles::{Protocol, named_enum};
use tracing::debug;

use super::{
    candidate::Candidate,
    measurement::Measurement,
    problem::Problem,
    store::{Store, Trial},
};
use crate::{LabError, Launcher, numbers::round, result::RunStatus, run_plan};

const POLL_INTERVAL: Duration = Duration::from_millis(10);

named_enum! {
    /// What a search is doing.
    pub enum Stage("stage") {
        /// It measures the user's settings.
        Baseline = "baseline",
        /// It tries other transports and values.
        Searching = "searching",
        /// It takes out the changes that do not matter.
        Pruning = "pruning",
        /// It compares the best with the baseline, on fresh seeds.
        Confirming = "confirming",
    }
}

/// How far a search has come.
#[derive(Debug, Clone, Copy)]
pub enum Progress<'a> {
    /// A run begins, after so many.
    Running(Stage, usize),
    /// These settings are the best so far, with so many milliseconds.
    Best(&'a str, f64),
}

/// Why a search cannot go on.
pub(super) enum Stop {
    OutOfTime,
    Interrupted,
    Error(LabError),
}

impl From<LabError> for Stop {
    fn from(error: LabError) -> Self {
        Self::Error(error)
    }
}

pub(super) struct Trials<'a> {
    problem: &'a Problem,
    pub store: Store,
    launcher: &'a Launcher,
    interrupt: &'a AtomicBool,
    pub on_progress: &'a mut dyn FnMut(Progress<'_>),
    began: Instant,
    stage: Stage,
    /// The part of the budget that is kept for the later stages.
    reserve: Duration,
}

impl<'a> Trials<'a> {
    pub fn new(
        problem: &'a Problem,
        store: Store,
        launcher: &'a Launcher,
        interrupt: &'a AtomicBool,
        on_progress: &'a mut dyn FnMut(Progress<'_>),
    ) -> Self {
        Self {
            problem,
            store,
            launcher,
            interrupt,
            on_progress,
            began: Instant::now(),
            stage: Stage::Baseline,
            reserve: Duration::ZERO,
        }
    }

    pub fn enter(&mut self, stage: Stage, reserve: Duration) {
        self.stage = stage;
        self.reserve = reserve;
    }

    pub fn time_left(&self) -> Duration {
        self.problem.budget.saturating_sub(self.began.elapsed())
    }

    /// The mean real time of a run over `proto`, or zero before the first.
    pub fn cost(&self, proto: Protocol) -> Duration {
        let trials = self
            .store
            .trials()
            .iter()
            .filter(|it| it.candidate.proto == proto);
        let times = Vec::from_iter(trials.map(|it| it.measurement.took_s));
        let mean = times.iter().sum::<f64>() / times.len().max(1) as f64;
        Duration::try_from_secs_f64(mean)
            .unwrap_or_default()
            .min(self.problem.budget)
    }

    pub fn measure_all(
        &mut self,
        candidate: &Candidate,
        seeds: &[u64],
    ) -> Result<Vec<Measurement>, Stop> {
        seeds
            .iter()
            .map(|seed| self.measure(candidate, *seed))
            .collect()
    }

    pub fn measure(&mut self, candidate: &Candidate, seed: u64) -> Result<Measurement, Stop> {
        if let Some(known) = self.store.find(candidate, seed) {
            return Ok(known.clone());
        }
        (self.on_progress)(Progress::Running(self.stage, self.store.trials().len()));
        let start = Instant::now();
        let mut measurement = self.run(candidate, seed)?;
        measurement.took_s = round(start.elapsed().as_secs_f64());
        debug!(%candidate, seed, ms = measurement.score(self.problem.objective), "measured");
        self.store.add(Trial {
            candidate: candidate.clone(),
            seed,
            measurement: measurement.clone(),
        })?;
        Ok(measurement)
    }

    fn run(&self, candidate: &Candidate, seed: u64) -> Result<Measurement, Stop> {
        let (began, interrupt) = (self.began, self.interrupt);
        let allowed = self.problem.budget.saturating_sub(self.reserve);
        let must_stop = move || interrupt.load(Ordering::Relaxed) || began.elapsed() >= allowed;
        let why_stopped = || {
            if interrupt.load(Ordering::Relaxed) {
                Stop::Interrupted
            } else {
                Stop::OutOfTime
            }
        };
        if must_stop() {
            return Err(why_stopped());
        }
        // For the logs and the data of a system's nodes.
        let folder = tempfile::tempdir().map_err(LabError::from)?;
        let outcome = with_stop_flag(must_stop, |stop| {
            run_plan(
                self.problem.plan(candidate, seed)?,
                folder.path(),
                self.launcher,
                stop,
                |_| {},
            )
        });
        match outcome {
            _ if must_stop() => Err(why_stopped()),
            Ok(result) if result.status == RunStatus::Interrupted => Err(Stop::Interrupted),
            Ok(result) if result.status == RunStatus::Failed && self.stage == Stage::Baseline => {
                let why = result.reason.unwrap_or_default();
                Err(LabError::Failed(format!("the baseline failed: {why}")).into())
            }
            Ok(result) => Ok(Measurement::of(&result)),
            Err(error) if self.stage == Stage::Baseline => Err(error.into()),
            Err(error) => Ok(Measurement::failed(error.to_string())),
        }
    }
}

/// Gives `work` a flag that is set once `must_stop` holds.
fn with_stop_flag<T>(
    must_stop: impl Fn() -> bool + Send,
    work: impl FnOnce(&AtomicBool) -> T,
) -> T {
    let flag = &AtomicBool::new(false);
    thread::scope(|scope| {
        let (_working, ended) = mpsc::channel::<()>();
        scope.spawn(move || {
            while ended.recv_timeout(POLL_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                flag.store(must_stop(), Ordering::Relaxed);
            }
        });
        work(flag)
    })
}
