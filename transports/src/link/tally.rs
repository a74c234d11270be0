//! What links have done, beside what they were told to do.

use profiles::network::Conditions;

use crate::counters::totals;

totals! {
    /// Totals over some links.
    Tally {
        /// Packets sent, the dropped ones among them.
        packets: u64,
        /// Their bytes, from the Ethernet header on.
        bytes: u64,
        /// Those that found the uplink's queue full.
        overflowed: u64,
        /// Those that met an outage, or were chosen to be lost.
        cut: u64,
        /// All others, which ran the chance of loss.
        exposed: u64,
        /// Those of them that were lost.
        lost: u64,
        /// How many the links' conditions should have lost.
        expected_losses: f64,
        /// The variance of that number.
        variance: f64,
    }
}

impl Tally {
    /// Notes that so many packets ran the chance of loss in `conditions`.
    pub fn expose(&mut self, conditions: &Conditions, packets: u64) {
        self.exposed += packets;
        self.expected_losses += packets as f64 * conditions.loss.fraction();
        self.variance += packets as f64 * conditions.loss_variance();
    }

    /// How far the losses may be from those expected by chance alone: five standard deviations,
    /// and a few losses or bursts more, since a small count is not normally distributed.
    pub fn tolerance(&self) -> f64 {
        let clump = self.variance / self.expected_losses.max(f64::MIN_POSITIVE);
        5.0 * self.variance.max(0.0).sqrt() + 3.0 * clump
    }

    /// Whether the losses are within [`Self::tolerance`] of those expected.
    pub fn is_plausible(&self) -> bool {
        (self.lost as f64 - self.expected_losses).abs() <= self.tolerance() + 0.5
    }
}
