//! CUBIC congestion control (RFC 9438), counted in full packets.
//!
//! Slow start ends once a queue has stood for a round trip, in the spirit of HyStart. Otherwise it
//! would fill a deep queue, and a flow that came later would take many seconds to get its share.
//!
//! It departs from the RFC in one way: `cwnd` never falls below ten packets, or a lower initial
//! window. A round of consensus fits into ten, so random loss does not throttle it. On a path that
//! holds fewer than about twenty packets, it therefore takes more than TCP would.

use std::time::{Duration, Instant};

/// An RTT that exceeds `min_rtt` by this, and by an eighth, includes queueing.
pub const QUEUE_DELAY: Duration = Duration::from_millis(4);
pub const MIN_WINDOW: f64 = 10.0;
pub const SMALL_WINDOW: f64 = 2.0 * MIN_WINDOW;
/// §4.1.1.
const C: f64 = 0.4;
pub const BETA_CUBIC: f64 = 0.7;
const ALPHA_CUBIC: f64 = 3.0 * (1.0 - BETA_CUBIC) / (1.0 + BETA_CUBIC);

/// The congestion avoidance stage since `cwnd` was last reduced. The names are those of §4.1.2.
#[derive(Debug, Clone, Copy)]
pub struct Curve {
    start: Instant,
    /// The seconds since `start` in which the flow was not application-limited.
    t: f64,
    last_ack: Instant,
    /// The window at which the curve levels off, `k` seconds after `start`.
    w_max: f64,
    k: f64,
    /// The window that Reno would have.
    w_est: f64,
    cwnd_prior: f64,
}

impl Curve {
    pub fn new(cwnd: f64, w_max: f64, cwnd_prior: f64, now: Instant) -> Self {
        Self {
            start: now,
            t: 0.0,
            last_ack: now,
            w_max,
            k: ((w_max - cwnd).max(0.0) / C).cbrt(),
            w_est: cwnd,
            cwnd_prior,
        }
    }

    /// §4.7, fast convergence: a loss below the last `w_max` suggests a new flow, so leave it room.
    pub fn w_max_after_loss(earlier: Option<Self>, cwnd: f64) -> f64 {
        match earlier {
            Some(curve) if cwnd < curve.w_max => cwnd * (1.0 + BETA_CUBIC) / 2.0,
            _ => cwnd,
        }
    }

    /// Whether a packet that left at `sent` belongs to the time before the reduction.
    pub fn began_after(&self, sent: Instant) -> bool {
        sent <= self.start
    }

    /// §4.8: congestion avoidance after a slow start begins with K = 0, at the window that it has then.
    pub fn level_at(&mut self, cwnd: f64) {
        self.t = 0.0;
        self.k = 0.0;
        self.w_max = cwnd;
        self.w_est = cwnd;
    }

    /// The window once `acked` packets that left at `sent` are acknowledged.
    pub fn grow(&mut self, cwnd: f64, acked: f64, sent: Instant, now: Instant) -> f64 {
        self.t += (now - sent.max(self.last_ack)).as_secs_f64();
        self.last_ack = now;
        // §4.2: the target is W_cubic(t + RTT).
        let w_cubic = C * (self.t + (now - sent).as_secs_f64() - self.k).powi(3) + self.w_max;
        let target = w_cubic.clamp(cwnd, 1.5 * cwnd);
        // §4.3: once it has made up for the reduction, it grows as fast as Reno does.
        let has_recovered = self.w_est >= self.cwnd_prior;
        let alpha = if has_recovered { 1.0 } else { ALPHA_CUBIC };
        self.w_est += alpha * acked / cwnd;
        self.w_est.max(cwnd + (target - cwnd) * acked / cwnd)
    }
}

#[derive(Debug)]
pub struct Cubic {
    cwnd: f64,
    initial_window: f64,
    ssthresh: f64,
    epoch: Option<Curve>,
    /// When the RTO fired, until the next ACK shows whether it was spurious.
    timed_out: Option<Instant>,
    min_rtt: Duration,
    /// Since when every packet of slow start has met a queue.
    queued_since: Option<Instant>,
}

impl Cubic {
    pub fn new(initial_window: u16) -> Self {
        Self {
            cwnd: initial_window.into(),
            initial_window: initial_window.into(),
            ssthresh: f64::INFINITY,
            epoch: None,
            timed_out: None,
            min_rtt: Duration::MAX,
            queued_since: None,
        }
    }

    pub fn cwnd(&self) -> f64 {
        self.timed_out.map_or(self.cwnd, |_| self.min_window())
    }

    fn min_window(&self) -> f64 {
        MIN_WINDOW.min(self.initial_window)
    }

    /// RFC 5681, §4.1. `ssthresh` keeps most of the window, as in RFC 2861.
    pub fn restart_after_idle(&mut self) {
        self.ssthresh = self.ssthresh.max(0.75 * self.cwnd);
        self.cwnd = self.cwnd.min(self.initial_window);
        self.level_curve_at_ssthresh();
    }

    fn level_curve_at_ssthresh(&mut self) {
        if let Some(epoch) = &mut self.epoch {
            epoch.level_at(self.ssthresh);
        }
    }

    fn in_recovery(&self, sent: Instant) -> bool {
        self.epoch.is_some_and(|epoch| epoch.began_after(sent))
    }

