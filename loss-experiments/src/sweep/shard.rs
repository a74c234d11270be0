//! One of several equal parts of a sweep.

use std::str::FromStr;

/// Part I of N. Parts count from 1 or from 0 alike: `0/4` is `4/4`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Shard {
    index: usize,
    count: usize,
}

impl Shard {
    /// The whole sweep.
    pub const ALL: Self = Self { index: 1, count: 1 };

    /// Whether this shard has the run of `point` in `round`, both counted from 0. Runs are dealt
    /// round-robin, and shifted if a point would otherwise stay on one machine.
    pub(super) fn has(self, point: usize, points: usize, round: usize) -> bool {
        let shift = if points % self.count == 0 { round } else { 0 };
        let run = round * points + (point + shift) % points;
        (run + 1) % self.count == self.index % self.count
    }
}

impl FromStr for Shard {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let number = |text: &str| text.trim().parse().ok();
        let parts = text.split_once('/');
        match parts.and_then(|(index, count)| number(index).zip(number(count))) {
            Some((index, count)) if count > 0 && index <= count => Ok(Self { index, count }),
            _ => Err("expected part I of N as I/N, such as 2/8, with I at most N".to_owned()),
        }
    }
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;

    #[test]
    fn shards_share_out_every_run_evenly_and_a_point_moves_between_them() {
        for (points, rounds, count) in [
            (4, 3, 2),
            (1, 5, 3),
            (7, 2, 4),
            (2, 1, 5),
            (15, 4, 8),
            (3, 2, 2),
        ] {
            let runs = || (0..points).cartesian_product(0..rounds);
            let owners = |(point, round)| {
                (1..=count).filter(move |i| Shard { index: *i, count }.has(point, points, round))
            };
            assert!(runs().all(|run| owners(run).count() == 1));
            let stays = |(point, round)| owners((point, round)).eq(owners((point, round + 1)));
            assert!(!runs().any(stays));
            let largest_share = runs().flat_map(owners).counts().into_values().max();
            assert!(largest_share.unwrap() <= (points * rounds).div_ceil(count));
        }
    }
}
