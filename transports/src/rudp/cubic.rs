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
}

impl Cubic {
    pub fn new() -> Self {
        Self {
            window: LEAST_WINDOW,
            threshold: f64::INFINITY,
            epoch: None,
        }
    }

    pub fn window(&self) -> f64 {
        self.window
    }

    fn is_recovering(&self, sent: Instant) -> bool {
        self.epoch.is_some_and(|epoch| sent <= epoch.start)
    }

    /// `packets` that left at `sent` have arrived, while `under_way` were.
    pub fn on_delivered(&mut self, packets: f64, under_way: f64, sent: Instant, now: Instant) {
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
        let in_a_round_trip = ((now - epoch.start) + (now - sent)).as_secs_f64();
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
            plateau,
            seconds_to_plateau: ((plateau - self.window).max(0.0) / C).cbrt(),
            reno: self.window,
        });
    }

    pub fn on_timeout(&mut self, sent: Instant, now: Instant) {
        self.on_lost(sent, now);
        self.window = LEAST_WINDOW;
    }
}
