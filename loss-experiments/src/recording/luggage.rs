//! What a process on another machine records there, and hands in at its end.

use std::{
    fs::{self, File},
    io,
    path::PathBuf,
};

use base64::prelude::{BASE64_STANDARD, Engine};

use super::{Kind, Recorder, Spools, spool};
use crate::{RunConfig, files::path_of, node::control::Remote};

/// Files without a name, so that nothing is left on the host whatever happens.
pub(crate) struct Luggage {
    spools: Vec<(Kind, File)>,
    secrets: File,
}

impl Luggage {
    pub fn new(config: &RunConfig, remote: Remote) -> io::Result<(Self, Recorder)> {
        let spools = Kind::asked_by(config).map(|kind| Ok((kind, tempfile::tempfile()?)));
        let luggage = Self {
            spools: spools.collect::<io::Result<_>>()?,
            secrets: tempfile::tempfile()?,
        };
        let recorder = Recorder::open(&Spools::of(&luggage.spools, config.capture_limit))?;
        Ok((
            luggage,
            recorder.with_clock(remote.writer, move || remote.now()),
        ))
    }

    pub fn key_log(&self) -> PathBuf {
        path_of(&self.secrets)
    }

    /// Gives `send` each chunk of each spool in Base64, and then the TLS secrets.
    pub fn hand_in(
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
