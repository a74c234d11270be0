//! Times several things in turns, so that drift does not change their ratios.

use std::{
    hint::black_box,
    time::{Duration, Instant},
};

use crate::result::round;

const LEAST_ROUNDS: usize = 5;
pub(super) const MOST_ROUNDS: usize = 200;

/// Does something once, and says how long the part took that counts.
pub(super) type Trial<'a> = &'a mut dyn FnMut() -> Duration;

pub(super) fn timed<T>(work: impl FnOnce() -> T) -> Duration {
    let start = Instant::now();
    black_box(work());
    start.elapsed()
}

/// The median microseconds of each trial, which get about `time` each.
pub(super) fn medians<const N: usize>(time: Duration, mut trials: [Trial<'_>; N]) -> [f64; N] {
    let (end, mut samples) = (Instant::now() + time * N as u32, [const { Vec::new() }; N]);
    for _ in (0..MOST_ROUNDS).take_while(|done| *done < LEAST_ROUNDS || Instant::now() < end) {
        trials
            .iter_mut()
            .zip(&mut samples)
            .for_each(|(trial, samples)| samples.push(trial()));
    }
    samples.map(|mut samples| {
        samples.sort_unstable();
        round(samples[samples.len() / 2].as_secs_f64() * 1e6)
    })
}
