//! HotStuff's messages, and the time that a view takes to be certified.

use std::collections::BTreeMap;

use consensus_shim::wire::Kind;

use super::{Analysis, Count, Times, Traffic};
use crate::tshark::{Packet, lengths, numbers};

/// Views that were proposed and never certified are forgotten beyond these.
const MAX_OPEN_VIEWS: usize = 10_000;

#[derive(Default)]
struct Totals {
    messages: u64,
    bytes: u64,
}

pub(super) struct Consensus {
    by_kind: BTreeMap<Kind, Totals>,
    malformed: u64,
    /// When each view was first proposed.
    open_views: BTreeMap<u64, f64>,
    highest_certified: u64,
    to_quorum: Times,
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

impl Consensus {
    pub fn new() -> Self {
        Self {
            by_kind: Kind::ALL
                .iter()
                .map(|kind| (*kind, Totals::default()))
                .collect(),
            malformed: 0,
            open_views: BTreeMap::new(),
            highest_certified: 0,
            to_quorum: Times::default(),
        }
    }

    pub fn take(&mut self, packet: &Packet<'_>, time: f64) {
        self.malformed += u64::from(!packet.malformed.is_empty());
        let mut views = numbers::<u64>(packet.views);
        for (tag, bytes) in numbers(packet.kinds).zip(lengths(packet.lengths)) {
            let Some(kind) = Kind::of_tag(tag) else {
                continue;
            };
            let traffic = self.by_kind.entry(kind).or_default();
            traffic.messages += 1;
            traffic.bytes += bytes;
            let view = kind.begins_with_a_view().then(|| views.next()).flatten();
            if let Some(view) =
                view.filter(|view| kind == Kind::Proposal && *view > self.highest_certified)
            {
                self.open_views.entry(view).or_insert(time);
            }
        }
        for view in numbers::<u64>(packet.certified) {
            self.highest_certified = self.highest_certified.max(view);
            if let Some(proposed) = self.open_views.remove(&view) {
                self.to_quorum.record(time - proposed);
            }
        }
        while self.open_views.len() > MAX_OPEN_VIEWS {
            self.open_views.pop_first();
        }
    }

    /// Unless the messages `are_visible`, all of them, what was counted is no figure.
    pub fn sum_up(self, analysis: &mut Analysis, are_visible: bool) {
        let count = |number| Count(are_visible.then_some(number));
        let mut by_flow = BTreeMap::<_, Totals>::new();
        for (kind, totals) in self.by_kind {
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
