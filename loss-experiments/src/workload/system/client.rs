//! The role that waits until the system is ready, runs a client's command, and reads its samples.

use std::{
    io,
    ops::Range,
    task::Context,
    thread,
    time::{Duration, Instant},
};

use profiles::{Span, System};
use transports::Counters;
use transports_sim::{Phases, Role};

use super::{
    node::{CHECK_INTERVAL, SystemNode},
    samples::{self, Tally},
    summary::Summary,
};
use crate::{
    WarningCode,
    config::SystemPlan,
    netlab::{Ending, Latencies, NodeEnv, NodeRole, Readings, Usage, recording::Recorder},
};

/// How long a client may go on after the run's end, for its last answers and its samples.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(20);
/// A shell's exit statuses for a program that cannot be run, and one that is not there.
const CANNOT_RUN: [u8; 2] = [126, 127];

pub(super) struct ClientRole {
    node: SystemNode,
    system: System,
    /// Counted from 0 among the clients.
    index: u16,
    /// Until the system is ready: when to give up.
    ready_by: Option<Instant>,
    /// On the client's clock, which starts with its command.
    measured: Range<Duration>,
    /// How long before the end the last request may be.
    slack: Duration,
    began: Option<Instant>,
    /// Once the command has ended, and its samples are read.
    tally: Option<Tally>,
    recorder: Recorder,
}

impl ClientRole {
    pub fn new(node: SystemNode, plan: &SystemPlan, env: &NodeEnv<'_>) -> Self {
        let spec = env.spec;
        let system = plan.system.clone();
        let index = env.host - spec.replicas;
        let probes = index == 0 && system.ready.is_some();
        let between_requests = plan.rate.map_or(0.0, |rate| f64::from(spec.clients) / rate);
        Self {
            ready_by: probes.then(|| node.clock.now() + system.ready_timeout.0),
            measured: spec.warmup..spec.warmup + spec.duration,
            slack: Duration::from_secs_f64(2.0 * between_requests)
                .max(spec.duration / 20)
                .max(CHECK_INTERVAL),
            began: None,
            tally: None,
            recorder: env.recorder.clone(),
            node,
            system,
            index,
        }
    }

    /// Starts `ready` again each time that it fails.
    fn probe(&mut self, deadline: Instant) -> io::Result<()> {
        let status = self.node.status()?;
        let log = self.node.folder.log_named("ready");
        if status == Some(0) {
            self.ready_by = None;
            return Ok(());
        }
        let cannot_run = status.is_some_and(|status| CANNOT_RUN.contains(&status));
        if cannot_run || self.node.clock.now() >= deadline {
            let mut why = if cannot_run {
                "the command `ready` cannot be run".to_owned()
            } else {
                format!("the system was not ready in {}", self.system.ready_timeout)
            };
            for (name, log) in [("`ready`", log), ("r0", self.node.folder.log_named("r0"))] {
                if let Some(tail) = log.tail() {
                    why += &format!("\n  the log of {name} {tail}");
                }
            }
            return Err(io::Error::other(why));
        }
        if status.is_some() || self.node.command.is_none() {
            let script = self.system.ready.as_deref().unwrap_or_default();
            self.node.start(script, &log).map_err(io::Error::other)?;
        }
        Ok(())
    }

    /// Reads the samples of a command that has exited with `status`.
    fn on_exit(&mut self, status: u8, began: Instant) -> io::Result<()> {
        let ran_for = began.elapsed();
        let tally = if status == 0 {
            self.read_samples(self.measured.clone(), began)
        } else {
            Err(format!("its command exited with {status}"))
        };
        let why = match tally {
            Ok(tally) if tally.last_activity + self.slack >= self.measured.end => {
                self.tally = Some(tally);
                return Ok(());
            }
            Ok(mut tally) if ran_for + self.slack >= self.measured.end => {
                let text = format!(
                    "the samples of c{} end after {:.1?} of the {} in LAB_DURATION, so a request counts as waiting from then on",
                    self.index,
                    tally.last_activity,
                    Span(self.measured.end)
                );
                self.node.warnings.add(WarningCode::SamplesIncomplete, text);
                tally.add_unanswered(&self.measured);
                self.tally = Some(tally);
                return Ok(());
            }
            Ok(_) => format!(
                "its command exited early, after {ran_for:.1?} of the {} in LAB_DURATION",
                Span(self.measured.end)
            ),
            Err(why) => why,
        };
        // If a replica has died and taken the client with it, its node is to say so first.
        thread::sleep(2 * CHECK_INTERVAL);
        Err(self.node.failure(&why))
    }

