//! Pacing: of each link at its own bandwidth, and of all links together at their uplink's.
//!
//! A link sends a short burst, and then waits until the uplink has had the time for all that has been
//! sent through it. So busy links take turns, and one that was idle sends at once.

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use super::bandwidth::{Bandwidth, Odometer, Sample};

/// A burst lasts this long at the link's rate. A timer that is late by as much loses no bandwidth.
const QUANTUM: Duration = Duration::from_millis(1);
const MIN_BURST_PACKETS: f64 = 2.0;
/// A link's own rate only guards a bottleneck beyond the uplink. It is this much too high, so that a
/// link can soon take what the others leave.
const LINK_HEADROOM: f64 = 2.0;
/// What is left of the uplink's estimate after an overflow.
const AFTER_OVERFLOW: f64 = 0.8;

/// When the packets that were sent will have had their time.
#[derive(Debug, Default)]
struct Schedule {
    packets: f64,
    free_from: Option<Instant>,
}

impl Schedule {
    fn add(&mut self, packets: f64, rate: Option<f64>, now: Instant) {
        self.packets += packets;
        self.free_from = rate.map(|rate| {
            let earliest = now.checked_sub(QUANTUM).unwrap_or(now);
            let start = self.free_from.map_or(earliest, |free| free.max(earliest));
            start + Duration::from_secs_f64(packets / rate)
        });
    }
}

#[derive(Debug, Default)]
struct UplinkState {
    bandwidth: Bandwidth,
    schedule: Schedule,
    /// When a queue was last found to have overflowed.
    overflowed: Option<Instant>,
}

impl UplinkState {
    fn has_overflowed_since(&self, sent: Instant) -> bool {
        self.overflowed.is_some_and(|at| sent <= at)
    }
}

/// What the links of one endpoint share.
#[derive(Debug, Default, Clone)]
pub struct Uplink(Arc<Mutex<UplinkState>>);

impl Uplink {
    fn state(&self) -> MutexGuard<'_, UplinkState> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[derive(Debug, Default)]
pub struct Pacer {
    uplink: Uplink,
    schedule: Schedule,
    burst_packets: f64,
    /// When the next burst may begin.
    pub release: Option<Instant>,
}

impl Pacer {
    pub fn new(uplink: Uplink) -> Self {
        Self {
            uplink,
            ..Self::default()
        }
    }

    /// Nothing waits until a train has shown the `link`'s bandwidth. If it `may_probe`, the uplink is
    /// paced above its estimate.
    pub fn on_sent(
        &mut self,
        packets: f64,
        link: &Bandwidth,
        may_probe: bool,
        now: Instant,
    ) -> Odometer {
        let uplink = &mut *self.uplink.state();
        let uplink_rate = if may_probe {
            uplink.bandwidth.pacing_rate()
        } else {
            uplink.bandwidth.estimate()
        };
        let rates = uplink_rate.into_iter().chain(link.estimate());
        uplink.schedule.add(packets, rates.reduce(f64::max), now);
        let link_rate = link.pacing_rate();
        let with_headroom = link_rate.map(|rate| LINK_HEADROOM * rate);
        self.schedule.add(packets, with_headroom, now);
        self.burst_packets += packets;
        let burst = link_rate.map(|rate| MIN_BURST_PACKETS.max(rate * QUANTUM.as_secs_f64()));
        if burst.is_some_and(|burst| self.burst_packets >= burst) {
            self.burst_packets = 0.0;
            self.release = self.schedule.free_from.max(uplink.schedule.free_from);
        }
        Odometer {
            link: self.schedule.packets,
            uplink: uplink.schedule.packets,
        }
    }

    pub fn update_uplink(&self, sample: Sample, now: Instant) {
        let uplink = &mut *self.uplink.state();
        if !uplink.has_overflowed_since(sample.sent) {
            uplink.bandwidth.update(sample, now);
        }
    }

    /// A queue has dropped a packet that left at `sent`. The links that it spared take what it dropped
    /// for delivered, so their samples of that time are too high.
    pub fn on_overflow(&self, sent: Instant, now: Instant) {
        let uplink = &mut *self.uplink.state();
        let estimate = uplink.bandwidth.estimate();
        if let Some(rate) = estimate.filter(|_| !uplink.has_overflowed_since(sent)) {
            uplink.bandwidth.reset(AFTER_OVERFLOW * rate, now);
            uplink.overflowed = Some(now);
        }
    }
}
