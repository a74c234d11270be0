//! The processes of a run, and the lines to them.

use std::{
    collections::BTreeMap,
    io::{self, BufRead, BufReader, Write},
    os::unix::process::CommandExt,
    process::{Child, Stdio},
    sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel},
    time::{Duration, Instant},
};

use serde::Serialize;

use super::place::Place;
use crate::{
    LabError, Launcher,
    node::control::{HEARTBEAT, Name, Order, Report, Setup, write_line},
};

/// How long processes on other machines get to end by themselves, and so to leave those clean.
const FAREWELL: Duration = Duration::from_secs(10);

/// With the id of the process, since a name can pass to another. `None` is the end of a process's output.
type Line = (Name, u32, Option<Report>);

struct Process {
    child: Child,
    /// To the thread that writes its input, so that one that does not read holds up no other.
    input: Option<Sender<Vec<u8>>>,
    is_remote: bool,
}

impl Process {
    /// One that cannot be written to has died, which the end of its output reports.
    fn tell(&self, value: &impl Serialize) {
        let mut line = Vec::new();
        if let Some(input) = self
            .input
            .as_ref()
            .filter(|_| write_line(&mut line, value).is_ok())
        {
            let _ = input.send(line);
        }
    }
}

fn feed(mut input: impl Write, lines: &Receiver<Vec<u8>>, is_remote: bool) -> io::Result<()> {
    loop {
        match lines.recv_timeout(HEARTBEAT) {
            Ok(line) => input.write_all(&line)?,
            Err(RecvTimeoutError::Timeout) if is_remote => input.write_all(b"\n")?,
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return Ok(()),
        }
    }
}

/// Dropping it ends every process.
pub(crate) struct Processes<'a> {
    pub launcher: &'a Launcher,
    children: BTreeMap<Name, Process>,
    lines: (Sender<Line>, Receiver<Line>),
}

impl<'a> Processes<'a> {
    pub fn new(launcher: &'a Launcher) -> Self {
        Self {
            launcher,
            children: BTreeMap::new(),
            lines: channel(),
        }
    }

    pub fn names(&self) -> impl Iterator<Item = Name> {
        self.children.keys().copied()
    }

    /// Starts a process here or at `place`, which then waits to be set up.
    pub fn spawn(&mut self, name: Name, place: Option<&Place>) -> Result<(), LabError> {
        let mut child = self
            .launcher
            .command(name, place)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            // Out of reach of Ctrl-C, so that it lives to hand in what it has measured.
            .process_group(0)
            .spawn()
            .map_err(|error| {
                LabError::of_limit(&error)
                    .unwrap_or_else(|| LabError::Failed(format!("cannot start {name}: {error}")))
            })?;
        let (id, output, lines) = (child.id(), child.stdout.take(), self.lines.0.clone());
        std::thread::spawn(move || {
            let text = output
                .into_iter()
                .flat_map(|output| BufReader::new(output).split(b'\n'));
            // A login may print something of its own first, in any encoding.
            let reports = text
                .map_while(Result::ok)
                .filter_map(|line| serde_json::from_slice(&line).ok());
            reports
                .map(Some)
                .chain([None])
                .try_for_each(|report| lines.send((name, id, report)).ok())
        });
        let ((input, queued), stdin, is_remote) = (channel(), child.stdin.take(), place.is_some());
        std::thread::spawn(move || stdin.map(|stdin| feed(stdin, &queued, is_remote)));
        self.children.insert(
            name,
            Process {
                child,
                input: Some(input),
                is_remote,
            },
        );
        Ok(())
    }

    /// Gives a process its first line.
    pub fn set_up(&self, name: Name, setup: &Setup) {
        self.children
            .get(&name)
            .into_iter()
            .for_each(|process| process.tell(setup));
    }

    pub fn order(&mut self, order: &Order, whom: impl Fn(Name) -> bool) {
        for (_, process) in self.children.iter().filter(|(name, _)| whom(**name)) {
            process.tell(order);
        }
    }

    /// The next report, if one comes in time. The end of a process's output is its failure.
    pub fn next_report(&mut self, patience: Duration) -> Option<(Name, Report)> {
        let is_current =
            |(name, id, _): &Line| self.children.get(name).map(|it| it.child.id()) == Some(*id);
        let mut lines = std::iter::from_fn(|| self.lines.1.recv_timeout(patience).ok());
        let (name, _, report) = lines.find(is_current)?;
        let report = match report {
            Some(report) => report,
            None if self.children[&name].is_remote => Report::Lost(self.end(name)?),
            None => Report::Failed(LabError::Failed(self.end(name)?)),
        };
        Some((name, report))
    }

    /// Ends a process if it has not ended, and says how it did. `None` if that was done before.
    pub fn end(&mut self, name: Name) -> Option<String> {
        let mut child = self.children.remove(&name)?.child;
        let _ = child.kill();
        Some(match child.wait() {
            Ok(status) => format!("its process ended ({status})"),
            Err(error) => format!("its process was lost ({error})"),
        })
    }
}

impl Drop for Processes<'_> {
    fn drop(&mut self) {
        // All first: each takes a while to go, and they can do that side by side.
        for process in self.children.values_mut() {
            process.input = None;
            if !process.is_remote {
                let _ = process.child.kill();
            }
        }
        let give_up = Instant::now() + FAREWELL;
        for Process {
            child, is_remote, ..
        } in self.children.values_mut()
        {
            while *is_remote && Instant::now() < give_up && matches!(child.try_wait(), Ok(None)) {
                std::thread::sleep(Duration::from_millis(5));
            }
            let _ = child.kill();
            let _ = child.wait();
        }
    }
}
