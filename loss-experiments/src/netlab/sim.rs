//! The `sim` backend: the roles run in the simulator, and their reports go straight to the record.

use std::{
    collections::BTreeSet,
    io,
    path::PathBuf,
    sync::atomic::{AtomicBool, Ordering},
    time::{Duration, Instant, SystemTime},
};

use transports::{Clock, Config, PeerId, Transport};
use transports_sim::{Cpu, Host, IdealTransport, Phases, SimError, SimNic, Simulation, Step};

use super::{
    backend,
    control::{ProcessId, Report},
    env::{NodeEnv, Platform, recording_tap},
    readings::Usage,
    record::{AbortReason, Record},
    recording::{Recorder, Recordings},
    reporter::{Reporter, next_report},
    role::{Ending, RoleSpec},
    spec::{Backend, LabSpec, Subnet},
};
use crate::LabError;

/// Carries out the run in `record`, and gives the time at which its warm-up began, if it did.
pub(super) fn run(
    record: &mut Record,
    roles: &[impl RoleSpec],
    recordings: &Recordings,
    interrupt: &AtomicBool,
    on_progress: &mut dyn FnMut(Duration, &mut Record),
) -> Result<Option<SystemTime>, LabError> {
    let warnings = backend::settle(&mut record.spec, Backend::Sim)?;
    record.warnings.extend(warnings);
    let spec = record.spec.clone();
    let epoch = SystemTime::now();
    let recorder = Recorder::open(&recordings.spools())?;
    let build = |host: &mut Host<'_>| {
        let id = host.id.0;
        let restarts = host.restarts;
        let cpu = host.cpu.clone();
        let recorder = recorder.with_clock(id.into(), move || epoch + cpu.elapsed());
        let mut platform = SimHost {
            host,
            spec: &spec,
            recorder: recorder.clone(),
            capture_key_log: recordings.key_log(),
        };
        let clock = platform.clock()?;
        let role = roles[usize::from(id)].build(&mut NodeEnv {
            host: id,
            restarts,
            spec: &spec,
            recorder: recorder.clone(),
            platform: &mut platform,
        })?;
        let mut reporter = Reporter::new(role, Some(id), &spec, recorder, clock);
        reporter.restarts = restarts;
        Ok(reporter)
    };
    let mut cpus = Vec::new();
    let mut simulation = Simulation::new(spec.impairment(), |host| {
        cpus.push(host.cpu.clone());
        build(host)
    })?;
    let created = simulation.now();
    let drops = recorder.with_clock(u32::MAX, SystemTime::now);
    let at_downlinks = drops.clone();
    let mut latest = created;
    simulation.observe_downlinks(Box::new(move |packet| {
        let [from, to] = [packet.from.0, packet.to.0];
        let Some(passed) = packet.passed else {
            return at_downlinks.late_drop(epoch + (packet.sent - created), from, to);
        };
        // A busy host gets to its packets late, and a recorder's times must not go back.
        latest = latest.max(packet.reached);
        at_downlinks.downlink(epoch + (latest - created), from, to, passed - latest);
    }));
    let mut run = SimRun {
        ids: spec.nodes().into_iter().map(ProcessId::Node).collect(),
        is_running: vec![true; cpus.len()],
        cpus,
        restarts: BTreeSet::new(),
        build: &build,
        simulation,
        record,
    };
    let Some(phases) = run.start(&spec, interrupt)? else {
        return Ok(None);
    };
    run.measure(&phases, interrupt, on_progress)?;
    drops.flush();
    Ok(Some(epoch + (phases.start - created)))
}

struct SimRun<'a> {
    simulation: Simulation<Reporter<'a>>,
    ids: Vec<ProcessId>,
    cpus: Vec<Cpu>,
    /// Whether each node has yet to make its last report.
    is_running: Vec<bool>,
    /// The nodes that are down, by when they start again.
    restarts: BTreeSet<(Instant, PeerId)>,
    build: &'a dyn Fn(&mut Host<'_>) -> Result<Reporter<'a>, LabError>,
    record: &'a mut Record,
}

