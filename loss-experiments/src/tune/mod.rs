//! Searches the transports and their profile keys in virtual time, for the least latency.

mod candidate;
mod flags;
mod keys;
mod measurement;
mod outcome;
mod output;
mod problem;
mod search;
mod seeds;
mod slowdown;
mod store;
mod summary;
mod trials;

use std::sync::atomic::AtomicBool;

pub use flags::TuneFlags;
pub use measurement::Objective;
pub use outcome::{Change, Figures, Tuned, Verdict};
pub use problem::Problem;
pub use trials::{Progress, Stage};

use crate::{LabError, Launcher, ResultFolder};

/// Searches until nothing better is found or the budget is spent, and writes what it has found.
/// Setting `interrupt` ends it early, with the best so far, which is `None` before the first run ends.
pub fn tune(
    problem: &Problem,
    launcher: &Launcher,
    interrupt: &AtomicBool,
    mut on_progress: impl FnMut(Progress<'_>),
) -> Result<Option<Tuned>, LabError> {
    let _lock = ResultFolder::claim(&problem.folder)?;
    output::check_folder(&problem.folder)?;
    let store = store::Store::open(problem)?;
    let trials = trials::Trials::new(problem, store, launcher, interrupt, &mut on_progress);
    let tuned = search::search(problem, trials)?;
    if let Some(tuned) = &tuned {
        output::write(problem, tuned)?;
    }
    Ok(tuned)
}
