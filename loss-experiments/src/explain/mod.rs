//! Finds the stalls of a traced run, and the cause of each.
//!
//! A stall is a view that took far longer than the median while a client waited. Its critical path
//! is the proposal to the replica whose vote completed the quorum, that replica, its vote, and the
//! leader. In traffic, a round stands for a view. Each slow step is attributed to something that the trace shows, or else left unknown.

mod critical_path;
mod failed_view;
mod finding;
mod history;
mod load;
mod processing;
mod rounds;
mod silence;
mod time;
mod transit;
mod views;

use std::{collections::BTreeMap, path::Path};

pub use finding::Cause;
pub(crate) use history::{History, Message, MessageKind, PacketDrop};
use serde::Serialize;
pub(crate) use time::Micros;
use time::millis;

use crate::{
    LabError, RunResult, Warnings, experiment::refuse_sweep_folder, files, numbers::round,
};

/// The stalls of one run, in the measured time.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Explanation {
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

/// One view that took too long, or the time at the end of a run in which no request completed.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Stall {
    /// Counted from the end of warm-up.
    pub start_s: f64,
    /// Until the next proposal, or the end of the run.
    pub duration_ms: f64,
    /// The cause of its longest step.
    pub cause: Cause,
    /// Such as `r0->r2`, if the cause has one.
    pub link: Option<String>,
    /// The hosts at the ends of that link.
    #[serde(skip)]
    pub(crate) ends: Option<(u16, u16)>,
    /// The critical path in words.
    pub detail: String,
    /// The view that stalled.
    pub view: u64,
    /// The frame of the dropped packet in the run's capture.
    pub frame: Option<u64>,
}

/// A part of the stalled time.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Share {
    /// What this time is attributed to.
    pub cause: Cause,
    /// The link, unless this is the sum over all links.
    pub link: Option<String>,
    /// The time.
    pub stalled_ms: f64,
    /// Its fraction of all stalled time, from 0 to 1.
    pub share: f64,
}

/// Explains the run in `path`, which is its folder or one of its files. It needs a trace.
pub fn explain(path: &Path) -> Result<Explanation, LabError> {
    let folder = if path.is_file() {
        &files::folder_of(path)
    } else {
        path
    };
    refuse_sweep_folder(folder)?;
    let result = RunResult::load(folder)?;
    Ok(Explanation::new(&History::load(folder, &result)?, &result))
}

impl Explanation {
    pub(crate) fn new(history: &History, result: &RunResult) -> Self {
        let traffic = history.traffic.as_ref();
        let traffic = traffic.map(|plan| (plan, rounds::rounds(history, plan)));
        let median = match &traffic {
            Some((_, rounds)) => rounds::median_time(rounds),
            None => views::median_time(history),
        };
        let threshold = views::stall_threshold(median.unwrap_or(0));
        let slow_views = match &traffic {
            Some((plan, rounds)) => rounds::slower_than(history, plan, rounds, threshold),
            None => {
                let mut slow = views::slower_than(history, threshold, 0..history.end);
                silence::add_final_stall(history, result, &mut slow);
                slow
            }
        };

        let link_name = |(from, to)| format!("{}->{}", history.name(from), history.name(to));
        let mut stalls = Vec::new();
        let mut by_link = BTreeMap::new();
        for view in slow_views {
            // A stall is divided among its slow steps, in proportion to their lengths.
            let duration_ms = millis(view.during.end - view.during.start);
            let total: Micros = view.steps.iter().map(|(time, _)| time).sum();
            for (time, finding) in &view.steps {
                let part = duration_ms * *time as f64 / total.max(1) as f64;
                *by_link.entry((finding.cause, finding.link)).or_insert(0.0) += part;
            }
            if let Some((_, longest)) = view.steps.iter().max_by_key(|(time, _)| *time) {
                stalls.push(Stall {
                    start_s: view.during.start as f64 / 1e6,
                    duration_ms,
                    cause: longest.cause,
                    link: longest.link.map(link_name),
                    ends: longest.link,
                    detail: view.detail,
                    view: view.view,
                    frame: longest.frame,
                });
            }
        }

        let mut stalled_ms = 0.0;
        let mut by_cause = BTreeMap::new();
        for ((cause, _), time) in &by_link {
            stalled_ms += time;
            *by_cause.entry((*cause, None)).or_insert(0.0) += time;
        }
        by_link.retain(|(_, link), _| link.is_some());
        let shares = |times: BTreeMap<(Cause, Option<_>), f64>| {
            let mut shares = Vec::from_iter(times.into_iter().map(|((cause, link), time)| Share {
                cause,
                link: link.map(link_name),
                stalled_ms: round(time),
                share: round(time / stalled_ms),
            }));
            shares.sort_by(|a, b| b.stalled_ms.total_cmp(&a.stalled_ms));
            shares
        };
        Self {
            stalls,
            unit: if traffic.is_some() { "round" } else { "view" },
            usual_view_ms: median.map(millis),
            threshold_ms: millis(threshold),
            measured_s: history.end as f64 / 1e6,
            stalled_ms: round(stalled_ms),
            by_cause: shares(by_cause),
            by_link: shares(by_link),
            warnings: history.warnings.clone(),
        }
    }
}
