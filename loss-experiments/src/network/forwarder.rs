//! What the backends with namespaces have in common.

use std::{
    task::Context,
    time::{Duration, Instant},
};

use serde::{Deserialize, Serialize};
use transports::link::Tally;

use crate::LabError;

/// Carries frames between the ports of a [`Fabric`](super::Fabric). Delay and bandwidth hold
/// from the first frame.
pub trait Forwarder {
    /// Begins loss, reordering and duplication, once the links are up, and counts from zero.
    fn begin_loss(&mut self) -> Result<(), LabError>;

    /// Counts the times of its outages from `start`. Lateness counts from `measured_from`.
    fn start(&mut self, start: Instant, measured_from: Instant);

    /// Does what is due. `cx` is woken when there is more.
    fn turn(&mut self, cx: &mut Context<'_>) -> Result<(), LabError>;

    /// The totals so far.
    fn counters(&mut self) -> Result<ForwarderCounters, LabError>;
}

/// What a [`Forwarder`] has counted.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ForwarderCounters {
    /// What the link model did.
    pub links: Tally,
    /// Frames lost because a ring, a delay line or a port had no room.
    pub buffer_drops: u64,
    /// The median, the 99th percentile and the maximum of how much later than due frames left.
    pub lateness: Option<[Duration; 3]>,
    /// The most by which an outage began or ended later than due.
    pub outage_lateness: Duration,
}
