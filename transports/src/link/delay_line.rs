//! Holds packets until they are due.

use std::{collections::BTreeMap, time::Instant};

/// The capacity: half a second at 1 Gbit/s.
const LIMIT_BYTES: usize = 64 << 20;

/// Packets in flight, each held until its arrival time.
#[derive(Debug)]
pub struct DelayLine<T> {
    /// The serial number keeps packets that are due together in their order.
    packets: BTreeMap<(Instant, u64), (T, usize)>,
    serial: u64,
    bytes: usize,
}

impl<T> Default for DelayLine<T> {
    fn default() -> Self {
        Self {
            packets: BTreeMap::new(),
            serial: 0,
            bytes: 0,
        }
    }
}

impl<T> DelayLine<T> {
    /// Holds `packet`, which is `bytes` long, until `due`. False if there is no room for it.
    #[must_use]
    pub fn push(&mut self, due: Instant, packet: T, bytes: usize) -> bool {
        let bytes = bytes + size_of::<(Instant, u64, T)>();
        if self.bytes + bytes > LIMIT_BYTES {
            tracing::debug!(held_bytes = self.bytes, "packet dropped: delay line full");
            return false;
        }
        self.bytes += bytes;
        self.serial += 1;
        self.packets.insert((due, self.serial), (packet, bytes));
        true
    }

    /// When the next packet is due.
    pub fn deadline(&self) -> Option<Instant> {
        self.packets.first_key_value().map(|((due, _), _)| *due)
    }

    /// Takes the next packet that is due by `now`.
    pub fn pop_due(&mut self, now: Instant) -> Option<T> {
        let first = self.packets.first_entry();
        let (packet, bytes) = first.filter(|first| first.key().0 <= now)?.remove();
        self.bytes -= bytes;
        Some(packet)
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_delay_line_releases_by_time_then_by_order_and_is_bounded() {
        let now = Instant::now();
        let mut line = DelayLine::default();
        let later = now + Duration::from_millis(1);
        assert!(line.push(later, 'c', 1) && line.push(now, 'a', 1) && line.push(now, 'b', 1));
        assert!(!line.push(now, 'x', LIMIT_BYTES));
        let due: String = std::iter::from_fn(|| line.pop_due(now)).collect();
        assert_eq!((due.as_str(), line.deadline()), ("ab", Some(later)));
    }
}
