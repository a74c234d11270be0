//! What a process on another machine records there, and uploads at its end.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io,
    path::PathBuf,
    time::{Duration, SystemTime},
};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};

use super::{
    kind::{Kind, RecordingSpec},
    recorder::{Recorder, Spools},
    spool,
};
use crate::files::fd_path;

/// How another machine's clock differs from the runner's.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) struct RemoteClock {
    pub ahead_nanos: i64,
    pub uncertainty: Duration,
}

impl RemoteClock {
    fn runner_time(self) -> SystemTime {
        let offset = Duration::from_nanos(self.ahead_nanos.unsigned_abs());
        if self.ahead_nanos < 0 {
            SystemTime::now() + offset
        } else {
            SystemTime::now() - offset
        }
    }
}

/// Its files are unlinked, so that nothing is left on the host whatever happens.
pub(crate) struct RemoteSpool {
    /// It stamps records with the runner's time.
    pub recorder: Recorder,
    spools: BTreeMap<Kind, File>,
    secrets: File,
}

impl RemoteSpool {
    /// `writer_id` must be unique in the run.
    pub fn new(spec: &RecordingSpec, clock: RemoteClock, writer_id: u32) -> io::Result<Self> {
        let mut spools = BTreeMap::new();
        for kind in &spec.kinds {
            spools.insert(*kind, tempfile::tempfile()?);
        }
        let recorder = Recorder::open(&Spools::of(&spools, spec))?;
        Ok(Self {
            recorder: recorder.with_clock(writer_id, move || clock.runner_time()),
            spools,
            secrets: tempfile::tempfile()?,
        })
    }

    pub fn key_log(&self) -> PathBuf {
        fd_path(&self.secrets)
    }

    /// Gives `send` each chunk of each spool in Base64, and then the TLS secrets.
    pub fn upload(
        self,
        mut send: impl FnMut(Option<Kind>, String) -> io::Result<()>,
    ) -> io::Result<()> {
        for (kind, file) in &self.spools {
            spool::each_chunk(file, |chunk| {
                send(Some(*kind), BASE64_STANDARD.encode(chunk))
            })?;
        }
        send(None, fs::read_to_string(self.key_log())?)
    }
}
