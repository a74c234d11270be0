//! What the packets under way say of the path: its round-trip time, and so the timeout.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

use super::{Settings, packet::Ack};

/// Back-off ends at 2 to this power.
const MAX_DOUBLINGS: u32 = 6;
/// The least allowance for variation: the time that a timer may take to wake its process.
const GRANULARITY: Duration = Duration::from_millis(1);

#[derive(Debug)]
struct Estimate {
    smoothed: Duration,
    variation: Duration,
}

#[derive(Debug)]
pub struct Path {
    settings: Settings,
    /// When each packet left that came after the newest acknowledged one, and whether it was
    /// free of retransmissions.
    under_way: VecDeque<(Instant, bool)>,
    next_number: u32,
    estimate: Option<Estimate>,
    doublings: u32,
}

impl Path {
    pub fn new(settings: Settings) -> Self {
        Self {
            settings,
            under_way: VecDeque::new(),
            next_number: 0,
            estimate: None,
            doublings: 0,
        }
    }

    pub fn has_estimate(&self) -> bool {
        self.estimate.is_some()
    }

    /// As RFC 6298 has it, plus the time for which the peer may hold its acknowledgement.
    pub fn timeout(&self) -> Duration {
        let Settings {
            initial,
            min,
            max,
            ack_delay,
            ..
        } = self.settings;
        let base = self.estimate.as_ref().map_or(initial, |rtt| {
            rtt.smoothed + GRANULARITY.max(4 * rtt.variation) + ack_delay
        });
        max.min(base.max(min) * (1 << self.doublings))
    }

    pub fn back_off(&mut self) {
        self.doublings = MAX_DOUBLINGS.min(self.doublings + 1);
    }

    /// If the window is full, when its oldest packet is given up for lost.
    pub fn blocked_until(&self) -> Option<Instant> {
        let is_full = self.under_way.len() >= self.settings.window_packets;
        let (oldest, _) = self.under_way.front().filter(|_| is_full)?;
        Some(*oldest + self.timeout())
    }

    /// Numbers a packet that asks for an acknowledgement.
    pub fn on_sent(&mut self, is_fresh: bool, now: Instant) -> u32 {
        if self.under_way.len() >= self.settings.window_packets {
            self.under_way.pop_front();
        }
        self.under_way.push_back((now, is_fresh));
        self.next_number = self.next_number.wrapping_add(1);
        self.next_number.wrapping_sub(1)
    }

    pub fn on_ack(&mut self, ack: Ack, now: Instant) {
        let oldest = self.next_number.wrapping_sub(self.under_way.len() as u32);
        let index = ack.packet.wrapping_sub(oldest) as usize;
        let Some(&(sent, is_fresh)) = self.under_way.get(index) else {
            return;
        };
        self.under_way.drain(..=index);
        // Karn's rule: a retransmission gives no sample, and back-off lasts until there is one.
        if is_fresh {
            self.take_sample(now.saturating_duration_since(sent).saturating_sub(ack.held));
            self.doublings = 0;
        }
    }

    fn take_sample(&mut self, rtt: Duration) {
        self.estimate = Some(match &self.estimate {
            None => Estimate {
                smoothed: rtt,
                variation: rtt / 2,
            },
            Some(old) => Estimate {
                smoothed: (7 * old.smoothed + rtt) / 8,
                variation: (3 * old.variation + old.smoothed.abs_diff(rtt)) / 4,
            },
        });
    }
}
