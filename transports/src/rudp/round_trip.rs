//! A path's round-trip time, and the timers that follow from it.

use std::time::Duration;

use super::Settings;

/// Back-off ends at 2 to this power.
const MAX_DOUBLINGS: u32 = 6;
/// A timeout's least allowance for variation: the time that a timer may take to wake its process.
const GRANULARITY: Duration = Duration::from_millis(1);
/// A probe's. One that was needless costs a packet, and changes nothing else.
const PROBE_GRANULARITY: Duration = Duration::from_micros(50);

#[derive(Debug, Clone, Copy)]
struct Estimate {
    smoothed: Duration,
    variation: Duration,
    least: Duration,
}

#[derive(Debug)]
pub struct RoundTrip {
    settings: Settings,
    estimate: Option<Estimate>,
    doublings: u32,
}

impl RoundTrip {
    pub fn new(settings: Settings) -> Self {
        Self {
            settings,
            estimate: None,
            doublings: 0,
        }
    }

    pub fn has_estimate(&self) -> bool {
        self.estimate.is_some()
    }

    /// As RFC 6298 has it, plus the time for which the peer may hold its acknowledgement.
    fn answer_time(&self, granularity: Duration) -> Duration {
        self.estimate.map_or(self.settings.initial, |rtt| {
            rtt.smoothed + granularity.max(4 * rtt.variation) + self.settings.ack_delay
        })
    }

    pub fn probe_timeout(&self) -> Duration {
        self.answer_time(PROBE_GRANULARITY)
    }

    /// The probes come first.
    pub fn timeout(&self) -> Duration {
        let Settings {
            min, max, probes, ..
        } = self.settings;
        let base = self.probe_timeout() * probes.into() + self.answer_time(GRANULARITY);
        max.min(base.max(min) * (1 << self.doublings))
    }

    /// How long a packet that was overtaken may still come.
    pub fn reordering_window(&self, has_seen_reordering: bool) -> Duration {
        self.estimate
            .map_or(Duration::ZERO, |rtt| match has_seen_reordering {
                true => rtt.smoothed / 4 + 2 * rtt.variation,
                false => rtt.least / 8,
            })
    }

    pub fn back_off(&mut self) {
        self.doublings = MAX_DOUBLINGS.min(self.doublings + 1);
    }

    pub fn take_sample(&mut self, rtt: Duration) {
        self.doublings = 0;
        self.estimate = Some(match self.estimate {
            None => Estimate {
                smoothed: rtt,
                variation: rtt / 2,
                least: rtt,
            },
            Some(old) => Estimate {
                smoothed: (7 * old.smoothed + rtt) / 8,
                variation: (3 * old.variation + old.smoothed.abs_diff(rtt)) / 4,
                least: old.least.min(rtt),
            },
        });
    }
}
