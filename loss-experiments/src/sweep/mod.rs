//! Runs an experiment, and resumes it where it stopped.
//!
//! A run is finished once its folder has a `run.json`, which is written whole or not at all. That
//! is all the state there is, so it does not matter how a sweep was ended. A result whose
//! recordings did not fit on the disk is kept, until the sweep is resumed and does that run again.

mod backend;
mod manifest;
mod shard;

use std::{
    fs, io,
    path::{Path, PathBuf},
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use itertools::Itertools;
pub(crate) use manifest::Manifest;
use sha2::{Digest, Sha256};
pub use shard::Shard;
use tracing::debug;

use crate::{
    Backend, LabError, Launcher, ResultFolder, RunResult, WarningCode, Warnings,
    experiment::{Experiment, Point},
    files::{self, StoredError, file_name},
    netlab::{recording, runner::Halt, testbed},
    result::{self, RunStatus, SweepPlace},
    run::{failed_result, run_plan},
};

/// About what it takes to build a network, link the nodes and store a result.
const OVERHEAD: Duration = Duration::from_millis(200);

const MAX_FORECASTS_PER_CODE: usize = 5;

/// The step from one repeat's seed to the next. It is large, so that an axis of seeds does not overlap.
const SEED_STEP: u64 = 1_000_000;

/// An experiment whose every point has been checked, with the folder that it goes to.
#[derive(Debug)]
pub struct Sweep {
    /// The heading of the report.
    pub title: Option<String>,
    /// In the order in which each round runs them.
    pub points: Vec<Point>,
    /// The number of rounds.
    pub repeats: u32,
    /// Where the results go.
    pub folder: PathBuf,
    /// The runs of this shard that are not finished, in their order.
    pub pending: Vec<Job>,
    /// How each of the others ended.
    pub finished: Vec<RunStatus>,
    /// What the user should know before it starts.
    pub warnings: Warnings,
    shard: Shard,
    fingerprint: String,
    backends: Vec<Backend>,
}

/// One run of a sweep.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Job {
    /// Its index in [`Sweep::points`].
    pub point: usize,
    /// Counted from 1.
    pub repeat: u32,
}

