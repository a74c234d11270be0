//! The role of a node that sends and receives the pattern.

use std::{
    io,
    rc::Rc,
    task::Context,
    time::{Duration, Instant},
};

use bytes::Bytes;
use profiles::traffic::Priority;
use tracing::{debug, trace};
use transports::{Clock, Event, Lane, PeerId, Transport, max_unreliable_bytes};
use transports_sim::{Phases, Role};

use super::{endpoint::Endpoint, fragments::Fragments, totals::StepTally};
use crate::{
    LabError,
    netlab::{
        NodeEnv, NodeRole, Readings, Subnet,
        recording::{
            Recorder,
            trace::{self, EventKind},
        },
    },
    traffic::{Action, Header, Load, Notice, TrafficNode, TrafficPlan},
};

/// How many events and actions a poll handles before it yields.
const POLL_BUDGET: usize = 4_096;
/// Beside its usual size, a queue holds this many rounds, for a link that is in slow start.
const QUEUED_ROUNDS: f64 = 4.0;

pub(super) struct SenderRole {
    host: u16,
    is_restarted: bool,
    plan: Rc<TrafficPlan>,
    node: TrafficNode,
    peers: Endpoint,
    observer: Endpoint,
    fragments: Fragments,
    clock: Box<dyn Clock>,
    phases: Option<Phases>,
    /// By step.
    tallies: Vec<StepTally>,
    recorder: Recorder,
}

impl SenderRole {
    pub fn new(plan: TrafficPlan, env: &mut NodeEnv<'_>) -> Result<Self, LabError> {
        let peers = env.join(Subnet::Replicas, |config| {
            config.lanes = plan.lanes();
            config.queue_limit += (QUEUED_ROUNDS * Load::of(&plan).max_link_bytes) as usize;
        })?;
        let plan = Rc::new(plan);
        Ok(Self {
            host: env.host,
            is_restarted: env.restarts > 0,
            node: TrafficNode::new(env.host, plan.clone(), env.spec.seed.unwrap_or_default()),
            peers: Endpoint::new(peers),
            observer: Endpoint::new(env.join(Subnet::Clients, |_| {})?),
            fragments: Fragments::new(max_unreliable_bytes(env.spec.network.mtu)),
            clock: env.platform.clock()?,
            phases: None,
            tallies: vec![StepTally::default(); plan.steps().len()],
            recorder: env.recorder.clone(),
            plan,
        })
    }

    fn lane(&self, step: usize) -> Lane {
        let step = &self.plan.steps()[step];
        if !step.reliable && self.peers.transport.effective().lanes.unreliable {
            Lane::Unreliable
        } else if step.priority == Priority::High {
            Lane::Priority
        } else {
            Lane::Normal
        }
    }

    fn trace(&self, kind: EventKind, peer: u16, header: &Header) {
        trace!(peer, header.round, header.step, "{kind}");
        self.recorder.event(trace::Event {
            node: self.host,
            peer,
            kind,
            message: Some(header.step + 1),
            number: header.round,
        });
    }

    fn receive(&mut self, from: u16, message: &[u8], now: Duration) {
        let is_known = |header: &Header| usize::from(header.step) < self.tallies.len();
        let Some(header) = Header::decode(message).filter(is_known) else {
            return debug!(from, "dropped a malformed message");
        };
        let step = usize::from(header.step);
        let bytes = self.plan.message_bytes(step, header.size as usize);
        if self.lane(step) != Lane::Unreliable || self.fragments.add(from, header, bytes) {
            self.trace(EventKind::Received, from, &header);
            self.node.receive(from, header, now);
        }
    }

