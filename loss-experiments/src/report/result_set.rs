//! All the results of a report, grouped into points. Only a summary of each stays in memory.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
};

use itertools::Itertools;
use tracing::debug;

use super::{
    dimensions,
    grouper::Grouper,
    key::Key,
    outliers,
    point::{Point, Run, list},
    settings::printable,
};
use crate::{
    LabError, RunResult,
    files::{self, StoredError},
    numbers::counted,
    result::{FILE_NAME, Machine, RunStatus, SweepPlace},
    sweep::Manifest,
};

#[derive(Default)]
pub(super) struct ResultSet {
    /// The first of the folders that were named.
    pub root: PathBuf,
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

impl ResultSet {
    pub fn load(folders: &[PathBuf], filters_outliers: bool) -> Result<Self, LabError> {
        let mut set = Self {
            filters_outliers,
            ..Self::default()
        };
        let mut grouper = Grouper::default();
        let mut sweeps = BTreeMap::new();
        let mut sweep_runs = BTreeSet::new();
        let mut machines = Vec::new();
        let mut guests = BTreeSet::new();
        for folder in set.find_folders(folders)? {
            if let Some(manifest) = set.skip_if_damaged(Manifest::load(&folder))? {
                sweeps.insert(manifest.fingerprint.clone(), manifest);
            }
            let Some(mut result) = set.skip_if_damaged(RunResult::read(&folder))? else {
                continue;
            };
            debug!(folder = %folder.display(), status = %result.status, "read a result");
            if let Some(place) = &result.sweep {
                sweep_runs.insert(place.clone());
            }
            if let Some(guest) = &result.guest {
                guests.insert(format!("{} in Linux {}", guest.forwarder, guest.kernel));
            }
            if !machines.contains(&result.machine) {
                machines.push(result.machine.clone());
            }
            let removed = filters_outliers.then(|| outliers::remove(&mut result));
            grouper.add(folder, result, removed.flatten());
        }
        let (mut points, warnings) = grouper.finish();
        if points.is_empty() {
            let names = folders.iter().map(|folder| folder.display()).join(", ");
            let cause = format!("there is no usable {FILE_NAME} in or under {names}");
            set.warnings.insert(0, cause);
            return Err(LabError::BadInput(set.warnings.join("\n  ")));
        }
        set.warnings.extend(warnings);
        set.note_sweeps(&sweeps, &sweep_runs);
        set.note_machines(&machines);
        if guests.len() > 1 {
            let guests = printable(&guests.iter().join(", "));
            set.warnings.push(format!(
                "the runs on uml are from more than one kind of guest: {guests}"
            ));
        }
        let mixes_backends = dimensions::merge_virtual_backends(&mut points);
        set.varying = dimensions::varying(&points);
        set.points = points;
        for point in &mut set.points {
            point.settings = point.settings.only(&set.varying);
        }
        if mixes_backends {
            set.note_virtual_backends();
        }
        debug!(points = set.points.len(), "grouped the results");
        Ok(set)
    }

    /// Every folder in or under `folders`. It also sets `root` and `is_joint`.
    fn find_folders(&mut self, folders: &[PathBuf]) -> Result<Vec<PathBuf>, LabError> {
        let mut visited = BTreeSet::new();
        let mut found = Vec::new();
        for (index, named) in folders.iter().enumerate() {
            let folder = if named.is_file() && named.ends_with(FILE_NAME) {
                files::folder_of(named)
            } else {
                named.clone()
            };
            fs::read_dir(&folder)
                .map_err(|e| LabError::BadInput(format!("cannot read {}: {e}", named.display())))?;
            let count_before = found.len();
            walk(&folder, &mut visited, &mut found);
            if index == 0 {
                self.root = folder;
            } else if found.len() > count_before {
                self.is_joint = true;
            }
        }
        found.sort();
        Ok(found)
    }

    pub fn runs(&self) -> impl Iterator<Item = (&Point, &Run)> {
        let points = self.points.iter();
        points.flat_map(|point| point.runs.iter().map(move |run| (point, run)))
    }

