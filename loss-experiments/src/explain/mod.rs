//! Divides a traced run's time above the floor among its causes, and finds its stalls.
//!
//! A stall is a view that took far longer than the median while a client waited. Its critical path
//! is the proposal to the replica whose vote completed the quorum, that replica, its vote, and the
//! leader. In traffic, a round stands for a view. Each slow step is attributed to something that the trace shows, or else left unknown.

mod critical_path;
mod excess;
mod failed_view;
mod finding;
mod flight;
mod history;
mod ledger;
mod link_events;
mod load;
mod perfetto;
mod processing;
mod rounds;
mod silence;
mod spans;
mod stalls;
mod time;
mod timeline;
mod transit;
mod views;

use std::path::Path;

pub use excess::Excess;
pub use finding::Cause;
pub(crate) use history::{History, Message, MessageKind, PacketDrop};
use serde::Serialize;
pub use stalls::{Share, Stall};
pub(crate) use time::Micros;
use time::millis;
pub use timeline::{TimedDrop, TimedMessage, Timeline};

use crate::{
    LabError, RunResult, WarningCode, Warnings, experiment::refuse_sweep_folder, files,
    numbers::round, result::RunStatus,
};

/// Why one run was as slow as it was, in the measured time.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Explanation {
    /// The median latency on an ideal transport.
    pub floor_ms: Option<f64>,
    /// By how much the mean latency is above that transport's mean.
    pub excess_ms: Option<f64>,
    /// That time by cause, largest first.
    pub excess: Vec<Excess>,
    /// The view or round that took longest.
    pub slowest: Option<Timeline>,
    /// In the order of time.
    pub stalls: Vec<Stall>,
    /// What `view` stands for in the other fields: `view`, or in traffic `round`.
    #[serde(skip)]
    pub unit: &'static str,
    /// The median time from a proposal to its quorum certificate, or that of a round.
    pub usual_view_ms: Option<f64>,
    /// A view that takes longer than this is a stall.
    pub threshold_ms: f64,
    /// The measured time.
    pub measured_s: f64,
    /// The time in all stalls.
    pub stalled_ms: f64,
    /// That time by cause, largest first. One stall can have several causes.
    pub by_cause: Vec<Share>,
    /// The same by cause and link.
    pub by_link: Vec<Share>,
    /// What a reader must know before trusting this.
    #[serde(flatten)]
    pub warnings: Warnings,
}

/// Explains the run in `path`, which is its folder or one of its files. It needs a trace, which it
/// also writes to `perfetto` in that program's format.
pub fn explain(path: &Path, perfetto: Option<&Path>) -> Result<Explanation, LabError> {
    let folder = if path.is_file() {
        &files::folder_of(path)
    } else {
        path
    };
    refuse_sweep_folder(folder)?;
    let result = RunResult::load(folder)?;
    if result.config.system.name.is_some() {
        refuse!(
            "the lab cannot see the messages of a system; run it with --capture, and ask `analyze`"
        );
    }
    let history = History::load(folder, &result)?;
    let explanation = Explanation::new(&history, &result);
    if let Some(file) = perfetto {
        let rounds = history
            .traffic
            .as_ref()
            .map(|it| rounds::rounds(&history, it));
        let units = timeline::units(&history, rounds.as_deref());
        perfetto::write(
            file,
            &history,
            (explanation.unit, &units),
            &explanation.stalls,
        )?;
    }
    Ok(explanation)
}

impl Explanation {
    pub(crate) fn new(history: &History, result: &RunResult) -> Self {
        let rounds = history
            .traffic
            .as_ref()
            .map(|it| rounds::rounds(history, it));
        let rounds = rounds.as_deref();
        let median = rounds.map_or_else(|| views::median_time(history), rounds::median_time);
        let threshold = views::stall_threshold(median.unwrap_or(0));
        let slow_views = match rounds {
            Some(rounds) => rounds::slower_than(history, rounds, threshold),
            None => {
                let mut slow = views::slower_than(history, threshold, 0..history.end);
                silence::add_final_stall(history, result, &mut slow);
                slow
            }
        };
        let mut warnings = history.warnings.clone();
        if result.status == RunStatus::Stalled || result.warnings.has(WarningCode::TailUnderstated)
        {
            let text = "the run ended in a stall, which is not in the time above the floor: that is of what completed";
            warnings.add(WarningCode::TailUnderstated, text);
        }
        let stalled = stalls::StalledTime::of(&slow_views);
        let above = excess::divide(history, result, rounds);
        Self {
            floor_ms: above.floor_ms,
            excess_ms: above.excess_ms,
            excess: above.excess,
            slowest: Timeline::of_slowest(history, &timeline::units(history, rounds)),
            stalls: slow_views
                .iter()
                .filter_map(|it| Stall::of(history, it))
                .collect(),
            unit: if rounds.is_some() { "round" } else { "view" },
            usual_view_ms: median.map(millis),
            threshold_ms: millis(threshold),
            measured_s: history.end as f64 / 1e6,
            stalled_ms: round(stalled.total()),
            by_cause: stalled.by_cause(),
            by_link: stalled.by_link(history),
            warnings,
        }
    }
}
