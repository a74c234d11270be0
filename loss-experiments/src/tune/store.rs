//! `tune.json`: every run so far. A search is deterministic, so it resumes by starting again and
//! finding its runs here.

use std::{collections::BTreeMap, path::PathBuf};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{
    candidate::Candidate,
    measurement::{Measurement, Objective},
    problem::Problem,
};
use crate::{
    LabError,
    experiment::identity,
    files::{self, StoredError},
};

const FILE_NAME: &str = "tune.json";
const FORMAT: u32 = 1;

pub(super) struct Store {
    path: PathBuf,
    file: File,
}

#[derive(Serialize, Deserialize)]
struct File {
    format: u32,
    /// A hash of the baseline's settings and the lab's version.
    fingerprint: String,
    /// Of the first stage.
    seeds: u64,
    /// The latest winners on fresh seeds.
    confirmed: BTreeMap<Objective, Candidate>,
    trials: Vec<Trial>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Trial {
    #[serde(flatten)]
    pub candidate: Candidate,
    pub seed: u64,
    pub measurement: Measurement,
}

impl Store {
    pub fn open(problem: &Problem) -> Result<Self, LabError> {
        let mut hash = Sha256::new_with_prefix(env!("CARGO_PKG_VERSION"));
        hash.update(identity(problem.config()));
        let fingerprint = format!("{:x}", hash.finalize())[..16].to_owned();
        let path = problem.folder.join(FILE_NAME);
        let file = match files::load_json(&path, FORMAT, |it: &File| it.format) {
            Ok(file) if file.fingerprint == fingerprint => file,
            Ok(_) => refuse!(
                "{} holds a search with other settings, or by another version; choose another --out",
                problem.folder.display()
            ),
            Err(StoredError::Missing(_)) => File {
                format: FORMAT,
                fingerprint,
                seeds: 0,
                confirmed: BTreeMap::new(),
                trials: Vec::new(),
            },
            Err(error) => refuse!("{error}; move it away, or choose another --out"),
        };
        Ok(Self { path, file })
    }

    pub fn trials(&self) -> &[Trial] {
        &self.file.trials
    }

    pub fn find(&self, candidate: &Candidate, seed: u64) -> Option<&Measurement> {
        let trial = self
            .trials()
            .iter()
            .find(|it| it.seed == seed && it.candidate == *candidate);
        trial.map(|it| &it.measurement)
    }

    pub fn add(&mut self, trial: Trial) -> Result<(), LabError> {
        self.file.trials.push(trial);
        self.save()
    }

    /// The number of seeds never falls, so that a smaller budget still finds the runs of a larger one.
    pub fn raise_seeds(&mut self, count: u64) -> u64 {
        self.file.seeds = self.file.seeds.max(count);
        self.file.seeds
    }

    pub fn confirmed(&self, objective: Objective) -> Option<&Candidate> {
        self.file.confirmed.get(&objective)
    }

    pub fn set_confirmed(
        &mut self,
        objective: Objective,
        best: &Candidate,
    ) -> Result<(), LabError> {
        self.file.confirmed.insert(objective, best.clone());
        self.save()
    }

    fn save(&self) -> Result<(), LabError> {
        files::replace(&self.path, files::to_json(&self.file).as_bytes())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn format_1_opens() {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/samples/tune/tune.json");
        let file = files::load_json(path.as_ref(), 1, |it: &File| it.format).unwrap();
        let Trial {
            candidate,
            seed,
            measurement,
        } = &file.trials[1];
        assert_eq!(
            (&*candidate.changes[2].to_string(), *seed),
            ("quic.congestion=bbr", 1)
        );
        assert_eq!(measurement.score(Objective::P99), 822.608);
        assert_eq!(
            (file.seeds, &file.confirmed[&Objective::P99]),
            (4, candidate)
        );
    }
}
