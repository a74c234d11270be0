//! Expands an experiment's axes into its points, and checks each of them.

use std::{collections::BTreeSet, fmt};

use itertools::Itertools;
use serde_json::Value;
use sha2::{Digest, Sha256};
use tracing::debug;

use super::{Experiment, MAX_RUNS, axis::Axis, keys::Keys};
use crate::{LabError, Plan, RunConfig, files::without_folder};

/// One combination of settings.
#[derive(Debug, Clone)]
pub struct Point {
    /// Resolved, except for the backend and what follows from it.
    pub plan: Plan,
    /// The flags that set it apart from the other points, each with its value as written.
    pub label: Vec<(String, String)>,
    /// A hash of its settings, however they were written.
    pub(crate) identity: [u8; 32],
}

impl fmt::Display for Point {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&describe(&self.label))
    }
}

fn describe(label: &[(String, String)]) -> String {
    let mut settings = label.iter().map(|(key, value)| format!("{key} {value}"));
    settings.join(", ")
}

/// An axis, and the values that a point takes from it.
type Choice<'a> = (&'a Axis, &'a [String]);

impl Experiment {
    /// Every point, once. The last axis changes fastest.
    pub fn points(&self) -> Result<Vec<Point>, LabError> {
        let grids = self.grids();
        let mut keys = Keys::new();
        self.check_size(&grids)?;
        self.check_values(&mut keys)?;

        let combinations: Vec<_> = grids.iter().flat_map(|grid| product(grid)).collect();
        let varying = varying_keys(&combinations);
        let mut points = Vec::new();
        let mut seen = BTreeSet::new();
        for choices in combinations {
            let mut label = full_label(&choices);
            label.retain(|(key, _)| varying.contains(key));
            let plan = match resolve(&mut keys, &choices) {
                Err(LabError::BadInput(cause)) => {
                    let line = line_at_fault(&mut keys, &choices, &cause);
                    return Err(self.error_at(line, &label, cause));
                }
                other => other?,
            };
            let identity = identity(&plan.config);
            if seen.insert(identity) {
                points.push(Point {
                    plan,
                    label,
                    identity,
                });
            } else {
                debug!(point = describe(&label), "skipping a duplicate point");
            }
        }
        Ok(points)
    }

    fn check_size(&self, grids: &[Vec<&Axis>]) -> Result<(), LabError> {
        // In floating point, since the product may overflow any integer.
        let mut runs = 0.0;
        for grid in grids {
            let lengths = grid.iter().map(|axis| axis.choices.len() as f64);
            runs += lengths.product::<f64>() * f64::from(self.repeats);
        }
        if (1.0..=f64::from(MAX_RUNS)).contains(&runs) {
            return Ok(());
        }
        refuse!("a sweep has from 1 to {MAX_RUNS} runs, not {runs}")
    }

    /// Parses each value by itself, so that an error can name its axis.
    fn check_values(&self, keys: &mut Keys) -> Result<(), LabError> {
        for axis in self.axes.iter().chain(self.variants.iter().flatten()) {
            for value in axis.choices.iter().flatten() {
                if let Err(cause) = keys.read([(&*axis.key, &**value)]) {
                    return Err(LabError::BadInput(match axis.line {
                        Some(line) => format!("{}, line {line}: {}: {cause}", self.name, axis.key),
                        None => format!("--{}: {cause}", axis.key),
                    }));
                }
            }
        }
        Ok(())
    }

    fn error_at(&self, line: Option<usize>, label: &[(String, String)], cause: String) -> LabError {
        let mut text = match line {
            Some(line) => format!("{}, line {line}: {cause}", self.name),
            None if self.name.is_empty() => cause,
            None => format!("{}: {cause}", self.name),
        };
        if !label.is_empty() {
            text += &format!(" (at {})", describe(label));
        }
        LabError::BadInput(text)
    }
}

fn resolve(keys: &mut Keys, choices: &[Choice<'_>]) -> Result<Plan, LabError> {
    let settings = choices
        .iter()
        .flat_map(|(axis, values)| values.iter().map(|value| (&*axis.key, &**value)));
    keys.read(settings).map_err(LabError::BadInput)?.resolve()
}

/// Finds the line of the setting that got a point refused with `cause`, by leaving out each in turn.
/// It prefers one without which the point is valid to one without which the refusal only changes,
/// and then the later line.
fn line_at_fault(keys: &mut Keys, choices: &[Choice<'_>], cause: &str) -> Option<usize> {
    let mut suspects = Vec::new();
    for (index, (axis, _)) in choices.iter().enumerate() {
        let others = [&choices[..index], &choices[index + 1..]].concat();
        match resolve(keys, &others) {
            Err(LabError::BadInput(same)) if same == cause => {}
            outcome => suspects.push((outcome.is_ok(), axis.line)),
        }
    }
    suspects.into_iter().max()?.1
}

fn product<'a>(grid: &[&'a Axis]) -> Vec<Vec<Choice<'a>>> {
    let choices = |&axis: &&'a Axis| axis.choices.iter().map(move |values| (axis, &values[..]));
    grid.iter().map(choices).multi_cartesian_product().collect()
}

/// Every flag with its value, in the order of the axes. The values of a repeatable flag are joined.
fn full_label(choices: &[Choice<'_>]) -> Vec<(String, String)> {
    let mut label = Vec::new();
    for key in choices.iter().map(|(axis, _)| &axis.key).unique() {
        let of_key = choices.iter().filter(|(axis, _)| axis.key == *key);
        let mut values = of_key.flat_map(|(_, values)| *values).peekable();
        match values.peek() {
            Some(_) => label.push((key.clone(), values.join(" "))),
            None => label.push((key.clone(), "none".to_owned())),
        }
    }
    label
}

fn varying_keys(combinations: &[Vec<Choice<'_>>]) -> BTreeSet<String> {
    let mut counts = combinations.iter().flat_map(|it| full_label(it)).counts();
    counts.retain(|_, count| *count < combinations.len());
    counts.into_keys().map(|(key, _)| key).collect()
}

/// A hash of resolved settings, however they were written.
pub(crate) fn identity(config: &RunConfig) -> [u8; 32] {
    let mut json = serde_json::to_value(config).expect("every key is a string");
    // A profile counts by its contents, and not by the path that led to it.
    let paths = ["/rto", "/profile/name", "/network", "/network_profile/name"];
    for name in paths
        .into_iter()
        .chain(["/traffic", "/traffic_pattern/name"])
        .chain(["/system", "/system_file/name"])
    {
        if let Some(Value::String(path)) = json.pointer_mut(name) {
            *path = without_folder(path).to_owned();
        }
    }
    // An inventory counts by its path, and not by its contents, so that a dead host can be replaced.
    if let Some(Ok(path)) = config.inventory.as_ref().map(std::fs::canonicalize) {
        json["inventory"] = path.to_string_lossy().into();
    }
    // The key log changes no result. `charges` has the effect of `costs`, and the profiles
    // that of the flags that set their keys.
    for name in ["key_log", "costs", "set", "traffic_set"] {
        json[name] = Value::Null;
    }
    Sha256::digest(json.to_string()).into()
}
