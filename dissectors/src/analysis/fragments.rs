//! Assigns each IP fragment to the flow of its datagram, which only one of the fragments shows.

use std::collections::HashMap;

use super::frame::{FlowKey, Frame, Volume, hash};

/// Beyond this number, incomplete datagrams are flushed, so that memory stays bounded.
const MAX_DATAGRAMS: usize = 50_000;

/// Fragments that wait for the one that shows their flow.
struct Pending {
    hosts: u64,
    /// A flow of plain IP.
    fallback: FlowKey,
    volume: Volume,
}

/// Datagrams and pairs of hosts are keyed by their hashes.
#[derive(Default)]
pub(super) struct Fragments {
    pending: HashMap<u64, Pending>,
    /// tshark does not reassemble what a snap length has cut, and dissects the first fragment.
    truncated: HashMap<u64, FlowKey>,
    /// The flow of all fragments between two hosts, or `None` if there were several.
    only_flow: HashMap<u64, Option<FlowKey>>,
}

impl Fragments {
    /// Returns the volumes whose flow is known once `frame` has been seen.
    pub fn assign(&mut self, frame: &Frame<'_>) -> Vec<(FlowKey, Volume)> {
        let key = frame.flow_key();
        let mut volume = frame.volume();
        let Some(fragment) = &frame.fragment else {
            return vec![(key, volume)];
        };
        let mut assigned = Vec::new();
        if self.pending.len() + self.truncated.len() + self.only_flow.len() > MAX_DATAGRAMS {
            assigned = self.flush();
        }
        let hosts = hash(fragment.addresses);
        let datagram = hash((hosts, fragment.id));
        if !frame.is_bare_fragment() {
            if let Some(earlier) = self.pending.remove(&datagram) {
                volume.add(&earlier.volume);
            }
            if frame.is_truncated {
                self.truncated.insert(datagram, key.clone());
            }
            let only = self.only_flow.entry(hosts).or_insert(Some(key.clone()));
            if only.as_ref() != Some(&key) {
                *only = None;
            }
            assigned.push((key, volume));
        } else if let Some(key) = self.truncated.get(&datagram) {
            assigned.push((key.clone(), volume));
        } else {
            let pending = self.pending.entry(datagram).or_insert(Pending {
                hosts,
                fallback: key,
                volume: Volume::default(),
            });
            pending.volume.add(&volume);
        }
        assigned
    }

    /// Assigns the fragments of incomplete datagrams, and forgets all state.
    pub fn flush(&mut self) -> Vec<(FlowKey, Volume)> {
        let all = std::mem::take(self);
        let assign = |pending: Pending| {
            let only = all.only_flow.get(&pending.hosts).cloned().flatten();
            (only.unwrap_or(pending.fallback), pending.volume)
        };
        all.pending.into_values().map(assign).collect()
    }
}
