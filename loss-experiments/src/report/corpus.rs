//! All the results of a report, grouped into points. Only a digest of each stays in memory.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    hash::{DefaultHasher, Hash, Hasher},
    path::{Path, PathBuf},
};

use super::{
    dimensions,
    measures::{THROUGHPUT, Values},
    numbers::{counted, printable},
    outliers,
    settings::{EDITION, Key, Settings},
    statistics::Estimate,
};
use crate::{
    Backend, LabError, RunConfig, RunResult,
    files::{self, StoredError},
    result::{FILE_NAME, RunStatus, SweepPlace, falls_behind},
    sweep::manifest::Manifest,
};

pub(super) struct Run {
    pub folder: PathBuf,
    pub repeat: u32,
    pub seed: Option<u64>,
    pub started_at: String,
    pub status: RunStatus,
    pub reason: Option<String>,
    pub warnings: Vec<String>,
    pub values: Values,
    pub is_traced: bool,
    has_lost_a_host: bool,
    /// `None` if the filter did not apply.
    pub outliers_removed: Option<u64>,
}

/// The repeats of one combination of settings.
pub(super) struct Point {
    /// Every setting.
    pub resolved: Settings,
    /// Those that differ between points.
    pub settings: Settings,
    /// Of an open loop.
    pub rate: Option<f64>,
    duration_s: f64,
    pub is_simulated: bool,
    /// Whether it has the requests in flight that its batch gives by default, if any.
    pub has_usual_window: bool,
    pub runs: Vec<Run>,
}

impl Point {
    /// A run that was interrupted is no whole repeat, and counts only for want of others.
    pub fn estimate(&self, column: &str) -> Option<Estimate> {
        let has_whole_runs = self.count(RunStatus::Ok) + self.count(RunStatus::Stalled) > 0;
        let counts = |run: &&Run| run.status != RunStatus::Interrupted || !has_whole_runs;
        Estimate::of(
            self.runs
                .iter()
                .filter(counts)
                .filter_map(|run| run.values.get(column)),
        )
    }

    pub fn count(&self, status: RunStatus) -> usize {
        self.runs.iter().filter(|run| run.status == status).count()
    }

    pub fn has_trouble(&self) -> bool {
        self.count(RunStatus::Stalled) + self.count(RunStatus::Failed) > 0
            || self.count(RunStatus::Interrupted) == self.runs.len()
            || self.runs.iter().any(|run| run.has_lost_a_host)
    }

    /// Whether it completed under 95% of what an open loop offered, so that its latencies are
    /// those of the lucky requests.
    pub fn falls_behind(&self) -> bool {
        self.rate
            .zip(self.estimate(THROUGHPUT))
            .is_some_and(|(rate, it)| falls_behind(rate, it.mean, self.duration_s))
    }
}

#[derive(Default)]
pub(super) struct Corpus {
    /// Where the report goes unless told otherwise.
    pub home: PathBuf,
    pub title: Option<String>,
    /// Sorted by their settings.
    pub points: Vec<Point>,
    /// The settings that differ between points.
    pub varying: Vec<Key>,
    pub machines: BTreeSet<String>,
    pub filters_outliers: bool,
    pub warnings: Vec<String>,
}

/// Gathers runs by their settings and, within those, by what their profile files said.
#[derive(Default)]
struct Gathering {
    points: BTreeMap<Settings, Vec<(u64, Point)>>,
    /// Runs that name one file by several paths go by the first of those.
    spellings: BTreeMap<(Settings, u64), Settings>,
    /// The runs of a sweep's point belong together, by whichever path each found its files.
    of_sweeps: BTreeMap<(String, usize, Backend), (Settings, u64)>,
    /// A copy of a sweep's run is not one more repeat.
    seen: BTreeSet<(SweepPlace, String)>,
}

