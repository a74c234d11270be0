//! Finds the slow rounds of traffic, and the slow messages of each.
//!
//! A round's critical path leads back from the node that ended it, each time to the last message
//! of the round that the node had read.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::{
    finding::{Cause, Finding},
    history::{History, Message},
    time::{Interval, Micros, length, ms},
    transit::transit,
    views::SlowView,
};
use crate::traffic::TrafficPlan;

pub(super) struct Round {
    pub number: u64,
    /// When it was to begin.
    pub due: Micros,
    /// From its first message until it was done, or else until the end.
    pub during: Interval,
    /// The node that ended it.
    pub finisher: Option<u16>,
}

/// Those that were done in the measured time, and the first after them that was not.
pub(super) fn rounds(history: &History, plan: &TrafficPlan) -> Vec<Round> {
    let mut starts = BTreeMap::new();
    for message in history.messages().filter(|it| !history.is_background(it)) {
        let start = starts.entry(message.view).or_insert(message.sent);
        *start = message.sent.min(*start);
    }
    let mut rounds = Vec::new();
    let mut first_open = None;
    for (number, start) in starts {
        let finishers = history.done.get(&number);
        let end = finishers.and_then(|all| all.get(plan.finishers_needed() - 1));
        let round = |end, finisher| Round {
            number,
            due: history.round_starts.get(&number).copied().unwrap_or(start),
            during: start..end,
            finisher,
        };
        match end.filter(|(at, _)| *at <= history.end) {
            Some(&(at, node)) => {
                first_open = None;
                if at >= 0 {
                    rounds.push(round(at, Some(node)));
                }
            }
            None => drop(first_open.get_or_insert(round(history.end, None))),
        }
    }
    rounds.extend(first_open);
    rounds
}

pub(super) fn median_time(rounds: &[Round]) -> Option<Micros> {
    let done = rounds.iter().filter(|round| round.finisher.is_some());
    let mut times = done.map(|round| length(&round.during)).sorted();
    times.nth(times.len().saturating_sub(1) / 2)
}

/// Rounds overlap, so each has only the time that no earlier one was stalled for.
pub(super) fn slower_than(history: &History, rounds: &[Round], threshold: Micros) -> Vec<SlowView> {
    let mut slow = Vec::new();
    let mut covered_until = 0;
    for round in rounds.iter().filter(|it| length(&it.during) > threshold) {
        let during = round.during.start.max(covered_until)..round.during.end;
        if during.is_empty() {
            continue;
        }
        covered_until = during.end;
        let mut steps = match round.finisher {
            Some(_) => slow_messages(history, round),
            None => vec![(length(&during), why_unfinished(history, round))],
        };
        let longest = steps.iter().map(|(time, _)| *time).max().unwrap_or(0);
        steps.retain(|(time, _)| *time >= longest.min(threshold / 2));
        let took = ms(length(&round.during));
        let outcome = match round.finisher {
            Some(_) => format!("took {took}"),
            None => format!("waited {took}, until the end"),
        };
        let why = steps
            .iter()
            .map(|(_, finding)| &finding.text)
            .join("; then ");
        slow.push(SlowView {
            view: round.number,
            during,
            detail: format!("round {} {outcome}: {why}", round.number),
            steps,
        });
    }
    slow
}

/// The messages on the critical path of a round that was done, each with the time when it was read.
pub(super) fn path_of<'a>(history: &'a History, round: &Round) -> Vec<(Micros, &'a Message)> {
    let mut path = Vec::new();
    let mut reader = round.finisher;
    let mut until = round.during.end;
    let is_own =
        |(_, it): &(Micros, &Message)| it.view == round.number && !history.is_background(it);
    let last_read = |node, until: Micros| {
        history
            .last_read(node, round.during.start..until + 1)
            .find(is_own)
    };
    while let Some((read, message)) = reader.and_then(|node| last_read(node, until)) {
        path.push((read, message));
        reader = Some(message.from).filter(|_| !history.begins_round(message));
        // Strictly earlier, so that the walk ends even where messages take no time.
        until = message.sent.min(until - 1);
    }
    path.reverse();
    path
}

fn slow_messages(history: &History, round: &Round) -> Vec<(Micros, Finding)> {
    let explain = |(read, message): (Micros, &Message)| {
        (read - message.sent, transit(history, message, read))
    };
    let mut steps = Vec::from_iter(path_of(history, round).into_iter().map(explain));
    if steps.is_empty() {
        let finding = Finding::new(Cause::Unknown, "no message was slow");
        steps.push((length(&round.during), finding));
    }
    steps
}

fn why_unfinished(history: &History, round: &Round) -> Finding {
    let crashed = history
        .replicas()
        .filter(|it| history.crashed_before(*it, history.end));
    let crashed = crashed.map(|host| history.name(host)).join(" and ");
    if !crashed.is_empty() {
        return Finding::new(Cause::Cpu, format!("{crashed} had crashed"));
    }
    let of_round = history
        .messages()
        .filter(|it| it.view == round.number && !history.is_background(it));
    let missing = of_round.filter(|it| it.is_missing_at(history.end) && it.sent < history.end);
    match missing.min_by_key(|message| message.sent) {
        Some(message) => transit(history, message, history.end),
        None => Finding::new(Cause::Unknown, "all of its messages that were sent arrived"),
    }
}
