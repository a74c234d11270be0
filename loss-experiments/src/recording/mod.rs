//! What a run keeps beside its result: a capture, a trace, and every request's latency.
//!
//! While the run goes on its processes only spool these. The files are made afterwards, when that
//! costs the measurement nothing and all TLS secrets are known.

mod capture;
mod luggage;
mod recorder;
mod spool;
pub(crate) mod trace;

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
pub(crate) use luggage::Luggage;
use profiles::{ByteSize, named_enum};
pub use recorder::Sighting;
pub(crate) use recorder::{Recorder, Spools, nanos};

use crate::{LabError, RunConfig, WarningCode, Warnings, files};

/// Of a trace or of samples, as spooled.
const OTHER_LIMIT: ByteSize = ByteSize(2 << 30);
/// The text of [`WarningCode::RecordingFailed`].
pub(crate) const FAILED: &str = "not all that was recorded could be stored; check the free space";

named_enum! {
    /// Each by the name of its file.
    pub(crate) enum Kind("recording") {
        Capture = "capture.pcapng",
        Trace = "trace.csv",
        Samples = "samples.csv",
    }
}

impl Kind {
    fn asked_by(config: &RunConfig) -> impl Iterator<Item = Self> {
        let asked = Self::ALL
            .iter()
            .zip([config.capture, config.trace, config.samples]);
        asked.filter_map(|(kind, is_asked)| is_asked.then_some(*kind))
    }

    /// The code of a warning that this recording is not whole.
    pub fn incomplete(self) -> WarningCode {
        match self {
            Self::Capture => WarningCode::CaptureIncomplete,
            Self::Trace => WarningCode::TraceIncomplete,
            Self::Samples => WarningCode::SamplesIncomplete,
        }
    }

    fn limit(self, of_capture: ByteSize) -> ByteSize {
        if self == Self::Capture {
            of_capture
        } else {
            OTHER_LIMIT
        }
    }
}

impl Spools {
    fn of(files: &[(Kind, File)], capture_limit: ByteSize) -> Self {
        Self(
            files
                .iter()
                .map(|(kind, file)| {
                    (
                        *kind,
                        files::path_of(file),
                        kind.limit(capture_limit).0 as u64,
                    )
                })
                .collect(),
        )
    }
}

/// The runner's side of the recordings of one run.
pub(crate) struct Recordings {
    folder: PathBuf,
    /// Files without a name, so that nothing is left of them whatever happens.
    spools: Vec<(Kind, File)>,
    limit: ByteSize,
    /// The TLS secrets for the capture. They are never taken from the user's key log, to which
    /// other programs add theirs.
    secrets: Option<File>,
    users_key_log: Option<PathBuf>,
}

impl Recordings {
    pub fn prepare(config: &RunConfig, folder: &Path) -> Result<Self, LabError> {
        let spools = Kind::asked_by(config).map(|kind| Ok((kind, tempfile::tempfile_in(folder)?)));
        let spools = spools
            .collect::<io::Result<_>>()
            .map_err(|error| files::cannot_write(folder, &error))?;
        let has_secrets = config.capture && config.transport.tls;
        let secrets = has_secrets
            .then(|| tempfile::tempfile_in(folder))
            .transpose()?;
        Ok(Self {
            folder: folder.to_owned(),
            spools,
            limit: config.capture_limit,
            secrets,
            users_key_log: config.transport.key_log.clone(),
        })
    }

    /// For the processes of the run, which must open them before they change their namespaces.
    pub fn spools(&self) -> Spools {
        Spools::of(&self.spools, self.limit)
    }

    /// Takes a piece of [`Luggage`]: a chunk of a spool, or else TLS secrets.
    pub fn take(&self, kind: Option<Kind>, text: &str) -> io::Result<()> {
        if let Some((_, spool)) = self.spools.iter().find(|(own, _)| Some(*own) == kind) {
            let mut spool: &File = spool;
            return spool.write_all(&BASE64_STANDARD.decode(text).map_err(io::Error::other)?);
        }
        for path in self.own_key_log().iter().chain(&self.users_key_log) {
            let mut log = private_file().append(true).create(true).open(path)?;
            log.write_all(text.as_bytes())?;
        }
        Ok(())
    }

    /// Like a spool, it must be opened before a change of namespaces.
    pub fn own_key_log(&self) -> Option<PathBuf> {
        self.secrets.as_ref().map(files::path_of)
    }

    /// Writes the files, and gives a warning for each that is not whole. Times count from `zero`.
    /// `stops` says why processes gave up on some.
    pub fn finish(
        self,
        config: &RunConfig,
        zero: SystemTime,
        mut stops: BTreeMap<Kind, String>,
    ) -> Warnings {
        let zero = nanos(zero);
        let mut frames = BTreeMap::new();
        let mut warnings = Warnings::default();
        for (kind, spool) in &self.spools {
            let written = self.write(*kind, |out| match kind {
                Kind::Capture => {
                    let is_whole =
                        capture::write(spool, out, config, &self.read_secrets()?, &mut frames)?;
                    stops.extend((!is_whole).then(|| (*kind, spool::AT_LIMIT.to_owned())));
                    Ok(())
                }
                Kind::Trace => trace::write(spool, out, config, zero, &frames),
                Kind::Samples => write_samples(spool, out, zero),
            });
            if let Err(error) = written {
                let text = format!("{kind} could not be written: {error}");
                warnings.add(kind.incomplete(), text);
                warnings.add(WarningCode::RecordingFailed, FAILED);
            }
        }
        for (kind, why) in stops {
            let text = if why == spool::AT_LIMIT {
                let limit = kind.limit(self.limit);
                format!("{kind} stops early, at its limit of {limit}; the run went on")
            } else {
                warnings.add(WarningCode::RecordingFailed, FAILED);
                format!("{kind} stops early: {why}")
            };
            warnings.add(kind.incomplete(), text);
        }
        warnings
    }

    fn read_secrets(&self) -> io::Result<Vec<u8>> {
        self.own_key_log().map_or(Ok(Vec::new()), fs::read)
    }

    fn write(
        &self,
        kind: Kind,
        fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> io::Result<()> {
        let path = self.folder.join(kind.to_string());
        let fill = |file: &File| {
            let mut out = BufWriter::with_capacity(1 << 18, file);
            fill(&mut out)?;
            out.flush()
        };
        if kind == Kind::Capture && self.secrets.is_some() {
            // For its owner's eyes alone, and with no draft, which a kill would leave hidden.
            let file = private_file().write(true).create_new(true).open(&path)?;
            return fill(&file).inspect_err(|_| drop(fs::remove_file(&path)));
        }
        let draft = files::draft(&path)?;
        fill(draft.as_file())?;
        draft.persist_noclobber(path)?;
        Ok(())
    }
}

fn private_file() -> fs::OpenOptions {
    let mut options = File::options();
    options.mode(0o600);
    options
}

fn write_samples(spool: &File, out: &mut dyn Write, zero: u64) -> io::Result<()> {
    writeln!(out, "client,completed_s,latency_ms")?;
    spool::merge(spool, |nanos, mut record| {
        let (client, latency) = (record.try_get_u16()?, record.try_get_u64()? as f64 / 1e6);
        writeln!(
            out,
            "c{client},{:.6},{latency:.4}",
            nanos.saturating_sub(zero) as f64 / 1e9
        )
        .map(|()| true)
    })
}
