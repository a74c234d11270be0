//! Congestion control from a model of the path, counted in full packets.
//!
//! The window is the bandwidth-delay product that [`Path`] has measured, and grows beyond it on CUBIC's
//! curve. What shrinks it is a queue:
//!
//! - When a queue of a quarter of the round trip stands, the flow *drains* it, with half the product in
//!   flight. If it goes, it was the flow's own, or that of flows that do the same.
//! - If it stays, another flow keeps it, and yielding would only starve this one. So for ten seconds the
//!   flow *competes*: as CUBIC does, it shrinks only at a loss.
//! - A loss is congestion only with a queue, and beyond what the path loses at random.

use std::time::{Duration, Instant};

use tracing::debug;

use super::{
    cubic::{BETA_CUBIC, Curve, MIN_WINDOW, QUEUE_DELAY, SMALL_WINDOW},
    path::Path,
};

const DRAIN_GAIN: f64 = 0.5;
/// A queue that outlasts so many round trips of draining is another flow's.
const DRAIN_ROUNDS: u32 = 2;
const COMPETE_FOR: Duration = Duration::from_secs(10);
/// Losing this share of a flight and a long burst besides is congestion even without a queue.
const HEAVY_LOSS: f64 = 0.25;
const LONG_BURST: f64 = 40.0;

/// What one ACK says. The times are those of its newest packet.
#[derive(Debug, Clone, Copy)]
pub struct Delivery {
    pub acked: f64,
    pub in_flight: f64,
    /// What was delivered while that packet was in flight.
    pub ahead: f64,
    pub sent: Instant,
    /// Whether whole messages are waiting, so that the flow would take any share that it gets.
    pub is_streaming: bool,
}

/// A packet that has been declared lost.
#[derive(Debug, Clone, Copy)]
pub struct Loss {
    pub number: u32,
    pub sent: Instant,
    pub had_queue: bool,
}

/// The losses among the packets that had been sent when the first of them was found.
#[derive(Debug, Clone, Copy)]
struct LossRound {
    start: Instant,
    first_number: u32,
    lost: usize,
}

#[derive(Debug, Clone, Copy)]
enum State {
    /// With the time since when every packet has met a long queue.
    Cruising(Option<Instant>),
    Draining {
        since: Instant,
        /// The verdict is that of the first packet that is sent after this.
        until: Instant,
        rate: f64,
        cwnd_prior: f64,
    },
    Competing {
        until: Instant,
    },
}

#[derive(Debug)]
pub struct Model {
    cwnd: f64,
    initial_window: f64,
    state: State,
    /// `None` until the first congestion.
    curve: Option<Curve>,
    /// The lowest round trip since draining began.
    lowest_rtt: Duration,
    flight: f64,
    is_streaming: bool,
    /// When a loss last showed congestion.
    overflowed: Option<Instant>,
    losses: Option<LossRound>,
    /// When the RTO fired, until the next ACK shows whether it was spurious.
    timed_out: Option<Instant>,
}

impl Model {
    pub fn new(initial_window: u16) -> Self {
        Self {
            cwnd: initial_window.into(),
            initial_window: initial_window.into(),
            state: State::Cruising(None),
            curve: None,
            lowest_rtt: Duration::MAX,
            flight: 0.0,
            is_streaming: false,
            overflowed: None,
            losses: None,
            timed_out: None,
        }
    }

    pub fn cwnd(&self) -> f64 {
        self.timed_out.map_or(self.cwnd, |_| self.min_window())
    }

    pub fn is_competing(&self) -> bool {
        matches!(self.state, State::Competing { .. })
    }

    fn min_window(&self) -> f64 {
        MIN_WINDOW.min(self.initial_window)
    }

    pub fn restart_after_idle(&mut self) {
        self.cwnd = self.cwnd.min(self.initial_window);
    }

    pub fn on_timeout(&mut self, now: Instant) {
        self.timed_out.get_or_insert(now);
    }

    /// Continues from `cwnd`, on a curve that levels off at `w_max`.
    fn set_window(&mut self, cwnd: f64, w_max: f64, now: Instant) {
        self.cwnd = cwnd.max(self.min_window());
        self.curve = Some(Curve::new(self.cwnd, w_max, w_max, now));
    }

