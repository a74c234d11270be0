//! The folder of a report. A file in it is replaced or removed only if it is as the lab wrote it.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::{self, File},
    io::{self, Read},
    path::{Path, PathBuf},
};

use super::checksums::{self, Checksums, Contents};
use crate::{LabError, bench::signatures::SignatureBench, files};

pub(super) const PAGE: &str = "report.html";
pub(super) const RESULTS: &str = "results.csv";
pub(super) const SUMMARY: &str = "summary.csv";
pub(super) const SIGNATURES: &str = "signatures.json";
pub(super) const FIGURES: &str = "figures";
/// For a report on several folders, under the first, if that has a report of its own.
const JOINT: &str = "joint-report";
/// For the lab's files that have no checksum, and so may have been edited.
const EARLIER: &str = "earlier-report";
/// Enough of a file to tell whether it is of the lab's making.
const OPENING_BYTES: u64 = 1 << 20;

/// The bytes of each file, by its path within the folder.
pub(super) type Files = BTreeMap<String, Vec<u8>>;

/// What is at a path.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Found {
    Nothing,
    /// As the lab wrote it.
    Unchanged(Contents),
    Edited,
    /// Of the lab's form, without a checksum: version 0.1 kept none, and a copy may lack them.
    Unrecorded,
    Foreign,
}

/// Where a report on `home` and other folders goes.
pub(super) fn joint_folder(home: &Path) -> Result<PathBuf, LabError> {
    let found = look(home, PAGE, &Checksums::read(home)?);
    Ok(match found {
        Found::Nothing | Found::Unchanged(Contents::JointReport) => home.to_owned(),
        _ => home.join(JOINT),
    })
}

/// Refuses a folder that [`write`] would, before the work that is to be reported on. The figures to
/// come are taken to be those that are there.
pub(super) fn check(folder: &Path, contents: Contents, names: &[&str]) -> Result<(), LabError> {
    let checksums = Checksums::read(folder)?;
    let mut figures = figures_in(folder);
    figures.retain(|name| {
        checksums
            .contents(name)
            .is_some_and(|it| it.replaces(contents))
    });
    let names = names.iter().copied();
    refuse_users_files(
        folder,
        names.chain(figures.iter().map(String::as_str)),
        &checksums,
    )
}

/// Writes `files`, or nothing if one of the user's is in the way, and removes the figures that they
/// outdate. Gives a warning if it put files aside.
pub(super) fn write(
    folder: &Path,
    contents: Contents,
    files: &Files,
) -> Result<Option<String>, LabError> {
    let names = || files.keys().map(String::as_str);
    refuse_users_files(folder, names(), &Checksums::read(folder)?)?;
    let figures = folder.join(FIGURES);
    fs::create_dir_all(&figures).map_err(|error| files::cannot_write(&figures, &error))?;
    let mut checksums = Checksums::lock(folder)?;

    let present: BTreeSet<_> = figures_in(folder)
        .into_iter()
        .chain(files.keys().cloned())
        .collect();
    let mut unrecorded = Vec::new();
    let mut outdated = Vec::new();
    for name in present {
        match look(folder, &name, &checksums) {
            Found::Unrecorded => unrecorded.push(name),
            Found::Unchanged(old) if contents.replaces(old) && !files.contains_key(&name) => {
                outdated.push(name);
            }
            _ => {}
        }
    }
    let warning = put_aside(folder, &unrecorded)?;

    // First, so that whatever is left by a kill or a full disk is known for the lab's.
    checksums.record(contents, files)?;
    for (name, bytes) in files {
        files::replace(&folder.join(name), bytes)?;
    }
    for name in outdated {
        let path = folder.join(name);
        fs::remove_file(&path).map_err(|error| files::cannot_write(&path, &error))?;
    }
    Ok(warning)
}

fn refuse_users_files<'a>(
    folder: &Path,
    names: impl Iterator<Item = &'a str>,
    checksums: &Checksums,
) -> Result<(), LabError> {
    let mut causes = Vec::new();
    for path in [folder, &folder.join(FIGURES)] {
        if path.symlink_metadata().is_ok() && !path.is_dir() {
            causes.push(format!("{} is not a folder", path.display()));
        }
    }
    for name in names {
        let cause = match look(folder, name, checksums) {
            Found::Edited => "was changed after transport-lab wrote it",
            Found::Foreign => "was not written by transport-lab",
            Found::Nothing | Found::Unchanged(_) | Found::Unrecorded => continue,
        };
        causes.push(format!("{} {cause}", folder.join(name).display()));
    }
    let pronoun = match causes.len() {
        0 => return Ok(()),
        1 => "it",
        _ => "them",
    };
    Err(LabError::BadInput(format!(
        "{}; move {pronoun} away, or choose another --out",
        causes.join(", and ")
    )))
}

fn look(folder: &Path, name: &str, checksums: &Checksums) -> Found {
    let path = folder.join(name);
    match path.symlink_metadata() {
        Err(_) => return Found::Nothing,
        Ok(metadata) if !metadata.is_file() => return Found::Foreign,
        Ok(_) => {}
    }
    match checksums.contents(name) {
        Some(contents) if checksums::of_file(&path).is_ok_and(|it| checksums.has(name, &it)) => {
            Found::Unchanged(contents)
        }
        Some(_) => Found::Edited,
        None if has_the_labs_form(folder, name) => Found::Unrecorded,
        None => Found::Foreign,
    }
}

fn has_the_labs_form(folder: &Path, name: &str) -> bool {
    let Ok(text) = opening(&folder.join(name)) else {
        return false;
    };
    let header = text.lines().next().unwrap_or_default();
    let figure = name
        .strip_prefix(&format!("{FIGURES}/"))
        .and_then(|name| name.rsplit_once('.'));
    match (name, figure) {
        (PAGE, _) => text.contains(r#"<h2 id="ranking">Which should I use?</h2>"#),
        (RESULTS, _) => header.contains(",repeat,seed,status,throughput_tps,"),
        (SUMMARY, _) => header.contains(",runs,stalled,failed,interrupted,outliers_removed,"),
        (SIGNATURES, _) => serde_json::from_str::<SignatureBench>(&text).is_ok(),
        (_, Some((stem, "svg"))) => text.contains(&format!("data-figure=\"{stem}\"")),
        (_, Some((stem, "csv"))) => {
            header.contains(",ci95_low,ci95_high,stalled_or_failed")
                && has_the_labs_form(folder, &format!("{FIGURES}/{stem}.svg"))
        }
        _ => false,
    }
}

fn opening(path: &Path) -> io::Result<String> {
    let mut bytes = Vec::new();
    File::open(path)?
        .take(OPENING_BYTES)
        .read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

fn figures_in(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder.join(FIGURES)).into_iter().flatten();
    let names = entries.filter_map(|entry| entry.ok()?.file_name().into_string().ok());
    names.map(|name| format!("{FIGURES}/{name}")).collect()
}

fn put_aside(folder: &Path, names: &[String]) -> Result<Option<String>, LabError> {
    if names.is_empty() {
        return Ok(None);
    }
    let aside = files::unused_path(&folder.join(EARLIER));
    for name in names {
        let path = aside.join(name);
        fs::create_dir_all(files::folder_of(&path))
            .and_then(|()| fs::rename(folder.join(name), &path))
            .map_err(|error| files::cannot_write(&path, &error))?;
    }
    Ok(Some(format!(
        "the earlier files have no checksums to show that they are unedited, so they are kept in {}",
        aside.display()
    )))
}
