//! Holds packets until they are due.

use std::{collections::BTreeMap, time::Instant};

/// Packets on their way, each until its time of arrival.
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
    /// The most that is held: a gigabit a second for half a second.
    pub const LIMIT_BYTES: usize = 64 << 20;

    /// Holds `packet`, which is `bytes` long, until `due`. False if there is no room for it.
    #[must_use]
    pub fn push(&mut self, due: Instant, packet: T, bytes: usize) -> bool {
        let bytes = bytes + size_of::<(Instant, u64, T)>();
        let fits = self.bytes + bytes <= Self::LIMIT_BYTES;
        if fits {
            self.bytes += bytes;
            self.serial += 1;
            self.packets.insert((due, self.serial), (packet, bytes));
        }
        fits
    }

    /// When the next packet is due.
    pub fn deadline(&self) -> Option<Instant> {
        self.packets.first_key_value().map(|((due, _), _)| *due)
    }

    /// Takes the next packet that is due by `now`.
    pub fn pop_due(&mut self, now: Instant) -> Option<T> {
        let first = self.packets.first_entry()?;
        let (packet, bytes) = (first.key().0 <= now).then(|| first.remove())?;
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
        let (now, mut line) = (Instant::now(), DelayLine::default());
        let later = now + Duration::from_millis(1);
        assert!(line.push(later, 'c', 1) && line.push(now, 'a', 1) && line.push(now, 'b', 1));
        assert!(!line.push(now, 'x', DelayLine::<char>::LIMIT_BYTES));
        let due: String = std::iter::from_fn(|| line.pop_due(now)).collect();
        assert_eq!((due.as_str(), line.deadline()), ("ab", Some(later)));
    }
}
