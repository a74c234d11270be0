//! Measures a role, and makes the reports of its node. Processes and the simulator share it.

use std::{
    io,
    task::Context,
    time::{Duration, Instant},
};

use transports::{
    Clock, Effective,
    monitor::{LinkMonitor, LinkObserver},
};
use transports_sim::{Phases, Role, Step};

use super::{
    control::Report,
    readings::{Sample, Usage},
    recording::{
        Kind, Recorder,
        trace::{Event, EventKind},
    },
    role::{Ending, NodeRole},
    spec::{LabSpec, Subnet},
};

const REPORT_INTERVAL: Duration = Duration::from_secs(1);
/// A poll that takes longer is traced.
const LONG_POLL: Duration = Duration::from_millis(2);

/// When the report after the one at `last` is due. One falls on each end of the measured time.
pub(super) fn next_report(phases: &Phases, last: Instant) -> Instant {
    if last < phases.measured.start {
        return phases.measured.start.min(last + REPORT_INTERVAL);
    }
    // In whole seconds of the measured time, even for a node that has restarted between two.
    let seconds = (last - phases.measured.start).as_secs() as u32 + 1;
    phases
        .measured
        .end
        .min(phases.measured.start + seconds * REPORT_INTERVAL)
}

pub(super) struct Reporter<'a> {
    role: Box<dyn NodeRole>,
    /// `None` for the switch and the host agents.
    host: Option<u16>,
    /// How often the node has restarted.
    pub restarts: u16,
    spec: &'a LabSpec,
    recorder: Recorder,
    pub clock: Box<dyn Clock>,
    phases: Option<Phases>,
    is_paused: bool,
    /// Whether it has made a sample, from which its links' totals count.
    is_measuring: bool,
}

impl<'a> Reporter<'a> {
    pub fn new(
        role: Box<dyn NodeRole>,
        host: Option<u16>,
        spec: &'a LabSpec,
        recorder: Recorder,
        clock: Box<dyn Clock>,
    ) -> Self {
        Self {
            role,
            host,
            restarts: 0,
            spec,
            recorder,
            clock,
            phases: None,
            is_paused: false,
            is_measuring: false,
        }
    }

    /// The settings in force of the transport under test, if this node is a replica.
    pub fn effective(&mut self) -> Option<Effective> {
        self.role.effective()
    }

    pub fn on_step(&mut self, step: Step, now: Instant) {
        let is_paused = matches!(step, Step::Paused { .. });
        if is_paused != self.is_paused && step != Step::Crashed {
            self.is_paused = is_paused;
            self.role.set_paused(is_paused);
        }
        match step {
            Step::Paused {
                until,
                is_new: true,
            } => self.trace(EventKind::Paused, until - now),
            Step::Crashed => self.trace(EventKind::Crashed, Duration::ZERO),
            Step::Paused { .. } | Step::Ran { .. } => {}
        }
    }

    /// Whether the role is to be read at `due`, which is not the end.
    pub fn reports_at(&self, due: Instant) -> bool {
        let begins_measuring = |phases: &Phases| due == phases.measured.start;
        self.role.is_read_each_second() || self.phases.as_ref().is_some_and(begins_measuring)
    }

    /// A sample, once warm-up is over, and the commits since the last call.
    pub fn progress(&mut self, now: Instant, usage: Usage) -> io::Result<Vec<Report>> {
        let mut reports = Vec::new();
        let measured_from = self.phases.as_ref().map(|phases| phases.measured.start);
        if let Some(at) = measured_from.and_then(|from| now.checked_duration_since(from)) {
            if !std::mem::replace(&mut self.is_measuring, true) {
                self.each_monitor(|monitor| monitor.reset(now));
            }
            let totals = self.monitor(Subnet::Replicas).map(|it| it.totals(now));
            let windows = totals.into_iter().flatten().map(|(_, it)| it).sum();
            reports.push(Report::Sample(Box::new(Sample {
                windows,
                links: Vec::new(),
                at,
                usage: self.role.usage().unwrap_or(usage),
                transports: self.role.counters()?,
                readings: self.role.read(now)?,
                stopped: self.recorder.flush(),
            })));
        }
        let commits = self.role.take_commits();
        if !commits.is_empty() {
            reports.push(Report::Committed(commits));
        }
        Ok(reports)
    }

    /// How the node ends if it crashes now.
    pub fn crash(&self) -> Ending {
        let downtime = |host| self.spec.faults.downtime(host, self.restarts);
        match self.host.and_then(downtime) {
            Some(_) => Ending::Restart,
            None => Ending::Crash,
        }
    }

