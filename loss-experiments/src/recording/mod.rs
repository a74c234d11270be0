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
    io::{self, BufWriter, Read, Seek, SeekFrom, Write},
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
use tempfile::NamedTempFile;

use crate::{LabError, RunConfig, WarningCode, Warnings, files};

/// Of a trace or of samples, as spooled.
const OTHER_LIMIT: ByteSize = ByteSize(2 << 30);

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
    /// The key log, and how long it was before the run.
    secrets: Option<(PathBuf, u64)>,
    /// Where the user has named none.
    own_key_log: Option<NamedTempFile>,
}

impl Recordings {
    pub fn prepare(config: &RunConfig, folder: &Path) -> Result<Self, LabError> {
        let spools = Kind::asked_by(config).map(|kind| Ok((kind, tempfile::tempfile_in(folder)?)));
        let spools = spools
            .collect::<io::Result<_>>()
            .map_err(|error| files::cannot_write(folder, &error))?;
        let (has_secrets, users) = (
            config.capture && config.transport.tls,
            config.transport.key_log.clone(),
        );
        let own_key_log = (has_secrets && users.is_none())
            .then(|| NamedTempFile::new_in(folder))
            .transpose()?;
        let key_log = users
            .or(own_key_log.as_ref().map(|file| file.path().to_owned()))
            .filter(|_| has_secrets);
        let secrets =
            key_log.map(|path| (path.clone(), fs::metadata(path).map_or(0, |it| it.len())));
        Ok(Self {
            folder: folder.to_owned(),
            spools,
            limit: config.capture_limit,
            secrets,
            own_key_log,
        })
    }

    /// For the processes of the run, which must open them before they change their namespaces.
    pub fn spools(&self) -> Spools {
        Spools::of(&self.spools, self.limit)
    }

    /// Takes a piece of [`Luggage`]. TLS secrets go to `key_log`.
    pub fn take(&self, kind: Option<Kind>, text: &str, key_log: Option<&Path>) -> io::Result<()> {
        match (
            self.spools
                .iter()
                .find_map(|(own, spool)| (Some(*own) == kind).then_some(spool)),
            key_log,
        ) {
            (Some(mut spool), _) => {
                spool.write_all(&BASE64_STANDARD.decode(text).map_err(io::Error::other)?)
            }
            (None, Some(path)) => File::options()
                .append(true)
                .create(true)
                .mode(0o600)
                .open(path)?
                .write_all(text.as_bytes()),
            (None, None) => Ok(()),
        }
    }

    pub fn own_key_log(&self) -> Option<PathBuf> {
        self.own_key_log.as_ref().map(|file| file.path().to_owned())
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
            }
        }
        for (kind, why) in stops {
            let text = if why == spool::AT_LIMIT {
                let limit = kind.limit(self.limit);
                format!("{kind} stops early, at its limit of {limit}; the run went on")
            } else {
                format!("{kind} stops early: {why}")
            };
            warnings.add(kind.incomplete(), text);
        }
        warnings
    }

    fn read_secrets(&self) -> io::Result<Vec<u8>> {
        let mut secrets = Vec::new();
        if let Some((path, start)) = self.secrets.as_ref().filter(|(path, _)| path.is_file()) {
            let mut file = File::open(path)?;
            file.seek(SeekFrom::Start(*start))
                .and_then(|_| file.read_to_end(&mut secrets))?;
        }
        Ok(secrets)
    }

    /// A capture with secrets in it is for its owner's eyes alone.
    fn write(
        &self,
        kind: Kind,
        fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> io::Result<()> {
        let path = self.folder.join(kind.to_string());
        let is_secret = kind == Kind::Capture && self.secrets.is_some();
        let draft = if is_secret {
            NamedTempFile::new_in(&self.folder)
        } else {
            files::draft(&path)
        }?;
        let mut out = BufWriter::with_capacity(1 << 18, draft);
        fill(&mut out)?;
        out.into_inner()?
            .persist_noclobber(path)
            .map(drop)
            .map_err(|refused| refused.error)
    }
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
