//! CUBIC congestion control (RFC 9438), counted in full packets.
//!
//! Slow start ends once a queue has stood for a round trip, in the spirit of HyStart. Otherwise it
//! would fill a deep queue, and a flow that came later would take many seconds to get its share.
//!
//! It departs in one thing: the window never falls below ten packets, or a lower initial window. A
//! round of consensus fits into ten, so loss that is not congestion does not throttle it. On a path that
//! holds fewer than some twenty packets, it therefore takes more than TCP would. A peer that
//! answers nothing is sent ten packets for each timeout, which backs off.

use std::time::{Duration, Instant};

/// A round trip that is longer than the least by this, and by an eighth, has met a queue.
const QUEUE_DELAY: Duration = Duration::from_millis(4);
const LEAST_WINDOW: f64 = 10.0;
const SMALL_WINDOW: f64 = 2.0 * LEAST_WINDOW;
/// The RFC's constants.
const C: f64 = 0.4;
const BETA: f64 = 0.7;
const RENO_GROWTH: f64 = 3.0 * (1.0 - BETA) / (1.0 + BETA);

/// The time since the window was last reduced.
#[derive(Debug, Clone, Copy)]
struct Epoch {
    start: Instant,
    /// The seconds since then in which the window was in use.
    busy_seconds: f64,
    last_delivery: Instant,
    /// The window that the curve levels off at, and after how many seconds.
    plateau: f64,
    seconds_to_plateau: f64,
    /// What Reno would have by now: the RFC's W_est.
    reno: f64,
    /// The window before it was reduced: the RFC's cwnd_prior.
    prior: f64,
}

#[derive(Debug)]
pub struct Cubic {
    window: f64,
    initial_window: f64,
    /// Slow start ends here.
    threshold: f64,
    epoch: Option<Epoch>,
    /// Until the next acknowledgement shows whether the timeout had a cause.
    timed_out: Option<Instant>,
    least_round_trip: Duration,
    /// Since when every packet of slow start has met a queue.
    queued_since: Option<Instant>,
}

impl Cubic {
    pub fn new(initial_window: u16) -> Self {
        Self {
            window: initial_window.into(),
            initial_window: initial_window.into(),
            threshold: f64::INFINITY,
            epoch: None,
            timed_out: None,
            least_round_trip: Duration::MAX,
            queued_since: None,
        }
    }

    pub fn window(&self) -> f64 {
        self.timed_out.map_or(self.window, |_| self.least_window())
    }

    fn least_window(&self) -> f64 {
        LEAST_WINDOW.min(self.initial_window)
    }

    /// RFC 5681, §4.1. The threshold remembers most of the window, as in RFC 2861.
    pub fn restart_after_idle(&mut self) {
        self.threshold = self.threshold.max(0.75 * self.window);
        self.window = self.window.min(self.initial_window);
        self.level_curve_at_threshold();
    }

    /// §4.8: congestion avoidance after a slow start begins with K = 0, at the window that it has then.
    fn level_curve_at_threshold(&mut self) {
        if let Some(epoch) = &mut self.epoch {
            epoch.busy_seconds = 0.0;
            epoch.seconds_to_plateau = 0.0;
            epoch.plateau = self.threshold;
            epoch.reno = self.threshold;
        }
    }

    fn is_recovering(&self, sent: Instant) -> bool {
        self.epoch.is_some_and(|epoch| sent <= epoch.start)
    }

    /// `packets` that left at `sent` have arrived, while `under_way` were.
    pub fn on_delivered(&mut self, packets: f64, under_way: f64, sent: Instant, now: Instant) {
        if self.timed_out.take().is_some_and(|at| at <= sent) {
            // A window that has yet to grow has shown nothing of what the path holds.
            if self.window >= SMALL_WINDOW {
                self.on_lost(sent, now);
            }
            self.window = self.least_window();
            self.level_curve_at_threshold();
        }
        // With so little under way, no queue is this flow's own: the path may have become longer.
        if under_way < SMALL_WINDOW || now - sent < self.least_round_trip {
            self.least_round_trip = now - sent;
        }
        // A window that is not used has not shown that it could be larger.
        if self.is_recovering(sent) || under_way < self.window / 2.0 {
            return;
        }
        let Some(epoch) = self
            .epoch
            .as_mut()
            .filter(|_| self.window >= self.threshold)
        else {
            return self.start_slowly(packets, sent, now);
        };
        epoch.busy_seconds += (now - sent.max(epoch.last_delivery)).as_secs_f64();
        epoch.last_delivery = now;
        let in_a_round_trip = epoch.busy_seconds + (now - sent).as_secs_f64();
        let curve = C * (in_a_round_trip - epoch.seconds_to_plateau).powi(3) + epoch.plateau;
        let target = curve.clamp(self.window, 1.5 * self.window);
        // §4.3: once it has made up for the reduction, it grows as fast as Reno does.
        let alpha = if epoch.reno < epoch.prior {
            RENO_GROWTH
        } else {
            1.0
        };
        epoch.reno += alpha * packets / self.window;
        self.window = epoch
            .reno
            .max(self.window + (target - self.window) * packets / self.window);
    }

