//! Decides which runs are repeats of one point, and which are the same run.

use std::{
    collections::{BTreeMap, btree_map::Entry},
    hash::{DefaultHasher, Hash, Hasher},
    path::PathBuf,
};

use sha2::{Digest, Sha256};

use super::{
    costs::CostTables,
    measures::Values,
    point::Point,
    settings::{COSTS_EDITION, EDITION, Key, Settings, VERSION},
};
use crate::{RunConfig, RunResult};

/// A point's settings, and a hash of what its profile files said.
type Identity = (Settings, u64);

#[derive(Default)]
pub(super) struct Grouper {
    points: BTreeMap<Settings, Vec<(u64, Point)>>,
    /// Runs that name one file by several paths go by the first of those.
    spellings: BTreeMap<Identity, Settings>,
    /// The runs of a sweep's point belong together, by whichever path each found its files.
    of_sweeps: BTreeMap<(String, usize, Settings), Identity>,
    costs: CostTables,
    /// Where each measurement was first found.
    measurements: BTreeMap<[u8; 32], PathBuf>,
    /// Each folder that has one again, with the first.
    copies: Vec<(PathBuf, PathBuf)>,
}

impl Grouper {
    pub fn add(&mut self, folder: PathBuf, result: RunResult, outliers_removed: Option<u64>) {
        let identity = self.identify(&result);
        match self.measurements.entry(measurement(&identity, &result)) {
            Entry::Occupied(first) => return self.copies.push((folder, first.get().clone())),
            Entry::Vacant(entry) => entry.insert(folder.clone()),
        };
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
            settings.set(EDITION, "");
            let count = editions.len();
            for ((_, mut point), edition) in editions.into_iter().zip(1..) {
                point.settings = settings.clone();
                if count > 1 {
                    point.settings.set(EDITION, &format!("{edition}"));
                }
                point.runs.sort_by_key(|run| run.repeat);
                points.push(point);
            }
        }
        let mut warnings = self.costs.warnings;
        if let Some((copy, first)) = self.copies.first() {
            let mut warning = format!(
                "{} is a copy of {}, or the same simulation, and counts once",
                copy.display(),
                first.display()
            );
            if self.copies.len() > 1 {
                warning += &format!("; the same goes for {} more", self.copies.len() - 1);
            }
            warnings.push(warning);
        }
        (points, warnings)
    }

    fn identify(&mut self, result: &RunResult) -> Identity {
        let config = &result.config;
        let mut chosen = Settings::of_run(result).as_chosen(config);
        let edition = self.costs.edition_of(&chosen, config);
        chosen.set(COSTS_EDITION, &edition.unwrap_or(0).to_string());

        let contents = hash_of_profiles(config);
        let spelling = self.spellings.entry((chosen.without_spelling(), contents));
        let identity = (spelling.or_insert(chosen).clone(), contents);
        let Some(place) = &result.sweep else {
            return identity;
        };
        // Shards that were begun apart may differ in these.
        let setup = identity.0.only(&["backend", VERSION].map(Key::new));
        let point = (place.fingerprint.clone(), place.point, setup);
        self.of_sweeps.entry(point).or_insert(identity).clone()
    }
}

/// The same for a result and its copy, and for a simulation whenever it is run.
fn measurement((settings, contents): &Identity, result: &RunResult) -> [u8; 32] {
    let mut hash = Sha256::new();
    for value in settings.0.values() {
        hash.update(&value.text);
        hash.update([0]);
    }
    let seed = result.config.network.seed;
    let outcome = (result.status, &result.fingerprint, Values::of(result));
    hash.update(format!("{contents} {seed:?} {outcome:?}"));
    if result.fingerprint.is_none() {
        let when = (&result.started_at, result.setup_s, &result.sweep);
        hash.update(format!("{when:?}"));
    }
    hash.finalize().into()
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
