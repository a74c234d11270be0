//! `tune.json`: every run so far. A search is deterministic, so it resumes by starting again and
//! finding its runs here.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{candidate::Candidate, measurement::Measurement, problem::Problem};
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
        files::replace(&self.path, files::to_json(&self.file).as_bytes())
    }
}

#[cfg(test)]
mod tests {
    use super::{super::measurement::Objective, *};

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
    }
}