impl Corpus {
    pub fn load(folders: &[PathBuf], filters_outliers: bool) -> Result<Self, LabError> {
        let mut corpus = Self {
            filters_outliers,
            ..Self::default()
        };
        let (mut gathering, mut visited, mut sweeps) =
            (Gathering::default(), BTreeSet::new(), BTreeMap::new());
        let mut found = Vec::new();
        for named in folders.iter().rev() {
            let is_result = named.is_file() && named.ends_with(FILE_NAME);
            let folder = if is_result {
                files::folder_of(named)
            } else {
                named.clone()
            };
            fs::read_dir(&folder)
                .map_err(|e| LabError::BadInput(format!("cannot read {}: {e}", named.display())))?;
            walk(&folder, &mut visited, &mut found);
            corpus.home = folder;
        }
        found.sort();
        for folder in found {
            if let Some(manifest) = corpus.unless_damaged(Manifest::load(&folder))? {
                sweeps.insert(manifest.fingerprint.clone(), manifest);
            }
            if let Some(result) = corpus.unless_damaged(RunResult::read(&folder))? {
                corpus.add(folder, result, &mut gathering);
            }
        }
        if gathering.points.is_empty() {
            let names: Vec<_> = folders
                .iter()
                .map(|folder| folder.display().to_string())
                .collect();
            let none = format!(
                "there is no usable {FILE_NAME} in or under {}",
                names.join(", ")
            );
            return Err(LabError::BadInput(
                [vec![none], corpus.warnings].concat().join("\n  "),
            ));
        }
        corpus.note_what_is_missing(&sweeps, &gathering);
        corpus.settle(gathering);
        Ok(corpus)
    }

    pub fn runs(&self) -> impl Iterator<Item = (&Point, &Run)> {
        self.points
            .iter()
            .flat_map(|point| point.runs.iter().map(move |run| (point, run)))
    }

    /// Reads a run again, for a figure that needs all of it.
    pub fn reload(&self, run: &Run) -> Option<RunResult> {
        let mut result = RunResult::read(&run.folder)
            .ok()
            .filter(|it| it.status != RunStatus::Failed)?;
        if self.filters_outliers {
            outliers::remove(&mut result);
        }
        Some(result)
    }

