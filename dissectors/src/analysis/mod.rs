//! What a capture holds: its flows and, if there is HotStuff in it, its messages.

mod consensus;
mod flows;

use std::{collections::BTreeMap, path::Path};

use consensus::Consensus;
pub use flows::Flow;
use flows::Flows;
use hdrhistogram::Histogram;
use serde::Serialize;

use crate::{
    DissectorError,
    tshark::{self, Packet},
};

/// One capture.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Analysis {
    /// Frames, those that the lab dropped among them.
    pub packets: u64,
    /// Their length on the wire.
    pub bytes: u64,
    /// From the first to the last.
    pub duration_s: f64,
    /// Each direction by itself.
    pub flows: Vec<Flow>,
    /// By type. A message counts once on each link, however often it was resent.
    pub messages: BTreeMap<&'static str, u64>,
    /// Their bytes, without framing.
    pub message_bytes: BTreeMap<&'static str, u64>,
    /// By the flows of von Seck's thesis, `F1` to `F4`, and `other`.
    pub consensus_flows: BTreeMap<&'static str, Traffic>,
    /// Frames with a message that is not well formed.
    pub malformed: u64,
    /// From a view's first proposal until its certificate is first seen.
    pub proposal_to_quorum_ms: Option<Spread>,
    /// What a reader must know before trusting the figures.
    pub warnings: Vec<String>,
}

/// Some messages.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Traffic {
    /// How many.
    pub messages: u64,
    /// Without framing.
    pub bytes: u64,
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
    let (mut analysis, mut flows, mut consensus) =
        (Analysis::default(), Flows::default(), Consensus::new());
    let complaint = read(&mut |packet| {
        let (time, bytes) = (
            packet.time.parse().unwrap_or(0.0),
            tshark::lengths(packet.bytes).next().unwrap_or(0),
        );
        analysis.packets += 1;
        analysis.bytes += bytes;
        analysis.duration_s = analysis.duration_s.max(time);
        analysis.malformed += u64::from(!packet.malformed.is_empty());
        flows.take(packet, bytes);
        consensus.take(packet, time);
    })?;
    let packets = analysis.packets;
    analysis.warnings.extend(
        complaint.map(|why| format!("only the first {packets} packets could be read: {why}")),
    );
    flows.sum_up(&mut analysis);
    consensus.sum_up(&mut analysis);
    Ok(analysis)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_length_that_no_packet_has_counts_as_none() {
        for (length, sum) in [(u32::MAX.into(), 2 * u64::from(u32::MAX)), (u64::MAX, 0)] {
            let line = format!("0\t{length}\tudp{}\n", format!("\t{length}").repeat(40));
            let analysis = analyze_lines(&line.repeat(2)).unwrap();
            assert_eq!((analysis.packets, analysis.bytes), (2, sum));
        }
    }
}
