//! Atomic writes, and reads that check a stored file's format version.

use std::{
    fs::{self, File, Permissions},
    io::{self, ErrorKind, Write},
    os::{fd::AsRawFd, unix::fs::PermissionsExt},
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize, Serializer, de::DeserializeOwned};
use serde_json::ser::{Formatter, PrettyFormatter};
use tempfile::NamedTempFile;

use crate::LabError;

/// The largest stored file that is read. A result grows by about 100 MB for each day that its run lasts.
const MAX_STORED_BYTES: u64 = 1 << 30;
const DRAFT_PREFIX: &str = ".transport-lab-draft-";

/// Why a stored file cannot be used. Each text begins with its path.
#[derive(Debug, thiserror::Error)]
pub(crate) enum StoredError {
    #[error("{0}")]
    Missing(String),
    #[error("{0}")]
    Damaged(String),
    #[error("{0}")]
    Newer(String),
}

impl From<StoredError> for LabError {
    fn from(error: StoredError) -> Self {
        Self::BadInput(error.to_string())
    }
}

/// Reads a file that the lab stored. Devices and pipes are refused, since they may never end.
pub(crate) fn read_stored(path: &Path) -> Result<Vec<u8>, StoredError> {
    let name = path.display();
    let unreadable = |error: io::Error| match error.kind() {
        ErrorKind::NotFound | ErrorKind::NotADirectory => {
            StoredError::Missing(format!("{name}: {error}"))
        }
        _ => StoredError::Damaged(format!("{name}: {error}")),
    };
    let metadata = fs::metadata(path).map_err(unreadable)?;
    if !metadata.is_file() {
        let why = format!("{name} is not a regular file");
        return Err(StoredError::Damaged(why));
    }
    if metadata.len() > MAX_STORED_BYTES {
        let why = format!("{name} is larger than the limit of 1GiB");
        return Err(StoredError::Damaged(why));
    }
    fs::read(path).map_err(unreadable)
}

/// Reads a JSON file whose version, as `format_of` gives it, must be `format`.
pub(crate) fn load_json<T: DeserializeOwned>(
    path: &Path,
    format: u32,
    format_of: impl Fn(&T) -> u32,
) -> Result<T, StoredError> {
    parse_json(path, &read_stored(path)?, format, format_of)
}

/// Like [`load_json`], for `bytes` that were already read from `path`.
pub(crate) fn parse_json<T: DeserializeOwned>(
    path: &Path,
    bytes: &[u8],
    format: u32,
    format_of: impl Fn(&T) -> u32,
) -> Result<T, StoredError> {
    #[derive(Deserialize)]
    struct Versioned {
        format: u32,
    }
    let name = path.display();
    let text = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    let damage = match serde_json::from_slice(text) {
        Ok(value) if format_of(&value) == format => return Ok(value),
        Ok(_) => "its format is unknown".to_owned(),
        Err(_) if text.trim_ascii().is_empty() => "it is empty".to_owned(),
        Err(error) => error.to_string(),
    };
    Err(match serde_json::from_slice(text) {
        Ok(Versioned { format: found }) if found > format => StoredError::Newer(format!(
            "{name}: format {found}: this version reads {format}"
        )),
        _ => StoredError::Damaged(format!("{name} is damaged: {damage}")),
    })
}

/// `text` as a file name: lower-case letters and digits, with a hyphen for each run of the rest.
pub(crate) fn file_name(text: &str) -> String {
    let words = text
        .split(|c: char| !c.is_ascii_alphanumeric())
        .filter(|word| !word.is_empty());
    let mut name = words.collect::<Vec<_>>().join("-").to_lowercase();
    name.truncate(100);
    name
}

pub(crate) fn folder_of(path: &Path) -> PathBuf {
    Path::new(".").join(path).with_file_name("")
}

/// `path` if nothing is there, else the first of `path-2`, `path-3` and so on that is free.
pub(crate) fn unused_path(path: &Path) -> PathBuf {
    let mut candidate = path.to_owned();
    let mut count = 1;
    while candidate.symlink_metadata().is_ok() {
        count += 1;
        let mut name = path.as_os_str().to_owned();
        name.push(format!("-{count}"));
        candidate = name.into();
    }
    candidate
}

