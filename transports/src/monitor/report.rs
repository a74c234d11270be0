//! What a monitor says of a link.

use std::{ops::AddAssign, time::Duration};

use profiles::named_enum;
use serde::{Deserialize, Serialize};

use crate::PeerId;

named_enum! {
    /// What keeps a link from sending data that it has.
    pub enum Limit("limit") {
        /// The congestion window (cwnd), or SCTP's limit on a burst.
        CongestionWindow = "congestion-window",
        /// The receiver's window, or the sender's buffer.
        FlowWindow = "flow-window",
        /// The congestion controller's pacer.
        Pacing = "pacing",
    }
}

named_enum! {
    /// How a link made up for a lost packet.
    pub enum Recovery("recovery") {
        /// The retransmission timeout.
        Rto = "rto",
        /// QUIC's probe timeout, or a tail loss probe.
        Pto = "pto",
        /// The acknowledgement of a later packet showed the loss.
        FastRetransmit = "fast-retransmit",
        /// Forward error correction: a repair packet or a copy. The receiver counts it.
        Fec = "fec",
    }
}

/// A link's state at one time.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Gauges {
    /// The congestion window in bytes, if there is one.
    pub cwnd: Option<u64>,
    /// The smoothed RTT.
    pub rtt: Option<Duration>,
    /// The bytes that are sent, and neither acknowledged nor declared lost.
    pub in_flight: u64,
}

/// A change on one link.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LinkEvent {
    /// From now on this holds its data back, or nothing does.
    Limited(Option<Limit>),
    /// It makes up for data that was sent so long ago.
    Recovered(Recovery, Duration),
    /// Its gauges were read.
    Gauged(Gauges),
}

/// Is told of each event, with the peer of its link.
pub type LinkObserver = Box<dyn FnMut(PeerId, LinkEvent) + Send>;

/// What one link, or the sum of several, has gone through. No time is in two of its fields.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct LinkTotals {
    /// By [`Limit`].
    pub blocked: [Duration; 3],
    /// From the sending of lost data until its retransmission.
    pub recovering: Duration,
    /// How often, by [`Recovery`].
    pub recoveries: [u64; 4],
    /// Of the congestion windows that were read, in bytes.
    pub cwnd: Mean,
    /// Of the RTTs that were read, in seconds.
    pub rtt: Mean,
    /// The most bytes in flight that were read.
    pub max_in_flight: u64,
}

/// A sum with its count.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Mean(f64, u64);

impl Mean {
    /// `None` without a value.
    pub fn get(self) -> Option<f64> {
        (self.1 > 0).then(|| self.0 / self.1 as f64)
    }

    /// Of the values that were added after `earlier`.
    pub fn since(self, earlier: Self) -> Self {
        Self(self.0 - earlier.0, self.1.saturating_sub(earlier.1))
    }
}

impl AddAssign for Mean {
    fn add_assign(&mut self, other: Self) {
        self.0 += other.0;
        self.1 += other.1;
    }
}

impl LinkTotals {
    pub(super) fn add_gauges(&mut self, gauges: Gauges) {
        if let Some(cwnd) = gauges.cwnd {
            self.cwnd += Mean(cwnd as f64, 1);
        }
        if let Some(rtt) = gauges.rtt {
            self.rtt += Mean(rtt.as_secs_f64(), 1);
        }
        self.max_in_flight = self.max_in_flight.max(gauges.in_flight);
    }
}

impl std::iter::Sum for LinkTotals {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        let mut sum = Self::default();
        for link in all {
            sum.blocked = std::array::from_fn(|it| sum.blocked[it] + link.blocked[it]);
            sum.recoveries = std::array::from_fn(|it| sum.recoveries[it] + link.recoveries[it]);
            sum.recovering += link.recovering;
            sum.cwnd += link.cwnd;
            sum.rtt += link.rtt;
            sum.max_in_flight = sum.max_in_flight.max(link.max_in_flight);
        }
        sum
    }
}
