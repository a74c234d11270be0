//! HotStuff's messages, and the time that a view takes to be certified.

use std::collections::BTreeMap;

use consensus_shim::wire::Kind;

use super::{Analysis, Times, Traffic};
use crate::tshark::{Packet, lengths, numbers};

/// Views that were proposed and never certified are forgotten beyond these.
const MAX_OPEN_VIEWS: usize = 10_000;

pub(super) struct Consensus {
    by_kind: BTreeMap<Kind, Traffic>,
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
                .map(|kind| (*kind, Traffic::default()))
                .collect(),
            open_views: BTreeMap::new(),
            highest_certified: 0,
            to_quorum: Times::default(),
        }
    }

    pub fn take(&mut self, packet: &Packet<'_>, time: f64) {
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

    pub fn sum_up(self, analysis: &mut Analysis) {
        for (kind, traffic) in self.by_kind {
            analysis.messages.insert(kind.name(), traffic.messages);
            analysis.message_bytes.insert(kind.name(), traffic.bytes);
            let sum = analysis.consensus_flows.entry(flow(kind)).or_default();
            sum.messages += traffic.messages;
            sum.bytes += traffic.bytes;
        }
        analysis.proposal_to_quorum_ms = self.to_quorum.spread();
    }
}
