//! Counts HotStuff's messages, and times each view from its proposal to its quorum certificate.

use std::collections::BTreeMap;

use consensus_shim::wire::Kind;

use crate::{
    Analysis, Count, Traffic,
    summary::Durations,
    tshark::{Packet, lengths, numbers},
};

/// The most views to remember that were proposed and not yet certified.
const MAX_OPEN_VIEWS: usize = 10_000;

#[derive(Clone, Copy, Default)]
struct Totals {
    messages: u64,
    bytes: u64,
}

#[derive(Default)]
pub(super) struct Messages {
    by_kind: BTreeMap<Kind, Totals>,
    malformed: u64,
    open_views: BTreeMap<u64, f64>,
    high_qc_view: u64,
    to_quorum: Durations,
}

/// As in Fig. 9.2 of von Seck's thesis.
fn flow(kind: Kind) -> &'static str {
    match kind {
        Kind::Request | Kind::Reminder => "F1",
        Kind::Vote | Kind::Aggregate | Kind::NewView => "F2",
        Kind::Proposal => "F3",
        Kind::Reply => "F4",
        _ => "other",
    }
}

impl Messages {
    pub fn add(&mut self, packet: &Packet<'_>, time: f64) {
        self.malformed += u64::from(!packet.malformed.is_empty());
        let mut views = numbers::<u64>(packet.views);
        for (tag, bytes) in numbers(packet.kinds).zip(lengths(packet.lengths)) {
            let Some(kind) = Kind::from_tag(tag) else {
                continue;
            };
            let totals = self.by_kind.entry(kind).or_default();
            totals.messages += 1;
            totals.bytes += bytes;
            if kind.has_view() {
                let view = views.next().unwrap_or(0);
                if kind == Kind::Proposal && view > self.high_qc_view {
                    self.open_views.entry(view).or_insert(time);
                }
            }
        }
        for view in numbers::<u64>(packet.qc_views) {
            self.high_qc_view = self.high_qc_view.max(view);
            if let Some(proposed) = self.open_views.remove(&view) {
                self.to_quorum.record(time - proposed);
            }
        }
        while self.open_views.len() > MAX_OPEN_VIEWS {
            self.open_views.pop_first();
        }
    }

    /// The counts are reported as unknown unless all messages `are_visible` in the capture.
    pub fn finish(self, analysis: &mut Analysis, are_visible: bool) {
        let count = |number| Count(are_visible.then_some(number));
        let mut by_flow = BTreeMap::<_, Totals>::new();
        for &kind in Kind::ALL {
            let totals = self.by_kind.get(&kind).copied().unwrap_or_default();
            let name = kind.name();
            analysis.messages.insert(name, count(totals.messages));
            analysis.message_bytes.insert(name, count(totals.bytes));
            let sum = by_flow.entry(flow(kind)).or_default();
            sum.messages += totals.messages;
            sum.bytes += totals.bytes;
        }
        for (name, sum) in by_flow {
            let traffic = Traffic {
                messages: count(sum.messages),
                bytes: count(sum.bytes),
            };
            analysis.consensus_flows.insert(name, traffic);
        }
        analysis.malformed = count(self.malformed);
        if are_visible {
            analysis.proposal_to_quorum_ms = self.to_quorum.spread();
        }
    }
}
