//! Which of the peer's packets have arrived, for its ACKs.

use std::time::Instant;

use super::packet::Ack;

#[derive(Debug, Default)]
pub struct ReceivedPackets {
    /// The largest packet number, and when it arrived.
    largest: Option<(u32, Instant)>,
    /// As in [`Ack::gaps`].
    gaps: u64,
}

impl ReceivedPackets {
    /// Records a packet. If its number is the largest, returns how many it skipped.
    pub fn insert(&mut self, number: u32, now: Instant) -> Option<u32> {
        let expected = self
            .largest
            .map_or(0, |(largest, _)| largest.wrapping_add(1));
        let skipped = number.wrapping_sub(expected);
        if (skipped as i32) < 0 {
            let bit = expected.wrapping_sub(number).wrapping_sub(2);
            self.gaps &= !1u64.checked_shl(bit).unwrap_or(0);
            return None;
        }
        let new_gaps = !u64::MAX.checked_shl(skipped).unwrap_or(0);
        self.gaps = self.gaps.checked_shl(skipped + 1).unwrap_or(0) | new_gaps;
        self.largest = Some((number, now));
        Some(skipped)
    }

    /// Whether packet `number` has surely not arrived before.
    pub fn is_new(&self, number: u32) -> bool {
        let Some((largest, _)) = self.largest else {
            return true;
        };
        match largest.wrapping_sub(number) as i32 {
            ..=-1 => true,
            behind @ 1..=64 => self.gaps >> (behind - 1) & 1 == 1,
            _ => false,
        }
    }

    pub fn ack(&self, now: Instant) -> Option<Ack> {
        self.largest.map(|(largest, arrived)| Ack {
            largest,
            delay: now.saturating_duration_since(arrived),
            gaps: self.gaps,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_ack_covers_each_of_the_last_65_packets() {
        let mut received = ReceivedPackets::default();
        let now = Instant::now();
        let arrived = [1, 2, 5, 3, 3, 67, 66, 200, 199, 136];
        for (count, number) in arrived.into_iter().enumerate() {
            received.insert(number, now);
            let ack = received.ack(now).unwrap();
            for other in 0..300 {
                let is_covered = other <= ack.largest && ack.largest - other <= 64;
                assert_eq!(
                    ack.covers(other),
                    is_covered.then(|| arrived[..=count].contains(&other))
                );
            }
        }
    }
}
