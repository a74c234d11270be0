//! CUBIC congestion control (RFC 9438), counted in full packets.
//!
//! It departs in one thing: the window never falls below the initial ten packets. A round of
//! consensus fits into those, so loss that is not congestion does not throttle it. On a path that
//! holds fewer than some twenty packets, it therefore takes more than TCP would. A peer that
//! answers nothing is sent ten packets for each timeout, which backs off.

use std::time::Instant;

const LEAST_WINDOW: f64 = 10.0;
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
    /// What Reno would have by now.
    reno: f64,
}

#[derive(Debug)]
pub struct Cubic {
    window: f64,
    /// Slow start ends here.
    threshold: f64,
    epoch: Option<Epoch>,
    /// Until the next acknowledgement shows whether the timeout had a cause.
    timed_out: Option<Instant>,
}

impl Cubic {
    pub fn new() -> Self {
        Self {
            window: LEAST_WINDOW,
            threshold: f64::INFINITY,
            epoch: None,
            timed_out: None,
        }
    }

    pub fn window(&self) -> f64 {
        self.timed_out.map_or(self.window, |_| LEAST_WINDOW)
    }

    fn is_recovering(&self, sent: Instant) -> bool {
        self.epoch.is_some_and(|epoch| sent <= epoch.start)
    }

    /// `packets` that left at `sent` have arrived, while `under_way` were.
    pub fn on_delivered(&mut self, packets: f64, under_way: f64, sent: Instant, now: Instant) {
        if self.timed_out.take().is_some_and(|at| at <= sent) {
            self.on_lost(sent, now);
            self.window = LEAST_WINDOW;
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
            self.window += packets;
            return;
        };
        epoch.busy_seconds += (now - sent.max(epoch.last_delivery)).as_secs_f64();
        epoch.last_delivery = now;
        let in_a_round_trip = epoch.busy_seconds + (now - sent).as_secs_f64();
        let curve = C * (in_a_round_trip - epoch.seconds_to_plateau).powi(3) + epoch.plateau;
        let target = curve.clamp(self.window, 1.5 * self.window);
        epoch.reno += RENO_GROWTH * packets / self.window;
        self.window = epoch
            .reno
            .max(self.window + (target - self.window) * packets / self.window);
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
        self.window = LEAST_WINDOW.max(BETA * self.window);
        self.threshold = self.window;
        self.epoch = Some(Epoch {
            start: now,
            busy_seconds: 0.0,
            last_delivery: now,
            plateau,
            seconds_to_plateau: ((plateau - self.window).max(0.0) / C).cbrt(),
            reno: self.window,
        });
    }

    pub fn on_timeout(&mut self, now: Instant) {
        self.timed_out.get_or_insert(now);
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_timeout_costs_the_window_only_if_what_was_sent_before_it_is_lost() {
        let start = Instant::now();
        let at = |millis| start + Duration::from_millis(millis);
        for (sent, window) in [(1, 101.0), (6, LEAST_WINDOW)] {
            let mut cubic = Cubic::new();
            cubic.on_delivered(90.0, 10.0, at(0), at(1));
            cubic.on_timeout(at(5));
            assert_eq!(cubic.window(), LEAST_WINDOW);
            cubic.on_delivered(1.0, 100.0, at(sent), at(9));
            assert_eq!(cubic.window(), window);
        }
    }
}
