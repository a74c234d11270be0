//! From an experiment's axes to its points, each of them checked.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;
use sha2::{Digest, Sha256};

use super::{Axis, Experiment, MAX_RUNS, keys::Keys};
use crate::{LabError, RunConfig, files::without_folder};

/// One combination of settings.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Point {
    /// Resolved, but for the backend and what follows from it.
    pub config: RunConfig,
    /// The flags that set it apart from the other points, each with its value as written.
    pub label: Vec<(String, String)>,
    /// A hash of what it means, however that was written.
    pub(crate) identity: [u8; 32],
}

impl std::fmt::Display for Point {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(&in_words(&self.label))
    }
}

fn in_words(label: &[(String, String)]) -> String {
    let settings = label.iter().map(|(key, value)| format!("{key} {value}"));
    settings.collect::<Vec<_>>().join(", ")
}

/// One choice from each axis of a grid.
type Choices<'a> = Vec<(&'a Axis, &'a [String])>;

impl Experiment {
    /// Every point, once. The last axis changes fastest.
    pub fn points(&self) -> Result<Vec<Point>, LabError> {
        let (grids, mut keys) = (self.grids(), Keys::new());
        let size = |grid: &Vec<&Axis>| {
            grid.iter()
                .map(|axis| axis.choices.len() as f64)
                .product::<f64>()
        };
        let runs = grids.iter().map(size).sum::<f64>() * f64::from(self.repeats);
        if !(1.0..=MAX_RUNS as f64).contains(&runs) {
            return Err(LabError::BadInput(format!(
                "a sweep has from 1 to {MAX_RUNS} runs, not {runs}"
            )));
        }
        for axis in self.axes.iter().chain(self.variants.iter().flatten()) {
            for value in axis.choices.iter().flatten() {
                let refuse =
                    |cause| LabError::BadInput(format!("{}: {cause}", self.place_of(axis)));
                keys.read([(&*axis.key, &**value)]).map_err(refuse)?;
            }
        }

        let all: Vec<_> = grids.iter().flat_map(|grid| product(grid)).collect();
        let varying = varying_keys(&all);
        let (mut points, mut seen) = (Vec::new(), BTreeSet::new());
        for choices in all {
            let mut label = texts_by_key(&choices);
            label.retain(|(key, _)| varying.contains(key));
            let settings = choices
                .iter()
                .flat_map(|(axis, values)| values.iter().map(|v| (&*axis.key, &**v)));
            let config = keys
                .read(settings)
                .map_err(LabError::BadInput)
                .and_then(RunConfig::resolve);
            let config = config.map_err(|error| self.blame(error, &choices, &label))?;
            let identity = Sha256::digest(as_json(&config).to_string()).into();
            if seen.insert(identity) {
                points.push(Point {
                    config,
                    label,
                    identity,
                });
            }
        }
        Ok(points)
    }

    fn place_of(&self, axis: &Axis) -> String {
        match axis.line {
            Some(line) => format!("{}, line {line}: {}", self.name, axis.key),
            None => format!("--{}", axis.key),
        }
    }

    /// Adds the point to `error`, and the line of the first flag that it speaks of.
    fn blame(
        &self,
        error: LabError,
        choices: &Choices<'_>,
        label: &[(String, String)],
    ) -> LabError {
        let LabError::BadInput(cause) = error else {
            return error;
        };
        let mention = |(axis, values): &(&Axis, &[String])| {
            let by_value = || {
                values
                    .iter()
                    .find_map(|value| cause.find(value).filter(|_| value.len() > 3))
            };
            Some((
                cause.find(&format!("--{} ", axis.key)).or_else(by_value)?,
                axis.line?,
            ))
        };
        let place = match choices.iter().filter_map(mention).min() {
            Some((_, line)) => format!("{}, line {line}: ", self.name),
            None if self.name.is_empty() => String::new(),
            None => format!("{}: ", self.name),
        };
        let point = if label.is_empty() {
            String::new()
        } else {
            format!(" (at {})", in_words(label))
        };
        LabError::BadInput(format!("{place}{cause}{point}"))
    }
}

fn product<'a>(grid: &[&'a Axis]) -> Vec<Choices<'a>> {
    grid.iter().fold(vec![Vec::new()], |so_far, axis| {
        let longer = |start: &Choices<'a>| {
            let with = |choice: &'a Vec<String>| [start, &[(*axis, &choice[..])][..]].concat();
            axis.choices.iter().map(with).collect::<Vec<_>>()
        };
        so_far.iter().flat_map(longer).collect()
    })
}

/// In the order of the axes, with those of a repeatable flag joined.
fn texts_by_key(choices: &Choices<'_>) -> Vec<(String, String)> {
    let mut texts: Vec<(String, Vec<String>)> = Vec::new();
    for (axis, values) in choices {
        match texts.iter_mut().find(|(key, _)| *key == axis.key) {
            Some((_, earlier)) => earlier.extend_from_slice(values),
            None => texts.push((axis.key.clone(), values.to_vec())),
        }
    }
    let text = |values: Vec<String>| {
        if values.is_empty() {
            "none".to_owned()
        } else {
            values.join(" ")
        }
    };
    texts
        .into_iter()
        .map(|(key, values)| (key, text(values)))
        .collect()
}

fn varying_keys(all: &[Choices<'_>]) -> BTreeSet<String> {
    let mut counts = BTreeMap::new();
    for setting in all.iter().flat_map(texts_by_key) {
        *counts.entry(setting).or_insert(0) += 1;
    }
    counts
        .into_iter()
        .filter(|(_, count)| *count < all.len())
        .map(|((key, _), _)| key)
        .collect()
}

/// A profile counts by what it says, and not by the path that led to it.
fn as_json(config: &RunConfig) -> Value {
    let mut json = serde_json::to_value(config).expect("every key is a string");
    for name in ["/rto", "/profile/name", "/network", "/network_profile/name"] {
        if let Some(Value::String(path)) = json.pointer_mut(name) {
            *path = without_folder(path).to_owned();
        }
    }
    // By where it is, and not by what it says, so that a dead host can be replaced in it.
    if let Some(Ok(path)) = config.inventory.as_ref().map(std::fs::canonicalize) {
        json["inventory"] = path.to_string_lossy().into();
    }
    json["key_log"].take();
    // `charges` has what this says.
    json["costs"].take();
    // The profile has all that came of these.
    json["set"].take();
    json
}