    /// The last reports, from its last sample on.
    pub fn finish(
        &mut self,
        now: Instant,
        usage: Usage,
        ending: Ending,
    ) -> io::Result<Vec<Report>> {
        let mut reports = self.progress(now, usage)?;
        let readings = self.role.stop(ending)?;
        let stopped = self.recorder.flush();
        if let Some(Report::Sample(sample)) = reports.first_mut() {
            self.each_monitor(|monitor| {
                let links = monitor.totals(now).map(|(peer, totals)| (peer.0, totals));
                sample.links.extend(links);
            });
            sample.stopped = stopped;
            if let Some(readings) = readings {
                sample.readings = readings;
            }
        }
        let last = match ending {
            Ending::Complete | Ending::Early => Report::Finished(self.role.latencies()),
            Ending::Crash => Report::Crashing,
            Ending::Restart => Report::Restarting,
        };
        let is_closed_later = self.spec.programs.is_some() && matches!(last, Report::Finished(_));
        if !is_closed_later {
            reports.extend(self.role.summary()?.map(Report::Summary));
        }
        reports.push(last);
        Ok(reports)
    }

    /// The answer to [`NodeCommand::Close`](super::control::NodeCommand::Close).
    pub fn close(&mut self) -> io::Result<Vec<Report>> {
        self.role.close()?;
        self.recorder.flush();
        let summary = self.role.summary()?.map(Report::Summary);
        Ok(summary.into_iter().chain([Report::Closed]).collect())
    }

    fn monitor(&mut self, subnet: Subnet) -> Option<&mut LinkMonitor> {
        self.role.transport(subnet)?.monitor()
    }

    /// Visits those of the impaired subnets.
    fn each_monitor(&mut self, mut visit: impl FnMut(&mut LinkMonitor)) {
        let spec = self.spec;
        for subnet in Subnet::ALL.into_iter().filter(|it| spec.impairs(*it)) {
            if let Some(monitor) = self.monitor(subnet) {
                visit(monitor);
            }
        }
    }

    fn start_monitors(&mut self, host: u16) {
        let recorder = self.recorder.clone();
        self.each_monitor(|monitor| {
            let is_traced = recorder.records(Kind::Trace);
            let recorder = recorder.clone();
            let observer: LinkObserver =
                Box::new(move |peer, event| recorder.link_event(host, peer.0, event));
            monitor.start(is_traced.then_some(observer));
        });
    }

    fn trace(&self, kind: EventKind, time: Duration) {
        if let Some(host) = self.host {
            self.recorder
                .event(Event::local(host, kind, time.as_micros() as u64));
        }
    }

    /// Has a node that is its own link model begin to lose packets.
    fn begin_loss(&mut self, host: u16, start: Instant) -> io::Result<()> {
        let mut impairment = self.spec.impairment();
        if self.restarts > 0 {
            // Its earlier processes have dropped those.
            let elapsed = self.clock.now() - start;
            impairment
                .scheduled_drops
                .retain(|(_, _, at)| *at > elapsed);
        }
        for subnet in Subnet::ALL.into_iter().filter(|it| self.spec.impairs(*it)) {
            if let Some(transport) = self.role.transport(subnet) {
                let mut uplink = impairment.uplink(host);
                impairment.schedule(host, &mut uplink, start);
                transport.impair(uplink).map_err(io::Error::other)?;
            }
        }
        Ok(())
    }
}

impl Role for Reporter<'_> {
    fn poll(&mut self, cx: &mut Context<'_>) -> io::Result<()> {
        if self.phases.is_none() || !self.recorder.records(Kind::Trace) {
            return self.role.poll(cx);
        }
        let began = self.clock.now();
        self.role.poll(cx)?;
        let took = self.clock.now() - began;
        if took > LONG_POLL {
            self.trace(EventKind::Busy, took);
        }
        Ok(())
    }

    fn is_linked(&self) -> bool {
        self.role.is_linked()
    }

    fn start(&mut self, phases: &Phases) -> io::Result<()> {
        self.phases = Some(phases.clone());
        if self.restarts > 0 {
            self.trace(EventKind::Restarted, Duration::ZERO);
        }
        if let Some(host) = self.host {
            self.start_monitors(host);
            if self.spec.has_no_forwarder() && self.spec.is_impaired() {
                self.begin_loss(host, phases.start)?;
            }
        }
        self.role.start(phases)
    }
}
