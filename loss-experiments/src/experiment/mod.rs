//! Experiments: the flags of `run`, some of them with many values.
//!
//! Settings stay text until a point is made of them. The parser of `run` then reads them, so a new
//! flag is a new key and a new axis with no further work.

mod axis;
mod file;
mod flags;
mod keys;
mod points;
mod rerun;
mod sweep_folder;

use axis::{Axis, profile_key};
pub use flags::SweepFlags;
pub(crate) use keys::PathKind;
pub use points::Point;
pub(crate) use points::identity;
pub use rerun::config_from_flags;
pub(crate) use sweep_folder::{MANIFEST, refuse_sweep_folder};

const MAX_RUNS: u32 = 100_000;
const DEFAULT_REPEATS: u32 = 3;

/// A grid of runs.
#[derive(Debug, Clone)]
pub struct Experiment {
    /// A built-in name, or the path of the file. Empty if it was given by flags alone.
    pub name: String,
    /// The heading of the report.
    pub title: Option<String>,
    /// How often each point is run.
    pub repeats: u32,
    axes: Vec<Axis>,
    /// Each is a grid of its own, whose axes add to `axes` or replace them.
    variants: Vec<Vec<Axis>>,
}

impl Default for Experiment {
    fn default() -> Self {
        Self {
            name: String::new(),
            title: None,
            repeats: DEFAULT_REPEATS,
            axes: Vec::new(),
            variants: Vec::new(),
        }
    }
}

impl Experiment {
    /// Makes each of `flags` replace all that the experiment says of that setting.
    pub fn apply(&mut self, flags: &SweepFlags) {
        let overridden: Vec<_> = flags.axes.iter().flat_map(Axis::profile_keys).collect();
        for axes in self.variants.iter_mut().chain([&mut self.axes]) {
            axes.retain(|old| !flags.axes.iter().any(|new| new.replaces(old)));
            for axis in axes.iter_mut().filter(|axis| Axis::is_keyed(&axis.key)) {
                for choice in &mut axis.choices {
                    choice.retain(|value| !overridden.contains(&profile_key(value)));
                }
            }
        }
        self.axes.extend_from_slice(&flags.axes);
    }

    /// The axes of each grid. There is one grid for each variant, or just one.
    fn grids(&self) -> Vec<Vec<&Axis>> {
        if self.variants.is_empty() {
            return vec![self.axes.iter().collect()];
        }
        let mut grids = Vec::new();
        for variant in &self.variants {
            let is_kept = |old: &&Axis| !variant.iter().any(|new| new.replaces(old));
            grids.push(self.axes.iter().filter(is_kept).chain(variant).collect());
        }
        grids
    }
}
