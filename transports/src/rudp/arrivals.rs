//! Which of the peer's packets have come.

use std::time::Instant;

use super::packet::Ack;

#[derive(Debug, Default)]
pub struct Arrivals {
    /// The newest packet, and when it came.
    newest: Option<(u32, Instant)>,
    /// As in [`Ack::gaps`].
    gaps: u64,
}

impl Arrivals {
    /// Notes a packet. If it is the newest, gives how many it has skipped.
    pub fn note(&mut self, number: u32, now: Instant) -> Option<u32> {
        let expected = self.newest.map_or(0, |(newest, _)| newest.wrapping_add(1));
        let skipped = number.wrapping_sub(expected);
        if (skipped as i32) < 0 {
            let bit = expected.wrapping_sub(number).wrapping_sub(2);
            self.gaps &= !1u64.checked_shl(bit).unwrap_or(0);
            return None;
        }
        let new_gaps = !u64::MAX.checked_shl(skipped).unwrap_or(0);
        self.gaps = self.gaps.checked_shl(skipped + 1).unwrap_or(0) | new_gaps;
        self.newest = Some((number, now));
        Some(skipped)
    }

    pub fn ack(&self, now: Instant) -> Option<Ack> {
        self.newest.map(|(packet, came)| Ack {
            packet,
            held: now.saturating_duration_since(came),
            gaps: self.gaps,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_ack_tells_of_each_of_the_last_65_packets() {
        let (mut arrivals, now) = (Arrivals::default(), Instant::now());
        let came = [1, 2, 5, 3, 3, 67, 66, 200, 199, 136];
        for (count, number) in came.into_iter().enumerate() {
            arrivals.note(number, now);
            let ack = arrivals.ack(now).unwrap();
            for other in 0..300 {
                let is_told = other <= ack.packet && ack.packet - other <= 64;
                assert_eq!(
                    ack.has(other),
                    is_told.then(|| came[..=count].contains(&other))
                );
            }
        }
    }
}
