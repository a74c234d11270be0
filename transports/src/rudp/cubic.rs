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
const QUEUE_DELAY: Duration = Duration::from_millis(4);
const MIN_WINDOW: f64 = 10.0;
const SMALL_WINDOW: f64 = 2.0 * MIN_WINDOW;
/// §4.1.1.
const C: f64 = 0.4;
const BETA_CUBIC: f64 = 0.7;
const ALPHA_CUBIC: f64 = 3.0 * (1.0 - BETA_CUBIC) / (1.0 + BETA_CUBIC);

/// The congestion avoidance stage since `cwnd` was last reduced. The names are those of §4.1.2.
#[derive(Debug, Clone, Copy)]
struct Epoch {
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

#[derive(Debug)]
pub struct Cubic {
    cwnd: f64,
    initial_window: f64,
    pub ssthresh: f64,
    epoch: Option<Epoch>,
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

    /// §4.8: congestion avoidance after a slow start begins with K = 0, at the window that it has then.
    fn level_curve_at_ssthresh(&mut self) {
        if let Some(epoch) = &mut self.epoch {
            epoch.t = 0.0;
            epoch.k = 0.0;
            epoch.w_max = self.ssthresh;
            epoch.w_est = self.ssthresh;
        }
    }

    fn in_recovery(&self, sent: Instant) -> bool {
        self.epoch.is_some_and(|epoch| sent <= epoch.start)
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
        let epoch = match &mut self.epoch {
            Some(epoch) if self.cwnd >= self.ssthresh => epoch,
            _ => return self.slow_start(acked, sent, now),
        };
        epoch.t += (now - sent.max(epoch.last_ack)).as_secs_f64();
        epoch.last_ack = now;
        // §4.2: the target is W_cubic(t + RTT).
        let w_cubic = C * (epoch.t + rtt.as_secs_f64() - epoch.k).powi(3) + epoch.w_max;
        let target = w_cubic.clamp(self.cwnd, 1.5 * self.cwnd);
        // §4.3: once it has made up for the reduction, it grows as fast as Reno does.
        let has_recovered = epoch.w_est >= epoch.cwnd_prior;
        let alpha = if has_recovered { 1.0 } else { ALPHA_CUBIC };
        epoch.w_est += alpha * acked / self.cwnd;
        let grown = self.cwnd + (target - self.cwnd) * acked / self.cwnd;
        self.cwnd = epoch.w_est.max(grown);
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
        // §4.7, fast convergence: a loss below the last `w_max` suggests a new flow, so leave it room.
        let w_max = match self.epoch {
            Some(epoch) if self.cwnd < epoch.w_max => self.cwnd * (1.0 + BETA_CUBIC) / 2.0,
            _ => self.cwnd,
        };
        self.begin_epoch(BETA_CUBIC * self.cwnd, w_max, now);
        true
    }

    fn begin_epoch(&mut self, cwnd: f64, w_max: f64, now: Instant) {
        self.queued_since = None;
        let cwnd_prior = self.cwnd;
        self.cwnd = self.min_window().max(cwnd);
        self.ssthresh = self.cwnd;
        self.epoch = Some(Epoch {
            start: now,
            t: 0.0,
            last_ack: now,
            w_max,
            k: ((w_max - self.cwnd).max(0.0) / C).cbrt(),
            w_est: self.cwnd,
            cwnd_prior,
        });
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
