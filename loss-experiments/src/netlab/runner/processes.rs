//! The processes of a run: starting them, commanding them, and waiting for their reports.

use std::{
    collections::BTreeMap,
    io::{self, BufRead, BufReader, Read, Write},
    os::unix::process::CommandExt,
    process::{Child, Stdio},
    sync::{
        atomic::{AtomicBool, Ordering},
        mpsc::{Receiver, RecvTimeoutError, Sender, channel},
    },
    thread,
    time::{Duration, Instant},
};

use tracing::{debug, info};

use super::{launcher::Launcher, placement::Placement};
use crate::{
    LabError,
    netlab::control::{HEARTBEAT_INTERVAL, NodeCommand, ProcessId, Report, write_line},
};

/// How long a step of the set-up, or the last reports, may take.
pub(super) const SETUP_TIMEOUT: Duration = Duration::from_secs(60);
/// How often the clock and the interrupt flag are checked.
pub(super) const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// How long processes on other machines get to end by themselves, and so to leave those clean.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(10);

/// Why a step was not completed.
pub(crate) enum Halt {
    Interrupted,
    Error(LabError),
}

impl Halt {
    /// The outcome of a step, which is `None` if it was interrupted.
    pub fn unless_interrupted<T>(outcome: Result<T, Self>) -> Result<Option<T>, LabError> {
        match outcome {
            Ok(value) => Ok(Some(value)),
            Err(Self::Interrupted) => Ok(None),
            Err(Self::Error(error)) => Err(error),
        }
    }
}

impl<E: Into<LabError>> From<E> for Halt {
    fn from(error: E) -> Self {
        Self::Error(error.into())
    }
}

/// A line of a process's output.
struct Line {
    id: ProcessId,
    /// A second switch, or a restarted node, has the id of the first.
    pid: u32,
    /// `None` is the end of the output.
    report: Option<Report>,
}

struct Process {
    child: Child,
    /// To the thread that writes its input, so that one that does not read holds up no other.
    input: Option<Sender<Vec<u8>>>,
}

/// Dropping it ends every process.
pub(super) struct Processes<'a> {
    pub launcher: &'a Launcher,
    pub interrupt: &'a AtomicBool,
    children: BTreeMap<ProcessId, Process>,
    /// Of those on other machines.
    placements: BTreeMap<ProcessId, Placement>,
    line_sender: Sender<Line>,
    lines: Receiver<Line>,
}

impl<'a> Processes<'a> {
    pub fn new(launcher: &'a Launcher, interrupt: &'a AtomicBool) -> Self {
        let (line_sender, lines) = channel();
        Self {
            launcher,
            interrupt,
            children: BTreeMap::new(),
            placements: BTreeMap::new(),
            line_sender,
            lines,
        }
    }

    pub fn is_interrupted(&self) -> bool {
        self.interrupt.load(Ordering::Relaxed)
    }

    pub fn ids(&self) -> Vec<ProcessId> {
        self.children.keys().copied().collect()
    }

    /// Starts a process here or on a real host. It then waits to be set up.
    pub fn spawn(&mut self, id: ProcessId, placement: Option<&Placement>) -> Result<(), LabError> {
        let mut command = self.launcher.command(id, placement);
        // Out of reach of Ctrl-C, so that it lives to report what it has measured.
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .process_group(0);
        let mut child = command.spawn().map_err(|error| {
            LabError::from_resource_limit(&error)
                .unwrap_or_else(|| LabError::Failed(format!("cannot start {id}: {error}")))
        })?;
        let pid = child.id();
        debug!(%id, pid, "started a process");
        let stdout = child.stdout.take().expect("it is piped");
        let lines = self.line_sender.clone();
        thread::spawn(move || {
            read_reports(stdout, |report| {
                lines.send(Line { id, pid, report }).is_ok()
            })
        });
        let stdin = child.stdin.take().expect("it is piped");
        let (input, queued) = channel();
        let is_remote = placement.is_some();
        thread::spawn(move || write_commands(stdin, &queued, is_remote));
        let input = Some(input);
        self.children.insert(id, Process { child, input });
        if let Some(placement) = placement {
            self.placements.insert(id, placement.clone());
        }
        Ok(())
    }

    /// Replaces a process with a new one on the same host.
    pub fn respawn(&mut self, id: ProcessId) -> Result<(), LabError> {
        self.kill(id);
        self.spawn(id, self.placements.get(&id).cloned().as_ref())
    }

    /// A process that cannot be written to has died, which the end of its output shows.
    pub fn send(&self, to: &[ProcessId], command: &NodeCommand) -> io::Result<()> {
        let mut line = Vec::new();
        write_line(&mut line, command)?;
        for input in to
            .iter()
            .filter_map(|id| self.children.get(id)?.input.as_ref())
        {
            let _ = input.send(line.clone());
        }
        Ok(())
    }

