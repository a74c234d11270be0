//! The checksums of what the lab has written into a folder: a hidden file with a line of JSON per write.
//!
//! Lines are only appended, and before their files are written. So a report that was cut short, or that
//! raced with another shard's, leaves no file without its checksum.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::File,
    io::{self, Write},
    path::{Path, PathBuf},
};

use rustix::fs::{FlockOperation, flock};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::{
    LabError,
    files::{self, StoredError},
};

const FILE_NAME: &str = ".transport-lab-checksums";
const FORMAT: u32 = 1;

/// The bytes of each file, by its path within the folder.
pub(crate) type Files = BTreeMap<String, Vec<u8>>;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Contents {
    Report,
    /// A report on other folders besides the one that it is in.
    JointReport,
    Signatures,
    Tuning,
}

impl Contents {
    pub fn replaces(self, old: Self) -> bool {
        let is_report = |it| matches!(it, Self::Report | Self::JointReport);
        self == old || (is_report(self) && is_report(old))
    }
}

#[derive(Serialize, Deserialize)]
struct Line {
    format: u32,
    contents: Contents,
    /// By the path within the folder.
    sha256: BTreeMap<String, String>,
}

pub(super) struct Checksums {
    path: PathBuf,
    /// What each file was last part of, and every checksum that it has had.
    files: BTreeMap<String, (Contents, BTreeSet<String>)>,
    lock: Option<File>,
}

impl Checksums {
    /// Reads the checksums of `folder`, once no other report is being written there.
    pub fn read(folder: &Path) -> Result<Self, LabError> {
        let path = folder.join(FILE_NAME);
        // Opening a pipe would block.
        let lock = path.is_file().then(|| File::open(&path).ok()).flatten();
        Self::load(path, lock, FlockOperation::LockShared)
    }

    /// The same, and keeps other reports out until it is dropped.
    pub fn lock(folder: &Path) -> Result<Self, LabError> {
        let path = folder.join(FILE_NAME);
        let file = File::options().append(true).create(true).open(&path);
        let file = file.map_err(|error| files::cannot_write(&path, &error))?;
        Self::load(path, Some(file), FlockOperation::LockExclusive)
    }

    fn load(path: PathBuf, lock: Option<File>, kind: FlockOperation) -> Result<Self, LabError> {
        if let Some(file) = &lock {
            // An error means that the file system has no locks.
            let _ = flock(file, kind);
        }
        let bytes = match files::read_stored(&path) {
            Err(StoredError::Missing(_)) => Vec::new(),
            other => other?,
        };
        let mut files = BTreeMap::new();
        for text in bytes.split(|byte| *byte == b'\n') {
            let line = match files::parse_json(&path, text, FORMAT, |line: &Line| line.format) {
                Ok(line) => line,
                Err(newer @ StoredError::Newer(_)) => return Err(newer.into()),
                // Cut short by a full disk, so its files were not written.
                Err(_) => continue,
            };
            for (name, checksum) in line.sha256 {
                let (contents, checksums) = files
                    .entry(name)
                    .or_insert((line.contents, BTreeSet::new()));
                *contents = line.contents;
                checksums.insert(checksum);
            }
        }
        Ok(Self { path, files, lock })
    }

    pub fn contents(&self, name: &str) -> Option<Contents> {
        self.files.get(name).map(|(contents, _)| *contents)
    }

    /// Whether the file at `path` is one that the lab has written as `name`.
    pub fn matches(&self, name: &str, path: &Path) -> bool {
        files::read_stored(path).is_ok_and(|bytes| self.has(name, &checksum_of(&bytes)))
    }

    fn has(&self, name: &str, checksum: &str) -> bool {
        let known = self.files.get(name);
        known.is_some_and(|(_, checksums)| checksums.contains(checksum))
    }

    /// Appends the checksums of `files` that are new.
    pub fn record(&mut self, contents: Contents, files: &Files) -> Result<(), LabError> {
        let mut sha256 = BTreeMap::new();
        for (name, bytes) in files {
            let checksum = checksum_of(bytes);
            if !self.has(name, &checksum) || self.contents(name) != Some(contents) {
                sha256.insert(name.clone(), checksum);
            }
        }
        if sha256.is_empty() {
            return Ok(());
        }
        let line = Line {
            format: FORMAT,
            contents,
            sha256,
        };
        let json = serde_json::to_string(&line).map_err(io::Error::from)?;
        // The line end comes first, since the last line may have been cut short.
        let text = format!("\n{json}");
        let file = self.lock.as_mut().expect("it was opened by `lock`");
        file.write_all(text.as_bytes())
            .map_err(|error| files::cannot_write(&self.path, &error))
    }
}

fn checksum_of(bytes: &[u8]) -> String {
    format!("{:x}", Sha256::digest(bytes))
}
