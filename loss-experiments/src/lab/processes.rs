//! The processes of a run, and the lines to them.

use std::{
    collections::BTreeMap,
    ffi::OsString,
    io::{BufRead, BufReader},
    os::unix::process::CommandExt,
    path::PathBuf,
    process::{Child, Command, Stdio},
    sync::mpsc::{Receiver, Sender, channel},
    time::Duration,
};

use serde::Serialize;

use crate::{
    LabError,
    node::control::{Name, Order, Report, Setup, write_line},
};

/// How to start a process that calls [`serve_as_node`](crate::serve_as_node).
#[derive(Debug, Clone)]
pub struct Launcher {
    program: PathBuf,
    arguments: Vec<OsString>,
}

impl Launcher {
    /// The node's name follows `arguments`, so that `ps` shows it.
    pub fn new(program: PathBuf, arguments: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        let arguments = arguments.into_iter().map(Into::into).collect();
        Self { program, arguments }
    }
}

/// With the id of the process, since a name can pass to another. `None` is the end of a process's output.
type Line = (Name, u32, Option<Report>);

/// Dropping it ends every process.
pub(crate) struct Processes<'a> {
    launcher: &'a Launcher,
    children: BTreeMap<Name, Child>,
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

    pub fn spawn(&mut self, name: Name, setup: &Setup) -> Result<(), LabError> {
        let mut child = Command::new(&self.launcher.program)
            .args(&self.launcher.arguments)
            .arg(name.to_string())
            // Or DPDK would leave an empty folder in /run or /tmp.
            .env("RUNTIME_DIRECTORY", "/dev/null")
            // Or af_xdp would pin a program in the host's BPF file system.
            .env("LIBXDP_SKIP_DISPATCHER", "1")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            // Out of reach of Ctrl-C, so that it lives to hand in what it has measured.
            .process_group(0)
            .spawn()
            .map_err(|error| LabError::Failed(format!("cannot start {name}: {error}")))?;
        let (id, output, lines) = (child.id(), child.stdout.take(), self.lines.0.clone());
        std::thread::spawn(move || {
            let text = output
                .into_iter()
                .flat_map(|output| BufReader::new(output).lines());
            let reports = text.map_while(|line| serde_json::from_str(&line.ok()?).ok());
            reports
                .map(Some)
                .chain([None])
                .try_for_each(|report| lines.send((name, id, report)).ok())
        });
        tell(&mut child, setup);
        self.children.insert(name, child);
        Ok(())
    }

    pub fn order(&mut self, order: &Order, whom: impl Fn(Name) -> bool) {
        for (_, child) in self.children.iter_mut().filter(|(name, _)| whom(**name)) {
            tell(child, order);
        }
    }

    /// The next report, if one comes in time. The end of a process's output is its failure.
    pub fn next_report(&mut self, patience: Duration) -> Option<(Name, Report)> {
        let is_current = |(name, id, _): &Line| self.children.get(name).map(Child::id) == Some(*id);
        let mut lines = std::iter::from_fn(|| self.lines.1.recv_timeout(patience).ok());
        let (name, _, report) = lines.find(is_current)?;
        let report = match report {
            Some(report) => report,
            None => Report::Failed(LabError::Failed(self.end(name)?)),
        };
        Some((name, report))
    }

    /// Ends a process if it has not ended, and says how it did. `None` if that was done before.
    pub fn end(&mut self, name: Name) -> Option<String> {
        let mut child = self.children.remove(&name)?;
        let _ = child.kill();
        Some(match child.wait() {
            Ok(status) => format!("its process ended ({status})"),
            Err(error) => format!("its process was lost ({error})"),
        })
    }
}

/// A process that cannot be written to has died, which the end of its output reports.
fn tell(child: &mut Child, line: &impl Serialize) {
    if let Some(input) = &mut child.stdin {
        let _ = write_line(input, line);
    }
}

impl Drop for Processes<'_> {
    fn drop(&mut self) {
        // All first: each takes a while to go, and they can do that side by side.
        for child in self.children.values_mut() {
            let _ = child.kill();
        }
        for child in self.children.values_mut() {
            let _ = child.wait();
        }
    }
}
