//! The scheduler: the node with the earliest wake-up is polled next.

use std::{
    collections::BTreeSet,
    io,
    sync::atomic::{AtomicBool, Ordering},
    task::{Context, Waker},
    time::{Duration, Instant},
};

use profiles::network::Node;
use tracing::{Span, info_span};
use transports::{Clock, Credentials, PeerId, link::Impairment};

use crate::{
    cpu::Cpu,
    host::Host,
    life_cycle::{LifeCycle, ProcessFaults, Step, link_up_timeout},
    network::{DownlinkObserver, SimNetwork},
    role::{Phases, Role},
};

/// How often, in virtual time, the links are checked while they come up.
const LINK_CHECK_INTERVAL: Duration = Duration::from_millis(500);
/// So that time passes even for a node that keeps waking itself.
const MIN_POLL_TIME: Duration = Duration::from_micros(1);

/// Why a simulation ended early.
#[derive(Debug, thiserror::Error)]
pub enum SimError {
    /// A node's links did not come up in that much virtual time.
    #[error("{0} did not link up in {1:.0?}")]
    NotLinked(Node, Duration),
    /// A role returned an error.
    #[error("{0} failed: {1}")]
    Failed(Node, io::Error),
    /// The caller set the flag that asks for it.
    #[error("the simulation was interrupted")]
    Interrupted,
}

struct SimNode<R> {
    life_cycle: LifeCycle<R>,
    cpu: Cpu,
    waker: Waker,
    span: Span,
    /// Its entry in the scheduler's queue.
    wake_up: Option<Instant>,
    /// When its pause ends. `None` once it has crashed or failed.
    runs_from: Option<Instant>,
    restarts: u16,
}

/// Nodes that each run a role `R`, and the network between them.
pub struct Simulation<R> {
    nodes: Vec<SimNode<R>>,
    impairment: Impairment,
    network: SimNetwork,
    credentials: Vec<Credentials>,
    now: Instant,
    queue: BTreeSet<(Instant, PeerId)>,
    /// Kept between steps for its allocation.
    arrivals: Vec<(PeerId, Instant)>,
}

