//! A simulated node: a real role, on a virtual CPU.

use std::{
    task::{Context, Waker},
    time::{Duration, Instant},
};

use consensus_shim::ReplicaId;
use transports::Clock;

use super::{cpu::Cpu, post::Post};
use crate::{
    LabError, RunConfig,
    node::{
        LONG_TURN, Role, Schedule, Usage,
        control::{Name, Report, Sample},
    },
    recording::{
        Recorder,
        trace::{Event, What},
    },
    run::record::Record,
};

/// So that time passes even for a node that keeps waking itself.
const LEAST_TURN: Duration = Duration::from_micros(1);

pub(super) struct Node {
    pub name: Name,
    pub role: Box<dyn Role>,
    host: u16,
    cpu: Cpu,
    waker: Waker,
    post: Post,
    recorder: Recorder,
    /// From the start of the run on.
    schedule: Option<Schedule>,
    paused_until: Option<Instant>,
    has_ended: bool,
}

impl Node {
    pub fn new(
        name: Name,
        role: Box<dyn Role>,
        host: u16,
        cpu: Cpu,
        post: Post,
        recorder: Recorder,
    ) -> Self {
        Self {
            name,
            role,
            host,
            waker: cpu.waker(),
            cpu,
            post,
            recorder,
            schedule: None,
            paused_until: None,
            has_ended: false,
        }
    }

    pub fn start(&mut self, config: &RunConfig, start: Instant) -> Result<(), LabError> {
        let is_own =
            |replicas: &[ReplicaId]| matches!(replicas, [id] if Name::Replica(*id) == self.name);
        let schedule = Schedule::new(
            start,
            config,
            config.fault.iter().filter(|fault| is_own(fault.replicas())),
        );
        self.cpu.begin_charging();
        self.role
            .start(start, schedule.measured_from..schedule.end)?;
        self.schedule = Some(schedule);
        Ok(())
    }

    /// The earliest time from `at` on at which it can take a turn, if it ever can.
    pub fn free_from(&self, at: Instant) -> Option<Instant> {
        let at = at.max(self.cpu.now());
        (!self.has_ended).then(|| self.paused_until.map_or(at, |until| until.max(at)))
    }

    /// Takes a turn, and says when it wants the next if nothing arrives.
    pub fn turn(&mut self, at: Instant, record: &mut Record) -> Option<Instant> {
        self.cpu.idle_until(at);
        let crash = self
            .schedule
            .as_ref()
            .filter(|it| it.crashes)
            .map(|it| it.end);
        if crash.is_some_and(|crash| crash <= at) {
            self.trace(What::Crashed, Duration::ZERO);
            self.report(at, false, record);
            self.end(Report::Crashing, record);
            return None;
        }
        let (is_paused, change) = self
            .schedule
            .as_ref()
            .map_or((false, None), |it| it.pause_at(at));
        let change = change.into_iter().chain(crash).min();
        if is_paused {
            self.paused_until = change;
            self.trace(What::Paused, change? - at);
            return change;
        }
        if let Err(error) = self.role.turn(&mut Context::from_waker(&self.waker)) {
            self.report(at, false, record);
            self.end(Report::Failed(error.into()), record);
        }
        self.cpu.idle_until(at + LEAST_TURN);
        if self.cpu.now() - at > LONG_TURN {
            self.trace(What::Busy, self.cpu.now() - at);
        }
        self.cpu.take_alarm().into_iter().chain(change).min()
    }

    /// Files what a process would report at `now`.
    pub fn report(&mut self, now: Instant, is_last: bool, record: &mut Record) {
        if self.has_ended {
            return;
        }
        let measured = self
            .schedule
            .as_ref()
            .and_then(|it| now.checked_duration_since(it.measured_from));
        if let Some((at, Ok(readings))) = measured.map(|at| (at, self.role.read(now))) {
            let usage = Usage {
                cpu: self.cpu.busy(),
                ..Usage::default()
            };
            record.file(
                self.name,
                Report::Sample(Box::new(Sample {
                    at,
                    usage,
                    readings,
                    stopped: self.recorder.flush(),
                })),
            );
        }
        let commits = self.role.take_commits();
        commits
            .iter()
            .for_each(|commit| self.post.note_commit(self.host, *commit, now));
        record.file(self.name, Report::Committed(commits));
        if is_last {
            self.end(Report::Finished(self.role.latencies()), record);
        }
    }

    fn end(&mut self, last_word: Report, record: &mut Record) {
        self.has_ended = true;
        self.recorder.flush();
        self.post.forget(self.host);
        record.file(self.name, last_word);
    }

    fn trace(&self, what: What, time: Duration) {
        self.recorder
            .event(Event::of(self.host, what, time.as_micros() as u64));
    }
}
