//! The folder that a result goes to. Nothing in it is ever overwritten.

use std::{
    fs::{self, File},
    io::{self, ErrorKind},
    path::{Path, PathBuf},
    time::SystemTime,
};

use rustix::fs::{FlockOperation, flock};

use super::schema::{FORMAT, RunResult};
use crate::{
    LabError, RunConfig,
    files::{self, StoredError},
    netlab::recording,
};

pub(crate) const FILE_NAME: &str = "run.json";
/// Has a folder and a log for each node of a system.
pub(crate) const NODES: &str = "nodes";

/// A folder that is kept for one run. If it was made for that and stays empty, it is removed.
#[derive(Debug)]
pub struct ResultFolder {
    path: PathBuf,
    /// The folders that were made for it, innermost first.
    made: Vec<PathBuf>,
    /// Locked, so that a second run is refused at its start and not at its end.
    _lock: File,
}

pub(crate) fn unusable(path: &Path, error: &io::Error) -> LabError {
    let path = path.display();
    LabError::BadInput(format!("cannot keep results in {path}: {error}"))
}

/// The folders that `path` needs made, innermost first.
fn missing(path: &Path) -> Vec<PathBuf> {
    let is_missing = |folder: &&Path| !folder.as_os_str().is_empty() && !folder.exists();
    let missing = path.ancestors().take_while(is_missing);
    missing.map(Path::to_owned).collect()
}

impl ResultFolder {
    /// Takes `path`, unless it holds a result or another run has taken it.
    pub fn claim(path: &Path) -> Result<Self, LabError> {
        Self::claim_after(path, || Ok(()))
    }

    /// The same, after `clear` has made room, once no other run can be using the folder.
    pub(crate) fn claim_after(
        path: &Path,
        clear: impl FnOnce() -> io::Result<()>,
    ) -> Result<Self, LabError> {
        let made = missing(path);
        if path.exists() && !path.is_dir() {
            return Err(unusable(path, &ErrorKind::NotADirectory.into()));
        }
        let lock = fs::create_dir_all(path).and_then(|()| File::open(path));
        let lock = lock.map_err(|error| unusable(path, &error))?;
        let refuse =
            |why| LabError::BadInput(format!("{} {why}; choose another --out", path.display()));
        // Any other error is a file system without locks, where saving still never overwrites.
        if flock(&lock, FlockOperation::NonBlockingLockExclusive)
            == Err(rustix::io::Errno::WOULDBLOCK)
        {
            return Err(refuse("is in use by another run"));
        }
        clear().map_err(|error| unusable(path, &error))?;
        let recordings = recording::Kind::ALL.iter().map(ToString::to_string);
        let mut names = recordings.chain([FILE_NAME, NODES].map(str::to_owned));
        if names.any(|name| path.join(name).symlink_metadata().is_ok()) {
            return Err(refuse("already holds results"));
        }
        let folder = Self {
            path: path.to_owned(),
            made,
            _lock: lock,
        };
        files::draft(&path.join(FILE_NAME)).map_err(|error| unusable(path, &error))?;
        Ok(folder)
    }

    /// Makes a new folder under `parent`, named for the time in UTC and the transport.
    pub fn create_under(parent: &Path, config: &RunConfig) -> Result<Self, LabError> {
        let time = humantime::format_rfc3339_seconds(SystemTime::now()).to_string();
        let subject = match &config.system.name {
            Some(system) => files::file_name(files::without_folder(system)),
            None => config.proto.to_string(),
        };
        let name = format!("{}-{subject}", time.replace(':', ""));
        let made = missing(parent);
        fs::create_dir_all(parent).map_err(|error| unusable(parent, &error))?;
        let mut path = parent.join(&name);
        for count in 2.. {
            match fs::create_dir(&path) {
                Ok(()) => break,
                Err(e) if e.kind() == ErrorKind::AlreadyExists => {
                    path = parent.join(format!("{name}-{count}"))
                }
                Err(error) => return Err(unusable(parent, &error)),
            }
        }
        let mut folder = Self::claim(&path)?;
        folder.made = [vec![path], made].concat();
        Ok(folder)
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Writes `run.json`, whole or not at all, and gives its path.
    pub fn save(&self, result: &RunResult) -> Result<PathBuf, LabError> {
        let path = self.path.join(FILE_NAME);
        let written = files::create(&path, result.to_json().as_bytes());
        written.map_err(|error| files::cannot_write(&path, &error))?;
        Ok(path)
    }
}

impl Drop for ResultFolder {
    fn drop(&mut self) {
        // Only an empty folder can be removed this way.
        let _ = self.made.iter().try_for_each(fs::remove_dir);
    }
}

impl RunResult {
    /// The text of `run.json`.
    pub fn to_json(&self) -> String {
        files::to_json(self)
    }

    /// Reads the result in `folder`.
    pub fn load(folder: &Path) -> Result<Self, LabError> {
        Ok(Self::read(folder)?)
    }

    pub(crate) fn read(folder: &Path) -> Result<Self, StoredError> {
        Self::read_file(&folder.join(FILE_NAME))
    }

    pub(crate) fn read_file(path: &Path) -> Result<Self, StoredError> {
        let result = files::load_json(path, FORMAT, |result: &Self| result.format)?;
        result.check().map_err(|cause| {
            StoredError::Damaged(format!("{} is damaged: {cause}", path.display()))
        })?;
        Ok(result)
    }
}
