//! Finds the slow views, and the slow steps of each.

use consensus_shim::{View, wire::Kind};
use itertools::Itertools;

use super::{
    critical_path::{critical_path, deciding_vote},
    failed_view::failed_view,
    finding::Finding,
    history::{History, Message, Proposal},
    time::{Interval, Micros, TOLERANCE, clipped, length, ms},
    transit::head_of_line,
};

/// A shorter delay is the scheduler's everyday noise.
pub(super) const MIN_STALL: Micros = 10_000;
/// The most replicas, beside the one on the critical path, that a stall's detail names.
const MAX_OTHER_VOTERS: usize = 2;

/// The time beyond which something that usually takes `median` has stalled.
pub(super) fn stall_threshold(median: Micros) -> Micros {
    MIN_STALL.max(3 * median)
}

pub(super) struct SlowView {
    pub view: u64,
    pub during: Interval,
    /// Each slow step, with its length.
    pub steps: Vec<(Micros, Finding)>,
    pub detail: String,
}

pub(super) fn median_time(history: &History) -> Option<Micros> {
    let time = |pair: &[Proposal]| {
        let collector = history.node(pair[1].leader);
        Some(collector.certified.get(&pair[0].view)? - pair[0].at)
    };
    let mut times = history.proposals.windows(2).filter_map(time).sorted();
    times.nth(times.len().saturating_sub(1) / 2)
}

/// The views that kept a client waiting for longer than `threshold` within `during`.
pub(super) fn slower_than(history: &History, threshold: Micros, during: Interval) -> Vec<SlowView> {
    let mut views = Vec::new();
    for (index, proposal) in history.proposals.iter().enumerate() {
        let next = history.proposals.get(index + 1);
        let end = next.map_or(history.end, |next| next.at);
        let measured = proposal.at.max(during.start)..end.min(during.end);
        let longest_wait = clipped(&history.waiting, measured).max_by_key(length);
        let Some(stall) = longest_wait.filter(|wait| length(wait) > threshold) else {
            continue;
        };
        let steps = slow_steps(history, proposal, next, &stall, threshold);
        let mut texts = steps.iter().map(|(_, finding)| &finding.text);
        let mut detail = format!("{} waited {}", View(proposal.view), ms(length(&stall)));
        if next.is_none() {
            detail += ", until the end";
        }
        detail += &format!(": {}", texts.join("; then "));
        if let Some(next) = next {
            for reason in other_voters(history, proposal, next.leader, &stall) {
                detail += &format!("; {reason}");
            }
        }
        views.push(SlowView {
            view: proposal.view,
            during: stall,
            steps,
            detail,
        });
    }
    views
}

fn slow_steps(
    history: &History,
    proposal: &Proposal,
    next: Option<&Proposal>,
    stall: &Interval,
    threshold: Micros,
) -> Vec<(Micros, Finding)> {
    let Some(mut path) = next.and_then(|next| critical_path(history, proposal, next)) else {
        return vec![(length(stall), failed_view(history, proposal, next, stall))];
    };
    for (during, _) in &mut path {
        during.start = during.start.clamp(stall.start, stall.end);
        during.end = during.end.clamp(stall.start, stall.end);
    }
    let longest = path.iter().map(|(during, _)| length(during)).max();
    let min_length = longest.unwrap_or(0).min(threshold / 2);
    path.iter()
        .filter(|(during, _)| length(during) >= min_length)
        .map(|(during, step)| (length(during), step.explain(history, during)))
        .collect()
}

/// Why the replicas whose votes could have replaced the late one did not vote in time.
fn other_voters(
    history: &History,
    proposal: &Proposal,
    collector: u16,
    stall: &Interval,
) -> Vec<String> {
    let Some((deciding, certified)) = deciding_vote(history, proposal, collector) else {
        return Vec::new();
    };
    let waited_for_votes = 2 * (certified - stall.start) > length(stall);
    if !waited_for_votes {
        return Vec::new();
    }
    let is_late = |message: &Message| message.is_missing_at(certified - TOLERANCE);
    let reason = |host: u16| {
        let proposal_message = history.proposal_to(host, proposal)?;
        let vote = history.message(host, collector, Kind::Vote, proposal);
        if vote.is_some_and(|vote| !is_late(vote)) {
            return None;
        }
        let name = history.name(host);
        let blocked_by = head_of_line(history, proposal_message).view;
        let mut pauses = clipped(&history.node(host).paused, stall.clone());
        Some(if history.crashed_before(host, stall.end) {
            format!("{name} had crashed")
        } else if !history.are_connected(proposal.leader, host, stall.start) {
            format!("{name} was cut off")
        } else if pauses.next().is_some() {
            format!("{name} was paused")
        } else if !is_late(proposal_message) {
            format!("the vote of {name} had not arrived either")
        } else if blocked_by < proposal.view {
            format!("{name} was still recovering from {}", View(blocked_by))
        } else {
            format!("{name} had not received the proposal either")
        })
    };
    let on_path = [deciding.from, collector, proposal.leader];
    let others = history.replicas().filter(|host| !on_path.contains(host));
    others.filter_map(reason).take(MAX_OTHER_VOTERS).collect()
}
