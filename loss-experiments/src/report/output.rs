//! Writes a report's files. It replaces or removes only files that are as the lab wrote them.

use std::{
    collections::BTreeSet,
    fs::{self, File},
    io::{self, Read},
    path::Path,
};

use profiles::named_enum;
use tracing::debug;

use super::{
    chart::Chart,
    checksums::{Checksums, Contents, Files},
    tables,
};
use crate::{LabError, files};

const FIGURES: &str = "figures";
/// The folder for the lab's files that have no checksum, and so may have been edited.
const EARLIER: &str = "earlier-report";
/// How much of a file is read to tell whether the lab wrote it.
const HEAD_BYTES: u64 = 1 << 20;

pub(crate) struct OutputFolder<'a> {
    pub path: &'a Path,
    pub contents: Contents,
    /// Whether a file beside the figures is the lab's, judging by its name and its text.
    pub recognises: fn(&str, &str) -> bool,
    /// The files that not every write has, and that would then be outdated.
    pub optional: &'a [&'a str],
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum FileState {
    Absent,
    /// As the lab wrote it.
    Unchanged(Contents),
    Edited,
    /// It looks like the lab's but has no checksum: version 0.1 kept none, and a copy may lack them.
    Unrecorded,
    Foreign,
}

pub(super) fn figure_path(chart: &Chart, extension: &str) -> String {
    format!("{FIGURES}/{}.{extension}", chart.name)
}

named_enum! {
    /// A kind of file that a figure comes as.
    pub enum Format("format") {
        /// For a screen.
        Svg = "svg",
        /// For a paper's column.
        Pdf = "pdf",
    }
}

/// Each chart in each of `formats`, and its data.
pub(crate) fn figure_files<'a>(
    charts: impl IntoIterator<Item = &'a Chart>,
    formats: &[Format],
) -> Result<Files, LabError> {
    let mut files = Files::new();
    for chart in charts {
        for format in formats {
            let path = figure_path(chart, format.as_str());
            let bytes = match format {
                Format::Svg => Ok(chart.to_svg().0.into_bytes()),
                Format::Pdf => chart.to_pdf(),
            };
            let bytes = bytes.map_err(|why| LabError::Failed(format!("cannot draw {path}: {why}")));
            files.insert(path, bytes?);
        }
        files.insert(figure_path(chart, "csv"), tables::of_chart(chart));
    }
    Ok(files)
}

