//! The bandwidth of a path, from the dispersion of packet trains.
//!
//! A *train* is packets that were sent without a pause. However short it is beside the round trip, it
//! arrives at the rate of the bottleneck, or at the rate at which it was sent if that is lower. So one
//! block shows the bandwidth, where the bytes delivered in a round trip would show only its own size.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

/// A shorter train says more of the timing of its ACKs than of the path.
const MIN_TRAIN_PACKETS: f64 = 12.0;
/// The estimate is the highest sample of so many round trips. Those without a train do not count.
const ROUNDS: usize = 6;
/// Pacing exceeds the estimate by at least this, or more bandwidth would never show.
const MIN_GAIN: f64 = 1.05;
const MAX_GAIN: f64 = 2.0;
/// No more loss than this is taken to be random. Behind a policer, all loss looks random.
const MAX_RANDOM_LOSS: f64 = 0.2;

/// What a train has shown.
#[derive(Debug, Clone, Copy)]
pub struct Sample {
    pub rate: f64,
    /// When the train began to leave.
    pub sent: Instant,
    /// Whether it arrived more slowly than it left. If not, the bandwidth may be far higher.
    pub is_dispersed: bool,
}

/// In full packets a second.
#[derive(Debug, Default)]
pub struct Bandwidth {
    /// The highest sample of each round, the current one last.
    samples: VecDeque<f64>,
    /// When the current round began, and the estimate then.
    round: Option<(Instant, f64)>,
    /// By what factor the estimate grew in the last round, unless that found the bottleneck.
    growth: f64,
}

impl Bandwidth {
    pub fn estimate(&self) -> Option<f64> {
        self.samples.iter().copied().reduce(f64::max)
    }

    /// While the estimate grows by the whole gain, each round squares the gain.
    pub fn pacing_rate(&self) -> Option<f64> {
        Some(self.estimate()? * self.growth.powi(2).clamp(MIN_GAIN, MAX_GAIN))
    }

    pub fn update(&mut self, sample: Sample, now: Instant) {
        let Sample { rate, sent, .. } = sample;
        match (self.round, self.samples.back_mut()) {
            (Some((start, _)), Some(highest)) if sent < start => *highest = highest.max(rate),
            _ => {
                if self.samples.len() == ROUNDS {
                    self.samples.pop_front();
                }
                self.samples.push_back(rate);
                let estimate = self.estimate().unwrap_or(rate);
                let earlier = self.round.replace((now, estimate));
                self.growth = earlier.map_or(1.0, |(_, earlier)| estimate / earlier);
            }
        }
        if sample.is_dispersed {
            self.growth = 1.0;
        }
    }

    /// Congestion has shown that the earlier samples no longer hold.
    pub fn reset(&mut self, rate: f64, now: Instant) {
        *self = Self {
            samples: [rate].into(),
            round: Some((now, rate)),
            growth: 1.0,
        };
    }
}

/// How many full packets had been sent when a packet was.
#[derive(Debug, Default, Clone, Copy)]
pub struct Odometer {
    pub link: f64,
    /// To all peers.
    pub uplink: f64,
}

/// An acknowledged packet of a train.
#[derive(Debug, Clone, Copy)]
pub struct Mark {
    pub sent: Instant,
    /// When its ACK would have come without the peer's ACK delay.
    pub acked: Instant,
    pub odometer: Odometer,
    /// The full packets that this link had delivered by then.
    pub delivered: f64,
}

#[derive(Debug, Clone, Copy)]
pub struct Train {
    pub first: Mark,
    pub last: Mark,
}

impl Train {
    fn packets(&self) -> f64 {
        self.last.odometer.link - self.first.odometer.link
    }

    pub fn is_long_enough(&self) -> bool {
        self.packets() >= MIN_TRAIN_PACKETS
    }

    /// The samples of the link, and of the uplink that it shares. What went to other peers between the
    /// first and the last packet has passed the uplink in the same time.
    pub fn samples(&self, random_loss: f64, stretch: Duration) -> [Sample; 2] {
        let Self { first, last } = self;
        let sending = last.sent - first.sent;
        let arriving = last.acked.saturating_duration_since(first.acked + stretch);
        let time = sending.max(arriving).max(Duration::from_micros(1));
        // What is lost at random has used the bottleneck, and what its queue drops has not.
        let arrived = (last.delivered - first.delivered) / self.packets();
        let passed = (arrived / (1.0 - random_loss.min(MAX_RANDOM_LOSS))).min(1.0);
        let uplink_packets = last.odometer.uplink - first.odometer.uplink;
        [self.packets(), uplink_packets].map(|packets| Sample {
            rate: packets * passed / time.as_secs_f64(),
            sent: first.sent,
            is_dispersed: passed * sending.div_duration_f64(time) < 1.0 / MIN_GAIN,
        })
    }
}
