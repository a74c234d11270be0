//! One of several equal parts of a sweep.

use std::{fmt, str::FromStr};

/// Part I of N. Parts count from 1 or from 0 alike: `0/4` is `4/4`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Shard {
    index: usize,
    count: usize,
}

impl Shard {
    /// The whole sweep.
    pub const ALL: Self = Self { index: 1, count: 1 };

    /// Whether it has the run of `point`, of so many `points`, in `round`; all from 0. A round
    /// that would be dealt like the last is shifted, so that no point stays on one machine.
    pub(super) fn has(self, point: usize, points: usize, round: usize) -> bool {
        let shift = if points % self.count == 0 { round } else { 0 };
        let turn = round * points + (point + shift) % points;
        (turn + 1) % self.count == self.index % self.count
    }
}

impl FromStr for Shard {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let number = |text: &str| text.trim().parse().ok();
        match text
            .split_once('/')
            .and_then(|(index, count)| number(index).zip(number(count)))
        {
            Some((index, count)) if count > 0 && index <= count => Ok(Self { index, count }),
            _ => Err("expected part I of N as I/N, such as 2/8, with I at most N".to_owned()),
        }
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.index, self.count)
    }
}

#[cfg(test)]
mod tests {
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
            let runs =
                || (0..rounds).flat_map(|round| (0..points).map(move |point| (point, round)));
            let owners = |(point, round)| {
                (1..=count).filter(move |i| Shard { index: *i, count }.has(point, points, round))
            };
            assert!(runs().all(|run| owners(run).count() == 1));
            let stays = |(point, round)| owners((point, round)).eq(owners((point, round + 1)));
            assert!(!runs().any(stays));
            let share = |index| {
                runs()
                    .flat_map(owners)
                    .filter(|owner| *owner == index)
                    .count()
            };
            assert!((1..=count).all(|index| share(index) <= (points * rounds).div_ceil(count)));
        }
    }
}
