//! The role that times the rounds, and begins the next where that waits for the last.
//!
//! The nodes tell it their own times, so its distance from them is in no latency.

use std::{
    io,
    task::Context,
    time::{Duration, Instant},
};

use serde::{Deserialize, Serialize};
use transports::{Event, PeerId};
use transports_sim::{Phases, Role};

use super::endpoint::Endpoint;
use crate::{
    LabError,
    netlab::{
        Latencies, LatencyRecorder, NodeEnv, NodeRole, Readings, RequestReadings, Subnet,
        recording::Recorder,
    },
    traffic::{Notice, Pace, Rounds, TrafficPlan},
};

#[derive(Serialize, Deserialize)]
pub(crate) struct ObserverReadings {
    /// The first round after the last that was done, and at how many nodes it is.
    pub awaited: Option<(u64, usize)>,
}

pub(super) struct ObserverRole {
    nodes: Endpoint,
    pace: Pace,
    rounds: Rounds,
    phases: Option<Phases>,
    last_completion: Duration,
    latencies: LatencyRecorder,
    recorder: Recorder,
}

impl ObserverRole {
    pub fn new(plan: &TrafficPlan, env: &mut NodeEnv<'_>) -> Result<Self, LabError> {
        Ok(Self {
            nodes: Endpoint::new(env.join(Subnet::Clients, |_| {})?),
            pace: plan.pace(),
            rounds: Rounds::new(plan),
            phases: None,
            last_completion: Duration::ZERO,
            latencies: LatencyRecorder::default(),
            recorder: env.recorder.clone(),
        })
    }

    fn on_notice(&mut self, from: PeerId, notice: Notice, phases: &Phases) {
        let Notice::Done {
            round,
            round_start,
            at,
        } = notice
        else {
            return;
        };
        let Some(took) = self.rounds.on_done(from.0, round, round_start, at) else {
            return;
        };
        self.last_completion = took.end;
        let end = phases.start + took.end;
        if phases.measured.contains(&end) {
            let latency = took.end.saturating_sub(took.start);
            self.latencies.record(end - phases.measured.start, latency);
            self.recorder.sample(0, latency);
        }
        if self.pace == Pace::WhenDone {
            self.nodes
                .transport
                .broadcast(&Notice::Begin(round + 1).encode());
        }
    }
}

impl Role for ObserverRole {
    fn poll(&mut self, cx: &mut Context<'_>) -> io::Result<()> {
        let Some(phases) = self.phases.clone() else {
            return self.nodes.link_up(cx);
        };
        while let Some(event) = self.nodes.next_event(cx)? {
            match event {
                Event::Message { from, message } => {
                    if let Some(notice) = Notice::decode(&message) {
                        self.on_notice(from, notice, &phases);
                    }
                }
                // A node that has restarted may be the one that the round waits for.
                Event::LinkUp(node) if self.pace == Pace::WhenDone => {
                    let begin = Notice::Begin(self.rounds.latest());
                    let _ = self.nodes.transport.send(node, begin.encode());
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn is_linked(&self) -> bool {
        self.nodes.is_linked()
    }

    fn start(&mut self, phases: &Phases) -> io::Result<()> {
        self.phases = Some(phases.clone());
        Ok(())
    }
}

impl NodeRole for ObserverRole {
    fn read(&mut self, now: Instant) -> io::Result<Readings> {
        let phases = self
            .phases
            .as_ref()
            .expect("a role is read once it has started");
        let now = now.min(phases.measured.end) - phases.start;
        let (unfinished, oldest_unfinished) = self.rounds.unfinished(now);
        let mut readings = Readings::of_workload(&ObserverReadings {
            awaited: self.rounds.first_open_after_last_done(),
        })?;
        readings.requests = Some(RequestReadings {
            completed: self.latencies.count(),
            unfinished,
            oldest_unfinished,
            silence: now.saturating_sub(self.last_completion),
        });
        Ok(readings)
    }

    fn latencies(&self) -> Option<Latencies> {
        Some(self.latencies.latencies())
    }
}