/// What a sweep is doing.
#[derive(Debug, Clone, Copy)]
pub enum Step<'a> {
    /// The next pending run has been going for this long.
    Running(Job, Duration),
    /// It has ended, and is saved.
    Saved(Job, &'a RunResult),
    /// It could not begin because the machine lacks something, so it stays pending.
    Deferred(Job, &'a LabError),
}

impl Sweep {
    /// Checks every point and sees what is left to do, without writing anything. Without `out`,
    /// the folder is one under `results/` that follows from the experiment.
    pub fn plan(
        experiment: &Experiment,
        out: Option<&Path>,
        shard: Shard,
    ) -> Result<Self, LabError> {
        let points = experiment.points()?;
        let mut hash = Sha256::new_with_prefix(manifest::VERSION);
        hash.update(experiment.repeats.to_be_bytes());
        for point in &points {
            hash.update(point.identity);
        }
        let fingerprint = format!("{:x}", hash.finalize())[..16].to_owned();
        let stem = Path::new(&experiment.name).file_stem();
        let stem = stem.map_or("sweep".into(), |stem| file_name(&stem.to_string_lossy()));
        let folder = match out {
            Some(out) => out.to_owned(),
            None => format!("results/{stem}-{}", &fingerprint[..8]).into(),
        };
        let backends = match Manifest::find(&folder, &fingerprint)? {
            Some(begun) => vec![begun.backend],
            None => backend::candidates(&points)?,
        };
        let mut sweep = Self {
            title: experiment.title.clone(),
            backends,
            points,
            repeats: experiment.repeats,
            folder,
            pending: Vec::new(),
            finished: Vec::new(),
            warnings: Warnings::default(),
            shard,
            fingerprint,
        };
        let points = sweep.points.len();
        for (repeat, point) in (1..=sweep.repeats).cartesian_product(0..points) {
            if shard.has(point, points, repeat as usize - 1) {
                sweep.add_job(Job { point, repeat })?;
            }
        }
        sweep.forecast();
        Ok(sweep)
    }

    /// Checks that each inventory has enough hosts, as a run would, but without reaching any.
    pub fn check_inventories(&self) -> Result<(), LabError> {
        let configs = self.points.iter().map(|point| &point.plan.config);
        let needs = configs.filter_map(|it| Some((it.inventory.as_ref()?, it.replicas)));
        for (inventory, replicas) in needs.into_grouping_map().max().into_iter().sorted() {
            testbed::check_groups(inventory, replicas)?;
        }
        Ok(())
    }

    /// About how long `job` takes.
    pub fn estimated_time(&self, job: Job) -> Duration {
        let config = &self.points[job.point].plan.config;
        config.warmup() + config.duration.0 + OVERHEAD
    }

    /// Carries out the pending runs until `interrupt` is set. An interrupted run is not kept.
    /// If the machine lacks something for a run, that is the error, once the others are done.
    pub fn run(
        &self,
        launcher: &Launcher,
        interrupt: &AtomicBool,
        mut on_step: impl FnMut(Step<'_>),
    ) -> Result<(), LabError> {
        if self.pending.is_empty() {
            return Ok(());
        }
        let choice = backend::choose(&self.points, &self.backends, launcher, interrupt);
        let Some((backend, notes)) = Halt::unless_interrupted(choice)? else {
            return Ok(());
        };
        let manifest = Manifest {
            format: manifest::FORMAT,
            version: manifest::VERSION.to_owned(),
            title: self.title.clone(),
            fingerprint: self.fingerprint.clone(),
            runs: self.points.len() * self.repeats as usize,
            backend,
            notes,
        };
        let Manifest { backend, notes, .. } = manifest.store(&self.folder)?;
        let _lock = manifest::lock(&self.folder, self.shard)?;
        debug!(%backend, pending = self.pending.len(), "starting the sweep");
        let resumable = |error| {
            let advice = "the finished runs are kept, and the same command resumes";
            LabError::Failed(format!("{error}; {advice}"))
        };
        let mut unavailable = None;
        for &job in &self.pending {
            if interrupt.load(Ordering::Relaxed) {
                break;
            }
            let path = self.folder_of(job);
            debug!(folder = %path.display(), "starting a run");
            let claimed = ResultFolder::claim_after(&path, || clear_unfinished(&path));
            let folder = claimed.map_err(resumable)?;
            match self.run_one(job, backend, launcher, interrupt, &mut on_step) {
                Ok(result) if result.status == RunStatus::Interrupted => {}
                Ok(mut result) => {
                    for note in &notes {
                        result.warnings.add(WarningCode::BackendFallback, note);
                    }
                    folder.save(&result).map_err(resumable)?;
                    on_step(Step::Saved(job, &result));
                }
                Err(error) => {
                    on_step(Step::Deferred(job, &error));
                    unavailable.get_or_insert(error);
                }
            }
        }
        match unavailable {
            None => Ok(()),
            Some(why) => Err(LabError::Unavailable(format!(
                "{why}; the same command then does the runs that are left"
            ))),
        }
    }

    fn run_one(
        &self,
        job: Job,
        backend: Backend,
        launcher: &Launcher,
        interrupt: &AtomicBool,
        on_step: &mut impl FnMut(Step<'_>),
    ) -> Result<RunResult, LabError> {
        let plan = self.points[job.point].plan.amend(|config| {
            let network = &mut config.network;
            if network.backend == Backend::Auto {
                network.backend = backend;
            }
            // With one seed, all repeats would lose the same packets, and agree more than they should.
            if let Some(seed) = &mut network.seed {
                *seed = seed.wrapping_add(SEED_STEP * u64::from(job.repeat - 1));
            }
        })?;
        let folder = self.folder_of(job);
        let on_progress = |progress: crate::Progress| on_step(Step::Running(job, progress.elapsed));
        let mut result = match run_plan(plan.clone(), &folder, launcher, interrupt, on_progress) {
            Ok(result) => result,
            Err(error @ LabError::Unavailable(_)) => return Err(error),
            Err(error) => failed_result(plan, error.to_string()),
        };
        result.sweep = Some(SweepPlace {
            fingerprint: self.fingerprint.clone(),
            point: job.point + 1,
            repeat: job.repeat,
        });
        Ok(result)
    }

    /// Counts `job` as finished or as pending, by what its folder holds.
    fn add_job(&mut self, job: Job) -> Result<(), LabError> {
        let folder = self.folder_of(job);
        let name = folder.display();
        match RunResult::read(&folder) {
            Ok(result) if !result.warnings.has(WarningCode::RecordingFailed) => {
                debug!(folder = %name, "skipping a finished run");
                self.finished.push(result.status);
                return Ok(());
            }
            Ok(_) => self.warnings.add(
                WarningCode::RecordingFailed,
                format!("the recordings in {name} could not be written in full; it is run again"),
            ),
            Err(StoredError::Missing(_)) => {}
            Err(StoredError::Damaged(why)) => {
                let text = format!("{why}; it is run again");
                self.warnings.add(WarningCode::DamagedResult, text);
            }
            Err(newer @ StoredError::Newer(_)) => return Err(newer.into()),
        }
        self.pending.push(job);
        Ok(())
    }

    /// Adds the warnings that are known before the points run: the first few of each code.
    fn forecast(&mut self) {
        let mut all = Vec::new();
        for point in &self.points {
            let warnings = point.plan.config.forecast();
            all.extend(warnings.into_iter().map(|it| (point, it)));
        }
        for code in all.iter().map(|(_, warning)| warning.code).unique() {
            let mut of_code = all.iter().filter(|(_, warning)| warning.code == code);
            for (point, warning) in of_code.by_ref().take(MAX_FORECASTS_PER_CODE) {
                if point.label.is_empty() {
                    self.warnings.add(code, &warning.text);
                } else {
                    self.warnings.add(code, format!("at {point}: {warning}"));
                }
            }
            if let more @ 1.. = of_code.count() {
                let text = format!("and {more} more of that kind ({code})");
                self.warnings.add(code, text);
            }
        }
    }

    /// It is named by numbers alone, since the same experiment may be written another way when it is resumed.
    fn folder_of(&self, job: Job) -> PathBuf {
        let digits = self.points.len().to_string().len();
        let name = format!("point-{:0digits$}-repeat-{}", job.point + 1, job.repeat);
        self.folder.join(name)
    }
}

/// Empties the folder of a run that is to be done again. Its result is renamed, not deleted.
fn clear_unfinished(folder: &Path) -> io::Result<()> {
    let extension = match RunResult::read(folder) {
        Err(StoredError::Missing(_)) => None,
        Err(StoredError::Damaged(_)) => Some("damaged"),
        Ok(result) if result.warnings.has(WarningCode::RecordingFailed) => Some("incomplete"),
        // Another shard has finished it meanwhile.
        Ok(_) | Err(StoredError::Newer(_)) => return Ok(()),
    };
    if let Some(extension) = extension {
        let path = folder.join(result::FILE_NAME);
        fs::rename(&path, files::unused_path(&path.with_extension(extension)))?;
    }
    match fs::remove_dir_all(folder.join(result::NODES)) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
        _ => files::remove_drafts(folder),
    }
    for kind in recording::Kind::ALL {
        let _ = fs::remove_file(folder.join(kind.to_string()));
    }
    Ok(())
}
