//! The `sim` backend: the roles run in the simulator, and their reports go straight to the record.

use std::{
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
    role::RoleSpec,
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
    let mut cpus = Vec::new();
    let simulation = Simulation::new(spec.impairment(), |host| {
        let id = host.id.0;
        let cpu = host.cpu.clone();
        cpus.push(cpu.clone());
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
            spec: &spec,
            recorder: recorder.clone(),
            platform: &mut platform,
        })?;
        Ok::<_, LabError>(Reporter::new(role, Some(id), &spec, recorder, clock))
    })?;
    let mut run = SimRun {
        ids: spec.nodes().into_iter().map(ProcessId::Node).collect(),
        running: cpus.into_iter().map(Some).collect(),
        simulation,
        record,
    };
    let created = run.simulation.now();
    let Some(phases) = run.start(&spec, interrupt)? else {
        return Ok(None);
    };
    run.measure(&phases, interrupt, on_progress)?;
    Ok(Some(epoch + (phases.start - created)))
}

struct SimRun<'a> {
    simulation: Simulation<Reporter<'a>>,
    ids: Vec<ProcessId>,
    /// The CPU of each node that has yet to make its last report.
    running: Vec<Option<Cpu>>,
    record: &'a mut Record,
}

impl SimRun<'_> {
    /// `None` if the run was aborted first.
    fn start(
        &mut self,
        spec: &LabSpec,
        interrupt: &AtomicBool,
    ) -> Result<Option<Phases>, LabError> {
        for (host, faults) in &spec.faults.processes {
            self.simulation.set_faults(PeerId(*host), faults.clone());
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
    ) -> io::Result<()> {
        let mut due = phases.start;
        loop {
            let is_last = due == phases.measured.end || self.record.aborted.is_some();
            for host in (0..self.ids.len() as u16).map(PeerId) {
                self.report(host)?;
                if is_last {
                    self.finish(host, |reporter| reporter.finish(false));
                }
            }
            on_progress(self.simulation.now() - phases.start, self.record);
            if is_last {
                self.record.fingerprint = Some(self.simulation.fingerprint());
                return Ok(());
            }
            due = next_report(phases, due);
            self.run_until(due, interrupt)?;
        }
    }

    fn run_until(&mut self, due: Instant, interrupt: &AtomicBool) -> io::Result<()> {
        while self.record.aborted.is_none() {
            let Some((host, step)) = self.simulation.step(due) else {
                break;
            };
            match step {
                Ok(step) => {
                    let now = self.simulation.now();
                    self.simulation.role_mut(host).on_step(step, now);
                    if step == Step::Crashed {
                        self.report(host)?;
                        self.finish(host, |reporter| reporter.finish(true));
                    }
                }
                Err(error) => {
                    self.report(host)?;
                    self.finish(host, |_| Report::Failed(error.into()));
                }
            }
            if interrupt.load(Ordering::Relaxed) {
                self.record.abort(AbortReason::Interrupted);
            }
        }
        Ok(())
    }

    fn report(&mut self, host: PeerId) -> io::Result<()> {
        let index = usize::from(host.0);
        let Some(cpu) = &self.running[index] else {
            return Ok(());
        };
        let usage = Usage {
            cpu: cpu.busy(),
            ..Usage::default()
        };
        let now = self.simulation.now();
        for report in self.simulation.role_mut(host).progress(now, usage)? {
            if let Report::Committed(commits) = &report {
                for (position, hash) in commits {
                    let event = [host.0.into(), u64::MAX, *position, *hash];
                    self.simulation.add_to_fingerprint(event);
                }
            }
            self.record.add(self.ids[index], report);
        }
        Ok(())
    }

    fn finish(&mut self, host: PeerId, last: impl FnOnce(&mut Reporter<'_>) -> Report) {
        let index = usize::from(host.0);
        if self.running[index].take().is_some() {
            let report = last(self.simulation.role_mut(host));
            self.record.add(self.ids[index], report);
        }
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
