//! The stalls of a run, and their time by cause.

use std::collections::BTreeMap;

use serde::Serialize;
use transports::monitor::Recovery;

use super::{
    finding::Cause,
    history::History,
    link_events::recovered_by,
    time::{Micros, length, millis},
    views::SlowView,
};
use crate::numbers::round;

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
    /// How the transport made up for the dropped packet.
    pub recovered_by: Option<Recovery>,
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

impl Stall {
    pub(super) fn of(history: &History, view: &SlowView) -> Option<Self> {
        let (_, longest) = view.steps.iter().max_by_key(|(time, _)| *time)?;
        let lossy_link = longest
            .link
            .filter(|_| matches!(longest.cause, Cause::Loss | Cause::Outage));
        Some(Self {
            start_s: view.during.start as f64 / 1e6,
            duration_ms: millis(length(&view.during)),
            cause: longest.cause,
            link: longest.link.map(|ends| history.link_name(ends)),
            ends: longest.link,
            detail: view.detail.clone(),
            view: view.view,
            recovered_by: lossy_link.and_then(|ends| recovered_by(history, ends, &view.during)),
            frame: longest.frame,
        })
    }
}

/// The milliseconds of all stalls.
pub(super) struct StalledTime(BTreeMap<(Cause, Option<(u16, u16)>), f64>);

impl StalledTime {
    /// A stall is divided among its slow steps, in proportion to their lengths.
    pub fn of(views: &[SlowView]) -> Self {
        let mut times = BTreeMap::new();
        for view in views {
            let total: Micros = view.steps.iter().map(|(time, _)| time).sum();
            for (time, finding) in &view.steps {
                let part = millis(length(&view.during)) * *time as f64 / total.max(1) as f64;
                *times.entry((finding.cause, finding.link)).or_insert(0.0) += part;
            }
        }
        Self(times)
    }

    pub fn total(&self) -> f64 {
        self.0.values().fold(0.0, |sum, time| sum + time)
    }

    pub fn by_cause(&self) -> Vec<Share> {
        let mut times = BTreeMap::new();
        for ((cause, _), time) in &self.0 {
            *times.entry(*cause).or_insert(0.0) += time;
        }
        self.shares(times.into_iter().map(|(cause, time)| (cause, None, time)))
    }

    pub fn by_link(&self, history: &History) -> Vec<Share> {
        let on_links = self.0.iter().filter_map(|(&(cause, link), &time)| {
            Some((cause, Some(history.link_name(link?)), time))
        });
        self.shares(on_links)
    }

    fn shares(&self, times: impl Iterator<Item = (Cause, Option<String>, f64)>) -> Vec<Share> {
        let total = self.total();
        let mut shares = Vec::from_iter(times.map(|(cause, link, time)| Share {
            cause,
            link,
            stalled_ms: round(time),
            share: round(time / total),
        }));
        shares.sort_by(|a, b| b.stalled_ms.total_cmp(&a.stalled_ms));
        shares
    }
}