    /// Returns the bytes that were queued. What a full queue refuses is lost, and the queue counts it.
    fn send(&mut self, header: &Header, to: &[u16]) -> usize {
        let step = usize::from(header.step);
        let lane = self.lane(step);
        let bytes = self.plan.message_bytes(step, header.size as usize);
        let (fragments, length) = match lane {
            Lane::Unreliable => self.fragments.layout(bytes),
            Lane::Normal | Lane::Priority => (1, bytes),
        };
        // All receivers share this one copy.
        let message: Bytes = header.encode(length);
        let mut queued = 0;
        for &peer in to {
            let transport = &mut self.peers.transport;
            let mut copies = std::iter::repeat_n(message.clone(), fragments);
            match copies.try_for_each(|copy| transport.send_on(lane, PeerId(peer), copy)) {
                Ok(()) => {
                    queued += bytes;
                    self.trace(EventKind::Sent, peer, header);
                }
                Err(error) => debug!(peer, "dropped a message: {error}"),
            }
        }
        queued
    }

    fn perform(&mut self, action: Action, now: Duration, is_measured: bool) {
        match action {
            Action::Send { header, to } => {
                let bytes = self.send(&header, &to);
                if is_measured {
                    self.tallies[usize::from(header.step)].sent_bytes += bytes as u64;
                }
            }
            Action::Delivered(header) if is_measured => {
                let tally = &mut self.tallies[usize::from(header.step)];
                tally.record(header.size, now.saturating_sub(header.sent));
            }
            Action::Delivered(_) => {}
            Action::Done { round, round_start } => {
                debug!(round, "done with a round");
                let latency = now.saturating_sub(round_start).as_micros() as u64;
                for (kind, number) in [(EventKind::Done, round), (EventKind::Completed, latency)] {
                    self.recorder
                        .event(trace::Event::local(self.host, kind, number));
                }
                let notice = Notice::Done {
                    round,
                    round_start,
                    at: now,
                };
                let observer = PeerId(self.plan.nodes);
                // Without room for it, the round is counted as unfinished.
                let _ = self.observer.transport.send(observer, notice.encode());
            }
        }
    }

    /// Does the next thing that there is to do. False if there is none.
    fn advance(&mut self, cx: &mut Context<'_>, phases: &Phases) -> io::Result<bool> {
        let now = self.clock.now();
        if let Some(action) = self.node.poll_action(now - phases.start) {
            self.perform(action, now - phases.start, phases.measured.contains(&now));
        } else if let Some(event) = self.peers.next_event(cx)? {
            if let Event::Message { from, message } = event {
                self.receive(from.0, &message, self.clock.now() - phases.start);
            }
        } else if let Some(event) = self.observer.next_event(cx)? {
            if let Event::Message { message, .. } = event {
                if let Some(Notice::Begin(round)) = Notice::decode(&message) {
                    self.node
                        .begin(None, round, self.clock.now() - phases.start);
                }
            }
        } else {
            return Ok(false);
        }
        Ok(true)
    }
}

impl Role for SenderRole {
    fn poll(&mut self, cx: &mut Context<'_>) -> io::Result<()> {
        let Some(phases) = self.phases.clone() else {
            self.peers.link_up(cx)?;
            return self.observer.link_up(cx);
        };
        for _ in 0..POLL_BUDGET {
            if !self.advance(cx, &phases)? {
                let deadline = self.node.deadline().map(|due| phases.start + due);
                return self.clock.wake_at(cx, deadline);
            }
        }
        cx.waker().wake_by_ref();
        self.observer.transport.flush(cx)?;
        self.peers.transport.flush(cx)
    }

    fn is_linked(&self) -> bool {
        self.peers.is_linked() && self.observer.is_linked()
    }

    fn start(&mut self, phases: &Phases) -> io::Result<()> {
        // What was due while it was down is never sent.
        let missed = self.is_restarted.then(|| self.clock.now() - phases.start);
        self.node.start_clock(missed.unwrap_or_default());
        self.phases = Some(phases.clone());
        Ok(())
    }
}

impl NodeRole for SenderRole {
    fn transport(&mut self, subnet: Subnet) -> Option<&mut dyn Transport> {
        match subnet {
            Subnet::Replicas => Some(&mut *self.peers.transport),
            // The notices are the lab's own, and count in no figure.
            Subnet::Clients => None,
        }
    }

    fn read(&mut self, _: Instant) -> io::Result<Readings> {
        Ok(Readings::default())
    }

    fn summary(&self) -> serde_json::Result<Option<serde_json::Value>> {
        serde_json::to_value(&self.tallies).map(Some)
    }
}