impl<R: Role> Simulation<R> {
    /// Has `build` make the role of each node of `impairment`, in their order.
    pub fn new<E>(
        impairment: Impairment,
        mut build: impl FnMut(&mut Host<'_>) -> Result<R, E>,
    ) -> Result<Self, E> {
        let now = Instant::now();
        let network = SimNetwork::new(&impairment);
        let mut credentials = Vec::new();
        let mut nodes = Vec::new();
        let mut queue = BTreeSet::new();
        for (name, id) in impairment.nodes.iter().zip((0..).map(PeerId)) {
            let span = info_span!(parent: None, "node", %name);
            let mut host = Host {
                id,
                cpu: Cpu::new(now),
                restarts: 0,
                network: &network,
                impairment: &impairment,
                credentials: &mut credentials,
            };
            let role = span.in_scope(|| build(&mut host))?;
            queue.insert((now, id));
            nodes.push(SimNode {
                life_cycle: LifeCycle::new(role, ProcessFaults::default()),
                waker: host.cpu.waker(),
                cpu: host.cpu,
                span,
                wake_up: Some(now),
                runs_from: Some(now),
                restarts: 0,
            });
        }
        Ok(Self {
            nodes,
            impairment,
            network,
            credentials,
            now,
            queue,
            arrivals: Vec::new(),
        })
    }

    /// Sets when `node` pauses and crashes. The faults of links are part of the [`Impairment`].
    pub fn set_faults(&mut self, node: PeerId, faults: ProcessFaults) {
        self.node(node).life_cycle.faults = faults;
    }

    /// Starts a node that has crashed again, now, with a new role from `build` and with `faults`
    /// in place of those that it had. Nothing that it knew is kept.
    pub fn restart<E: From<io::Error>>(
        &mut self,
        id: PeerId,
        faults: ProcessFaults,
        phases: &Phases,
        build: impl FnOnce(&mut Host<'_>) -> Result<R, E>,
    ) -> Result<(), E> {
        self.network.detach(id);
        let node = &mut self.nodes[usize::from(id.0)];
        node.restarts += 1;
        node.cpu.idle_until(self.now);
        let mut host = Host {
            id,
            cpu: node.cpu.clone(),
            restarts: node.restarts,
            network: &self.network,
            impairment: &self.impairment,
            credentials: &mut self.credentials,
        };
        node.span.in_scope(|| {
            node.life_cycle = LifeCycle::new(build(&mut host)?, faults);
            Ok::<_, E>(node.life_cycle.start(phases)?)
        })?;
        node.runs_from = Some(self.now);
        self.network.resume(id);
        self.wake(id, self.now);
        Ok(())
    }

    /// Shows `observer` what downlinks delay and drop, which no [`Tap`](transports::Tap) can know.
    pub fn observe_downlinks(&mut self, observer: DownlinkObserver) {
        self.network.observe_downlinks(observer);
    }

    /// Links the nodes up, starts them without a warm-up, and runs for `duration`.
    pub fn run(&mut self, duration: Duration) -> Result<(), SimError> {
        let never = AtomicBool::new(false);
        let hosts = self.nodes.len() as u16;
        let round_trip = self.impairment.max_handshake_rtt(hosts, hosts);
        self.link_up(round_trip, &never)?;
        let phases = self.start(Duration::ZERO, duration)?;
        self.run_until(phases.measured.end, &never)
    }

    /// Runs without loss until all links are up, and have been quiet for two of the longest
    /// `round_trip` of a handshake.
    pub fn link_up(
        &mut self,
        round_trip: Duration,
        interrupt: &AtomicBool,
    ) -> Result<(), SimError> {
        let timeout = link_up_timeout(round_trip);
        let deadline = self.now + timeout;
        loop {
            self.run_until(self.now + LINK_CHECK_INTERVAL, interrupt)?;
            let Some(late) = self.roles().position(|role| !role.is_linked()) else {
                return self.run_until(self.now + 2 * round_trip, interrupt);
            };
            if self.now >= deadline {
                return Err(SimError::NotLinked(self.impairment.nodes[late], timeout));
            }
        }
    }

    /// Begins loss, the charging of CPUs and the workload.
    pub fn start(&mut self, warmup: Duration, duration: Duration) -> Result<Phases, SimError> {
        let phases = Phases::new(self.now, warmup, duration);
        self.network.start(&self.impairment, self.now);
        for id in (0..self.nodes.len() as u16).map(PeerId) {
            let node = self.node(id);
            node.cpu.begin_charging();
            let started = node.span.in_scope(|| node.life_cycle.start(&phases));
            started.map_err(|error| self.failure(id, error))?;
            self.wake(id, self.now);
        }
        Ok(phases)
    }

    /// Runs until the virtual time `end`.
    pub fn run_until(&mut self, end: Instant, interrupt: &AtomicBool) -> Result<(), SimError> {
        while let Some((id, step)) = self.step(end) {
            step.map_err(|error| self.failure(id, error))?;
            if interrupt.load(Ordering::Relaxed) {
                return Err(SimError::Interrupted);
            }
        }
        Ok(())
    }

    /// Polls the next node that is due before `end`. If there is none, the time moves on to `end`.
    /// A node that crashes or fails is never polled again.
    pub fn step(&mut self, end: Instant) -> Option<(PeerId, io::Result<Step>)> {
        if self.queue.first().is_none_or(|(at, _)| *at >= end) {
            self.now = end;
            return None;
        }
        let (now, id) = self.queue.pop_first()?;
        self.now = now;
        let node = &mut self.nodes[usize::from(id.0)];
        node.wake_up = None;
        node.cpu.idle_until(now);
        let cx = &mut Context::from_waker(&node.waker);
        let step = node.span.in_scope(|| node.life_cycle.poll(cx, now));
        let wake_up = match step {
            Ok(Step::Ran { next_fault }) => {
                node.cpu.idle_until(now + MIN_POLL_TIME);
                node.cpu.take_alarm().into_iter().chain(next_fault).min()
            }
            Ok(Step::Paused { until, .. }) => {
                node.runs_from = Some(until);
                Some(until)
            }
            Ok(Step::Crashed) | Err(_) => {
                node.runs_from = None;
                self.network.detach(id);
                None
            }
        };
        let mut arrivals = std::mem::take(&mut self.arrivals);
        self.network.take_arrivals(id, &mut arrivals);
        for (receiver, at) in arrivals.drain(..) {
            self.wake(receiver, at);
        }
        self.arrivals = arrivals;
        if let Some(at) = wake_up {
            self.wake(id, at);
        }
        Some((id, step))
    }

    /// The virtual time.
    pub fn now(&self) -> Instant {
        self.now
    }

    /// The roles, in the order of their hosts.
    pub fn roles(&self) -> impl Iterator<Item = &R> {
        self.nodes.iter().map(|node| &node.life_cycle.role)
    }

    /// The role of one node.
    pub fn role_mut(&mut self, node: PeerId) -> &mut R {
        &mut self.node(node).life_cycle.role
    }

    /// A hash of every packet since the start: its ends, its length, its time and its fate.
    pub fn fingerprint(&self) -> String {
        self.network.fingerprint()
    }

    /// Has the fingerprint cover an event of the caller's own too, at the current time.
    pub fn add_to_fingerprint(&self, event: [u64; 4]) {
        self.network.add_to_fingerprint(self.now, event);
    }

    /// Schedules a poll for `at`, or as soon after as the node can run, unless it has an earlier one.
    fn wake(&mut self, id: PeerId, at: Instant) {
        let node = &mut self.nodes[usize::from(id.0)];
        let Some(runs_from) = node.runs_from else {
            return;
        };
        let at = at.max(runs_from).max(node.cpu.now());
        if node.wake_up.is_none_or(|planned| at < planned) {
            if let Some(planned) = node.wake_up.replace(at) {
                self.queue.remove(&(planned, id));
            }
            self.queue.insert((at, id));
        }
    }

    fn node(&mut self, id: PeerId) -> &mut SimNode<R> {
        &mut self.nodes[usize::from(id.0)]
    }

    fn failure(&self, id: PeerId, error: io::Error) -> SimError {
        SimError::Failed(self.impairment.nodes[usize::from(id.0)], error)
    }
}

impl<R> Drop for Simulation<R> {
    /// Closing a transport is logged too, under its node's name.
    fn drop(&mut self) {
        for SimNode {
            life_cycle, span, ..
        } in self.nodes.drain(..)
        {
            span.in_scope(|| drop(life_cycle));
        }
    }
}
