//! Runs an experiment, and takes it up again where it was left.
//!
//! A run is finished once its folder has a `run.json`, which is written whole or not at all. That
//! is all the state there is, so it does not matter how a sweep was ended. A result whose
//! recordings did not fit on the disk is kept, until the sweep is resumed and does that run again.

mod backend;
pub(crate) mod manifest;
mod shard;

use std::{
    collections::BTreeMap,
    fs, io,
    path::{Path, PathBuf},
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use manifest::Manifest;
use sha2::{Digest, Sha256};
pub use shard::Shard;

use crate::{
    Backend, LabError, Launcher, ResultFolder, RunResult, WarningCode, Warnings,
    experiment::{Experiment, Point},
    files::{self, StoredError, file_name},
    lab::Halt,
    recording, report,
    result::{self, RunStatus, SweepPlace},
    run::record::{Cut, Record},
    testbed,
};

/// About what it takes to build a network, link the nodes and store a result.
const OVERHEAD: Duration = Duration::from_millis(200);

/// How many points are named for one kind of warning.
const FORECASTS_OF_A_KIND: usize = 5;

/// From one repeat's seed to the next: far enough not to meet another of an axis of seeds.
const SEED_STEP: u64 = 1_000_000;

/// An experiment whose every point has been checked, with the folder that it goes to.
#[derive(Debug)]
#[non_exhaustive]
pub struct Sweep {
    /// For the report.
    pub title: Option<String>,
    /// In the order of a round.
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
#[non_exhaustive]
pub struct Job {
    /// Its place in [`Sweep::points`].
    pub point: usize,
    /// Counted from 1.
    pub repeat: u32,
}

/// What a sweep is doing.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub enum Step<'a> {
    /// The next pending run has gone on for so long.
    Running(Job, Duration),
    /// It has ended, and is saved.
    Saved(Job, &'a RunResult),
    /// It could not begin, for want of something, and is left to do.
    Left(Job, &'a LabError),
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
        let start = Sha256::new_with_prefix(manifest::VERSION)
            .chain_update(experiment.repeats.to_be_bytes());
        let hash = points
            .iter()
            .fold(start, |hash, point| hash.chain_update(point.identity));
        let fingerprint = format!("{:x}", hash.finalize())[..16].to_owned();
        let stem = Path::new(&experiment.name)
            .file_stem()
            .map(|stem| stem.to_string_lossy());
        let name = format!(
            "{}-{}",
            file_name(&stem.unwrap_or("sweep".into())),
            &fingerprint[..8]
        );
        let folder = out.map_or_else(|| Path::new("results").join(name), Path::to_owned);
        let begun = Manifest::find(&folder, &fingerprint)?;
        report::check_folder(&folder)?;
        let mut sweep = Self {
            title: experiment.title.clone(),
            backends: begun
                .map_or_else(|| backend::candidates(&points), |it| Ok(vec![it.backend]))?,
            points,
            repeats: experiment.repeats,
            folder,
            pending: Vec::new(),
            finished: Vec::new(),
            warnings: Warnings::default(),
            shard,
            fingerprint,
        };
        sweep.take_stock()?;
        sweep.forecast();
        Ok(sweep)
    }

    /// Checks that each inventory has enough hosts, as a run would, but without reaching any.
    pub fn check_inventories(&self) -> Result<(), LabError> {
        let mut needs = BTreeMap::new();
        for Point { config, .. } in &self.points {
            if let Some(inventory) = &config.inventory {
                let most = needs.entry(inventory).or_insert(0);
                *most = config.replicas.max(*most);
            }
        }
        for (inventory, replicas) in needs {
            testbed::check_groups(inventory, replicas)?;
        }
        Ok(())
    }

    /// About how long `job` takes.
    pub fn time_for(&self, job: Job) -> Duration {
        let config = &self.points[job.point].config;
        config.warmup() + config.duration.0 + OVERHEAD
    }

    /// Carries out the pending runs until `interrupt` is set. One that is cut short is not kept.
    /// Nor is one for which the machine lacks something: that is the error, once the others are done.
    pub fn run(
        &self,
        launcher: &Launcher,
        interrupt: &AtomicBool,
        mut on_step: impl FnMut(Step<'_>),
    ) -> Result<(), LabError> {
        if self.pending.is_empty() {
            return Ok(());
        }
        let choice = match backend::choose(&self.points, &self.backends, launcher, interrupt) {
            Ok(choice) => choice,
            Err(Halt::Interrupted) => return Ok(()),
            Err(Halt::Error(error)) => return Err(error),
        };
        let runs = self.points.len() * self.repeats as usize;
        let manifest = Manifest::new(self.title.clone(), self.fingerprint.clone(), runs, choice);
        let Manifest { backend, notes, .. } = manifest.establish(&self.folder)?;
        let _lock = manifest::lock(&self.folder, self.shard)?;
        let stop = |error| {
            LabError::Failed(format!(
                "{error}; the finished runs are kept, and the same command resumes"
            ))
        };
        let mut lack = Ok(());
        for &job in self
            .pending
            .iter()
            .take_while(|_| !interrupt.load(Ordering::Relaxed))
        {
            let folder = self.claim(job).map_err(stop)?;
            match self.run_one(job, backend, launcher, interrupt, &mut on_step) {
                Ok(result) if result.status == RunStatus::Interrupted => {}
                Ok(mut result) => {
                    for note in &notes {
                        result.warnings.add(WarningCode::BackendFallback, note);
                    }
                    folder.save(&result).map_err(stop)?;
                    on_step(Step::Saved(job, &result));
                }
                Err(error) => {
                    on_step(Step::Left(job, &error));
                    lack = lack.and(Err(error));
                }
            }
        }
        lack.map_err(|why| {
            LabError::Unavailable(format!(
                "{why}; the same command then does the runs that are left"
            ))
        })
    }

    fn run_one(
        &self,
        job: Job,
        backend: Backend,
        launcher: &Launcher,
        interrupt: &AtomicBool,
        on_step: &mut impl FnMut(Step<'_>),
    ) -> Result<RunResult, LabError> {
        let mut config = self.points[job.point].config.clone();
        let network = &mut config.network;
        if network.backend == Backend::Auto {
            network.backend = backend;
        }
        // With one seed, all repeats would lose the same packets, and agree more than they should.
        network.seed = network
            .seed
            .map(|seed| seed.wrapping_add(SEED_STEP * u64::from(job.repeat - 1)));
        let tell = |progress: crate::Progress| on_step(Step::Running(job, progress.elapsed));
        let mut result = crate::run(
            config.clone(),
            &self.folder_of(job),
            launcher,
            interrupt,
            tell,
        )
        .or_else(|error| match error {
            LabError::Unavailable(_) => Err(error),
            other => {
                let mut record = Record::new(config);
                record.cut = Some(Cut::Failed(other.to_string()));
                Ok(RunResult::from_record(record))
            }
        })?;
        let fingerprint = self.fingerprint.clone();
        result.sweep = Some(SweepPlace {
            fingerprint,
            point: job.point + 1,
            repeat: job.repeat,
        });
        Ok(result)
    }

    /// Sorts this shard's runs, in rounds of one for each point, into finished and pending.
    fn take_stock(&mut self) -> Result<(), LabError> {
        let (points, shard) = (self.points.len(), self.shard);
        let all = (1..=self.repeats)
            .flat_map(|repeat| (0..points).map(move |point| Job { point, repeat }));
        for job in all.filter(|job| shard.has(job.point, points, job.repeat as usize - 1)) {
            match RunResult::read(&self.folder_of(job)) {
                Ok(result) if result.warnings.has(WarningCode::RecordingFailed) => {
                    self.warnings.add(
                        WarningCode::RecordingFailed,
                        format!(
                            "the recordings in {} could not be written in full; it is run again",
                            self.folder_of(job).display()
                        ),
                    );
                    self.pending.push(job);
                }
                Ok(result) => self.finished.push(result.status),
                Err(StoredError::Missing(_)) => self.pending.push(job),
                Err(error @ StoredError::Damaged(_)) => {
                    self.warnings.add(
                        WarningCode::DamagedResult,
                        format!("{error}; it is run again"),
                    );
                    self.pending.push(job);
                }
                Err(error @ StoredError::Newer(_)) => return Err(error.into()),
            }
        }
        Ok(())
    }

    /// Adds what is known of the points before they run: for each kind of warning, the first few.
    fn forecast(&mut self) {
        let mut kinds: Vec<(WarningCode, Vec<String>)> = Vec::new();
        for point in &self.points {
            for warning in point.config.forecast() {
                let text = if point.label.is_empty() {
                    warning.text
                } else {
                    format!("at {point}: {warning}")
                };
                match kinds.iter_mut().find(|(code, _)| *code == warning.code) {
                    Some((_, texts)) => texts.push(text),
                    None => kinds.push((warning.code, vec![text])),
                }
            }
        }
        for (code, texts) in kinds {
            let more = texts.len().saturating_sub(FORECASTS_OF_A_KIND);
            for text in texts.into_iter().take(FORECASTS_OF_A_KIND) {
                self.warnings.add(code, text);
            }
            if more > 0 {
                self.warnings
                    .add(code, format!("and {more} more of that kind ({code})"));
            }
        }
    }

    fn claim(&self, job: Job) -> Result<ResultFolder, LabError> {
        let folder = self.folder_of(job);
        ResultFolder::claim_after(&folder, || clear_unfinished(&folder))
    }

    /// By numbers alone, since the same experiment may be written another way when it is resumed.
    fn folder_of(&self, job: Job) -> PathBuf {
        let digits = self.points.len().to_string().len();
        self.folder.join(format!(
            "point-{:0digits$}-repeat-{}",
            job.point + 1,
            job.repeat
        ))
    }
}

/// Empties the folder of a run that is to be done again. Its result is put aside, not deleted.
fn clear_unfinished(folder: &Path) -> io::Result<()> {
    let extension = match RunResult::read(folder) {
        Err(StoredError::Missing(_)) => None,
        Err(StoredError::Damaged(_)) => Some("damaged"),
        Ok(result) if result.warnings.has(WarningCode::RecordingFailed) => Some("incomplete"),
        // Another shard has done it meanwhile.
        Ok(_) | Err(StoredError::Newer(_)) => return Ok(()),
    };
    if let Some(extension) = extension {
        let path = folder.join(result::FILE_NAME);
        fs::rename(&path, files::unused_path(&path.with_extension(extension)))?;
    }
    files::remove_drafts(folder);
    for kind in recording::Kind::ALL {
        let _ = fs::remove_file(folder.join(kind.to_string()));
    }
    Ok(())
}
