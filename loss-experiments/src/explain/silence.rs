//! The stall that a run ends in. Views may go on at their usual pace and still commit nothing.

use super::{
    failed_view::lack_of_quorum,
    finding::{Cause, Finding},
    history::History,
    time::{Interval, Micros, clipped, length, micros, ms, within},
    transit::off_cpu,
    views::{self, MIN_STALL, SlowView},
};
use crate::RunResult;

/// Adds one stall for the silence at the end of the run, unless `slow` already accounts for it.
pub(super) fn add_final_stall(history: &History, result: &RunResult, slow: &mut Vec<SlowView>) {
    // Only the result shows when the last request completed, and only to the second.
    let last_second = result.per_second.iter().rposition(|count| *count > 0);
    let since = last_second.map_or(0, |second| micros(second as f64 + 1.0));
    let Some(mut stall) = clipped(&history.waiting, since..history.end).last() else {
        return;
    };
    let median_latency = micros(result.latency_ms.p50.unwrap_or(0.0) / 1e3);
    let is_long = length(&stall) > views::stall_threshold(median_latency);
    let is_accounted_for = 10 * overlap(slow, &stall) >= 9 * length(&stall);
    if stall.end != history.end || !is_long || is_accounted_for {
        return;
    }
    if let Some(first) = slow.iter().position(|view| view.during.end > stall.start) {
        stall.start = stall.start.min(slow[first].during.start);
        slow.truncate(first);
    }

    // It is divided among the steps of all its views, even those of the usual length.
    let views = views::slower_than(history, MIN_STALL, stall.clone());
    let rest = length(&stall) - overlap(&views, &stall);
    let mut steps: Vec<_> = views.into_iter().flat_map(|view| view.steps).collect();
    steps.push((rest, why_quick_views_failed(history, &stall)));
    let longest = steps.iter().max_by_key(|(time, _)| *time);
    let why = longest.map_or("", |(_, finding)| &finding.text);
    let what = if result.consensus.as_ref().is_some_and(|it| it.blocks > 0) {
        "no request completed"
    } else {
        "no block was committed"
    };
    let first = history.proposals.iter().rfind(|it| it.at <= stall.start);
    slow.push(SlowView {
        view: first.map_or(0, |proposal| proposal.view),
        detail: format!("{what} for {}, until the end: {why}", ms(length(&stall))),
        during: stall,
        steps,
    });
}

fn overlap(views: &[SlowView], during: &Interval) -> Micros {
    let common = |view: &Interval| view.end.min(during.end) - view.start.max(during.start);
    views.iter().map(|view| common(&view.during).max(0)).sum()
}

fn why_quick_views_failed(history: &History, stall: &Interval) -> Finding {
    if let Some(finding) = lack_of_quorum(history, stall.end) {
        return finding;
    }
    let timeouts = within(&history.timeouts, stall.clone(), |at| *at).len();
    if timeouts > 0 {
        let text = format!("views kept timing out, with {timeouts} timeout messages");
        return Finding::new(Cause::ViewChange, text);
    }
    let mut hosts = 0..history.names.len() as u16;
    let finding = hosts.find_map(|host| off_cpu(history, host, stall));
    finding.unwrap_or_else(|| Finding::new(Cause::Unknown, "no view was slow"))
}
