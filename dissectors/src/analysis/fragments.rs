//! Gives each IP fragment to the flow of its datagram, which only one of the fragments shows.

use std::collections::HashMap;

use super::{
    flows::{FlowKey, Volume},
    frame::{Frame, hash},
};

/// Beyond these, the datagrams that still lack a fragment are given up, so that memory stays bounded.
const MAX_DATAGRAMS: usize = 50_000;

/// Fragments that wait for the one that shows their flow.
struct Waiting {
    hosts: u64,
    /// A flow of plain IP.
    fallback: FlowKey,
    volume: Volume,
}

/// Datagrams and pairs of hosts are known by their hashes.
#[derive(Default)]
pub(super) struct Fragments {
    waiting: HashMap<u64, Waiting>,
    /// tshark does not reassemble what a snap length has cut, and dissects the first fragment.
    truncated: HashMap<u64, FlowKey>,
    /// The flow that all fragments between two hosts were of, or `None` if there were several.
    only_flow: HashMap<u64, Option<FlowKey>>,
}

impl Fragments {
    /// Takes a frame with its `volume`, and gives all that can now be added to a flow.
    pub fn assign(&mut self, frame: &Frame<'_>, mut volume: Volume) -> Vec<(FlowKey, Volume)> {
        let key = FlowKey::of(frame);
        let Some(fragment) = &frame.fragment else {
            return vec![(key, volume)];
        };
        let mut assigned = Vec::new();
        if self.waiting.len() + self.truncated.len() + self.only_flow.len() > MAX_DATAGRAMS {
            assigned = self.give_up();
        }
        let hosts = hash(fragment.addresses);
        let datagram = hash((hosts, fragment.id));
        if !frame.is_bare_fragment() {
            if let Some(earlier) = self.waiting.remove(&datagram) {
                volume.add(&earlier.volume);
            }
            if frame.is_truncated {
                self.truncated.insert(datagram, key.clone());
            }
            let only = self.only_flow.entry(hosts).or_insert(Some(key.clone()));
            only.take_if(|only| *only != key);
            assigned.push((key, volume));
        } else if let Some(key) = self.truncated.get(&datagram) {
            assigned.push((key.clone(), volume));
        } else {
            let waiting = self.waiting.entry(datagram).or_insert(Waiting {
                hosts,
                fallback: key,
                volume: Volume::default(),
            });
            waiting.volume.add(&volume);
        }
        assigned
    }

    /// The fragments of datagrams that never became whole.
    pub fn give_up(&mut self) -> Vec<(FlowKey, Volume)> {
        let all = std::mem::take(self);
        let assign = |waiting: Waiting| {
            let only = all.only_flow.get(&waiting.hosts).cloned().flatten();
            (only.unwrap_or(waiting.fallback), waiting.volume)
        };
        all.waiting.into_values().map(assign).collect()
    }
}
