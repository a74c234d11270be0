//! Experiments: the flags of `run`, some of them with many values.
//!
//! Settings stay text until a point is made of them. That is then read by the parser of `run`
//! itself, so a new flag is a new key and a new axis with no further work.

mod file;
mod flags;
mod keys;
mod points;

pub use flags::SweepFlags;
pub use points::Point;
use profiles::document::Document;

use crate::LabError;

/// The most runs in a sweep.
pub const MAX_RUNS: u64 = 100_000;
const USUAL_REPEATS: u32 = 3;

macro_rules! built_in {
    ($($name:literal,)+) => {
        &[$(($name, include_str!(concat!("../../experiments/", $name, ".toml"))),)+]
    };
}

const BUILT_IN: &[(&str, &str)] = built_in![
    "quick",
    "fast-tuning",
    "saturation-batch",
    "saturation-payload",
    "tls-batch",
    "tls-replicas",
    "transports-loss",
    "transports-replicas",
    "rto-loss",
    "rto-replicas",
    "signatures-batch",
    "signatures-replicas",
    "signatures-payload",
    "signatures-bandwidth",
    "eddsa-bls",
    "wendy-hotstuff",
    "view-changes",
    "tree-star",
];

/// A grid of runs.
#[derive(Debug, Clone)]
pub struct Experiment {
    /// A built-in name, or the path of the file. Empty for flags alone.
    pub name: String,
    /// For the report.
    pub title: Option<String>,
    /// How often each point is run.
    pub repeats: u32,
    axes: Vec<Axis>,
    /// Each is a grid of its own, over `axes` with its own in their place.
    variants: Vec<Vec<Axis>>,
}

/// The values that one flag takes in turn.
#[derive(Debug, Clone)]
struct Axis {
    /// As after `--`.
    key: String,
    /// Each is one value or, for a repeatable flag, any number.
    choices: Vec<Vec<String>>,
    /// `None` for one from the command line.
    line: Option<usize>,
}

impl Default for Experiment {
    fn default() -> Self {
        Self {
            name: String::new(),
            title: None,
            repeats: USUAL_REPEATS,
            axes: Vec::new(),
            variants: Vec::new(),
        }
    }
}

impl Experiment {
    /// The names of the experiments that the binary carries.
    pub fn built_in_names() -> impl Iterator<Item = &'static str> {
        BUILT_IN.iter().map(|(name, _)| *name)
    }

    /// Loads a built-in experiment by its name in any letter case, or else a file by its path.
    pub fn load(name_or_path: &str) -> Result<Self, LabError> {
        Ok(file::parse(&Document::load(
            "experiment",
            name_or_path,
            BUILT_IN,
        )?)?)
    }

    /// Reads the text of an experiment file. `name` names its errors.
    pub fn parse(name: &str, text: &str) -> Result<Self, LabError> {
        Ok(file::parse(&Document::new(name, text))?)
    }

    /// Has each of `flags` replace all that the experiment says of that setting.
    pub fn apply(&mut self, flags: &SweepFlags) {
        let is_replaced = |old: &Axis| flags.axes.iter().any(|new| new.replaces(old));
        for axes in self.variants.iter_mut().chain([&mut self.axes]) {
            axes.retain(|old| !is_replaced(old));
            let overridden: Vec<_> = flags.axes.iter().flat_map(Axis::keys_set).collect();
            for choice in axes
                .iter_mut()
                .filter(|old| old.key == "set")
                .flat_map(|old| &mut old.choices)
            {
                choice.retain(|value| !overridden.contains(&key_set_by(value)));
            }
        }
        self.axes.extend(flags.axes.iter().cloned());
    }

    /// Each grid's axes: one grid for each variant, or the only one.
    fn grids(&self) -> Vec<Vec<&Axis>> {
        fn grid<'a>(common: &'a [Axis], own: &'a [Axis]) -> Vec<&'a Axis> {
            let kept = common
                .iter()
                .filter(|old| !own.iter().any(|new| new.replaces(old)));
            kept.chain(own).collect()
        }
        match &self.variants[..] {
            [] => vec![grid(&self.axes, &[])],
            variants => variants.iter().map(|own| grid(&self.axes, own)).collect(),
        }
    }
}

impl Axis {
    /// A rate replaces a number in flight too, and `set` only the values that it names.
    fn replaces(&self, old: &Self) -> bool {
        let is_load = |axis: &Self| ["rate", "in-flight"].contains(&axis.key.as_str());
        let (own, others) = (self.keys_set(), old.keys_set());
        match self.key.as_str() {
            "set" => {
                old.key == "set" && (own.is_empty() || others.iter().all(|key| own.contains(key)))
            }
            key => old.key == key || (is_load(self) && is_load(old)),
        }
    }

    /// The keys of the profile that it changes, if it is a `set`.
    fn keys_set(&self) -> Vec<String> {
        let values = self.choices.iter().flatten().filter(|_| self.key == "set");
        values.map(|value| key_set_by(value)).collect()
    }
}

fn key_set_by(value: &str) -> String {
    profiles::names::fold(value.split('=').next().unwrap_or(value))
}