    /// The next report, if one comes in time. The end of a process's output is its failure.
    pub fn next_report(&mut self, timeout: Duration) -> Option<(ProcessId, Report)> {
        let is_current =
            |line: &Line| self.children.get(&line.id).map(|it| it.child.id()) == Some(line.pid);
        let mut lines = std::iter::from_fn(|| self.lines.recv_timeout(timeout).ok());
        let Line { id, report, .. } = lines.find(is_current)?;
        let report = match report {
            Some(report) => report,
            None if self.placements.contains_key(&id) => Report::Lost(self.kill(id)?),
            None => Report::Failed(LabError::Failed(self.kill(id)?)),
        };
        Some((id, report))
    }

    /// Waits until each of `ids` has done `step`, which `pick` recognises among its reports.
    pub fn wait_for<T>(
        &mut self,
        ids: &[ProcessId],
        step: &str,
        timeout: Duration,
        pick: impl Fn(Report) -> Option<T>,
    ) -> Result<Vec<T>, Halt> {
        if !ids.is_empty() {
            info!(count = ids.len(), "waiting for processes to {step}");
        }
        let deadline = Instant::now() + timeout;
        let mut done = BTreeMap::new();
        while let Some(&late) = ids.iter().find(|id| !done.contains_key(*id)) {
            if self.is_interrupted() {
                return Err(Halt::Interrupted);
            }
            if Instant::now() > deadline {
                let who = self.describe(late);
                let why = format!("{who} did not {step} in {timeout:?}{}", self.hint(late));
                return Err(LabError::Failed(why).into());
            }
            match self.next_report(POLL_INTERVAL) {
                Some((id, Report::Lost(how))) => {
                    let why = format!("{} is out of reach: {how}", self.describe(id));
                    return Err(LabError::Unavailable(why).into());
                }
                Some((id, Report::Failed(error))) => return Err(self.attribute(error, id).into()),
                Some((id, report)) if ids.contains(&id) => {
                    if let Some(value) = pick(report) {
                        done.insert(id, value);
                    }
                }
                _ => {}
            }
        }
        Ok(done.into_values().collect())
    }

    /// Ends a process, and says how it ended. `None` if that was done before.
    pub fn kill(&mut self, id: ProcessId) -> Option<String> {
        let mut child = self.children.remove(&id)?.child;
        let _ = child.kill();
        Some(match child.wait() {
            Ok(status) => format!("its process ended ({status})"),
            Err(error) => format!("its process was lost ({error})"),
        })
    }

    /// A process with its host, if that is another machine.
    pub fn describe(&self, id: ProcessId) -> String {
        match self.placements.get(&id) {
            Some(placement) if id.is_node() => format!("{id} on {}", placement.host.facts.name),
            Some(placement) => placement.host.facts.name.clone(),
            None => id.to_string(),
        }
    }

    /// Names the process, unless the error is this machine's or the user's.
    fn attribute(&self, error: LabError, id: ProcessId) -> LabError {
        let who = self.describe(id);
        match error {
            LabError::Failed(cause) => LabError::Failed(format!("{who} failed: {cause}")),
            LabError::Unavailable(remedy) if self.placements.contains_key(&id) => {
                LabError::Unavailable(format!("{who}: {remedy}"))
            }
            other => other,
        }
    }

    /// The likely remedy for a process that is late.
    fn hint(&self, id: ProcessId) -> &'static str {
        match self.placements.get(&id) {
            Some(placement) if placement.has_card() => {
                "; unless all cards are on one Ethernet that takes any address, set \
                 lab_dpdk_address and lab_dpdk_gateway"
            }
            Some(_) => "; if a firewall is in the way, set lab_port and open that",
            None => "",
        }
    }
}

impl Drop for Processes<'_> {
    fn drop(&mut self) {
        // Each takes a while to exit, so all are told before any is waited for.
        for (id, process) in &mut self.children {
            process.input = None;
            if !self.placements.contains_key(id) {
                let _ = process.child.kill();
            }
        }
        let deadline = Instant::now() + SHUTDOWN_GRACE;
        for (id, Process { child, .. }) in &mut self.children {
            let is_remote = self.placements.contains_key(id);
            while is_remote && Instant::now() < deadline && matches!(child.try_wait(), Ok(None)) {
                thread::sleep(Duration::from_millis(5));
            }
            let _ = child.kill();
            let _ = child.wait();
        }
    }
}

/// Gives `deliver` each report and then `None`, for as long as it returns true.
fn read_reports(output: impl Read, deliver: impl Fn(Option<Report>) -> bool) {
    for line in BufReader::new(output).split(b'\n').map_while(Result::ok) {
        // A login may print something of its own first, in any encoding.
        if let Ok(report) = serde_json::from_slice(&line) {
            if !deliver(Some(report)) {
                return;
            }
        }
    }
    deliver(None);
}

fn write_commands(
    mut input: impl Write,
    lines: &Receiver<Vec<u8>>,
    is_remote: bool,
) -> io::Result<()> {
    loop {
        match lines.recv_timeout(HEARTBEAT_INTERVAL) {
            Ok(line) => input.write_all(&line)?,
            Err(RecvTimeoutError::Timeout) if is_remote => input.write_all(b"\n")?,
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return Ok(()),
        }
    }
}