impl SimRun<'_> {
    /// `None` if the run was aborted first.
    fn start(
        &mut self,
        spec: &LabSpec,
        interrupt: &AtomicBool,
    ) -> Result<Option<Phases>, LabError> {
        for host in 0..spec.replicas {
            let faults = spec.faults.of_incarnation(host, 0);
            self.simulation.set_faults(PeerId(host), faults);
        }
        let linked = self.simulation.link_up(spec.handshake_rtt(), interrupt);
        match linked.and_then(|()| self.simulation.start(spec.warmup, spec.duration)) {
            Ok(phases) => {
                self.record
                    .set_effective(self.simulation.role_mut(PeerId(0)).effective());
                self.record.started = Some(Instant::now());
                Ok(Some(phases))
            }
            Err(SimError::Interrupted) => {
                self.record.abort(AbortReason::Interrupted);
                Ok(None)
            }
            Err(error) => Err(LabError::Failed(error.to_string())),
        }
    }

    fn measure(
        &mut self,
        phases: &Phases,
        interrupt: &AtomicBool,
        on_progress: &mut dyn FnMut(Duration, &mut Record),
    ) -> Result<(), LabError> {
        let mut due = phases.start;
        loop {
            let is_last = due == phases.measured.end || self.record.aborted.is_some();
            for host in (0..self.ids.len() as u16).map(PeerId) {
                if is_last {
                    self.finish(host, Ending::Complete)?;
                } else {
                    self.report(host)?;
                }
            }
            on_progress(self.simulation.now() - phases.start, self.record);
            if is_last {
                self.record.fingerprint = Some(self.simulation.fingerprint());
                return Ok(());
            }
            due = next_report(phases, due);
            self.run_until(due, phases, interrupt)?;
        }
    }

    fn run_until(
        &mut self,
        due: Instant,
        phases: &Phases,
        interrupt: &AtomicBool,
    ) -> Result<(), LabError> {
        while self.record.aborted.is_none() {
            let restart = self.restarts.first().copied().filter(|(at, _)| *at < due);
            let until = restart.map_or(due, |(at, _)| at);
            let Some((host, step)) = self.simulation.step(until) else {
                let Some((_, host)) = restart else { break };
                self.restarts.pop_first();
                self.restart(host, phases)?;
                continue;
            };
            match step {
                Ok(step) => {
                    let now = self.simulation.now();
                    self.simulation.role_mut(host).on_step(step, now);
                    if step == Step::Crashed {
                        let ending = self.simulation.role_mut(host).crash();
                        self.finish(host, ending)?;
                        let restarts = self.simulation.role_mut(host).restarts;
                        if let Some(down) = self.record.spec.faults.downtime(host.0, restarts) {
                            let at = now.max(phases.measured.start + down.end);
                            self.restarts.insert((at, host));
                        }
                    }
                }
                Err(error) => {
                    self.report(host)?;
                    self.collect(host, |_, _, _| Ok(vec![Report::Failed(error.into())]))?;
                }
            }
            if interrupt.load(Ordering::Relaxed) {
                self.record.abort(AbortReason::Interrupted);
            }
        }
        Ok(())
    }

    fn restart(&mut self, host: PeerId, phases: &Phases) -> Result<(), LabError> {
        let restarts = self.simulation.role_mut(host).restarts + 1;
        let faults = self.record.spec.faults.of_incarnation(host.0, restarts);
        self.simulation.restart(host, faults, phases, self.build)?;
        self.is_running[usize::from(host.0)] = true;
        Ok(self.report(host)?)
    }

    fn report(&mut self, host: PeerId) -> io::Result<()> {
        self.collect(host, |reporter, now, usage| reporter.progress(now, usage))
    }

    fn finish(&mut self, host: PeerId, ending: Ending) -> io::Result<()> {
        self.collect(host, |reporter, now, usage| {
            reporter.finish(now, usage, ending)
        })
    }

    /// Adds the `reports` of a node to the record, unless it has made its last.
    fn collect(
        &mut self,
        host: PeerId,
        reports: impl FnOnce(&mut Reporter<'_>, Instant, Usage) -> io::Result<Vec<Report>>,
    ) -> io::Result<()> {
        let index = usize::from(host.0);
        if !self.is_running[index] {
            return Ok(());
        }
        let usage = Usage {
            cpu: self.cpus[index].busy(),
            ..Usage::default()
        };
        let now = self.simulation.now();
        for report in reports(self.simulation.role_mut(host), now, usage)? {
            if let Report::Committed(commits) = &report {
                for (position, hash) in commits {
                    let event = [host.0.into(), u64::MAX, *position, *hash];
                    self.simulation.add_to_fingerprint(event);
                }
            }
            let is_last = matches!(report, Report::Restarting);
            if self.record.add(self.ids[index], report) || is_last {
                self.is_running[index] = false;
            }
        }
        Ok(())
    }
}

struct SimHost<'a, 'b> {
    host: &'a mut Host<'b>,
    spec: &'a LabSpec,
    recorder: Recorder,
    capture_key_log: Option<PathBuf>,
}

impl Platform for SimHost<'_, '_> {
    fn clock(&self) -> io::Result<Box<dyn Clock>> {
        Ok(Box::new(self.host.cpu.clone()))
    }

    fn cpu(&self) -> Option<Cpu> {
        Some(self.host.cpu.clone())
    }

    fn config(&mut self, subnet: Subnet) -> Result<Config, LabError> {
        let peers = self.spec.peers(subnet, self.host.id.0).map(PeerId);
        let mut config = Config::new(self.host.id, peers.map(|it| (it, SimNic::address(it))));
        config.seed = self.spec.seed;
        let transport = &self.spec.transport;
        if transport.tls {
            let key_logs = transport.key_log.iter().chain(&self.capture_key_log);
            config.credentials = Some(self.host.credentials()?.with_key_logs(key_logs.cloned()));
        }
        Ok(config)
    }

    fn join(&mut self, subnet: Subnet, config: Config) -> Result<Box<dyn Transport>, LabError> {
        let mut nic = self.host.nic(transports_sim::Subnet {
            index: subnet as u8,
            is_impaired: self.spec.impairs(subnet),
        });
        nic.packet_us = self.spec.packet_us;
        if !self.spec.transport.is_on(subnet) {
            return Ok(Box::new(IdealTransport::new(nic, &config)));
        }
        if self.spec.recordings.has_packets() {
            nic.tap = Some(recording_tap(self.recorder.clone(), subnet, self.host.id.0));
        }
        Ok(nic.join(self.spec.transport.protocol, &config)?)
    }
}