    /// Reads a run again, for a figure that needs all of it.
    pub fn reload(&self, run: &Run) -> Option<RunResult> {
        if run.status == RunStatus::Failed {
            return None;
        }
        let mut result = RunResult::read(&run.folder).ok()?;
        if self.filters_outliers {
            outliers::remove(&mut result);
        }
        Some(result)
    }

    pub fn varying_except(&self, keys: &[Key]) -> Vec<Key> {
        let mut rest = self.varying.clone();
        rest.retain(|key| !keys.contains(key));
        rest
    }

    fn skip_if_damaged<T>(
        &mut self,
        stored: Result<T, StoredError>,
    ) -> Result<Option<T>, LabError> {
        match stored {
            Ok(value) => return Ok(Some(value)),
            Err(StoredError::Missing(_)) => {}
            Err(StoredError::Damaged(why)) => self.warnings.push(format!("{why}; it was skipped")),
            Err(newer @ StoredError::Newer(_)) => return Err(newer.into()),
        }
        Ok(None)
    }

    fn note_sweeps(&mut self, sweeps: &BTreeMap<String, Manifest>, runs: &BTreeSet<SweepPlace>) {
        let mut titles = BTreeSet::new();
        for (fingerprint, sweep) in sweeps {
            let found = runs.iter().filter(|run| run.fingerprint == *fingerprint);
            let found = found.count();
            if found < sweep.runs {
                let warning = format!("only {found} of the sweep's {} runs are here", sweep.runs);
                self.warnings.push(warning);
            }
            if let Some(title) = &sweep.title {
                titles.insert(title.as_str());
            }
        }
        if !titles.is_empty() {
            self.title = Some(titles.iter().join("; "));
        }
    }

    /// Says which points ran in `sim` and which in `uml`, by as few settings as tell them apart.
    fn note_virtual_backends(&mut self) {
        let names = |keys: &[Key]| {
            ["sim", "uml"].map(|backend| {
                let ran_there =
                    |point: &&Point| point.resolved.value(Key::new("backend")).text == backend;
                let points = self.points.iter().filter(ran_there);
                Vec::from_iter(points.map(|point| point.name(keys)).unique())
            })
        };
        let mut keys = self.varying.clone();
        for key in self.varying.iter().rev() {
            let fewer = Vec::from_iter(keys.iter().copied().filter(|other| other != key));
            let [in_sim, in_uml] = names(&fewer);
            if !fewer.is_empty() && in_sim.iter().all(|name| !in_uml.contains(name)) {
                keys = fewer;
            }
        }
        let [in_sim, in_uml] = names(&keys).map(list);
        self.warnings.push(format!(
            "two backends in virtual time are ranked together: {in_sim} ran in sim, and {in_uml} in uml"
        ));
    }

    fn note_machines(&mut self, machines: &[Machine]) {
        let mut kinds = BTreeSet::new();
        let mut versions = BTreeSet::new();
        for machine in machines {
            let cpu = machine.cpu.as_deref().unwrap_or("an unknown CPU");
            let cores = counted(machine.cores.unwrap_or(0), "core");
            let kind = format!("{cores} of {cpu}, Linux {}", machine.kernel);
            let description = format!("{kind}, transport-lab {}", machine.version);
            self.machines.insert(printable(&description));
            kinds.insert(kind);
            versions.insert(machine.version.as_str());
        }
        if kinds.len() > 1 {
            let warning = "the runs are from more than one kind of machine";
            self.warnings.push(warning.to_owned());
        }
        if versions.len() > 1 {
            self.warnings.push(format!(
                "the runs are from versions {} of transport-lab, which are kept apart: the same \
                 settings may mean different things",
                versions.iter().join(" and ")
            ));
        }
    }
}

/// Adds `folder` and those under it to `found`, each once however many paths lead to it.
fn walk(folder: &Path, visited: &mut BTreeSet<PathBuf>, found: &mut Vec<PathBuf>) {
    let Ok(real) = folder.canonicalize() else {
        return;
    };
    if real.is_dir() && visited.insert(real) {
        found.push(folder.to_owned());
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            walk(&entry.path(), visited, found);
        }
    }
}