/// Serializes a path lossily, since JSON cannot hold a name that is not UTF-8.
pub(crate) fn lossy<S: Serializer>(path: &Path, out: S) -> Result<S::Ok, S::Error> {
    out.collect_str(&path.display())
}

pub(crate) fn lossy_if_any<S: Serializer>(
    path: &Option<PathBuf>,
    out: S,
) -> Result<S::Ok, S::Error> {
    path.as_deref().map(Path::to_string_lossy).serialize(out)
}

pub(crate) fn each_lossy<S: Serializer>(paths: &[PathBuf], out: S) -> Result<S::Ok, S::Error> {
    out.collect_seq(paths.iter().map(|path| path.to_string_lossy()))
}

/// What follows the last slash: a profile's name, whichever path led to it.
pub(crate) fn without_folder(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or_default()
}

/// The path by which this user's other processes can open `file`, even if it is unlinked.
pub(crate) fn fd_path(file: &File) -> PathBuf {
    format!("/proc/{}/fd/{}", std::process::id(), file.as_raw_fd()).into()
}

/// A temporary file beside `path`, to be renamed to it once it is complete.
pub(crate) fn draft(path: &Path) -> io::Result<NamedTempFile> {
    tempfile::Builder::new()
        .prefix(DRAFT_PREFIX)
        .permissions(Permissions::from_mode(0o666)) // Less the umask.
        .tempfile_in(folder_of(path))
}

/// Removes the drafts that a killed process has left in `folder`.
pub(crate) fn remove_drafts(folder: &Path) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let name = entry.file_name();
        if name.to_string_lossy().starts_with(DRAFT_PREFIX) {
            let _ = fs::remove_file(entry.path());
        }
    }
}

/// Writes a new file that survives a power cut. It never overwrites one.
pub(crate) fn create(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut file = draft(path)?;
    file.write_all(bytes)?;
    file.as_file().sync_all()?;
    file.persist_noclobber(path)?;
    Ok(())
}

/// Replaces a file atomically. It is not synced, so it must be one that can be generated again.
pub(crate) fn replace(path: &Path, bytes: &[u8]) -> Result<(), LabError> {
    let write = || {
        let mut file = draft(path)?;
        file.write_all(bytes)?;
        file.persist(path)?;
        Ok(())
    };
    write().map_err(|error| cannot_write(path, &error))
}

pub(crate) fn cannot_write(path: &Path, error: &io::Error) -> LabError {
    LabError::Failed(format!("cannot write {}: {error}", path.display()))
}

/// JSON with a line for each field. Lists stay on one line, since a histogram has thousands of items.
pub(crate) fn to_json(value: &impl Serialize) -> String {
    let mut serializer = serde_json::Serializer::with_formatter(Vec::new(), FlatLists::default());
    value
        .serialize(&mut serializer)
        .expect("every key is a string");
    String::from_utf8(serializer.into_inner()).expect("JSON is UTF-8") + "\n"
}

#[derive(Default)]
struct FlatLists(PrettyFormatter<'static>);

impl Formatter for FlatLists {
    fn begin_object<W: ?Sized + Write>(&mut self, out: &mut W) -> io::Result<()> {
        self.0.begin_object(out)
    }

    fn begin_object_key<W: ?Sized + Write>(
        &mut self,
        out: &mut W,
        is_first: bool,
    ) -> io::Result<()> {
        self.0.begin_object_key(out, is_first)
    }

    fn begin_object_value<W: ?Sized + Write>(&mut self, out: &mut W) -> io::Result<()> {
        self.0.begin_object_value(out)
    }

    fn end_object_value<W: ?Sized + Write>(&mut self, out: &mut W) -> io::Result<()> {
        self.0.end_object_value(out)
    }

    fn end_object<W: ?Sized + Write>(&mut self, out: &mut W) -> io::Result<()> {
        self.0.end_object(out)
    }
}
