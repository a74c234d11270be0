//! Decides which runs are repeats of one point, and which are the same run.

use std::{collections::BTreeMap, path::PathBuf};

use sha2::{Digest, Sha256};
use tracing::debug;

use super::{
    costs::CostTables,
    key::{COSTS_EDITION, Key, PROFILE_EDITION, VERSION},
    measures::Values,
    point::Point,
    settings::Settings,
};
use crate::{RunConfig, RunResult};

/// A point's settings, and a hash of its profiles' contents.
type Identity = (Settings, Hash);
type Hash = [u8; 32];

#[derive(Default)]
pub(super) struct Grouper {
    /// For the same settings, a point for each edition of the profiles.
    points: BTreeMap<Settings, Vec<(Hash, Point)>>,
    /// Runs that name one file by several paths are all labelled with the first.
    first_paths: BTreeMap<Identity, Settings>,
    /// The runs of a sweep's point belong together, by whichever path each found its files.
    sweep_points: BTreeMap<(String, usize, Settings), Identity>,
    costs: CostTables,
    /// Where each measurement was first found.
    measurements: BTreeMap<Hash, PathBuf>,
    /// Each folder that repeats a measurement, and the folder that had it first.
    copies: Vec<(PathBuf, PathBuf)>,
}

impl Grouper {
    pub fn add(&mut self, folder: PathBuf, result: RunResult, outliers_removed: Option<u64>) {
        let identity = self.identify(&result);
        let measurement = measurement(&identity, &result);
        if let Some(first) = self.measurements.get(&measurement) {
            debug!(folder = %folder.display(), first = %first.display(), "skipping a copy");
            self.copies.push((folder, first.clone()));
            return;
        }
        self.measurements.insert(measurement, folder.clone());
        let (settings, contents) = identity;
        let editions = self.points.entry(settings).or_default();
        let known = editions.iter().position(|(hash, _)| *hash == contents);
        let index = known.unwrap_or_else(|| {
            editions.push((contents, Point::new(&result)));
            editions.len() - 1
        });
        editions[index].1.add(folder, result, outliers_removed);
    }

    /// The points, sorted and with all their chosen settings, and what the reader should know.
    pub fn finish(self) -> (Vec<Point>, Vec<String>) {
        let mut points = Vec::new();
        for (mut settings, editions) in self.points {
            if !self.costs.has_changed(&settings) {
                settings.set(COSTS_EDITION, "");
            }
            settings.set(PROFILE_EDITION, "");
            let count = editions.len();
            for ((_, mut point), edition) in editions.into_iter().zip(1_u32..) {
                point.settings = settings.clone();
                if count > 1 {
                    point.settings.set(PROFILE_EDITION, &edition.to_string());
                }
                point.chosen = point.settings.clone();
                point.runs.sort_by_key(|run| run.repeat);
                points.push(point);
            }
        }
        let mut warnings = self.costs.warnings;
        if let Some((copy, first)) = self.copies.first() {
            let [copy, first] = [copy, first].map(|path| path.display());
            let mut warning =
                format!("{copy} is a copy of {first}, or the same simulation, and counts once");
            if self.copies.len() > 1 {
                warning += &format!("; the same goes for {} more", self.copies.len() - 1);
            }
            warnings.push(warning);
        }
        (points, warnings)
    }

    fn identify(&mut self, result: &RunResult) -> Identity {
        let config = &result.config;
        let mut chosen = Settings::of_run(result).without_derived(config);
        let edition = self.costs.edition_of(&chosen, config);
        chosen.set(COSTS_EDITION, &edition.unwrap_or(0).to_string());

        let contents = hash_of_profiles(config);
        let normalized = chosen.clone().with_normalized_paths();
        let first = self.first_paths.entry((normalized, contents));
        let identity = (first.or_insert(chosen).clone(), contents);
        let Some(place) = &result.sweep else {
            return identity;
        };
        // Shards that were started separately may differ in these.
        let setup = identity.0.only(&["backend", VERSION].map(Key::new));
        let point = (place.fingerprint.clone(), place.point, setup);
        self.sweep_points.entry(point).or_insert(identity).clone()
    }
}

/// A hash that is the same for a result and its copy, and for every run of one simulation.
fn measurement((settings, contents): &Identity, result: &RunResult) -> Hash {
    let mut hash = Sha256::new();
    for value in settings.0.values() {
        hash.update(&value.text);
        hash.update([0]);
    }
    let seed = result.config.network.seed;
    let outcome = (result.status, &result.fingerprint, Values::of(result));
    hash.update(format!("{contents:?} {seed:?} {outcome:?}"));
    if result.fingerprint.is_none() {
        let when = (&result.started_at, result.setup_s, &result.sweep);
        hash.update(format!("{when:?}"));
    }
    hash.finalize().into()
}

/// Hashes the profiles' contents, without their names.
fn hash_of_profiles(config: &RunConfig) -> Hash {
    let mut timers = config.transport.profile.clone();
    let mut network = config.network.network_profile.clone();
    if let Some(profile) = &mut timers {
        profile.name.clear();
    }
    if let Some(profile) = &mut network {
        profile.name.clear();
    }
    let mut traffic = config.traffic.traffic_pattern.clone();
    if let Some(pattern) = &mut traffic {
        pattern.name.clear();
    }
    let mut system = config.system.system_file.clone();
    if let Some(system) = &mut system {
        system.name.clear();
    }
    Sha256::digest(format!("{timers:?}{network:?}{traffic:?}{system:?}")).into()
}
