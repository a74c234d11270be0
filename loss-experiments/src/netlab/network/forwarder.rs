//! What the backends with namespaces have in common.

use std::{
    task::Context,
    time::{Duration, Instant, SystemTime},
};

use serde::{Deserialize, Serialize};
use transports::link::{Fate, LinkStats};

use super::Port;
use crate::LabError;

/// Carries frames between the ports of a [`Fabric`](super::Fabric). Delay and bandwidth hold
/// from the first frame.
pub trait Forwarder {
    /// Begins loss, reordering and duplication, once the links are up, and counts from zero.
    fn begin_loss(&mut self) -> Result<(), LabError>;

    /// Schedules the outages and changes relative to `start`, and measures lateness from `measured_from`.
    fn start(&mut self, start: Instant, measured_from: Instant);

    /// Does the work that is due, and arranges for `cx` to be woken when there is more.
    fn poll(&mut self, cx: &mut Context<'_>) -> Result<(), LabError>;

    /// The totals so far.
    fn counters(&mut self) -> Result<ForwarderCounters, LabError>;
}

/// What a [`Forwarder`] has counted.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct ForwarderCounters {
    /// What the link model did.
    pub links: LinkStats,
    /// Frames lost because a ring, a delay line or a port had no room.
    pub buffer_drops: u64,
    /// How late frames were sent: the median, the 99th percentile and the maximum.
    pub lateness: Option<[Duration; 3]>,
    /// The maximum lateness of a change, or of the start or the end of an outage.
    pub outage_lateness: Duration,
}

/// A packet as it enters a link.
#[derive(Debug, Clone, Copy)]
pub struct CapturedPacket<'a> {
    /// When it entered.
    pub at: SystemTime,
    /// The sender.
    pub from: Port,
    /// The receiver.
    pub to: Port,
    /// What the link model decided. `None` on a link that is not impaired.
    pub fate: Option<Fate>,
    /// Whether `bytes` is a UDP payload without headers. If not, it is an Ethernet frame.
    pub is_udp_payload: bool,
    /// The packet.
    pub bytes: &'a [u8],
}
