//! The link that is measured, and the programs that run at its ends.

use std::{
    fs::File,
    io::{self, Seek},
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use tracing::debug;
use transports::link::Impairment;

use crate::{
    LabError,
    netlab::{
        programs::{Host, Hosts, POLL_INTERVAL, Program},
        runner::Halt,
    },
};

pub(super) struct Link<'a> {
    pub hosts: Hosts<'a>,
    pub impairment: Impairment,
    pub from: u16,
    pub to: u16,
    /// How long a quantity is measured.
    pub duration: Duration,
}

impl Link<'_> {
    /// The sender and the receiver of each direction.
    pub fn directions(&self) -> [(u16, u16); 2] {
        [(self.from, self.to), (self.to, self.from)]
    }

    pub fn receiver(&self) -> &Host {
        &self.hosts.hosts[usize::from(self.to)]
    }

    pub fn max_rtt(&self) -> Duration {
        self.impairment.max_rtt(self.from, self.to)
    }

    pub fn wait(&self, time: Duration) -> Result<(), Halt> {
        self.wait_until(time, || Ok(false))?;
        Ok(())
    }

    /// Polls `is_done`. Returns false if it still does not hold after `timeout`.
    pub fn wait_until(
        &self,
        timeout: Duration,
        mut is_done: impl FnMut() -> Result<bool, LabError>,
    ) -> Result<bool, Halt> {
        let deadline = Instant::now() + timeout;
        while !is_done()? {
            if self.hosts.lab.is_interrupted() {
                return Err(Halt::Interrupted);
            }
            if Instant::now() > deadline {
                return Ok(false);
            }
            std::thread::sleep(4 * POLL_INTERVAL);
        }
        Ok(true)
    }
}

/// A program whose output goes to an unlinked file, which never fills as a pipe would.
pub(super) struct Process {
    pub program: Program,
    output: File,
}

impl Process {
    pub fn start(command: &mut Command) -> io::Result<Self> {
        debug!(?command, "starting a measurement");
        let output = tempfile::tempfile()?;
        command
            .env("LC_ALL", "C")
            .stdout(output.try_clone()?)
            .stderr(Stdio::null());
        let program = Program::start(command)?;
        Ok(Self { program, output })
    }

    /// Waits for the program to exit, kills it after `timeout`, and returns its output.
    pub fn finish(mut self, link: &Link<'_>, timeout: Duration) -> Result<String, Halt> {
        link.wait_until(timeout, || Ok(self.program.status()?.is_some()))?;
        drop(self.program);
        self.output.rewind()?;
        Ok(io::read_to_string(self.output)?)
    }
}
