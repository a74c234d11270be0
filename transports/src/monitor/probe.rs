//! When to ask the kernel about a socket. It wakes nobody when a window opens or a timer fires, so
//! a socket is asked now and then while it has data, and seldom while all goes well.

use std::time::{Duration, Instant};

use super::report::{Gauges, Limit, Recovery};

const MIN_INTERVAL: Duration = Duration::from_millis(5);
/// A socket that holds data back is asked so often in a round trip, or in the time that it has stalled.
const PROBES_PER_RTT: u32 = 16;

/// What the kernel says of a socket.
pub(crate) struct Reading {
    pub gauges: Gauges,
    pub limit: Option<Limit>,
    /// Whether any data is unsent or unacknowledged.
    pub is_busy: bool,
    /// A count that grows whenever the peer acknowledges more.
    pub acked: u64,
    /// How it has retransmitted since the last reading, if it has.
    pub recovery: Option<Recovery>,
}

#[derive(Default)]
pub(crate) struct Probe {
    /// Since it was last asked whether it is due.
    has_written: bool,
    due: Option<Instant>,
    last: Option<Instant>,
    rtt: Duration,
    acked: u64,
    /// Since when it has had data, and no more was acknowledged.
    waiting_since: Option<Instant>,
}

impl Probe {
    pub fn due(&self) -> Option<Instant> {
        self.due
    }

    fn interval(&self, stalled: Duration) -> Duration {
        MIN_INTERVAL.max(self.rtt.max(stalled) / PROBES_PER_RTT)
    }

    pub fn on_write(&mut self) {
        self.has_written = true;
    }

    /// Whether to take a reading now.
    pub fn is_due(&mut self, now: Instant) -> bool {
        if std::mem::take(&mut self.has_written) {
            self.schedule_soon(now);
        }
        self.due.is_some_and(|due| due <= now)
    }

    fn schedule_soon(&mut self, now: Instant) {
        self.waiting_since.get_or_insert(now);
        let soon = self
            .last
            .map_or(now, |last| last + self.interval(Duration::ZERO));
        self.due = Some(self.due.map_or(soon, |due| due.min(soon)));
    }

    /// For how long the socket has waited for an acknowledgement.
    pub fn waited(&self, now: Instant) -> Duration {
        now - self.waiting_since.unwrap_or(now)
    }

    /// Takes a reading, and returns its recovery with the age of the lost data.
    pub fn on_reading(&mut self, reading: &Reading, now: Instant) -> Option<(Recovery, Duration)> {
        self.rtt = reading.gauges.rtt.unwrap_or_default();
        let recovery = reading.recovery.map(|how| match how {
            Recovery::Rto | Recovery::Pto => (how, self.waited(now)),
            Recovery::FastRetransmit | Recovery::Fec => (how, self.rtt),
        });
        let has_progressed = std::mem::replace(&mut self.acked, reading.acked) != reading.acked;
        if has_progressed || !reading.is_busy {
            self.waiting_since = reading.is_busy.then_some(now);
        }
        let waited = self.waited(now);
        let mut interval = self.interval(waited);
        if reading.limit.is_none() {
            // Nothing is amiss before its acknowledgement is overdue.
            interval = interval.max((self.rtt * 5 / 4).saturating_sub(waited));
        }
        self.last = Some(now);
        self.due = reading.is_busy.then_some(now + interval);
        recovery
    }
}
