//! Packets sent and lost on links, beside the loss that their conditions predict.

use profiles::network::Conditions;

use crate::totals::{Growth, totals};

totals! {
    /// Totals over some links.
    LinkStats {
        /// Packets sent, including those dropped.
        packets: u64,
        /// Their bytes, from the Ethernet header on.
        bytes: u64,
        /// Those that found the uplink's queue full.
        overflowed: u64,
        /// Those that crossed their link, and found the receiver's downlink's queue full.
        overflowed_downlink: u64,
        /// Those that met an outage, or were dropped by a scheduled fault.
        cut: u64,
        /// Those that were neither cut nor dropped at the uplink, and so were exposed to random loss.
        exposed: u64,
        /// Those of them that were lost.
        lost: u64,
        /// How many the links' conditions should have lost.
        expected_losses: f64,
        /// The variance of that number.
        variance: f64,
    }
}

impl Growth for LinkStats {}

impl LinkStats {
    /// Records that `packets` were exposed to the random loss of `conditions`.
    pub fn expose(&mut self, conditions: &Conditions, packets: u64) {
        self.exposed += packets;
        self.expected_losses += packets as f64 * conditions.loss.fraction();
        self.variance += packets as f64 * conditions.loss_variance();
    }

    /// How far the losses may be from those expected by chance alone: five standard deviations,
    /// and a few losses or bursts more, since a small count is not normally distributed.
    pub fn tolerance(&self) -> f64 {
        let burst_size = self.variance / self.expected_losses.max(f64::MIN_POSITIVE);
        5.0 * self.variance.max(0.0).sqrt() + 3.0 * burst_size
    }

    /// Whether the losses are within [`Self::tolerance`] of those expected.
    pub fn is_plausible(&self) -> bool {
        (self.lost as f64 - self.expected_losses).abs() <= self.tolerance() + 0.5
    }
}
