//! `sweep.json`: which experiment a folder belongs to.

use std::{
    fs::{self, File},
    io::ErrorKind,
    path::Path,
};

use rustix::fs::{FlockOperation, flock};
use serde::{Deserialize, Serialize};

use super::Shard;
use crate::{
    Backend, LabError,
    files::{self, StoredError},
    recording,
};

pub(crate) const FILE_NAME: &str = "sweep.json";
const FORMAT: u32 = 1;
pub(super) const VERSION: &str = env!("CARGO_PKG_VERSION");

/// For the commands that read one run, and are easily given the folder above it.
pub(crate) fn refuse_a_sweep(folder: &Path) -> Result<(), LabError> {
    if !folder.join(FILE_NAME).exists() {
        return Ok(());
    }
    Err(LabError::BadInput(format!(
        "{} holds a sweep; name the folder of one of its runs: {}",
        folder.display(),
        folder.join("point-N-repeat-N").display()
    )))
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Manifest {
    format: u32,
    /// Of the lab that began the sweep.
    #[serde(default = "first_version")]
    version: String,
    pub title: Option<String>,
    /// Of the points, the number of repeats and the version.
    pub fingerprint: String,
    pub runs: usize,
    /// What `auto` came to.
    pub backend: Backend,
    /// Why, for the warnings of each run.
    #[serde(default)]
    pub notes: Vec<String>,
}

/// It did not name itself here.
fn first_version() -> String {
    "0.1.0".to_owned()
}

impl Manifest {
    pub fn new(
        title: Option<String>,
        fingerprint: String,
        runs: usize,
        (backend, notes): (Backend, Vec<String>),
    ) -> Self {
        Self {
            format: FORMAT,
            version: VERSION.to_owned(),
            title,
            fingerprint,
            runs,
            backend,
            notes,
        }
    }

    pub fn load(folder: &Path) -> Result<Self, StoredError> {
        files::load_json(&folder.join(FILE_NAME), FORMAT, |manifest: &Self| {
            manifest.format
        })
    }

    /// That of `folder`, if the experiment with `fingerprint` has begun there. Anyone else's
    /// results are an error.
    pub fn find(folder: &Path, fingerprint: &str) -> Result<Option<Self>, LabError> {
        let refuse = |why: &str| {
            Err(LabError::BadInput(format!(
                "{} {why}; choose another --out",
                folder.display()
            )))
        };
        let has_result = |folder: &Path| folder.join(crate::result::FILE_NAME).exists();
        // A sweep takes those in a run's folder for its own, and removes them.
        let has_recordings = |entry: &fs::DirEntry| {
            let is_there = |kind: &recording::Kind| entry.path().join(kind.to_string()).exists();
            entry.file_name().to_string_lossy().starts_with("point-")
                && recording::Kind::ALL.iter().any(is_there)
        };
        let mut entries = fs::read_dir(folder).into_iter().flatten().flatten();
        // In this order, since a shard beside this one writes the manifest before any result.
        let has_results = has_result(folder)
            || entries.any(|entry| has_result(&entry.path()) || has_recordings(&entry));
        if !folder.join(FILE_NAME).exists() {
            return if has_results {
                refuse("already holds other results")
            } else {
                Ok(None)
            };
        }
        match Self::load(folder)? {
            found if found.version != VERSION => refuse(&format!(
                "holds a sweep of transport-lab {}, whose runs do not mean the same as those of \
                 {VERSION}. `report` reads it as it is",
                found.version
            )),
            found if found.fingerprint == fingerprint => Ok(Some(found)),
            _ => refuse("holds another experiment, or this one before it was changed"),
        }
    }

    /// Writes this to `folder`, unless another shard was first, and gives what is there then.
    pub fn establish(self, folder: &Path) -> Result<Self, LabError> {
        let (path, text) = (folder.join(FILE_NAME), files::to_json(&self));
        match fs::create_dir_all(folder).and_then(|()| files::create(&path, text.as_bytes())) {
            Err(error) if error.kind() != ErrorKind::AlreadyExists || !path.exists() => {
                Err(LabError::BadInput(format!(
                    "cannot keep results in {}: {error}",
                    folder.display()
                )))
            }
            _ => Ok(Self::find(folder, &self.fingerprint)?.unwrap_or(self)),
        }
    }
}

/// Keeps `folder` from another sweep while the file is open. Shards can share it.
pub(super) fn lock(folder: &Path, shard: Shard) -> Result<File, LabError> {
    let (file, is_whole) = (File::open(folder)?, shard == Shard::ALL);
    let kind = if is_whole {
        FlockOperation::NonBlockingLockExclusive
    } else {
        FlockOperation::NonBlockingLockShared
    };
    match flock(&file, kind) {
        Err(rustix::io::Errno::WOULDBLOCK) => Err(LabError::BadInput(format!(
            "{} is in use by another sweep",
            folder.display()
        ))),
        // Any other error is a file system without locks.
        _ => Ok(file),
    }
}
