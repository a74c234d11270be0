//! A node's life cycle: link up, run, pause, crash. Real processes and simulated nodes share it.

use std::{
    io,
    ops::Range,
    task::Context,
    time::{Duration, Instant},
};

use serde::{Deserialize, Serialize};
use tracing::{debug, debug_span};

use crate::role::{Phases, Role};

/// How long links may take to come up, on a path whose handshakes have this `round_trip`.
pub fn link_up_timeout(round_trip: Duration) -> Duration {
    Duration::from_secs(60) + 16 * round_trip
}

/// The faults of one node's process. Times count from the end of warm-up.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ProcessFaults {
    /// When it crashes.
    pub crash: Option<Duration>,
    /// When it neither reads, sends nor runs a timer.
    pub pauses: Vec<Range<Duration>>,
}

impl ProcessFaults {
    /// Whether the process has crashed by `time`.
    pub fn has_crashed(&self, time: Duration) -> bool {
        self.crash.is_some_and(|crash| crash <= time)
    }

    /// Whether a pause covers `time`.
    pub fn is_paused(&self, time: Duration) -> bool {
        self.pauses.iter().any(|pause| pause.contains(&time))
    }

    /// The times at which a fault begins or ends.
    pub fn changes(&self) -> impl Iterator<Item = Duration> {
        let pauses = self.pauses.iter();
        let edges = pauses.flat_map(|pause| [pause.start, pause.end]);
        edges.chain(self.crash)
    }
}

/// The outcome of polling a node.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Step {
    /// Its role ran.
    Ran {
        /// When the node must be polled again for a fault to begin on time.
        next_fault: Option<Instant>,
    },
    /// It is paused.
    Paused {
        /// When that may change.
        until: Instant,
        /// Whether the pause was not seen by an earlier poll.
        is_new: bool,
    },
    /// It has crashed.
    Crashed,
}

/// A role with its faults.
#[derive(Debug)]
pub struct LifeCycle<R> {
    /// The protocol that the node runs.
    pub role: R,
    /// They take effect once the run has started.
    pub faults: ProcessFaults,
    measured_from: Option<Instant>,
    paused_until: Option<Instant>,
}

impl<R: Role> LifeCycle<R> {
    /// A node that has yet to link up.
    pub fn new(role: R, faults: ProcessFaults) -> Self {
        Self {
            role,
            faults,
            measured_from: None,
            paused_until: None,
        }
    }

    /// Starts the role, and the clock of the faults.
    pub fn start(&mut self, phases: &Phases) -> io::Result<()> {
        self.measured_from = Some(phases.measured.start);
        self.role.start(phases)
    }

    /// Polls the role, unless a fault stops it at `now`.
    pub fn poll(&mut self, cx: &mut Context<'_>, now: Instant) -> io::Result<Step> {
        let Some(zero) = self.measured_from else {
            self.role.poll(cx)?;
            return Ok(Step::Ran { next_fault: None });
        };
        // Logs count time as faults and traces do.
        let _span = debug_span!("at", t = %timestamp(zero, now)).entered();
        let changes = self.faults.changes().map(|time| zero + time);
        let next_fault = changes.filter(|at| *at > now).min();
        if let Some(time) = now.checked_duration_since(zero) {
            if self.faults.has_crashed(time) {
                debug!("crashed by a fault");
                return Ok(Step::Crashed);
            }
            if self.faults.is_paused(time) {
                let until = next_fault.expect("a pause has an end");
                let is_new = self.paused_until.replace(until) != Some(until);
                if is_new {
                    debug!(lasts = ?(until - now), "paused by a fault");
                }
                return Ok(Step::Paused { until, is_new });
            }
        }
        self.role.poll(cx)?;
        Ok(Step::Ran { next_fault })
    }
}

/// Seconds since `zero`, negative before it.
fn timestamp(zero: Instant, now: Instant) -> String {
    let seconds = (now - zero).as_secs_f64() - (zero - now).as_secs_f64();
    format!("{seconds:.6}s")
}
