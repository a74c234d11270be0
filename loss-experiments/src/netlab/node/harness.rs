//! Takes a process through a run, in real time and at the runner's commands.

use std::{
    future::{pending, poll_fn},
    io::{self, Write},
    process,
    sync::mpsc,
    task::{Context, Poll},
    thread,
    time::{Duration, Instant, SystemTime},
};

use rustix::process::{Signal, getpid, kill_process};
use tokio::{
    runtime::{Builder, Handle, Runtime},
    sync::mpsc::{UnboundedReceiver, unbounded_channel},
};
use tracing::info;
use transports::{Clock, Timer};
use transports_sim::{LifeCycle, Phases, Role, Step};

use super::pacer::Pacer;
use crate::{
    LabError,
    netlab::{
        control::{NodeCommand, Report, Restart, write_line},
        readings::Usage,
        recording::{Recorder, RemoteSpool},
        reporter::{Reporter, next_report},
        role::{Ending, NodeRole},
        spec::LabSpec,
    },
};

/// A machine that dies closes no connection, so a remote process goes by the runner's silence.
const HEARTBEAT_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) struct Harness<'a> {
    runtime: Runtime,
    commands: UnboundedReceiver<NodeCommand>,
    output: &'a mut dyn Write,
    pub recorder: Recorder,
    remote_spool: Option<RemoteSpool>,
    /// For all deadlines of a node that has a pacer.
    timer: Timer,
    /// Of a node in a guest.
    pub pacer: Option<Pacer>,
    /// Of a node that has restarted: how often, and when warm-up began.
    restart: Option<(u16, Instant)>,
}

/// Why a stretch of the run ended.
#[derive(PartialEq)]
enum Wake {
    ReportDue,
    Stopped,
    Crashed,
}

pub(super) fn unexpected_command() -> LabError {
    LabError::Failed("a command came out of order".to_owned())
}

impl<'a> Harness<'a> {
    pub fn new(
        output: &'a mut dyn Write,
        recorder: Recorder,
        remote_spool: Option<RemoteSpool>,
    ) -> io::Result<Self> {
        let runtime = Builder::new_current_thread().enable_all().build()?;
        let timer = runtime.block_on(async { Timer::new() })?;
        Ok(Self {
            runtime,
            commands: read_commands(remote_spool.is_some()),
            output,
            recorder,
            remote_spool,
            timer,
            pacer: None,
            restart: None,
        })
    }

    /// Gives the node a virtual CPU, from which all its clocks then take their time.
    pub fn pace(&mut self) -> io::Result<()> {
        let pacer = Pacer::new()?;
        let epoch = SystemTime::now();
        let cpu = pacer.cpu.clone();
        self.recorder = self
            .recorder
            .with_clock(process::id(), move || epoch + cpu.elapsed());
        self.pacer = Some(pacer);
        Ok(())
    }

    /// The runtime, which must be entered to make a socket or a timer.
    pub fn runtime(&self) -> Handle {
        self.runtime.handle().clone()
    }

    pub fn clock(&self) -> io::Result<Box<dyn Clock>> {
        if let Some(pacer) = &self.pacer {
            return Ok(Box::new(pacer.cpu.clone()));
        }
        let _runtime = self.runtime.enter();
        Ok(Box::new(Timer::new()?))
    }

    pub fn report(&mut self, report: &Report) -> io::Result<()> {
        write_line(self.output, report)
    }

