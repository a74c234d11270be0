//! `sweep.json`: which experiment a folder belongs to.

use std::{
    fs::{self, File},
    io::ErrorKind,
    path::Path,
};

use rustix::fs::{FlockOperation, flock};
use serde::{Deserialize, Serialize};

use super::shard::Shard;
use crate::{
    Backend, LabError,
    experiment::MANIFEST,
    files::{self, StoredError},
    netlab::recording,
    result::NODES,
};

pub(super) const FORMAT: u32 = 1;
pub(super) const VERSION: &str = env!("CARGO_PKG_VERSION");

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Manifest {
    pub format: u32,
    /// The version of the lab that began the sweep.
    #[serde(default = "first_version")]
    pub version: String,
    pub title: Option<String>,
    /// A hash of the points, the number of repeats and the version.
    pub fingerprint: String,
    pub runs: usize,
    /// The backend that `auto` chose.
    pub backend: Backend,
    /// Why it chose no better one. Each run gets these as warnings.
    #[serde(default)]
    pub notes: Vec<String>,
}

/// The only version that stored no `version`.
fn first_version() -> String {
    "0.1.0".to_owned()
}

impl Manifest {
    pub fn load(folder: &Path) -> Result<Self, StoredError> {
        files::load_json(&folder.join(MANIFEST), FORMAT, |it: &Self| it.format)
    }

    /// The manifest in `folder`, if the experiment with `fingerprint` has begun there. Any other
    /// results are an error.
    pub fn find(folder: &Path, fingerprint: &str) -> Result<Option<Self>, LabError> {
        let refuse = |why: &str| refuse!("{} {why}; choose another --out", folder.display());
        let has_result = |folder: &Path| folder.join(crate::result::FILE_NAME).exists();
        // A sweep takes the recordings in a run's folder for its own, and removes them.
        let has_recordings = |entry: &fs::DirEntry| {
            let is_there = |kind: &recording::Kind| entry.path().join(kind.to_string()).exists();
            entry.file_name().to_string_lossy().starts_with("point-")
                && (recording::Kind::ALL.iter().any(is_there) || entry.path().join(NODES).exists())
        };
        let mut entries = fs::read_dir(folder).into_iter().flatten().flatten();
        // In this order, since a shard beside this one writes the manifest before any result.
        let has_results = has_result(folder)
            || entries.any(|entry| has_result(&entry.path()) || has_recordings(&entry));
        if !folder.join(MANIFEST).exists() {
            if has_results {
                return refuse("already holds other results");
            }
            return Ok(None);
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

    /// Writes this to `folder`, unless another shard was first, and returns what is there then.
    pub fn store(self, folder: &Path) -> Result<Self, LabError> {
        let path = folder.join(MANIFEST);
        let text = files::to_json(&self);
        match fs::create_dir_all(folder).and_then(|()| files::create(&path, text.as_bytes())) {
            Err(error) if error.kind() != ErrorKind::AlreadyExists || !path.exists() => {
                Err(crate::result::unusable(folder, &error))
            }
            _ => Ok(Self::find(folder, &self.fingerprint)?.unwrap_or(self)),
        }
    }
}

/// Locks other sweeps out of `folder` while the file is open. Shards can share it.
pub(super) fn lock(folder: &Path, shard: Shard) -> Result<File, LabError> {
    let file = File::open(folder)?;
    let kind = if shard == Shard::ALL {
        FlockOperation::NonBlockingLockExclusive
    } else {
        FlockOperation::NonBlockingLockShared
    };
    match flock(&file, kind) {
        Err(rustix::io::Errno::WOULDBLOCK) => {
            refuse!("{} is in use by another sweep", folder.display())
        }
        // Any other error means that the file system has no locks.
        _ => Ok(file),
    }
}
