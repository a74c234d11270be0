//! What a sender has measured of the path to its peer: delay, queue, bandwidth and random loss.
//! Congestion control, pacing and repair all act on it. Nothing in it ages while the link is idle.

use std::time::{Duration, Instant};

use super::{
    bandwidth::{Bandwidth, Mark, Train},
    pacer::Pacer,
    random_loss::RandomLoss,
};

/// Less delay than this may be a burst of the pacer's, or a process that woke late.
const LEAST_QUEUE: Duration = Duration::from_millis(2);
/// On a narrow path, the packets that one ACK releases take longer than that.
const LEAST_QUEUE_PACKETS: f64 = 6.0;

/// The range of round trips, in usual differences. Uniform jitter both ways needs about this.
const JITTER_RANGE: u32 = 8;

/// A round trip that lone packets have seen unchanged for so long is the path's own.
const STEADY_FOR: Duration = Duration::from_secs(3);

#[derive(Debug, Default)]
pub struct Path {
    /// The round trip without a queue.
    pub min_rtt: Duration,
    pub latest_rtt: Duration,
    /// Since when every sample has been far below `min_rtt`.
    far_shorter_since: Option<Instant>,
    /// The usual difference between lone samples, much as in RFC 3550, §6.4.1.
    jitter: Duration,
    last_lone_rtt: Option<Duration>,
    last_difference: Duration,
    /// Since when that has stayed close to this value.
    steady: Option<(Instant, Duration)>,
    /// When an ACK last showed a queue.
    last_queue: Option<Instant>,
    pub bandwidth: Bandwidth,
    pub random_loss: RandomLoss,
    train: Option<Train>,
}

impl Path {
    /// A *lone* sample is the first of a flight, with few packets ahead of it: no queue of its own.
    pub fn on_rtt(&mut self, rtt: Duration, is_lone: bool, now: Instant) {
        if self.is_outlier(rtt, now) {
            return;
        }
        if self.last_lone_rtt.is_none() || rtt < self.min_rtt {
            self.min_rtt = rtt;
        }
        self.latest_rtt = rtt;
        if is_lone || self.last_lone_rtt.is_none() {
            self.on_lone_rtt(rtt, now);
        }
        if self.has_queue() {
            self.last_queue = Some(now);
        }
    }

    /// A packet that has overtaken the others would make all of them look queued. So a far shorter
    /// round trip counts only once it has lasted.
    fn is_outlier(&mut self, rtt: Duration, now: Instant) -> bool {
        let is_far_shorter = rtt + LEAST_QUEUE < self.min_rtt * 3 / 4;
        self.far_shorter_since = is_far_shorter.then(|| self.far_shorter_since.unwrap_or(now));
        self.far_shorter_since
            .is_some_and(|since| now - since < self.min_rtt)
    }

    fn on_lone_rtt(&mut self, rtt: Duration, now: Instant) {
        let last = self.last_lone_rtt.replace(rtt).unwrap_or(rtt);
        // One large difference is a queue that has formed or drained. Jitter gives many.
        let latest = last.abs_diff(rtt);
        let difference = latest.min(std::mem::replace(&mut self.last_difference, latest));
        // A block gives one sample, so it must rise with few.
        let weight = if difference > self.jitter { 2 } else { 16 };
        self.jitter = ((weight - 1) * self.jitter + difference) / weight;
        match self.steady {
            Some((since, usual)) if usual.abs_diff(rtt) < LEAST_QUEUE / 2 => {
                if now - since > STEADY_FOR && rtt > self.min_rtt + LEAST_QUEUE {
                    self.min_rtt = rtt;
                    self.jitter = difference;
                }
            }
            _ => self.steady = Some((now, rtt)),
        }
    }

    /// Whether a packet that left at `sent` may have met a queue. The packet that reveals its loss
    /// cannot tell: that one may be of the next flight.
    pub fn has_had_queue(&self, sent: Instant) -> bool {
        self.last_queue.is_some_and(|seen| seen >= sent)
    }

    /// The part of the latest round trip that neither distance nor jitter explains.
    pub fn queue(&self) -> Duration {
        self.latest_rtt
            .saturating_sub(self.min_rtt + JITTER_RANGE * self.jitter)
    }

    pub fn has_queue(&self) -> bool {
        let in_packets = |rate| Duration::from_secs_f64(LEAST_QUEUE_PACKETS / f64::max(rate, 1.0));
        let least = self.bandwidth.estimate().map_or(Duration::ZERO, in_packets);
        self.queue() > LEAST_QUEUE.max(least.min(self.min_rtt / 8))
    }

    /// The packets in flight that sustain `rate` without a queue.
    pub fn window_for(&self, rate: f64) -> f64 {
        rate * (self.min_rtt + JITTER_RANGE * self.jitter + LEAST_QUEUE / 2).as_secs_f64()
    }

    /// Adds the newest packet of an ACK to the train, which is cut after a round trip.
    pub fn extend_train(&mut self, mark: Mark, pacer: &Pacer, now: Instant) {
        let first = self.train.map_or(mark, |train| train.first);
        let train = Train { first, last: mark };
        self.train = Some(train);
        if train.is_long_enough() && mark.sent - first.sent > self.min_rtt.max(LEAST_QUEUE) {
            // A stream has no lone packets. What they once showed must fade, or two flows would
            // disagree for good on the length of their queue.
            self.jitter -= self.jitter / 8;
            self.end_train(pacer, now);
        }
    }

    pub fn end_train(&mut self, pacer: &Pacer, now: Instant) {
        if let Some(train) = self.train.take().filter(Train::is_long_enough) {
            // Jitter stretches a train too. A little may be no more than the pacer's own bursts.
            let stretch = 2 * self.jitter.saturating_sub(LEAST_QUEUE);
            let [link, uplink] = train.samples(self.random_loss.rate(), stretch);
            self.bandwidth.update(link, now);
            pacer.update_uplink(uplink, now);
        }
    }
}
