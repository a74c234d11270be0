//! A program on a host, with all of its process group.

use std::{
    io,
    os::unix::process::ExitStatusExt,
    process::{Child, Command},
    time::{Duration, Instant},
};

use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    process::{Pid, PidfdFlags, Signal, kill_process_group, pidfd_open, test_kill_process_group},
};

pub(crate) const POLL_INTERVAL: Duration = Duration::from_millis(5);
/// How long a program has between SIGTERM and SIGKILL.
pub(super) const SHUTDOWN_GRACE: Duration = Duration::from_secs(1);

pub(crate) struct Program {
    child: Child,
    /// As a shell gives it: 128 plus the number of the signal, for one that was killed.
    status: Option<u8>,
}

impl Program {
    pub fn start(command: &mut Command) -> io::Result<Self> {
        let child = command.spawn()?;
        Ok(Self {
            child,
            status: None,
        })
    }

    pub fn status(&mut self) -> io::Result<Option<u8>> {
        if let Some(status) = self.child.try_wait()? {
            let code = status.code().or(status.signal().map(|signal| 128 + signal));
            self.status = code.map(|code| code as u8);
        }
        Ok(self.status)
    }

    /// Waits until it has ended, for `timeout` at most. It may return earlier.
    pub fn wait(&self, timeout: Duration) {
        match pidfd_open(Pid::from_child(&self.child), PidfdFlags::empty()) {
            Ok(process) => {
                let timeout = Timespec::try_from(timeout).unwrap_or_default();
                let _ = poll(&mut [PollFd::new(&process, PollFlags::IN)], Some(&timeout));
            }
            Err(_) => std::thread::sleep(timeout.min(POLL_INTERVAL)),
        }
    }

    /// Signals it with its children, unless it has ended and its id may be another's.
    pub fn signal(&self, signal: Signal) {
        if self.status.is_none() {
            let _ = kill_process_group(Pid::from_child(&self.child), signal);
        }
    }
}

/// Asks all of `programs` to end, and kills those that do not. A command's shell exits at once, so
/// this waits for its whole process group.
pub(crate) fn terminate(programs: &mut [Program]) {
    for program in &*programs {
        program.signal(Signal::TERM);
        program.signal(Signal::CONT);
    }
    let deadline = Instant::now() + SHUTDOWN_GRACE;
    for program in programs.iter_mut().filter(|it| it.status.is_none()) {
        let group = Pid::from_child(&program.child);
        while program.status().is_ok()
            && test_kill_process_group(group).is_ok()
            && Instant::now() < deadline
        {
            std::thread::sleep(POLL_INTERVAL);
        }
        program.signal(Signal::KILL);
        let _ = program.child.wait().and_then(|_| program.status());
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        terminate(std::slice::from_mut(self));
    }
}
