//! A program on a host, with all of its process group.

use std::{
    io,
    process::{Child, Command},
    time::Instant,
};

use rustix::process::{Pid, Signal, kill_process_group, test_kill_process_group};

use super::TICK;
use crate::lab::GLANCE;

/// A program that was started on a host.
pub(crate) struct Program {
    child: Child,
    /// As a shell gives it: 128 and the number of the signal for one that was killed.
    status: Option<u8>,
}

impl Program {
    pub fn start(command: &mut Command) -> io::Result<Self> {
        command.spawn().map(|child| Self {
            child,
            status: None,
        })
    }

    /// Its exit status, once it has one.
    pub fn status(&mut self) -> io::Result<Option<u8>> {
        use std::os::unix::process::ExitStatusExt;
        let ended = self.child.try_wait()?;
        self.status = ended
            .and_then(|s| s.code().or(s.signal().map(|n| 128 + n)))
            .map(|n| n as u8);
        Ok(self.status)
    }

    /// Signals it with its children, unless it has ended and its id may be another's.
    pub fn signal(&self, signal: Signal) {
        if self.status.is_none() {
            let _ = kill_process_group(Pid::from_child(&self.child), signal);
        }
    }
}

/// Asks all of `programs` to end, and gives them a second for that. A command's shell goes at
/// once, so what counts is that nothing is left of its process group.
pub(crate) fn end(programs: &mut [Program]) {
    programs.iter().for_each(|one| {
        [Signal::TERM, Signal::CONT]
            .into_iter()
            .for_each(|it| one.signal(it))
    });
    let give_up = Instant::now() + 10 * GLANCE;
    for program in programs
        .iter_mut()
        .filter(|program| program.status.is_none())
    {
        let group = Pid::from_child(&program.child);
        while program.status().is_ok()
            && test_kill_process_group(group).is_ok()
            && Instant::now() < give_up
        {
            std::thread::sleep(TICK);
        }
        program.signal(Signal::KILL);
        let _ = program.child.wait().and_then(|_| program.status());
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        end(std::slice::from_mut(self));
    }
}
