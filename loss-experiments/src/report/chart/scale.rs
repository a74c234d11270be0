//! From values to places along an axis, and where its ticks go.

use crate::report::numbers::exact;

#[derive(Debug, Clone)]
pub(in crate::report) struct Axis {
    /// With the unit.
    pub label: String,
    pub scale: Scale,
}

#[derive(Debug, Clone, PartialEq)]
pub(in crate::report) enum Scale {
    /// From zero.
    Linear,
    Log,
    /// Logarithmic if the values span much, else linear.
    Either,
    /// Percentiles, with each further nine as far from the last.
    Tail,
    /// Linear, with a tick at each of these values.
    Marked(Vec<f64>),
    /// Evenly spaced names. A value is an index.
    Steps(Vec<String>),
}

/// An axis that has seen its data.
pub(super) struct Fitted {
    transform: fn(f64) -> f64,
    low: f64,
    high: f64,
    /// Each with its value.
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
            _ => ((value * 1e6).round() / 1e6).to_string(),
        }
    }

    /// `values` have to be in view, and `reach` should be unless that would dwarf them.
    pub(super) fn fit(&self, values: &[f64], reach: f64) -> Fitted {
        let most = values.iter().copied().fold(0.0, f64::max);
        let least = values
            .iter()
            .copied()
            .filter(|value| *value > 0.0)
            .fold(most, f64::min);
        let plain = |low, high, ticks| Fitted {
            transform: |value| value,
            low,
            high,
            ticks,
            is_log: false,
        };
        match &self.scale {
            Scale::Log if most > 0.0 => logarithmic(least, reach.clamp(most, 3.0 * most)),
            Scale::Either if most > 20.0 * least => {
                logarithmic(least, reach.clamp(most, 3.0 * most))
            }
            Scale::Linear | Scale::Log | Scale::Either => {
                let top = if most > 0.0 {
                    reach.clamp(most, 1.5 * most)
                } else {
                    1.0
                };
                let decade = 10f64.powf((top / 5.0).log10().floor());
                let mut steps = [1.0, 2.0, 5.0, 10.0]
                    .into_iter()
                    .map(|digit| digit * decade);
                let step = steps.find(|step| top / step <= 6.0).unwrap_or(top);
                let count = (top * 1.02 / step).ceil();
                plain(
                    0.0,
                    count * step,
                    labelled((0..=count as u32).map(|n| f64::from(n) * step)),
                )
            }
            Scale::Tail => {
                let nines = tail(most).ceil().clamp(1.0, 6.0);
                let ticks = (1..=nines as i32).map(|count| 100.0 - 100.0 / 10f64.powi(count));
                let ticks = labelled(
                    [0.0]
                        .into_iter()
                        .chain((nines <= 4.0).then_some(50.0))
                        .chain(ticks),
                );
                Fitted {
                    transform: tail,
                    low: 0.0,
                    high: nines,
                    ticks,
                    is_log: false,
                }
            }
            Scale::Marked(marks) => {
                let (first, last) = (marks[0], marks[marks.len() - 1]);
                let margin = (last - first) / 14.0;
                plain(
                    first - margin,
                    last + margin,
                    labelled(marks.iter().copied()),
                )
            }
            Scale::Steps(names) => {
                let ticks = names
                    .iter()
                    .zip(0..)
                    .map(|(name, at)| (f64::from(at), name.clone()));
                plain(-0.5, names.len() as f64 - 0.5, ticks.collect())
            }
        }
    }
}

impl Fitted {
    /// From 0 to 1, beyond which nothing is drawn.
    pub fn place(&self, value: f64) -> f64 {
        (((self.transform)(value) - self.low) / (self.high - self.low)).clamp(0.0, 1.0)
    }
}

fn tail(percentile: f64) -> f64 {
    // Less a hair, or 99.9 would take a fourth decade.
    -(1.0 - percentile / 100.0).max(1e-9).log10() * (1.0 - 1e-9)
}

fn labelled(values: impl Iterator<Item = f64>) -> Vec<(f64, String)> {
    values.map(|value| (value, exact(value))).collect()
}

fn logarithmic(least: f64, most: f64) -> Fitted {
    let digits: &[f64] = if most < 100.0 * least {
        &[1.0, 2.0, 5.0]
    } else {
        &[1.0]
    };
    let decades = least.log10().floor() as i32 - 1..=most.log10().ceil() as i32 + 1;
    let all: Vec<_> = decades
        .flat_map(|n| digits.iter().map(move |digit| digit * 10f64.powi(n)))
        .collect();
    let first = all.iter().rposition(|tick| *tick < least).unwrap_or(0);
    let last = all
        .iter()
        .position(|tick| *tick > most)
        .unwrap_or(all.len() - 1);
    Fitted {
        transform: |value| value.max(f64::MIN_POSITIVE).log10(),
        low: all[first].log10(),
        high: all[last].log10(),
        ticks: labelled(all[first..=last].iter().copied()),
        is_log: true,
    }
}
