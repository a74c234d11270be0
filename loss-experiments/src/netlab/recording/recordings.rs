//! The runner's side of a run's recordings: it owns the spools, and writes the files from them.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::{self, BufWriter, Write},
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
    time::SystemTime,
};

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Buf;

use super::{
    capture,
    kind::{Kind, RecordingSpec},
    late_drops::LateDrops,
    recorder::{Spools, nanos},
    spool::{self, StopReason},
    trace,
};
use crate::{LabError, WarningCode, Warnings, files};

pub(crate) struct Recordings {
    spec: RecordingSpec,
    /// Unlinked files, so that nothing is left of them whatever happens.
    spools: BTreeMap<Kind, File>,
    /// The TLS secrets for the capture. They are never taken from the user's key log, to which
    /// other programs add theirs.
    secrets: Option<File>,
    users_key_log: Option<PathBuf>,
}

impl Recordings {
    /// The spools go to `folder`.
    pub fn prepare(
        spec: &RecordingSpec,
        folder: &Path,
        tls: bool,
        users_key_log: Option<PathBuf>,
    ) -> Result<Self, LabError> {
        let create =
            || tempfile::tempfile_in(folder).map_err(|error| files::cannot_write(folder, &error));
        let mut spools = BTreeMap::new();
        for kind in &spec.kinds {
            spools.insert(*kind, create()?);
        }
        let has_secrets = tls && spec.has(Kind::Capture);
        Ok(Self {
            spec: spec.clone(),
            spools,
            secrets: has_secrets.then(create).transpose()?,
            users_key_log,
        })
    }

    /// For the processes of the run, which must open them before they change their namespaces.
    pub fn spools(&self) -> Spools {
        Spools::of(&self.spools, &self.spec)
    }

    /// The file for the capture's secrets. It too must be opened before a change of namespaces.
    pub fn key_log(&self) -> Option<PathBuf> {
        self.secrets.as_ref().map(files::fd_path)
    }

    /// Adds what another machine has sent: a chunk of a spool, or else TLS secrets.
    pub fn add_upload(&self, kind: Option<Kind>, text: &str) -> Warnings {
        let mut warnings = Warnings::default();
        if let Err(error) = self.append(kind, text) {
            let text = format!("a host's recordings could not be kept: {error}");
            warnings.add(kind.unwrap_or(Kind::Capture).incomplete(), text);
            warn_of_failure(&mut warnings);
        }
        warnings
    }

    /// Writes the files, with times that count from `zero`, and warns of each that is incomplete.
    pub fn finish(
        self,
        layout: &capture::Layout,
        names: &trace::Names,
        zero: SystemTime,
        mut stops: BTreeMap<Kind, StopReason>,
    ) -> Warnings {
        let zero = nanos(zero);
        let mut frames = BTreeMap::new();
        let mut warnings = Warnings::default();
        for (&kind, spool) in &self.spools {
            let late_drops = || {
                if !layout.has_downlinks {
                    return Ok(LateDrops::default());
                }
                LateDrops::read(spool)
            };
            let written = self.write(kind, |out| match kind {
                Kind::Capture => {
                    let secrets = self.key_log().map_or(Ok(Vec::new()), fs::read)?;
                    if !capture::write(spool, out, layout, &secrets, &late_drops()?, &mut frames)? {
                        stops.insert(kind, StopReason::AtLimit);
                    }
                    Ok(())
                }
                Kind::Trace => trace::write(spool, out, names, zero, &late_drops()?, &frames),
                Kind::Samples => write_samples(spool, out, zero),
            });
            if let Err(error) = written {
                let text = format!("{kind} could not be written: {error}");
                warnings.add(kind.incomplete(), text);
                warn_of_failure(&mut warnings);
            }
        }
        for (kind, reason) in stops {
            let text = match reason {
                StopReason::AtLimit => {
                    let limit = self.spec.limit(kind);
                    format!("{kind} stops early, at its limit of {limit}; the run went on")
                }
                StopReason::Failed(error) => {
                    warn_of_failure(&mut warnings);
                    format!("{kind} stops early: {error}")
                }
            };
            warnings.add(kind.incomplete(), text);
        }
        warnings
    }

    fn append(&self, kind: Option<Kind>, text: &str) -> io::Result<()> {
        if let Some(mut spool) = kind.and_then(|kind| self.spools.get(&kind)) {
            return spool.write_all(&BASE64_STANDARD.decode(text).map_err(io::Error::other)?);
        }
        for path in self.key_log().iter().chain(&self.users_key_log) {
            let mut log = private_file().append(true).create(true).open(path)?;
            log.write_all(text.as_bytes())?;
        }
        Ok(())
    }

    fn write(
        &self,
        kind: Kind,
        fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> io::Result<()> {
        let path = self.spec.folder.join(kind.to_string());
        let fill = |file: &File| {
            let mut out = BufWriter::with_capacity(1 << 18, file);
            fill(&mut out)?;
            out.flush()
        };
        if kind == Kind::Capture && self.secrets.is_some() {
            // Only its owner may read it. It has no draft, which a kill would leave behind, hidden.
            let file = private_file().write(true).create_new(true).open(&path)?;
            return fill(&file).inspect_err(|_| drop(fs::remove_file(&path)));
        }
        let draft = files::draft(&path)?;
        fill(draft.as_file())?;
        draft.persist_noclobber(path)?;
        Ok(())
    }
}

fn warn_of_failure(warnings: &mut Warnings) {
    let text = "not all that was recorded could be stored; check the free space";
    warnings.add(WarningCode::RecordingFailed, text);
}

fn private_file() -> fs::OpenOptions {
    let mut options = File::options();
    options.mode(0o600);
    options
}

fn write_samples(spool: &File, out: &mut dyn Write, zero: u64) -> io::Result<()> {
    writeln!(out, "client,completed_s,latency_ms")?;
    spool::merge(spool, |nanos, mut record| {
        let client = record.try_get_u16()?;
        let latency_ms = record.try_get_u64()? as f64 / 1e6;
        let completed_s = nanos.saturating_sub(zero) as f64 / 1e9;
        writeln!(out, "c{client},{completed_s:.6},{latency_ms:.4}")?;
        Ok(true)
    })
}