    fn read_samples(&self, measured: Range<Duration>, began: Instant) -> Result<Tally, String> {
        let began_at = self.recorder.now() - began.elapsed();
        let record = |at, latency| self.recorder.sample_at(began_at + at, self.index, latency);
        let latest = self.measured.end + DRAIN_TIMEOUT;
        samples::read(&self.node.folder.samples(), measured, latest, record)
    }

    /// Keeps the samples of a run that was cut short, if the command has written them up to now.
    fn salvage(&mut self, began: Instant) -> io::Result<()> {
        let end = began.elapsed().min(self.measured.end);
        if let Some(command) = &mut self.node.command {
            command.terminate()?;
        }
        let tally = self.read_samples(self.measured.start..end, began).ok();
        self.tally = tally.filter(|it| it.last_activity + self.slack >= end);
        Ok(())
    }

    fn drain(&mut self, began: Instant) -> io::Result<()> {
        let command = self.node.command.as_mut().expect("it has begun");
        match command.wait(DRAIN_TIMEOUT)? {
            Some(status) => self.on_exit(status, began),
            None => Err(self.node.failure(&format!(
                "its command had not ended {DRAIN_TIMEOUT:?} after the {} in LAB_DURATION",
                Span(self.measured.end)
            ))),
        }
    }
}

impl Role for ClientRole {
    fn poll(&mut self, cx: &mut Context<'_>) -> io::Result<()> {
        if self.tally.is_some() || !self.node.is_check_due(cx)? {
            return Ok(());
        }
        if let Some(deadline) = self.ready_by {
            return self.probe(deadline);
        }
        match self.began.zip(self.node.status()?) {
            Some((began, status)) => self.on_exit(status, began),
            None => Ok(()),
        }
    }

    fn is_linked(&self) -> bool {
        self.ready_by.is_none()
    }

    fn start(&mut self, _: &Phases) -> io::Result<()> {
        let log = self.node.folder.log();
        let started = self.node.start(&self.system.client, &log);
        self.began = Some(Instant::now());
        started.map_err(io::Error::other)
    }
}

impl NodeRole for ClientRole {
    fn counters(&mut self) -> io::Result<[Counters; 2]> {
        self.node.counters()
    }

    fn usage(&mut self) -> Option<Usage> {
        self.node.usage()
    }

    fn read(&mut self, _: Instant) -> io::Result<Readings> {
        let requests = self.tally.as_ref().map(Tally::readings);
        Ok(Readings {
            requests: Some(requests.unwrap_or_default()),
            ..Readings::default()
        })
    }

    fn stop(&mut self, ending: Ending) -> io::Result<Option<Readings>> {
        if let (Some(began), None) = (self.began, &self.tally) {
            match ending {
                Ending::Complete => self.drain(began)?,
                Ending::Early | Ending::Crash | Ending::Restart => self.salvage(began)?,
            }
        }
        self.node.command = None;
        self.read(Instant::now()).map(Some)
    }

    fn latencies(&self) -> Option<Latencies> {
        Some(self.tally.as_ref()?.latencies.latencies())
    }

    fn summary(&self) -> serde_json::Result<Option<serde_json::Value>> {
        let summary = Summary {
            failed: self.tally.as_ref().map(|tally| tally.failed),
            longest_gap: self.tally.as_ref().map(|tally| tally.longest_gap),
            ..self.node.summary()
        };
        serde_json::to_value(summary).map(Some)
    }
}
