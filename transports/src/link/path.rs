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
    bursts: Option<GilbertElliott>,
    is_in_burst: bool,
    stream: ChaCha8Rng,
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
            bursts,
            // As at any later packet, or a short run would lose too few.
            is_in_burst: bursts.is_some_and(|chain| start < chain.share_in_bursts()),
            stream,
        }
    }

    /// The next packet's delay and its number of copies, unless it is lost.
    pub fn draw(&mut self) -> Option<(Duration, usize)> {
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
        let delay = match overtaking < reorder.fraction() {
            true => Duration::ZERO,
            false => (delay.0 + jitter.0.mul_f64(2.0 * spread)).saturating_sub(jitter.0),
        };
        Some((delay, 1 + usize::from(doubling < duplicate.fraction())))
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
