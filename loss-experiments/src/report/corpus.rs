//! All the results of a report, grouped into points. Only a digest of each stays in memory.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
};

use super::{
    dimensions,
    grouper::Grouper,
    numbers::{counted, printable},
    outliers,
    point::{Point, Run},
    settings::{Key, Settings},
};
use crate::{
    LabError, RunResult,
    files::{self, StoredError},
    result::{FILE_NAME, Machine, RunStatus, SweepPlace},
    sweep::manifest::Manifest,
};

#[derive(Default)]
pub(super) struct Corpus {
    /// The first of the folders.
    pub home: PathBuf,
    /// Whether any of the others lies outside it.
    pub is_joint: bool,
    pub title: Option<String>,
    /// Sorted by their settings.
    pub points: Vec<Point>,
    /// The settings that differ between points.
    pub varying: Vec<Key>,
    pub machines: BTreeSet<String>,
    pub filters_outliers: bool,
    pub warnings: Vec<String>,
}

impl Corpus {
    pub fn load(folders: &[PathBuf], filters_outliers: bool) -> Result<Self, LabError> {
        let mut corpus = Self {
            filters_outliers,
            ..Self::default()
        };
        let mut grouper = Grouper::default();
        let mut sweeps = BTreeMap::new();
        let mut places = BTreeSet::new();
        let mut machines = Vec::new();
        for folder in corpus.find(folders)? {
            if let Some(manifest) = corpus.unless_damaged(Manifest::load(&folder))? {
                sweeps.insert(manifest.fingerprint.clone(), manifest);
            }
            let Some(mut result) = corpus.unless_damaged(RunResult::read(&folder))? else {
                continue;
            };
            places.extend(result.sweep.clone());
            if !machines.contains(&result.machine) {
                machines.push(result.machine.clone());
            }
            let outliers_removed = if filters_outliers {
                outliers::remove(&mut result)
            } else {
                None
            };
            grouper.add(folder, result, outliers_removed);
        }
        let (points, warnings) = grouper.finish();
        if points.is_empty() {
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
        corpus.warnings.extend(warnings);
        corpus.note_sweeps(&sweeps, &places);
        corpus.note_machines(&machines);
        corpus.varying = dimensions::of(&points);
        corpus.points = points;
        for point in &mut corpus.points {
            point.settings = point.settings.only(&corpus.varying);
        }
        Ok(corpus)
    }

    /// Every folder in or under `folders`, and which is home.
    fn find(&mut self, folders: &[PathBuf]) -> Result<Vec<PathBuf>, LabError> {
        let mut visited = BTreeSet::new();
        let mut found = Vec::new();
        for (index, named) in folders.iter().enumerate() {
            let is_result = named.is_file() && named.ends_with(FILE_NAME);
            let folder = if is_result {
                files::folder_of(named)
            } else {
                named.clone()
            };
            fs::read_dir(&folder)
                .map_err(|e| LabError::BadInput(format!("cannot read {}: {e}", named.display())))?;
            let count_before = found.len();
            walk(&folder, &mut visited, &mut found);
            if index == 0 {
                self.home = folder;
            } else if found.len() > count_before {
                self.is_joint = true;
            }
        }
        found.sort();
        Ok(found)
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

    fn note_sweeps(&mut self, sweeps: &BTreeMap<String, Manifest>, places: &BTreeSet<SweepPlace>) {
        for sweep in sweeps.values() {
            let is_its_own = |place: &&SweepPlace| place.fingerprint == sweep.fingerprint;
            let count = places.iter().filter(is_its_own).count();
            if count < sweep.runs {
                self.warnings.push(format!(
                    "only {count} of the sweep's {} runs are here",
                    sweep.runs
                ));
            }
        }
        let titles: BTreeSet<_> = sweeps
            .values()
            .filter_map(|sweep| sweep.title.as_deref())
            .collect();
        self.title =
            (!titles.is_empty()).then(|| titles.into_iter().collect::<Vec<_>>().join("; "));
    }

    fn note_machines(&mut self, machines: &[Machine]) {
        let mut kinds = BTreeSet::new();
        let mut versions = BTreeSet::new();
        for machine in machines {
            let cpu = machine.cpu.as_deref().unwrap_or("an unknown CPU");
            let cores = counted(machine.cores.unwrap_or(0), "core");
            let kind = format!("{cores} of {cpu}, Linux {}", machine.kernel);
            let whole = format!("{kind}, transport-lab {}", machine.version);
            self.machines.insert(printable(&whole));
            kinds.insert(kind);
            versions.insert(machine.version.as_str());
        }
        if kinds.len() > 1 {
            self.warnings
                .push("the runs are from more than one kind of machine".to_owned());
        }
        if versions.len() > 1 {
            self.warnings.push(format!(
                "the runs are from versions {} of transport-lab, which are kept apart: the same \
                 settings may mean different things",
                Vec::from_iter(versions).join(" and ")
            ));
        }
    }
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
