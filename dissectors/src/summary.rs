//! The result of analysing a capture.

use std::{collections::BTreeMap, fmt};

use hdrhistogram::Histogram;
use serde::Serialize;

/// The flows and consensus messages of one capture.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Analysis {
    /// Distinct packets, including those that the lab dropped.
    pub packets: u64,
    /// Frames that show a packet again, as on a second interface. They are in no other figure.
    pub duplicates: u64,
    /// The packets' length on the wire.
    pub bytes: u64,
    /// The time from the first packet to the last.
    pub duration_s: f64,
    /// One flow for each direction.
    pub flows: Vec<Flow>,
    /// Messages by type. A message counts once on each link, however often it was retransmitted.
    pub messages: BTreeMap<&'static str, Count>,
    /// The bytes of those messages, without framing.
    pub message_bytes: BTreeMap<&'static str, Count>,
    /// Messages by the flows of von Seck's thesis, `F1` to `F4`, and `other`.
    pub consensus_flows: BTreeMap<&'static str, Traffic>,
    /// The messages of a traffic pattern, by the index of their step. Each piece, fragment and
    /// forwarded copy is one.
    pub steps: BTreeMap<u8, Traffic>,
    /// Frames with a malformed message.
    pub malformed: Count,
    /// The time from a view's first proposal until its quorum certificate is first seen.
    pub proposal_to_quorum_ms: Option<Spread>,
    /// What a reader must know before trusting the figures.
    pub warnings: Vec<String>,
    /// A stable code for each warning.
    pub warning_codes: Vec<&'static str>,
}

impl Analysis {
    pub(crate) fn warn(&mut self, code: &'static str, text: impl Into<String>) {
        self.warning_codes.push(code);
        self.warnings.push(text.into());
    }
}

/// The packets of one protocol from one endpoint to another.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Flow {
    /// `tcp`, `sctp`, `quic`, `rudp`, `udp`, or else tshark's name for the protocol.
    pub protocol: String,
    /// The sender: a node of the lab, or an address with its port.
    pub from: String,
    /// The receiver, in the same form.
    pub to: String,
    /// The number of packets.
    pub packets: u64,
    /// Their length on the wire.
    pub bytes: u64,
    /// Packets that the lab dropped. Only its own captures mark them.
    pub dropped: Count,
    /// Packets with retransmitted data. For QUIC and DTLS, this needs the TLS secrets.
    pub retransmissions: Count,
    /// RUDP's repair packets. Not known for other protocols, nor where retransmissions are not.
    pub repairs: Count,
    /// The time from the previous transmission of the data to each retransmission.
    pub retransmission_gap_ms: Option<Spread>,
    /// The bytes of HotStuff's messages, or else of the transport's data, divided by the bytes that
    /// an Ethernet would carry. `None` if the capture does not show the payload.
    pub payload_efficiency: Option<f64>,
}

/// The messages of one consensus flow, or of one step.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
pub struct Traffic {
    /// The number of messages.
    pub messages: Count,
    /// Their bytes, without framing.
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

/// A distribution of durations in milliseconds, accurate to 1%.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct Spread {
    /// The number of samples.
    pub count: u64,
    /// The minimum.
    pub min: f64,
    /// The median.
    pub p50: f64,
    /// The 99th percentile.
    pub p99: f64,
    /// The maximum.
    pub max: f64,
}

/// In microseconds. It is allocated with the first sample, since most flows never have one.
#[derive(Default)]
pub(crate) struct Durations(Option<Box<Histogram<u32>>>);

impl Durations {
    pub fn record(&mut self, seconds: f64) {
        let empty = || Box::new(Histogram::new(2).expect("two digits are in range"));
        let histogram = self.0.get_or_insert_with(empty);
        let _ = histogram.record((seconds * 1e6) as u64);
    }

    pub fn spread(&self) -> Option<Spread> {
        let micros = self.0.as_ref()?;
        let millis_at = |quantile| micros.value_at_quantile(quantile) as f64 / 1e3;
        Some(Spread {
            count: micros.len(),
            min: millis_at(0.0),
            p50: millis_at(0.5),
            p99: millis_at(0.99),
            max: millis_at(1.0),
        })
    }
}
