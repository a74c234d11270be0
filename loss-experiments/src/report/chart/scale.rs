//! Maps values to positions along an axis, and places its ticks.

use crate::numbers::grouped;

#[derive(Debug, Clone)]
pub(crate) struct Axis {
    /// With the unit.
    pub label: String,
    pub scale: Scale,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Scale {
    /// From zero.
    Linear,
    Log,
    /// Logarithmic if the values span more than a factor of 20, and otherwise linear.
    Auto,
    /// Percentiles, with 90, 99, 99.9 and so on evenly spaced.
    Tail,
    /// Linear, with a tick at each of these values.
    Marked(Vec<f64>),
    /// Evenly spaced names. A value is an index.
    Steps(Vec<String>),
}

pub(super) struct Fitted {
    transform: fn(f64) -> f64,
    low: f64,
    high: f64,
    /// The value and the label of each.
    pub ticks: Vec<(f64, String)>,
    pub is_log: bool,
}

impl Axis {
    pub fn new(label: impl Into<String>, scale: Scale) -> Self {
        Self {
            label: label.into(),
            scale,
        }
    }

    /// `value` in a CSV file.
    pub fn cell(&self, value: f64) -> String {
        match &self.scale {
            Scale::Steps(names) => names[value.round() as usize].clone(),
            _ => six_decimals(value),
        }
    }

    /// Fits the axis to `values`, and to `max_interval` too unless that would dwarf them.
    pub(super) fn fit(&self, values: &[f64], max_interval: f64) -> Fitted {
        let max = values.iter().copied().fold(0.0, f64::max);
        let positive = values.iter().copied().filter(|value| *value > 0.0);
        let min = positive.fold(max, f64::min);
        let top = |factor: f64| max_interval.clamp(max, factor * max);
        match &self.scale {
            Scale::Log if max > 0.0 => logarithmic(min, top(3.0)),
            Scale::Auto if max > 20.0 * min => logarithmic(min, top(3.0)),
            Scale::Linear | Scale::Log | Scale::Auto => {
                from_zero(if max > 0.0 { top(1.5) } else { 1.0 })
            }
            Scale::Tail => percentiles(max),
            Scale::Marked(marks) => {
                let first = marks[0];
                let last = marks[marks.len() - 1];
                let margin = (last - first) / 14.0;
                linear(first - margin, last + margin, ticks(marks.iter().copied()))
            }
            Scale::Steps(names) => {
                let ticks = (0..).map(f64::from).zip(names.iter().cloned());
                linear(-0.5, names.len() as f64 - 0.5, ticks.collect())
            }
        }
    }
}

impl Fitted {
    /// From 0 to 1, beyond which nothing is drawn.
    pub fn position(&self, value: f64) -> f64 {
        (((self.transform)(value) - self.low) / (self.high - self.low)).clamp(0.0, 1.0)
    }
}

fn linear(low: f64, high: f64, ticks: Vec<(f64, String)>) -> Fitted {
    Fitted {
        transform: |value| value,
        low,
        high,
        ticks,
        is_log: false,
    }
}

fn from_zero(top: f64) -> Fitted {
    let decade = 10f64.powf((top / 5.0).log10().floor());
    let steps = [1.0, 2.0, 5.0, 10.0].map(|digit| digit * decade);
    let step = steps.into_iter().find(|step| top / step <= 6.0);
    let step = step.unwrap_or(top);
    let count = (top * 1.02 / step).ceil();
    let values = (0..=count as u32).map(|n| f64::from(n) * step);
    linear(0.0, count * step, ticks(values))
}

fn percentiles(max: f64) -> Fitted {
    let high = nines(max).ceil().clamp(1.0, 6.0);
    let mut values = vec![0.0];
    if high <= 4.0 {
        values.push(50.0);
    }
    values.extend((1..=high as i32).map(|count| 100.0 - 100.0 / 10f64.powi(count)));
    Fitted {
        transform: nines,
        ..linear(0.0, high, ticks(values))
    }
}

/// 1 for the 90th percentile, 2 for the 99th, and so on.
fn nines(percentile: f64) -> f64 {
    // Slightly less, or rounding would give 99.9 a fourth decade.
    -(1.0 - percentile / 100.0).max(1e-9).log10() * (1.0 - 1e-9)
}

fn logarithmic(min: f64, max: f64) -> Fitted {
    let digits: &[f64] = if max < 100.0 * min {
        &[1.0, 2.0, 5.0]
    } else {
        &[1.0]
    };
    let decades = min.log10().floor() as i32 - 1..=max.log10().ceil() as i32 + 1;
    let all: Vec<_> = decades
        .flat_map(|n| digits.iter().map(move |digit| digit * 10f64.powi(n)))
        .collect();
    let first = all.iter().rposition(|tick| *tick < min).unwrap_or(0);
    let last = all.iter().position(|tick| *tick > max);
    let last = last.unwrap_or(all.len() - 1);
    Fitted {
        transform: |value| value.max(f64::MIN_POSITIVE).log10(),
        low: all[first].log10(),
        high: all[last].log10(),
        ticks: ticks(all[first..=last].iter().copied()),
        is_log: true,
    }
}

fn ticks(values: impl IntoIterator<Item = f64>) -> Vec<(f64, String)> {
    let label = |value: f64| {
        if value.fract() == 0.0 && value >= 0.0 {
            grouped(value as u64)
        } else {
            six_decimals(value)
        }
    };
    values.into_iter().map(|it| (it, label(it))).collect()
}

/// Hides the noise of binary fractions.
fn six_decimals(value: f64) -> String {
    ((value * 1e6).round() / 1e6).to_string()
}
