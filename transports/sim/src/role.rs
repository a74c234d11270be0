//! What a node does.

use std::{
    io,
    ops::Range,
    task::Context,
    time::{Duration, Instant},
};

/// The protocol that one node runs. It takes its time from a [`Clock`](transports::Clock) alone, so
/// the same code runs in a simulation and on real sockets.
pub trait Role {
    /// Handles what has arrived and what is due, and has `cx` woken when there is more.
    fn poll(&mut self, cx: &mut Context<'_>) -> io::Result<()>;

    /// Whether all its links are up. The run starts once every node's are.
    fn is_linked(&self) -> bool;

    /// Begins the workload. Until then, a role only keeps its links up.
    fn start(&mut self, phases: &Phases) -> io::Result<()>;
}

/// When the phases of a run begin and end.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Phases {
    /// The start of warm-up. Packets are lost from then on.
    pub start: Instant,
    /// From the end of warm-up to the end of the run.
    pub measured: Range<Instant>,
}

impl Phases {
    /// A run that warms up from `start`, and is then measured for `duration`.
    pub fn new(start: Instant, warmup: Duration, duration: Duration) -> Self {
        let measured = start + warmup..start + warmup + duration;
        Self { start, measured }
    }
}
