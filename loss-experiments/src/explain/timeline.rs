//! The slowest view or round, message by message.

use consensus_shim::wire::Kind;
use serde::Serialize;

use super::{
    history::History,
    rounds::Round,
    time::{Interval, Micros, length, millis},
};

/// The most messages, and the most drops, that a timeline lists.
const MAX_MARKS: usize = 1_000;

/// What happened in one view or round. Its times count from its start.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Timeline {
    /// Its number.
    pub view: u64,
    /// Counted from the end of warm-up.
    pub start_s: f64,
    /// Until it was done, or the run ended.
    pub duration_ms: f64,
    /// In the order in which they were sent.
    pub messages: Vec<TimedMessage>,
    /// The packets that any link dropped meanwhile.
    pub drops: Vec<TimedDrop>,
}

/// A message of a [`Timeline`].
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct TimedMessage {
    /// Such as `r0->r2`.
    pub link: String,
    /// Its type, or its step.
    pub message: String,
    /// When it was queued.
    pub sent_ms: f64,
    /// When it was read, if ever.
    pub received_ms: Option<f64>,
}

/// A dropped packet of a [`Timeline`].
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct TimedDrop {
    /// Such as `r0->r2`.
    pub link: String,
    /// When it was sent.
    pub at_ms: f64,
    /// Its frame in the capture.
    pub frame: Option<u64>,
}

/// Each view or round of the measured time. A view lasts until its QC, if the next follows from that.
pub(super) fn units(history: &History, rounds: Option<&[Round]>) -> Vec<(u64, Interval)> {
    if let Some(rounds) = rounds {
        return rounds
            .iter()
            .map(|it| (it.number, it.during.clone()))
            .collect();
    }
    let mut views = Vec::new();
    for (index, proposal) in history.proposals.iter().enumerate() {
        let next = history.proposals.get(index + 1);
        let has_qc = |host| history.node(host).certified.get(&proposal.view).copied();
        let certified = match next {
            Some(next) if next.view == proposal.view + 1 => has_qc(next.leader),
            Some(_) => None,
            None => history.replicas().filter_map(has_qc).min(),
        };
        let end = certified.unwrap_or(next.map_or(history.end, |next| next.at));
        if (0..history.end).contains(&proposal.at) {
            views.push((proposal.view, proposal.at..end));
        }
    }
    views
}

impl Timeline {
    pub(super) fn of_slowest(history: &History, units: &[(u64, Interval)]) -> Option<Self> {
        let (view, during) = units
            .iter()
            .rev()
            .max_by_key(|(_, during)| length(during))?;
        let since_start = |at: Micros| millis(at - during.start);
        let mut messages = Vec::from_iter(history.messages().filter(|it| {
            let is_own = it.view == *view || it.kind == Kind::Timeout || it.kind == Kind::NewView;
            is_own && !history.is_background(it) && during.contains(&it.sent)
        }));
        messages.sort_by_key(|it| (it.sent, it.from, it.to));
        let links = history.links.keys();
        let mut drops =
            Vec::from_iter(links.flat_map(|&(from, to)| history.drops(from, to, during.clone())));
        drops.sort_by_key(|it| it.at);
        let messages = messages.into_iter().take(MAX_MARKS).map(|it| TimedMessage {
            link: history.link_name((it.from, it.to)),
            message: history.kind_name(it.kind).to_owned(),
            sent_ms: since_start(it.sent),
            received_ms: it.received.map(since_start),
        });
        let drops = drops.into_iter().take(MAX_MARKS).map(|it| TimedDrop {
            link: history.link_name((it.from, it.to)),
            at_ms: since_start(it.at),
            frame: it.frame,
        });
        Some(Self {
            view: *view,
            start_s: during.start as f64 / 1e6,
            duration_ms: millis(length(during)),
            messages: messages.collect(),
            drops: drops.collect(),
        })
    }
}