    /// Calls `poll` until the next command comes, and sends any report that it gives.
    pub fn next_command(
        &mut self,
        mut poll: impl FnMut(&mut Context<'_>) -> io::Result<Option<Report>>,
    ) -> Result<NodeCommand, LabError> {
        self.runtime.block_on(poll_fn(|cx| {
            if let Some(pacer) = &self.pacer {
                pacer.begin_poll(Instant::now());
            }
            if let Poll::Ready(command) = self.commands.poll_recv(cx) {
                return Poll::Ready(command.ok_or_else(unexpected_command));
            }
            if let Some(report) = poll(cx)? {
                write_line(self.output, &report)?;
            }
            if let Some(pacer) = &self.pacer {
                pacer.end_poll(cx, &mut self.timer)?;
            }
            Poll::Pending
        }))
    }

    /// Polls a forwarder until the runner says that all nodes are linked.
    pub fn forward_until_linked(&mut self, role: &mut dyn Role) -> Result<(), LabError> {
        match self.next_command(|cx| role.poll(cx).map(|()| None))? {
            NodeCommand::BeginLoss => Ok(()),
            _ => Err(unexpected_command()),
        }
    }

    /// Waits until the downtime before `restart` is over, or for good if the run is stopped first.
    pub fn await_restart(
        &mut self,
        host: u16,
        restart: &Restart,
        spec: &LabSpec,
    ) -> io::Result<()> {
        let start = to_instant(restart.start, self.recorder.now());
        let downtime = spec.faults.downtime(host, restart.number - 1);
        let due = start + spec.warmup + downtime.unwrap_or_default().end;
        self.restart = Some((restart.number, start));
        self.runtime.block_on(async {
            tokio::select! {
                due = poll_fn(|cx| self.timer.poll_until(cx, Some(due))) => due,
                _ = self.commands.recv() => {
                    write_line(self.output, &Report::Finished(None))?;
                    while !matches!(self.commands.recv().await, None | Some(NodeCommand::Close)) {}
                    write_line(self.output, &Report::Closed)?;
                    pending().await
                }
            }
        })?;
        if let Some(pacer) = &self.pacer {
            pacer.begin_poll(Instant::now());
        }
        Ok(())
    }

    /// Returns only with an error. `host` is `None` for a process that is no node.
    pub fn run(
        mut self,
        role: Box<dyn NodeRole>,
        host: Option<u16>,
        spec: &LabSpec,
    ) -> Result<(), LabError> {
        let runtime = self.runtime();
        let _runtime = runtime.enter();
        let restarts = self.restart.map_or(0, |(restarts, _)| restarts);
        let faults = host.map(|host| spec.faults.of_incarnation(host, restarts));
        let clock = self.clock()?;
        let mut reporter = Reporter::new(role, host, spec, self.recorder.clone(), clock);
        reporter.restarts = restarts;
        let mut node = LifeCycle::new(reporter, faults.unwrap_or_default());
        let (start, mut due) = match self.restart {
            Some((_, start)) => (start, Instant::now()),
            None => self.link_up(&mut node.role).map(|start| (start, start))?,
        };
        let phases = Phases::new(start, spec.warmup, spec.duration);
        if let Some(pacer) = &self.pacer {
            pacer.cpu.begin_charging();
        }
        node.start(&phases)?;

        let mut wake = Wake::ReportDue;
        while wake == Wake::ReportDue && due < phases.measured.end {
            if node.role.reports_at(due) {
                self.report_progress(&mut node.role)?;
            }
            due = next_report(&phases, due);
            wake = self.run_until(&mut node, due)?;
        }
        let ending = match wake {
            Wake::ReportDue => Ending::Complete,
            Wake::Stopped => Ending::Early,
            Wake::Crashed => node.role.crash(),
        };
        let now = node.role.clock.now();
        let last_reports = node.role.finish(now, self.usage(), ending)?;
        if let Some(spool) = self.remote_spool.take() {
            spool.upload(|kind, text| self.report(&Report::Recorded(kind, text)))?;
        }
        for report in &last_reports {
            self.report(report)?;
        }
        if wake == Wake::Crashed {
            kill_process(getpid(), Signal::KILL).map_err(io::Error::from)?;
        }
        // The links stay open until the runner ends all processes, so that none counts a reset.
        // A system's clients wait for their last answers, so the network goes on.
        let forwards = host.is_none() && spec.programs.is_some();
        let mut forward = |cx: &mut Context<'_>| {
            if forwards {
                node.role.poll(cx)?;
            }
            Ok(None)
        };
        while !matches!(self.next_command(&mut forward)?, NodeCommand::Close) {}
        for report in node.role.close()? {
            self.report(&report)?;
        }
        self.runtime.block_on(pending())
    }

    /// Reports when all links are up, and gives the time at which warm-up begins.
    fn link_up(&mut self, node: &mut Reporter<'_>) -> Result<Instant, LabError> {
        let mut has_reported = false;
        let command = self.next_command(|cx| {
            node.poll(cx)?;
            if has_reported || !node.is_linked() {
                return Ok(None);
            }
            has_reported = true;
            info!("ready to start");
            Ok(Some(Report::Linked(node.effective())))
        })?;
        let NodeCommand::Start(at) = command else {
            return Err(unexpected_command());
        };
        Ok(to_instant(at, self.recorder.now()))
    }

    fn run_until(&mut self, node: &mut LifeCycle<Reporter<'_>>, due: Instant) -> io::Result<Wake> {
        self.runtime.block_on(poll_fn(|cx| {
            let now = Instant::now();
            if let Some(pacer) = &self.pacer {
                pacer.begin_poll(now);
            }
            let step = node.poll(cx, now)?;
            node.role.on_step(step, now);
            let next_fault = match step {
                Step::Ran { next_fault } => next_fault.unwrap_or(due),
                Step::Paused { until, .. } => until,
                Step::Crashed => return Poll::Ready(Ok(Wake::Crashed)),
            };
            // After the faults, so that a crash that is due at the same time is the last report.
            if now >= due {
                return Poll::Ready(Ok(Wake::ReportDue));
            }
            if self.commands.poll_recv(cx).is_ready() {
                return Poll::Ready(Ok(Wake::Stopped));
            }
            node.role.clock.wake_at(cx, Some(next_fault.min(due)))?;
            if let Some(pacer) = &self.pacer {
                pacer.end_poll(cx, &mut self.timer)?;
            }
            Poll::Pending
        }))
    }

    fn usage(&self) -> Usage {
        let mut usage = Usage::now();
        if let Some(pacer) = &self.pacer {
            usage.cpu = pacer.cpu.busy();
        }
        usage
    }

    fn report_progress(&mut self, node: &mut Reporter<'_>) -> io::Result<()> {
        for report in node.progress(node.clock.now(), self.usage())? {
            self.report(&report)?;
        }
        Ok(())
    }
}

/// `time` on the monotonic clock, given that the runner's clock shows `runner_now`.
fn to_instant(time: SystemTime, runner_now: SystemTime) -> Instant {
    let now = Instant::now();
    match runner_now.duration_since(time) {
        Ok(ago) => now.checked_sub(ago).unwrap_or(now),
        Err(ahead) => now + ahead.duration(),
    }
}

/// Reads standard input on a thread of its own, which ends the process when the runner is gone.
fn read_commands(is_remote: bool) -> UnboundedReceiver<NodeCommand> {
    let (commands, received) = unbounded_channel();
    let (heartbeats, heard) = mpsc::channel();
    thread::spawn(move || {
        for line in io::stdin().lines().map_while(Result::ok) {
            let _ = heartbeats.send(());
            if line.is_empty() {
                continue;
            }
            let Ok(command) = serde_json::from_str(&line) else {
                break;
            };
            let _ = commands.send(command);
        }
        process::exit(0);
    });
    if is_remote {
        thread::spawn(move || {
            while heard.recv_timeout(HEARTBEAT_TIMEOUT).is_ok() {}
            process::exit(0);
        });
    }
    received
}
