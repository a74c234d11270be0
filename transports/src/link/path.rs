//! One direction of one link, with its own random stream.

use std::{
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
    pub outages: Vec<Range<Instant>>,
    /// For each of these times, the first packet from then on is lost.
    pub planted: Vec<Instant>,
    /// When the last packet that kept its place arrives.
    pub last_arrival: Option<Instant>,
    bursts: Option<GilbertElliott>,
    is_in_burst: bool,
    stream: ChaCha8Rng,
}

/// What chance has in store for a packet that is not lost.
#[derive(Clone, Copy)]
pub(super) struct Crossing {
    /// `None` if it skips the delay, and overtakes.
    delay: Option<Duration>,
    pub copies: usize,
}

impl Path {
    pub fn new(conditions: Conditions, seed: u64, from: PeerId, to: PeerId) -> Self {
        let mut stream = ChaCha8Rng::seed_from_u64(seed);
        stream.set_stream((u64::from(from.0) << 16) | u64::from(to.0));
        let (bursts, start) = (conditions.bursts(), stream.random::<f64>());
        Self {
            conditions,
            outages: Vec::new(),
            planted: Vec::new(),
            last_arrival: None,
            bursts,
            // As at any later packet, or a short run would lose too few.
            is_in_burst: bursts.is_some_and(|chain| start < chain.share_in_bursts()),
            stream,
        }
    }

    /// For the next packet; `None` if it is lost.
    pub fn draw(&mut self) -> Option<Crossing> {
        // The same draws for every packet, so that one condition does not move another's.
        let [loss, weather, spread, overtaking, doubling]: [f64; 5] = self.stream.random();
        if loss < self.chance_of_loss(weather) {
            return None;
        }
        let Conditions {
            delay,
            jitter,
            reorder,
            duplicate,
            ..
        } = self.conditions;
        let overtakes = overtaking < reorder.fraction();
        let delay = (delay.0 + jitter.0.mul_f64(2.0 * spread)).saturating_sub(jitter.0);
        Some(Crossing {
            delay: (!overtakes).then_some(delay),
            copies: 1 + usize::from(doubling < duplicate.fraction()),
        })
    }

    /// When a packet arrives that left its uplink at `sent`.
    pub fn arrival(&mut self, crossing: Crossing, sent: Instant) -> Instant {
        let Some(delay) = crossing.delay else {
            return sent;
        };
        let mut arrival = sent + delay;
        if self.conditions.has_ordered_jitter() {
            arrival = arrival.max(self.last_arrival.unwrap_or(arrival));
            self.last_arrival = Some(arrival);
        }
        arrival
    }

    /// For this packet. `weather` decides whether a burst begins or ends after it.
    fn chance_of_loss(&mut self, weather: f64) -> f64 {
        let (chance, change) = match (self.bursts, self.is_in_burst) {
            (None, _) => return self.conditions.loss.fraction(),
            (Some(chain), true) => (chain.burst_loss, chain.leave),
            (Some(chain), false) => (chain.calm_loss, chain.enter),
        };
        self.is_in_burst ^= weather < change;
        chance
    }
}