    /// `acked` packets that left at `sent` are acknowledged, with `in_flight` packets outstanding.
    pub fn on_ack(&mut self, acked: f64, in_flight: f64, sent: Instant, now: Instant) {
        // The timeout was spurious if this packet left before it.
        if self.timed_out.take().is_some_and(|at| at <= sent) {
            // A window that has yet to grow says nothing of the path's capacity.
            if self.cwnd >= SMALL_WINDOW {
                self.on_loss(sent, now);
            }
            self.cwnd = self.min_window();
            self.level_curve_at_ssthresh();
        }
        let rtt = now - sent;
        // With so little in flight, no queue is this flow's own: the path may have become longer.
        if in_flight < SMALL_WINDOW || rtt < self.min_rtt {
            self.min_rtt = rtt;
        }
        let is_app_limited = in_flight < self.cwnd / 2.0;
        if self.in_recovery(sent) || is_app_limited {
            return;
        }
        match &mut self.epoch {
            Some(epoch) if self.cwnd >= self.ssthresh => {
                self.cwnd = epoch.grow(self.cwnd, acked, sent, now);
            }
            _ => self.slow_start(acked, sent, now),
        }
    }

    fn slow_start(&mut self, acked: f64, sent: Instant, now: Instant) {
        self.cwnd += acked;
        let unqueued_rtt = self.min_rtt + QUEUE_DELAY.max(self.min_rtt / 8);
        if now - sent <= unqueued_rtt {
            self.queued_since = None;
        } else if *self.queued_since.get_or_insert(now) < sent {
            // What was delivered in this round trip, less the queue, is the bandwidth-delay product.
            let bdp = self.cwnd / 2.0 * unqueued_rtt.div_duration_f64(now - sent);
            self.begin_epoch(bdp, bdp, now);
        }
    }

    /// §4.6. Returns whether the loss is a new congestion event.
    pub fn on_loss(&mut self, sent: Instant, now: Instant) -> bool {
        if self.in_recovery(sent) {
            return false;
        }
        let w_max = Curve::w_max_after_loss(self.epoch, self.cwnd);
        self.begin_epoch(BETA_CUBIC * self.cwnd, w_max, now);
        true
    }

    fn begin_epoch(&mut self, cwnd: f64, w_max: f64, now: Instant) {
        self.queued_since = None;
        let cwnd_prior = self.cwnd;
        self.cwnd = self.min_window().max(cwnd);
        self.ssthresh = self.cwnd;
        self.epoch = Some(Curve::new(self.cwnd, w_max, cwnd_prior, now));
    }

    pub fn on_timeout(&mut self, now: Instant) {
        self.timed_out.get_or_insert(now);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slow_start_ends_at_a_standing_queue_and_not_at_a_passing_one() {
        let start = Instant::now();
        let at = |millis| start + Duration::from_millis(millis);
        let window_after = |third_rtt| {
            let mut cubic = Cubic::new(10);
            for (sent, taken) in [(0, 20), (20, 48), (70, third_rtt)] {
                cubic.on_ack(130.0, 400.0, at(sent), at(sent + taken));
            }
            cubic.cwnd().round()
        };
        assert_eq!([20, 48].map(window_after), [400.0, 100.0]);
    }

    /// Delivers a full window in each of `rounds` round trips of 1 ms, from `first` on.
    fn deliver(cubic: &mut Cubic, start: Instant, first: u64, rounds: u64) {
        let at = |millis| start + Duration::from_millis(millis);
        for round in first..first + rounds {
            for _ in 0..cubic.cwnd() as u64 {
                cubic.on_ack(1.0, cubic.cwnd(), at(round), at(round + 1));
            }
        }
    }

    #[test]
    fn on_a_short_path_it_grows_as_reno_does_once_past_its_earlier_window() {
        let start = Instant::now();
        let mut cubic = Cubic::new(100);
        cubic.on_loss(start, start);
        deliver(&mut cubic, start, 1, 50);
        assert_eq!(cubic.cwnd().round(), 96.0);
        deliver(&mut cubic, start, 51, 57);
        assert_eq!(cubic.cwnd().round(), 149.0);
    }

    #[test]
    fn after_a_timeout_the_curve_is_level_where_slow_start_ends() {
        let start = Instant::now();
        let at = |millis| start + Duration::from_millis(millis);
        let mut cubic = Cubic::new(1_000);
        cubic.on_timeout(at(1));
        cubic.on_ack(1.0, 1.0, at(2), at(3));
        let epoch = cubic.epoch.unwrap();
        assert_eq!((epoch.w_max, epoch.k), (700.0, 0.0));
    }

    #[test]
    fn a_timeout_costs_the_window_only_if_what_was_sent_before_it_is_lost() {
        let start = Instant::now();
        let at = |millis| start + Duration::from_millis(millis);
        for (sent, window) in [(1, 101.0), (6, MIN_WINDOW)] {
            let mut cubic = Cubic::new(10);
            cubic.on_ack(90.0, 10.0, at(0), at(1));
            cubic.on_timeout(at(5));
            assert_eq!(cubic.cwnd(), MIN_WINDOW);
            cubic.on_ack(1.0, 100.0, at(sent), at(9));
            assert_eq!(cubic.cwnd(), window);
        }
    }
}