    /// The points, by their values of `keys`.
    pub fn group<'a>(
        points: impl IntoIterator<Item = &'a Point>,
        keys: &[Key],
    ) -> BTreeMap<Settings, Vec<&'a Point>> {
        let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for point in points {
            groups
                .entry(point.settings.only(keys))
                .or_default()
                .push(point);
        }
        groups
    }

    /// The settings that vary, but for `keys`.
    pub fn varying_but(&self, keys: &[Key]) -> Vec<Key> {
        self.varying
            .iter()
            .filter(|key| !keys.contains(key))
            .cloned()
            .collect()
    }

    fn unless_damaged<T>(&mut self, stored: Result<T, StoredError>) -> Result<Option<T>, LabError> {
        match stored {
            Ok(value) => return Ok(Some(value)),
            Err(StoredError::Missing(_)) => {}
            Err(StoredError::Damaged(why)) => self.warnings.push(format!("{why}; it was skipped")),
            Err(newer @ StoredError::Newer(_)) => return Err(newer.into()),
        }
        Ok(None)
    }

    fn add(&mut self, folder: PathBuf, mut result: RunResult, gathering: &mut Gathering) {
        let is_copy = |place: &SweepPlace| {
            !gathering
                .seen
                .insert((place.clone(), result.started_at.clone()))
        };
        if result.sweep.as_ref().is_some_and(is_copy) {
            return self.warnings.push(format!(
                "{} is a copy of another run; it was skipped",
                folder.display()
            ));
        }
        let outliers_removed = self
            .filters_outliers
            .then(|| outliers::remove(&mut result))
            .flatten();
        let (config, machine) = (&result.config, &result.machine);
        let (cpu, cores) = (
            machine.cpu.as_deref().unwrap_or("an unknown CPU"),
            machine.cores.unwrap_or(0),
        );
        let (cores, kernel, version) = (counted(cores, "core"), &machine.kernel, &machine.version);
        self.machines.insert(printable(&format!(
            "{cores} of {cpu}, Linux {kernel}, transport-lab {version}"
        )));

        let (resolved, contents) = (Settings::of(config), hash_of_profiles(config));
        let chosen = resolved.as_chosen(config);
        let spelling = gathering
            .spellings
            .entry((chosen.without_spelling(), contents));
        let mut identity = (spelling.or_insert(chosen).clone(), contents);
        if let Some(place) = &result.sweep {
            let point = (
                place.fingerprint.clone(),
                place.point,
                config.network.backend,
            );
            identity = gathering.of_sweeps.entry(point).or_insert(identity).clone();
        }
        let (editions, contents) = (gathering.points.entry(identity.0).or_default(), identity.1);
        let index = editions
            .iter()
            .position(|(hash, _)| *hash == contents)
            .unwrap_or_else(|| {
                let (settings, rate) = (Settings::default(), config.rate);
                let has_usual_window = config
                    .in_flight
                    .is_none_or(|it| it == config.usual_in_flight());
                editions.push((
                    contents,
                    Point {
                        resolved,
                        settings,
                        rate,
                        duration_s: config.duration.0.as_secs_f64(),
                        is_simulated: config.network.backend == Backend::Sim,
                        has_usual_window,
                        runs: Vec::new(),
                    },
                ));
                editions.len() - 1
            });
        let runs = &mut editions[index].1.runs;
        runs.push(Run {
            folder,
            repeat: result
                .sweep
                .as_ref()
                .map_or(runs.len() as u32 + 1, |place| place.repeat),
            seed: config.network.seed,
            values: Values::of(&result),
            is_traced: config.trace,
            has_lost_a_host: result.nodes.iter().any(|node| node.lost),
            started_at: result.started_at,
            status: result.status,
            reason: result.reason,
            warnings: result.warnings.iter().map(ToString::to_string).collect(),
            outliers_removed,
        });
    }

    fn note_what_is_missing(&mut self, sweeps: &BTreeMap<String, Manifest>, gathering: &Gathering) {
        for sweep in sweeps.values() {
            let places = gathering.seen.iter().map(|(place, _)| place);
            let here: BTreeSet<_> = places
                .filter(|place| place.fingerprint == sweep.fingerprint)
                .collect();
            if here.len() < sweep.runs {
                self.warnings.push(format!(
                    "only {} of the sweep's {} runs are here",
                    here.len(),
                    sweep.runs
                ));
            }
        }
        if self.machines.len() > 1 {
            self.warnings
                .push("the runs are from more than one kind of machine or version".to_owned());
        }
        let titles: BTreeSet<_> = sweeps
            .values()
            .filter_map(|sweep| sweep.title.as_deref())
            .collect();
        self.title =
            (!titles.is_empty()).then(|| titles.into_iter().collect::<Vec<_>>().join("; "));
    }

    /// Finds out which settings vary, and leaves each point those.
    fn settle(&mut self, gathering: Gathering) {
        for (settings, editions) in gathering.points {
            let count = editions.len();
            for ((_, mut point), edition) in editions.into_iter().zip(1..) {
                point.settings = settings.clone();
                point.settings.set(
                    EDITION,
                    &if count > 1 {
                        format!("{edition}")
                    } else {
                        String::new()
                    },
                );
                point.runs.sort_by_key(|run| run.repeat);
                self.points.push(point);
            }
        }
        self.varying = dimensions::of(&self.points);
        for point in &mut self.points {
            point.settings = point.settings.only(&self.varying);
        }
    }
}

/// Of what they say, whatever they are called.
fn hash_of_profiles(config: &RunConfig) -> u64 {
    let mut timers = config.transport.profile.clone();
    let mut network = config.network.network_profile.clone();
    timers.iter_mut().for_each(|it| it.name.clear());
    network.iter_mut().for_each(|it| it.name.clear());
    let mut hasher = DefaultHasher::new();
    format!("{timers:?}{network:?}").hash(&mut hasher);
    hasher.finish()
}

/// Adds `folder` and those under it to `found`, each once however many paths lead to it.
fn walk(folder: &Path, visited: &mut BTreeSet<PathBuf>, found: &mut Vec<PathBuf>) {
    if folder
        .canonicalize()
        .is_ok_and(|real| real.is_dir() && visited.insert(real))
    {
        found.push(folder.to_owned());
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            walk(&entry.path(), visited, found);
        }
    }
}
