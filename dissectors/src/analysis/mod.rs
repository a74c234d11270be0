//! What a capture holds: its flows and, if there is HotStuff in it, its messages.

mod consensus;
mod duplicates;
mod flows;
mod fragments;
mod frame;
mod retransmissions;
mod visibility;

use std::{collections::BTreeMap, fmt, path::Path};

use consensus::Consensus;
use duplicates::{Duplicates, Occurrence};
pub use flows::Flow;
use flows::Flows;
use frame::Frame;
use hdrhistogram::Histogram;
use retransmissions::Retransmissions;
use serde::Serialize;
use visibility::Visibility;

use crate::{
    DissectorError,
    tshark::{self, Packet},
};

/// One capture.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Analysis {
    /// Each once, those that the lab dropped among them.
    pub packets: u64,
    /// Frames that show a packet again, as on a second interface. They are in no other figure.
    pub duplicates: u64,
    /// Their length on the wire.
    pub bytes: u64,
    /// From the first to the last.
    pub duration_s: f64,
    /// Each direction by itself.
    pub flows: Vec<Flow>,
    /// By type. A message counts once on each link, however often it was resent.
    pub messages: BTreeMap<&'static str, Count>,
    /// Their bytes, without framing.
    pub message_bytes: BTreeMap<&'static str, Count>,
    /// By the flows of von Seck's thesis, `F1` to `F4`, and `other`.
    pub consensus_flows: BTreeMap<&'static str, Traffic>,
    /// Frames with a message that is not well formed.
    pub malformed: Count,
    /// From a view's first proposal until its certificate is first seen.
    pub proposal_to_quorum_ms: Option<Spread>,
    /// What a reader must know before trusting the figures.
    pub warnings: Vec<String>,
    /// A stable name for the kind of each warning.
    pub warning_codes: Vec<&'static str>,
}

impl Analysis {
    fn warn(&mut self, code: &'static str, text: String) {
        self.warning_codes.push(code);
        self.warnings.push(text);
    }
}

/// Some messages.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Traffic {
    /// How many.
    pub messages: Count,
    /// Without framing.
    pub bytes: Count,
}

/// A number, or `None` if the capture cannot show it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
pub struct Count(pub Option<u64>);

impl fmt::Display for Count {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Some(number) => number.fmt(out),
            None => out.pad("unknown"),
        }
    }
}

impl PartialEq<u64> for Count {
    fn eq(&self, number: &u64) -> bool {
        self.0 == Some(*number)
    }
}

/// Times in milliseconds, within 1%.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Spread {
    /// How many there were.
    pub count: u64,
    /// The shortest.
    pub min: f64,
    /// The median.
    pub p50: f64,
    /// The 99th percentile.
    pub p99: f64,
    /// The longest.
    pub max: f64,
}

/// Microseconds. It takes no room until it has a value.
#[derive(Default)]
struct Times(Option<Box<Histogram<u32>>>);

impl Times {
    fn record(&mut self, seconds: f64) {
        let empty = || Box::new(Histogram::new(2).expect("two digits are in range"));
        let _ = self
            .0
            .get_or_insert_with(empty)
            .record((seconds * 1e6) as u64);
    }

    fn spread(&self) -> Option<Spread> {
        let micros = self.0.as_ref()?;
        let [min, p50, p99, max] =
            [0.0, 0.5, 0.99, 1.0].map(|at| micros.value_at_quantile(at) as f64 / 1e3);
        Some(Spread {
            count: micros.len(),
            min,
            p50,
            p99,
            max,
        })
    }
}

/// Has tshark dissect a pcap or pcapng file, which may be gzipped, and sums up what it finds.
pub fn analyze(capture: &Path) -> Result<Analysis, DissectorError> {
    of_packets(|take| tshark::read(capture, take))
}

/// The way in for `fuzz/`: analyses `lines` as if tshark had printed them.
#[doc(hidden)]
pub fn analyze_lines(lines: &str) -> Result<Analysis, DissectorError> {
    of_packets(|take| {
        lines.lines().for_each(|line| take(&Packet::of(line)));
        Ok(None)
    })
}

type Complaint = Result<Option<String>, DissectorError>;

fn of_packets(
    read: impl FnOnce(&mut dyn FnMut(&Packet<'_>)) -> Complaint,
) -> Result<Analysis, DissectorError> {
    let mut analysis = Analysis::default();
    let mut duplicates = Duplicates::default();
    let mut retransmissions = Retransmissions::default();
    let mut visibility = Visibility::default();
    let mut flows = Flows::default();
    let mut consensus = Consensus::new();
    let mut frames = 0_u64;
    // In a merged capture, the first frame need not be the earliest.
    let mut earliest = f64::INFINITY;
    let mut latest = f64::NEG_INFINITY;
    let complaint = read(&mut |packet| {
        // tshark also prints a line for a block of pcapng that is no packet.
        if packet.link_type.is_empty() {
            return;
        }
        let frame = Frame::of(packet);
        frames += 1;
        if !packet.time.is_empty() {
            earliest = earliest.min(frame.time);
            latest = latest.max(frame.time);
        }
        // The dissectors show a message once, in whichever frame completes it.
        consensus.take(packet, frame.time);
        flows.take_messages(&frame);
        match duplicates.take(&frame) {
            Occurrence::First => {
                let data = retransmissions.take(&frame);
                if !data.is_duplicate {
                    visibility.take(&frame);
                    flows.take(&frame, &data);
                }
            }
            Occurrence::Repeat => flows.take_repeat(&frame),
            Occurrence::Duplicate => {}
        }
    })?;
    analysis.duration_s = (latest - earliest).max(0.0);
    if let Some(why) = complaint {
        let warning = format!("only the first {frames} packets could be read: {why}");
        analysis.warn("capture-incomplete", warning);
    }
    if duplicates.are_repeats_on_the_wire() {
        flows.count_repeats_as_packets();
    }
    let obstacles = visibility.obstacles(retransmissions.has_hole_in_messages());
    flows.sum_up(&mut analysis, &visibility);
    analysis.duplicates = frames - analysis.packets;
    consensus.sum_up(&mut analysis, obstacles.is_empty());
    for (code, text) in obstacles {
        analysis.warn(code, text);
    }
    Ok(analysis)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_length_that_no_packet_has_counts_as_none() {
        for (length, sum) in [(u32::MAX.into(), 2 * u64::from(u32::MAX)), (u64::MAX, 0)] {
            let line = format!("0\t{length}\tudp{}\n", format!("\t{length}").repeat(80));
            let analysis = analyze_lines(&format!("{line}1{line}")).unwrap();
            assert_eq!((analysis.packets, analysis.bytes), (2, sum));
        }
    }
}
