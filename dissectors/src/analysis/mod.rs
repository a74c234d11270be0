//! Sums up a capture: its flows and, if it has HotStuff traffic, its messages.

mod consensus;
mod duplicates;
mod flows;
mod fragments;
mod frame;
mod retransmissions;
mod steps;
mod visibility;

use std::path::Path;

use consensus::Messages;
use duplicates::{Duplicates, Occurrence};
use flows::Flows;
use frame::Frame;
use retransmissions::Retransmissions;
use steps::Steps;
use tracing::debug;
use visibility::Visibility;

use crate::{
    Analysis, DissectorError,
    tshark::{self, Packet},
};

/// Runs tshark on a pcap or pcapng file, which may be gzipped, and sums up its output.
pub fn analyze(capture: &Path) -> Result<Analysis, DissectorError> {
    let mut analyzer = Analyzer::default();
    let read_error = tshark::read(capture, |packet| analyzer.add(packet))?;
    Ok(analyzer.finish(read_error))
}

/// The entry point for `fuzz/`: analyses `lines` as if tshark had printed them.
#[doc(hidden)]
pub fn analyze_lines(lines: &str) -> Analysis {
    let mut analyzer = Analyzer::default();
    for line in lines.lines() {
        analyzer.add(&Packet::parse(line));
    }
    analyzer.finish(None)
}

#[derive(Default)]
struct Analyzer {
    frames: u64,
    /// The earliest and latest times. In a merged capture, the frames need not be in order.
    time_span: Option<(f64, f64)>,
    duplicates: Duplicates,
    retransmissions: Retransmissions,
    visibility: Visibility,
    flows: Flows,
    messages: Messages,
    steps: Steps,
}

impl Analyzer {
    fn add(&mut self, packet: &Packet<'_>) {
        // tshark also prints a line for a pcapng block that is not a packet.
        if packet.link_type.is_empty() {
            return;
        }
        let frame = Frame::new(packet);
        self.frames += 1;
        if !packet.time.is_empty() {
            let (earliest, latest) = self.time_span.unwrap_or((frame.time, frame.time));
            self.time_span = Some((earliest.min(frame.time), latest.max(frame.time)));
        }
        // The dissectors show a message once, in whichever frame completes it.
        self.messages.add(packet, frame.time);
        self.steps.add(packet);
        self.flows.add_messages(&frame);
        match self.duplicates.classify(&frame) {
            Occurrence::First => {
                let data = self.retransmissions.classify(&frame);
                if !data.is_duplicate {
                    self.visibility.add(&frame);
                    self.flows.add(&frame, &data);
                }
            }
            Occurrence::Repeat => self.flows.add_repeat(&frame),
            Occurrence::Duplicate => {}
        }
    }

    fn finish(mut self, read_error: Option<String>) -> Analysis {
        let mut analysis = Analysis::default();
        if let Some((earliest, latest)) = self.time_span {
            analysis.duration_s = (latest - earliest).max(0.0);
        }
        let frames = self.frames;
        if let Some(error) = read_error {
            let warning = format!("only the first {frames} packets could be read: {error}");
            analysis.warn("capture-incomplete", warning);
        }
        if self.duplicates.are_repeats_on_the_wire() {
            debug!(
                frames,
                "repeats are rare, so any count as the network's duplicates"
            );
            self.flows.count_repeats_as_packets();
        }
        self.flows.finish(&mut analysis, &self.visibility);
        analysis.duplicates = frames - analysis.packets;
        let has_hole = self.retransmissions.has_hole_in_messages();
        let obstacles = self.visibility.obstacles(has_hole);
        self.messages.finish(&mut analysis, obstacles.is_empty());
        self.steps.finish(&mut analysis, obstacles.is_empty());
        for (code, text) in obstacles {
            analysis.warn(code, text);
        }
        analysis
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_length_beyond_32_bits_counts_as_zero() {
        for (length, sum) in [(u32::MAX.into(), 2 * u64::from(u32::MAX)), (u64::MAX, 0)] {
            let line = format!("0\t{length}\tudp{}\n", format!("\t{length}").repeat(80));
            let analysis = analyze_lines(&format!("{line}1{line}"));
            assert_eq!((analysis.packets, analysis.bytes), (2, sum));
        }
    }
}
