//! Why a view did not end with a QC and the next proposal.

use consensus_shim::{View, wire::Kind};
use itertools::Itertools;

use super::{
    finding::{Cause, Finding},
    history::{History, PacketDrop, Proposal},
    processing::batching,
    time::{Interval, Micros, length, ms, seconds, within},
    transit::{blame, off_cpu, transit},
};
use crate::netlab::recording::trace::EventKind;

pub(super) fn failed_view(
    history: &History,
    proposal: &Proposal,
    next: Option<&Proposal>,
    stall: &Interval,
) -> Finding {
    let leader = proposal.leader;
    // What an outage dropped, if it kept the leader from a quorum.
    let mut cuts: Vec<&PacketDrop> = Vec::new();
    if is_cut_off(history, leader, stall.start + length(stall) / 2) {
        for &(from, to) in history.links.keys() {
            let drops = history.drops(from, to, proposal.at..stall.end);
            cuts.extend(drops.iter().filter(|it| it.kind == EventKind::Cut));
        }
    }
    let first_cut = cuts.iter().min_by_key(|it| it.at);
    let outage = first_cut.map(|cut| {
        blame(cut, |drop| {
            format!("no quorum was reachable, with packets {drop} and after")
        })
    });

    let timeout = within(&history.timeouts, stall.clone(), |at| *at).first();
    let after_view_change = next.filter(|next| next.view > proposal.view + 1);
    let Some((next, &timeout)) = after_view_change.zip(timeout) else {
        return outage.unwrap_or_else(|| unfinished(history, proposal, stall));
    };
    // The outage is to blame only if it held up the view change too.
    let is_change_slow = next.at - timeout > timeout - stall.start;
    if let Some(outage) = outage {
        if is_change_slow && cuts.iter().any(|cut| cut.at > timeout) {
            return outage;
        }
    }
    let why = crashes(history, [leader], stall)
        .or_else(|| Some(off_cpu(history, leader, stall)?.text))
        .or_else(|| Some(blame(first_cut?, |drop| format!("packets were {drop}")).text))
        .or_else(|| crashes(history, history.replicas(), stall));
    let text = format!(
        "{}replicas timed out after {}, and {} took over in {}",
        why.map_or(String::new(), |why| why + "; "),
        ms(timeout - stall.start),
        history.name(next.leader),
        View(next.view)
    );
    Finding::new(Cause::ViewChange, text)
}

/// Whether a quorum is alive at `time`, and `leader` cannot reach it.
fn is_cut_off(history: &History, leader: u16, time: Micros) -> bool {
    let alive = || history.alive(time + 1);
    let reachable = alive().filter(|host| history.are_connected(leader, *host, time));
    reachable.count() < history.quorum && alive().count() >= history.quorum
}

fn crashes(
    history: &History,
    hosts: impl IntoIterator<Item = u16>,
    stall: &Interval,
) -> Option<String> {
    let mut phrases = Vec::new();
    for host in hosts {
        let mut downtimes = history.node(host).down.iter();
        if let Some(down) = downtimes.rfind(|it| it.start < stall.end && it.end >= stall.start) {
            let at = down.start;
            phrases.push(format!("{} crashed at {}", history.name(host), seconds(at)));
        }
    }
    (!phrases.is_empty()).then(|| phrases.join(", "))
}

/// A finding if too many replicas crashed before `time`.
pub(super) fn lack_of_quorum(history: &History, time: Micros) -> Option<Finding> {
    if history.alive(time).count() >= history.quorum {
        return None;
    }
    let replicas = history.replicas();
    let crashed = replicas.filter(|host| history.crashed_before(*host, time));
    let names = crashed.map(|host| history.name(host)).join(" and ");
    let text = format!("with {names} crashed, no quorum was running");
    Some(Finding::new(Cause::Cpu, text))
}

/// A view that the run ended in, or the wait for the first proposal.
fn unfinished(history: &History, proposal: &Proposal, stall: &Interval) -> Finding {
    let leader = proposal.leader;
    if let Some(finding) = lack_of_quorum(history, stall.end) {
        return finding;
    }
    if history.crashed_before(leader, stall.end) {
        let name = history.name(leader);
        let text = format!("{name} had crashed, and was not replaced yet");
        return Finding::new(Cause::ViewChange, text);
    }
    let finding = off_cpu(history, leader, stall);
    if let Some(finding) = finding.or_else(|| missing_message(history, proposal, stall.end)) {
        return finding;
    }
    let waits = &history.node(leader).batching;
    match within(waits, proposal.at..stall.end, |at| *at).last() {
        Some(&since) if 2 * (stall.end - since) > length(stall) => {
            batching(history, leader, &(since..stall.end))
        }
        _ => Finding::new(Cause::Unknown, "no proposal followed"),
    }
}

/// A finding if the view has no QC, and one of its proposals or votes was still in flight at `end`.
fn missing_message(history: &History, proposal: &Proposal, end: Micros) -> Option<Finding> {
    let has_qc = |host| history.node(host).certified.contains_key(&proposal.view);
    if history.replicas().any(has_qc) {
        return None;
    }
    let mut messages = Vec::new();
    for host in history.alive(Micros::MAX) {
        messages.push(history.proposal_to(host, proposal));
        for to in history.replicas() {
            messages.push(history.message(host, to, Kind::Vote, proposal));
            messages.push(history.message(host, to, Kind::Aggregate, proposal));
        }
    }
    let sent = messages.into_iter().flatten();
    let missing = sent.filter(|it| it.is_missing_at(end));
    let findings = missing.map(|message| transit(history, message, end));
    findings.min_by_key(|finding| finding.cause)
}
