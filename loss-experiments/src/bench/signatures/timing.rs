//! Times several things in turns, so that drift does not change their ratios.

use std::{
    hint::black_box,
    time::{Duration, Instant},
};

use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use crate::result::round;

const LEAST_ROUNDS: usize = 3;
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

/// Each figure at its least of two passes. A shared core is slow for seconds at a time, which
/// would otherwise pass for a difference between rows.
pub(super) fn least<T: Serialize + DeserializeOwned>(one: T, other: &T) -> T {
    fn merge(one: &mut Value, other: &Value) {
        match one {
            Value::Array(items) => items
                .iter_mut()
                .zip(0..)
                .for_each(|(item, at)| merge(item, &other[at])),
            Value::Object(fields) => fields
                .iter_mut()
                .for_each(|(key, field)| merge(field, &other[key])),
            _ if other.is_f64() && other.as_f64() < one.as_f64() => one.clone_from(other),
            _ => {}
        }
    }
    let mut merged = serde_json::json!(one);
    merge(&mut merged, &serde_json::json!(other));
    serde_json::from_value(merged).unwrap_or(one)
}
