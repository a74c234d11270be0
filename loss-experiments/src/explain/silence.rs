//! The stall that a run ends in. Views may go on at their usual pace and still commit nothing.

use std::ops::Range;

use super::{
    Cause, Finding, History,
    history::{Micros, clipped, micros, within},
    transit::ms,
    views::{LEAST_STALL, SlowView},
};
use crate::RunResult;

/// When the last request of a run completed, which its result shows and its trace does not.
#[derive(Debug, Default)]
pub(super) struct Silence {
    /// To the second, rounded up.
    since: Micros,
    /// From how long on it is a stall.
    threshold: Micros,
    has_committed: bool,
}

impl Silence {
    pub fn of(result: &RunResult) -> Self {
        let last_second = result.per_second.iter().rposition(|count| *count > 0);
        let usual_request = micros(result.latency_ms.p50.unwrap_or(0.0) / 1e3);
        Self {
            since: last_second.map_or(0, |second| micros(second as f64 + 1.0)),
            threshold: LEAST_STALL.max(3 * usual_request),
            has_committed: result.consensus.blocks > 0,
        }
    }
}

fn length_within(views: &[SlowView], during: &Range<Micros>) -> Micros {
    let length = |view: &SlowView| view.end.min(during.end) - view.start.max(during.start);
    views.iter().map(|view| length(view).max(0)).sum()
}

impl History {
    /// `slow`, with one stall for the final silence unless its views already account for that.
    pub(super) fn with_final_silence(&self, mut slow: Vec<SlowView>) -> Vec<SlowView> {
        let awaited = clipped(&self.waiting, self.silence.since..self.end).last();
        let is_a_stall = |span: &Range<Micros>| {
            span.end == self.end && span.end - span.start > self.silence.threshold
        };
        let Some(mut stall) = awaited.filter(is_a_stall) else {
            return slow;
        };
        if 10 * length_within(&slow, &stall) >= 9 * (stall.end - stall.start) {
            return slow;
        }
        if let Some(first) = slow.iter().position(|view| view.end > stall.start) {
            stall.start = stall.start.min(slow[first].start);
            slow.truncate(first);
        }
        slow.push(self.silent_stall(stall));
        slow
    }

    /// It is divided among the steps of all its views, however usual their length.
    fn silent_stall(&self, stall: Range<Micros>) -> SlowView {
        let length = stall.end - stall.start;
        let views = self.slow_views(LEAST_STALL, stall.clone());
        let rest = length - length_within(&views, &stall);
        let mut steps: Vec<_> = views.into_iter().flat_map(|view| view.steps).collect();
        steps.push((rest, self.why_quick_views_failed(&stall)));
        let longest = steps.iter().max_by_key(|(time, _)| *time);
        let why = longest.map_or("", |(_, finding)| &finding.text);
        let what = if self.silence.has_committed {
            "no request completed"
        } else {
            "no block was committed"
        };
        let detail = format!("{what} for {}, until the end: {why}", ms(length));
        let first = self.proposals.iter().rfind(|it| it.at <= stall.start);
        SlowView {
            view: first.map_or(0, |proposal| proposal.view),
            start: stall.start,
            end: stall.end,
            steps,
            detail,
        }
    }

    fn why_quick_views_failed(&self, stall: &Range<Micros>) -> Finding {
        if let Some(finding) = self.lack_of_quorum(stall.end) {
            return finding;
        }
        let timeouts = within(&self.timeouts, stall.clone(), |at| *at).len();
        if timeouts > 0 {
            let text = format!("replicas kept giving up on views, in {timeouts} timeout messages");
            return Finding::new(Cause::ViewChange, text);
        }
        let mut absences =
            (0..self.names.len() as u16).map(|host| self.absence(host, stall.clone()));
        let unknown = || Finding::new(Cause::Unknown, "no view was slow".to_owned());
        absences.find_map(|it| it).unwrap_or_else(unknown)
    }
}
