//! Why the tail is what it is: the stalls of a traced run, each with its cause.
//!
//! A stall is a view that took far longer than views do, while a client waited. Its critical path
//! is the proposal to the replica whose vote made the quorum, that replica, its vote, and the
//! leader. Each step that was slow is put down to what the trace shows, or else to nothing.

mod breakdown;
mod chain;
mod completeness;
mod hesitation;
mod history;
mod silence;
mod transit;
mod views;

use std::{collections::BTreeMap, path::Path};

use history::Micros;
pub(crate) use history::{History, Message};
use profiles::named_enum;
use serde::Serialize;

use crate::{LabError, RunResult, Warnings, result::round, sweep::manifest::refuse_a_sweep};

named_enum! {
    /// What held consensus up.
    pub enum Cause("cause") {
        /// A dropped packet.
        Loss = "loss",
        /// A blackout or a partition.
        Outage = "outage",
        /// The wait for a timeout, and for another leader.
        ViewChange = "view-change",
        /// The leader's wait for a batch to fill.
        Batching = "batching",
        /// A node was busy or not running.
        Cpu = "cpu",
        /// Nothing in the trace accounts for it.
        Unknown = "unknown",
    }
}

/// The stalls of one run, in the measured time.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Explanation {
    /// In the order of time.
    pub stalls: Vec<Stall>,
    /// The median time from a proposal to its certificate.
    pub usual_view_ms: Option<f64>,
    /// From how long on a view is a stall.
    pub threshold_ms: f64,
    /// The measured time.
    pub measured_s: f64,
    /// The time in all stalls.
    pub stalled_ms: f64,
    /// How that time divides, the most first. One stall can have several causes.
    pub by_cause: Vec<Share>,
    /// The same for each link.
    pub by_link: Vec<Share>,
    /// What a reader must know before trusting this.
    #[serde(flatten)]
    pub warnings: Warnings,
}

/// One view that took too long, or the time at the end of a run in which no request completed.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Stall {
    /// From the end of warm-up.
    pub start_s: f64,
    /// Until the next proposal, or the end of the run.
    pub duration_ms: f64,
    /// That of its longest step.
    pub cause: Cause,
    /// Such as `r0->r2`, if the cause has one.
    pub link: Option<String>,
    /// The critical path in words.
    pub detail: String,
    /// The view.
    pub view: u64,
    /// The frame of the dropped packet in the run's capture.
    pub frame: Option<u64>,
}

/// A part of the stalled time.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Share {
    /// Whose.
    pub cause: Cause,
    /// Where.
    pub link: Option<String>,
    /// How long.
    pub stalled_ms: f64,
    /// Of all stalled time, from 0 to 1.
    pub share: f64,
}

/// A slow step, and what it is put down to.
#[derive(Debug, Clone)]
struct Finding {
    cause: Cause,
    link: Option<(u16, u16)>,
    frame: Option<u64>,
    text: String,
}

impl Finding {
    fn new(cause: Cause, text: String) -> Self {
        Self {
            cause,
            link: None,
            frame: None,
            text,
        }
    }
}

/// Explains the run in `folder`, which needs a trace.
pub fn explain(folder: &Path) -> Result<Explanation, LabError> {
    let folder = if folder.is_file() {
        &Path::new(".").join(folder).with_file_name("")
    } else {
        folder
    };
    refuse_a_sweep(folder)?;
    Ok(History::load(folder, &RunResult::load(folder)?)?.explain())
}

fn millis(time: Micros) -> f64 {
    time as f64 / 1e3
}

impl History {
    pub(crate) fn explain(&self) -> Explanation {
        let (usual, mut stalls, mut times) = (self.usual_view(), Vec::new(), BTreeMap::new());
        let threshold = views::threshold(usual);
        let link = |link: Option<(u16, u16)>| {
            link.map(|(from, to)| format!("{}->{}", self.name(from), self.name(to)))
        };
        for slow in self.with_final_silence(self.slow_views(threshold, 0..self.end)) {
            let (length, steps_length) = (
                slow.end - slow.start,
                slow.steps.iter().map(|(time, _)| time).sum::<Micros>(),
            );
            for (time, finding) in &slow.steps {
                let part = millis(length) * *time as f64 / steps_length.max(1) as f64;
                *times.entry((finding.cause, finding.link)).or_insert(0.0) += part;
            }
            let Some((_, main)) = slow.steps.iter().max_by_key(|(time, _)| *time) else {
                continue;
            };
            stalls.push(Stall {
                start_s: slow.start as f64 / 1e6,
                duration_ms: millis(length),
                cause: main.cause,
                link: link(main.link),
                detail: slow.detail.clone(),
                view: slow.view,
                frame: main.frame,
            });
        }
        let stalled_ms = times.values().fold(0.0, |sum, time| sum + time);
        let shares = |keeps_links: bool| {
            let mut sums = BTreeMap::new();
            for ((cause, ends), time) in times
                .iter()
                .filter(|((_, ends), _)| !keeps_links || ends.is_some())
            {
                *sums
                    .entry((*cause, ends.filter(|_| keeps_links)))
                    .or_insert(0.0) += time;
            }
            let share = |((cause, ends), time)| Share {
                cause,
                link: link(ends),
                stalled_ms: round(time),
                share: round(time / stalled_ms),
            };
            let mut shares: Vec<_> = sums.into_iter().map(share).collect();
            shares.sort_by(|a, b| b.stalled_ms.total_cmp(&a.stalled_ms));
            shares
        };
        Explanation {
            stalls,
            usual_view_ms: usual.map(millis),
            threshold_ms: millis(threshold),
            measured_s: self.end as f64 / 1e6,
            stalled_ms: round(stalled_ms),
            by_cause: shares(false),
            by_link: shares(true),
            warnings: self.warnings.clone(),
        }
    }
}