    fn start_slowly(&mut self, packets: f64, sent: Instant, now: Instant) {
        self.window += packets;
        let calm = self.least_round_trip + QUEUE_DELAY.max(self.least_round_trip / 8);
        self.queued_since = (now - sent > calm).then(|| self.queued_since.unwrap_or(now));
        if self.queued_since.is_some_and(|since| since < sent) {
            // What passed in this round trip, less the queue, is what the path holds.
            let held = self.window / 2.0 * calm.div_duration_f64(now - sent);
            self.begin_epoch(held, held, now);
        }
    }

    pub fn on_lost(&mut self, sent: Instant, now: Instant) {
        if self.is_recovering(sent) {
            return;
        }
        // Short of the last plateau, another flow is arriving: leave it room.
        let plateau = match self.epoch {
            Some(epoch) if self.window < epoch.plateau => self.window * (1.0 + BETA) / 2.0,
            _ => self.window,
        };
        self.begin_epoch(BETA * self.window, plateau, now);
    }

    fn begin_epoch(&mut self, window: f64, plateau: f64, now: Instant) {
        self.queued_since = None;
        let prior = self.window;
        self.window = self.least_window().max(window);
        self.threshold = self.window;
        self.epoch = Some(Epoch {
            start: now,
            busy_seconds: 0.0,
            last_delivery: now,
            plateau,
            seconds_to_plateau: ((plateau - self.window).max(0.0) / C).cbrt(),
            reno: self.window,
            prior,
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
        let window_after = |third_round_trip| {
            let mut cubic = Cubic::new(10);
            for (sent, taken) in [(0, 20), (20, 48), (70, third_round_trip)] {
                cubic.on_delivered(130.0, 400.0, at(sent), at(sent + taken));
            }
            cubic.window().round()
        };
        assert_eq!([20, 48].map(window_after), [400.0, 100.0]);
    }

    /// Delivers a full window in each of so many `rounds` of 1 ms, from `first` on.
    fn deliver(cubic: &mut Cubic, start: Instant, first: u64, rounds: u64) {
        let at = |millis| start + Duration::from_millis(millis);
        for round in first..first + rounds {
            for _ in 0..cubic.window() as u64 {
                cubic.on_delivered(1.0, cubic.window(), at(round), at(round + 1));
            }
        }
    }

    #[test]
    fn on_a_short_path_it_grows_as_reno_does_once_past_its_earlier_window() {
        let start = Instant::now();
        let mut cubic = Cubic::new(100);
        cubic.on_lost(start, start);
        deliver(&mut cubic, start, 1, 50);
        assert_eq!(cubic.window().round(), 96.0);
        deliver(&mut cubic, start, 51, 57);
        assert_eq!(cubic.window().round(), 149.0);
    }

    #[test]
    fn after_a_timeout_the_curve_is_level_where_slow_start_ends() {
        let start = Instant::now();
        let at = |millis| start + Duration::from_millis(millis);
        let mut cubic = Cubic::new(1_000);
        cubic.on_timeout(at(1));
        cubic.on_delivered(1.0, 1.0, at(2), at(3));
        let epoch = cubic.epoch.unwrap();
        assert_eq!((epoch.plateau, epoch.seconds_to_plateau), (700.0, 0.0));
    }

    #[test]
    fn a_timeout_costs_the_window_only_if_what_was_sent_before_it_is_lost() {
        let start = Instant::now();
        let at = |millis| start + Duration::from_millis(millis);
        for (sent, window) in [(1, 101.0), (6, LEAST_WINDOW)] {
            let mut cubic = Cubic::new(10);
            cubic.on_delivered(90.0, 10.0, at(0), at(1));
            cubic.on_timeout(at(5));
            assert_eq!(cubic.window(), LEAST_WINDOW);
            cubic.on_delivered(1.0, 100.0, at(sent), at(9));
            assert_eq!(cubic.window(), window);
        }
    }
}
