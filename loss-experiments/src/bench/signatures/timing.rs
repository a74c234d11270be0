//! Times several operations alternately, so that the machine's drift does not change their ratios.

use std::{
    hint::black_box,
    time::{Duration, Instant},
};

use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use crate::{LabError, numbers::round};

const MIN_SAMPLES: usize = 3;
pub(super) const MAX_SAMPLES: usize = 200;

/// Runs an operation once, and returns how long its measured part took.
pub(super) type Trial<'a> = &'a mut dyn FnMut() -> Duration;

/// The error for an operation that is not worth timing, which only a bug can cause.
pub(super) fn invalid(what: &str) -> LabError {
    LabError::Failed(format!("the benchmark's own {what} did not verify"))
}

pub(super) fn timed<T>(work: impl FnOnce() -> T) -> Duration {
    let start = Instant::now();
    black_box(work());
    start.elapsed()
}

/// The median of each trial in microseconds. Each runs for about `time`.
pub(super) fn medians<const N: usize>(time: Duration, mut trials: [Trial<'_>; N]) -> [f64; N] {
    let end = Instant::now() + time * N as u32;
    let mut samples = [const { Vec::new() }; N];
    for _ in (0..MAX_SAMPLES).take_while(|done| *done < MIN_SAMPLES || Instant::now() < end) {
        for (trial, samples) in trials.iter_mut().zip(&mut samples) {
            samples.push(trial());
        }
    }
    samples.map(|mut samples| {
        samples.sort_unstable();
        round(samples[samples.len() / 2].as_secs_f64() * 1e6)
    })
}

/// The lower of two passes for each figure. A shared core is slow for seconds at a time, which
/// would otherwise look like a difference between rows.
pub(super) fn min_of_passes<T: Serialize + DeserializeOwned>(one: T, other: T) -> T {
    fn merge(one: &mut Value, other: &Value) {
        match one {
            Value::Array(items) => {
                for (index, item) in items.iter_mut().enumerate() {
                    merge(item, &other[index]);
                }
            }
            Value::Object(fields) => {
                for (key, field) in fields {
                    merge(field, &other[key]);
                }
            }
            _ if other.is_f64() && other.as_f64() < one.as_f64() => one.clone_from(other),
            _ => {}
        }
    }
    let mut merged = serde_json::json!(one);
    merge(&mut merged, &serde_json::json!(other));
    serde_json::from_value(merged).unwrap_or(one)
}