    pub fn on_ack(&mut self, ack: Delivery, path: &mut Path, now: Instant) {
        // The timeout was spurious if this packet left before it.
        if self.timed_out.take().is_some_and(|at| at <= ack.sent) {
            self.cwnd = self.min_window();
        }
        self.flight = ack.in_flight.max(ack.ahead);
        self.is_streaming = ack.is_streaming;
        self.lowest_rtt = self.lowest_rtt.min(path.latest_rtt);
        let is_queue_long = path.queue() > QUEUE_DELAY.max(path.min_rtt / 4);
        let rate = ack.ahead / path.latest_rtt.max(Duration::from_micros(1)).as_secs_f64();
        match self.state {
            // With so little in flight, no queue is this flow's own.
            State::Cruising(_) if !is_queue_long || self.flight < SMALL_WINDOW => {
                self.state = State::Cruising(None);
                self.grow(ack, path, now);
            }
            State::Cruising(None) => self.state = State::Cruising(Some(now)),
            State::Cruising(Some(since)) if now - since < path.min_rtt / 2 => {}
            State::Cruising(Some(_)) => {
                debug!(queue = ?path.queue(), "draining");
                self.lowest_rtt = path.latest_rtt;
                self.state = State::Draining {
                    since: now,
                    until: now + DRAIN_ROUNDS * path.latest_rtt,
                    rate,
                    cwnd_prior: self.cwnd.min(self.flight),
                };
                self.drain_at(rate, path);
            }
            State::Draining { since, rate, .. } if ack.sent >= since && !path.has_queue() => {
                path.bandwidth.reset(rate, now);
                let window = path.window_for(rate);
                self.set_window(window, window, now);
                self.state = State::Cruising(None);
                debug!(cwnd = self.cwnd, "the queue has drained");
            }
            State::Draining {
                until, cwnd_prior, ..
            } if ack.sent >= until => {
                self.set_window(cwnd_prior, cwnd_prior, now);
                let until = now + COMPETE_FOR;
                self.state = State::Competing { until };
                debug!(cwnd = self.cwnd, "competing: the queue is another flow's");
            }
            State::Draining {
                since,
                rate: ref mut lowest,
                ..
            } => {
                // If the bandwidth has just fallen, the first sample was partly of the time before.
                if is_queue_long && ack.sent < since && rate < BETA_CUBIC * *lowest {
                    *lowest = rate;
                    self.drain_at(rate, path);
                }
            }
            State::Competing { until } if now >= until => {
                // The path itself may have become longer.
                path.min_rtt = self.lowest_rtt;
                self.state = State::Cruising(None);
            }
            State::Competing { .. } => self.grow(ack, path, now),
        }
    }

    fn drain_at(&mut self, rate: f64, path: &Path) {
        let window = DRAIN_GAIN * path.window_for(rate);
        self.cwnd = self.cwnd.min(window).max(self.min_window());
    }

    fn grow(&mut self, ack: Delivery, path: &Path, now: Instant) {
        let is_app_limited = self.flight < self.cwnd / 2.0;
        if is_app_limited || self.curve.is_some_and(|it| it.began_after(ack.sent)) {
            return;
        }
        let product = path
            .bandwidth
            .pacing_rate()
            .map_or(0.0, |it| path.window_for(it));
        // CUBIC leaves a short queue empty after a loss, and that room is not a stream's to take.
        let has_overflowed =
            self.is_streaming && self.overflowed.is_some_and(|at| now < at + COMPETE_FOR);
        let has_room =
            !has_overflowed && !path.has_queue() && self.cwnd < product.max(SMALL_WINDOW);
        match &mut self.curve {
            Some(curve) if !has_room => self.cwnd = curve.grow(self.cwnd, ack.acked, ack.sent, now),
            Some(curve) => {
                self.cwnd += ack.acked;
                curve.level_at(self.cwnd);
            }
            None => self.cwnd += ack.acked,
        }
    }

    /// Returns whether the loss is a new congestion event.
    pub fn on_loss(&mut self, loss: Loss, path: &mut Path, now: Instant) -> bool {
        let current = self.losses.filter(|round| loss.sent < round.start);
        let round = self.losses.insert(current.unwrap_or(LossRound {
            start: now,
            first_number: loss.number,
            lost: 0,
        }));
        round.lost += 1;
        let lost = round.lost;
        // The round may reach into the next flight, which can be far smaller than the first.
        let span = loss.number.wrapping_sub(round.first_number);
        let packets = self.flight.max(span.into());
        let is_beyond_random = match self.state {
            State::Draining { .. } => return false,
            State::Cruising(_) if !self.is_streaming => lost > path.random_loss.most_of(packets),
            // Other flows yield to a single loss, so this one must not wait until it is sure.
            _ => {
                let expected = path.random_loss.rate() * packets;
                lost as f64 > expected + 3.0 * expected.sqrt()
            }
        };
        let is_heavy = lost as f64 > HEAVY_LOSS * packets + LONG_BURST;
        let is_congestion = is_heavy || (loss.had_queue && is_beyond_random);
        if !is_congestion || self.curve.is_some_and(|it| it.began_after(loss.sent)) {
            return false;
        }
        debug!(lost, packets, "more was lost than at random");
        self.overflowed = Some(now);
        let window = self.cwnd.min(self.flight);
        let w_max = Curve::w_max_after_loss(self.curve, window);
        self.set_window(BETA_CUBIC * window, w_max, now);
        let round_trip = path.latest_rtt.max(Duration::from_micros(1));
        path.bandwidth
            .reset(self.cwnd / round_trip.as_secs_f64(), now);
        true
    }
}
