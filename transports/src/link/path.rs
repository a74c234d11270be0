//! One direction of one link, with its own random number generator.

use std::{
    collections::VecDeque,
    ops::Range,
    time::{Duration, Instant},
};

use profiles::network::{Conditions, GilbertElliott};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::PeerId;

#[derive(Debug, Clone)]
pub(super) struct Path {
    pub conditions: Conditions,
    /// The conditions to come, in the order of time.
    pub changes: VecDeque<(Instant, Conditions)>,
    pub outages: Vec<Range<Instant>>,
    /// For each of these times, the first packet from then on is lost.
    pub scheduled_drops: Vec<Instant>,
    /// The arrival time of the last packet that was not reordered.
    pub last_arrival: Option<Instant>,
    bursts: Option<GilbertElliott>,
    is_in_burst: bool,
    rng: ChaCha8Rng,
}

/// The random delay and duplication of a packet that is not lost.
#[derive(Clone, Copy)]
pub(super) struct Transit {
    /// `None` if it skips the delay, and overtakes.
    delay: Option<Duration>,
    pub copies: usize,
}

impl Path {
    pub fn new(conditions: Conditions, seed: u64, from: PeerId, to: PeerId) -> Self {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        rng.set_stream((u64::from(from.0) << 16) | u64::from(to.0));
        let bursts = conditions.bursts();
        let start: f64 = rng.random();
        Self {
            conditions,
            changes: VecDeque::new(),
            outages: Vec::new(),
            scheduled_drops: Vec::new(),
            last_arrival: None,
            bursts,
            // From the stationary distribution, or a short run would lose too few packets.
            is_in_burst: bursts.is_some_and(|chain| start < chain.share_in_bursts()),
            rng,
        }
    }

    /// Draws for the next packet; `None` if it is lost.
    pub fn draw(&mut self, now: Instant) -> Option<Transit> {
        while let Some(&(_, conditions)) = self.changes.front().filter(|(at, _)| *at <= now) {
            self.conditions = conditions;
            self.bursts = conditions.bursts();
            self.is_in_burst &= self.bursts.is_some();
            self.changes.pop_front();
        }
        // The same draws for every packet, so that one condition does not shift another's.
        let [loss, transition, spread, reordering, duplication]: [f64; 5] = self.rng.random();
        if loss < self.loss_probability(transition) {
            return None;
        }
        let link = &self.conditions;
        let overtakes = reordering < link.reorder.fraction();
        let delay =
            (link.delay.0 + link.jitter.0.mul_f64(2.0 * spread)).saturating_sub(link.jitter.0);
        Some(Transit {
            delay: (!overtakes).then_some(delay),
            copies: 1 + usize::from(duplication < link.duplicate.fraction()),
        })
    }

    /// When a packet arrives that left its uplink at `sent`.
    pub fn arrival(&mut self, transit: Transit, sent: Instant) -> Instant {
        let Some(delay) = transit.delay else {
            return sent;
        };
        let mut arrival = sent + delay;
        if self.conditions.has_ordered_jitter() {
            arrival = arrival.max(self.last_arrival.unwrap_or(arrival));
            self.last_arrival = Some(arrival);
        }
        arrival
    }

    /// Steps the Gilbert-Elliott chain: `transition` decides whether a burst begins or ends after
    /// this packet.
    fn loss_probability(&mut self, transition: f64) -> f64 {
        let (loss, flip) = match (self.bursts, self.is_in_burst) {
            (None, _) => return self.conditions.loss.fraction(),
            (Some(chain), true) => (chain.burst_loss, chain.leave),
            (Some(chain), false) => (chain.calm_loss, chain.enter),
        };
        if transition < flip {
            self.is_in_burst = !self.is_in_burst;
        }
        loss
    }
}
