//! Counts the messages of each step of a traffic pattern.

use std::collections::BTreeMap;

use crate::{
    Analysis, Count, Traffic,
    tshark::{Packet, lengths, numbers},
};

/// The type of a step's message. The others are the lab's notices.
const STEP: u8 = 48;

/// The messages and their bytes, by step.
#[derive(Default)]
pub(super) struct Steps(BTreeMap<u8, (u64, u64)>);

impl Steps {
    pub fn add(&mut self, packet: &Packet<'_>) {
        let messages = numbers::<u8>(packet.traffic_kinds).zip(lengths(packet.traffic_lengths));
        let of_steps = messages.filter(|(kind, _)| *kind == STEP);
        for (step, (_, length)) in numbers(packet.traffic_steps).zip(of_steps) {
            let (messages, bytes) = self.0.entry(step).or_default();
            *messages += 1;
            *bytes += length;
        }
    }

    /// The counts are reported as unknown unless all messages `are_visible` in the capture.
    pub fn finish(self, analysis: &mut Analysis, are_visible: bool) {
        for (step, (messages, bytes)) in self.0 {
            let [messages, bytes] = [messages, bytes].map(|it| Count(are_visible.then_some(it)));
            analysis.steps.insert(step, Traffic { messages, bytes });
        }
    }
}