impl OutputFolder<'_> {
    /// Refuses, before any work is done, a folder that [`Self::write`] would refuse after it. It
    /// assumes that the figures will be those that are there now.
    pub fn check(&self, names: &[&str]) -> Result<(), LabError> {
        let checksums = Checksums::read(self.path)?;
        let mut figures = self.figures();
        figures.retain(|name| {
            let old = checksums.contents(name);
            old.is_some_and(|old| self.contents.replaces(old))
        });
        let figures = figures.iter().map(String::as_str);
        self.refuse_users_files(names.iter().copied().chain(figures), &checksums)
    }

    /// Writes `files` and removes outdated figures, or does nothing if a file of the user's is in
    /// the way. Returns a warning if it moved files aside.
    pub fn write(&self, files: &Files) -> Result<Option<String>, LabError> {
        let names = files.keys().map(String::as_str);
        self.refuse_users_files(names, &Checksums::read(self.path)?)?;
        let figures = self.path.join(FIGURES);
        fs::create_dir_all(&figures).map_err(|error| files::cannot_write(&figures, &error))?;
        let mut checksums = Checksums::lock(self.path)?;

        let mut names = BTreeSet::from_iter(self.figures());
        names.extend(files.keys().cloned());
        names.extend(self.optional.iter().map(ToString::to_string));
        let mut unrecorded = Vec::new();
        let mut outdated = Vec::new();
        for name in names {
            match self.state_of(&name, &checksums) {
                FileState::Unrecorded => unrecorded.push(name),
                FileState::Unchanged(old) => {
                    if self.contents.replaces(old) && !files.contains_key(&name) {
                        outdated.push(name);
                    }
                }
                FileState::Absent | FileState::Edited | FileState::Foreign => {}
            }
        }
        let warning = self.move_aside(&unrecorded)?;

        // The checksums go first, so that files left by a kill or a full disk are known as the lab's.
        checksums.record(self.contents, files)?;
        for (name, bytes) in files {
            files::replace(&self.path.join(name), bytes)?;
        }
        for name in outdated {
            debug!(name, "removing an outdated file");
            let path = self.path.join(name);
            fs::remove_file(&path).map_err(|error| files::cannot_write(&path, &error))?;
        }
        Ok(warning)
    }

    fn refuse_users_files<'a>(
        &self,
        names: impl Iterator<Item = &'a str>,
        checksums: &Checksums,
    ) -> Result<(), LabError> {
        let mut causes = Vec::new();
        for path in [self.path, &self.path.join(FIGURES)] {
            if path.symlink_metadata().is_ok() && !path.is_dir() {
                causes.push(format!("{} is not a folder", path.display()));
            }
        }
        for name in names {
            let cause = match self.state_of(name, checksums) {
                FileState::Edited => "was changed after transport-lab wrote it",
                FileState::Foreign => "was not written by transport-lab",
                FileState::Absent | FileState::Unchanged(_) | FileState::Unrecorded => continue,
            };
            causes.push(format!("{} {cause}", self.path.join(name).display()));
        }
        let pronoun = match causes.len() {
            0 => return Ok(()),
            1 => "it",
            _ => "them",
        };
        let causes = causes.join(", and ");
        refuse!("{causes}; move {pronoun} away, or choose another --out")
    }

    pub(super) fn state_of(&self, name: &str, checksums: &Checksums) -> FileState {
        let path = self.path.join(name);
        match path.symlink_metadata() {
            Err(_) => return FileState::Absent,
            Ok(metadata) if !metadata.is_file() => return FileState::Foreign,
            Ok(_) => {}
        }
        match checksums.contents(name) {
            Some(contents) if checksums.matches(name, &path) => FileState::Unchanged(contents),
            Some(_) => FileState::Edited,
            None if self.looks_like_ours(name) => FileState::Unrecorded,
            None => FileState::Foreign,
        }
    }

    fn looks_like_ours(&self, name: &str) -> bool {
        let Ok(text) = read_head(&self.path.join(name)) else {
            return false;
        };
        let Some(figure) = name.strip_prefix(&format!("{FIGURES}/")) else {
            return (self.recognises)(name, &text);
        };
        match figure.rsplit_once('.') {
            Some((stem, "svg")) => text.contains(&format!("data-figure=\"{stem}\"")),
            Some((stem, "csv")) => {
                let header = text.lines().next().unwrap_or_default();
                header.contains(",ci95_low,ci95_high,stalled_or_failed")
                    && self.looks_like_ours(&format!("{FIGURES}/{stem}.svg"))
            }
            _ => false,
        }
    }

    fn figures(&self) -> Vec<String> {
        let entries = fs::read_dir(self.path.join(FIGURES)).into_iter().flatten();
        let names = entries.filter_map(|entry| entry.ok()?.file_name().into_string().ok());
        names.map(|name| format!("{FIGURES}/{name}")).collect()
    }

    fn move_aside(&self, names: &[String]) -> Result<Option<String>, LabError> {
        if names.is_empty() {
            return Ok(None);
        }
        let aside = files::unused_path(&self.path.join(EARLIER));
        for name in names {
            let path = aside.join(name);
            fs::create_dir_all(files::folder_of(&path))
                .and_then(|()| fs::rename(self.path.join(name), &path))
                .map_err(|error| files::cannot_write(&path, &error))?;
        }
        Ok(Some(format!(
            "the earlier files have no checksums to show that they are unedited, so they are kept in {}",
            aside.display()
        )))
    }
}

fn read_head(path: &Path) -> io::Result<String> {
    let mut bytes = Vec::new();
    File::open(path)?.take(HEAD_BYTES).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
