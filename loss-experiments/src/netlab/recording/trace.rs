//! `trace.csv`: what each node and each link did, in time order.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{self, ErrorKind, Read, Write},
    os::unix::fs::FileExt,
    path::Path,
};

use bytes::{Buf, BufMut, Bytes};
use csv::{ByteRecord, ReaderBuilder, Terminator, WriterBuilder};
use profiles::{named_enum, network::Node};
use transports::monitor::{Limit, Recovery};

use super::{
    kind::Kind,
    late_drops::{self, LateDrops},
    spool,
};
use crate::LabError;

const FORMAT: u32 = 1;
/// The first cell of the first row. The second has the format.
const TITLE: &str = "# transport-lab trace";
const COLUMNS: [&str; 6] = ["time_us", "node", "event", "peer", "message", "number"];
/// The most that is read in search of a row's end.
const MAX_ROW_BYTES: u64 = 1 << 16;
/// About two years. No time in a trace is longer, so that sums of times do not overflow.
pub(crate) const MAX_MICROS: u64 = 1 << 46;

/// The frame number in the capture of each dropped packet, by its time, sender and receiver.
pub(super) type DroppedFrames = BTreeMap<(u64, u16, u16), u64>;

named_enum! {
    /// What happened, and what [`Event::number`] then means.
    pub(crate) enum EventKind("event") {
        /// A message to the peer was queued. The workload gives the number, such as a view.
        Sent = "sent",
        /// A message from the peer was read. The number is the one that it was sent with.
        Received = "received",
        /// Requests from the peer were read.
        Requests = "requests",
        /// The node has a higher QC. The number is its view.
        Certified = "certified",
        /// The leader could propose, and waits for its batch to fill.
        Batching = "batching",
        /// The node's last poll was slow. The number is its duration in microseconds.
        Busy = "busy",
        /// A fault pauses the node. The number is the duration in microseconds.
        Paused = "paused",
        /// A fault crashes the node.
        Crashed = "crashed",
        /// The number is 1 if the client now has requests in flight, and 0 if it has none.
        Waiting = "waiting",
        /// A packet entered the link to the peer. The number is its delay in microseconds, without
        /// any wait for the peer's downlink.
        Passed = "passed",
        /// A packet to the peer was lost at random. The number is its frame in the capture, or 0.
        Lost = "lost",
        /// Like `Lost`, for a packet that an outage dropped.
        Cut = "cut",
        /// Like `Lost`, for a packet that a full queue dropped.
        Overflowed = "overflowed",
        /// The node starts again after a crash.
        Restarted = "restarted",
        /// The node has its part of a round of traffic. The number is the round.
        Done = "done",
        /// A request has completed, or the round that the node was just done with. The number is
        /// its latency in microseconds.
        Completed = "completed",
        /// A packet from the peer has reached the node's limited downlink. The number is the
        /// microseconds until it has passed that.
        Downlink = "downlink",
        /// From now on, the congestion window holds data for the peer back.
        CwndLimited = "cwnd-limited",
        /// Likewise, the peer's window or the node's buffer.
        FlowLimited = "flow-limited",
        /// Likewise, the pacer.
        Paced = "paced",
        /// Nothing does any more.
        Unblocked = "unblocked",
        /// Data for the peer is sent again after a timeout. The number is its age in microseconds.
        Rto = "rto",
        /// Likewise, after a probe.
        Pto = "pto",
        /// Likewise, after the acknowledgement of a later packet.
        FastRetransmit = "fast-retransmit",
        /// A repair packet or a copy has completed a message from the peer.
        Fec = "fec",
        /// The number is the congestion window towards the peer, in bytes.
        Cwnd = "cwnd",
        /// The number is the smoothed RTT, in microseconds.
        Rtt = "rtt",
        /// The number is the bytes in flight.
        InFlight = "in-flight",
    }
}

impl EventKind {
    pub fn of_limit(limit: Option<Limit>) -> Self {
        match limit {
            Some(Limit::CongestionWindow) => Self::CwndLimited,
            Some(Limit::FlowWindow) => Self::FlowLimited,
            Some(Limit::Pacing) => Self::Paced,
            None => Self::Unblocked,
        }
    }

    pub fn of_recovery(how: Recovery) -> Self {
        match how {
            Recovery::Rto => Self::Rto,
            Recovery::Pto => Self::Pto,
            Recovery::FastRetransmit => Self::FastRetransmit,
            Recovery::Fec => Self::Fec,
        }
    }

    pub fn limit(self) -> Option<Limit> {
        let mut all = Limit::ALL.iter().copied();
        all.find(|limit| Self::of_limit(Some(*limit)) == self)
    }

    pub fn recovery(self) -> Option<Recovery> {
        let mut all = Recovery::ALL.iter().copied();
        all.find(|how| Self::of_recovery(*how) == self)
    }

    pub fn drop_cause(self) -> Option<&'static str> {
        match self {
            Self::Lost => Some("loss"),
            Self::Cut => Some("outage"),
            Self::Overflowed => Some("full queue"),
            _ => None,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Event {
    /// A host number.
    pub node: u16,
    /// Equals `node` if the event has no peer.
    pub peer: u16,
    pub kind: EventKind,
    /// The workload's tag for the type of the message, which is never 0.
    pub message: Option<u8>,
    pub number: u64,
}

impl Event {
    /// An event that has neither a peer nor a message.
    pub fn local(node: u16, kind: EventKind, number: u64) -> Self {
        Self {
            node,
            peer: node,
            kind,
            message: None,
            number,
        }
    }

    pub(super) fn encode(self) -> [u8; 14] {
        let mut record = [0; 14];
        let mut out = &mut record[..];
        out.put_u16(self.node);
        out.put_u16(self.peer);
        out.put_u8(self.kind as u8);
        out.put_u8(self.message.unwrap_or(0));
        out.put_u64(self.number);
        record
    }

    fn decode(mut record: Bytes) -> Option<Self> {
        Some(Self {
            node: record.try_get_u16().ok()?,
            peer: record.try_get_u16().ok()?,
            kind: *EventKind::ALL.get(usize::from(record.try_get_u8().ok()?))?,
            message: record.try_get_u8().ok().filter(|tag| *tag != 0),
            number: record.try_get_u64().ok()?,
        })
    }
}

/// The names that a trace has in place of an event's numbers.
pub(crate) struct Names {
    /// By host number.
    pub nodes: Vec<Node>,
    /// The tag and the name of each type of message that the workload sends.
    pub messages: Vec<(u8, String)>,
}

/// Writes the events in `spool`, with times that count from `zero` nanoseconds after the Unix epoch.
pub(super) fn write(
    spool: &File,
    out: &mut dyn Write,
    names: &Names,
    zero: u64,
    late_drops: &LateDrops,
    frames: &DroppedFrames,
) -> io::Result<()> {
    let mut csv = WriterBuilder::new().flexible(true).from_writer(out);
    csv.write_record([TITLE, &format!(" format {FORMAT}")])?;
    csv.write_record(COLUMNS)?;
    let nodes: Vec<_> = names.nodes.iter().map(Node::to_string).collect();
    let name = |host: u16| nodes.get(usize::from(host));
    let messages: BTreeMap<_, _> = names.messages.iter().cloned().collect();
    spool::merge(spool, |nanos, record| {
        if late_drops::is_record(&record) {
            return Ok(true);
        }
        let Some(mut event) = Event::decode(record) else {
            return Ok(false);
        };
        let Event { node, peer, .. } = event;
        if event.kind == EventKind::Passed && late_drops.has(nanos, node, peer) {
            event.kind = EventKind::Overflowed;
        }
        let micros = (nanos as i64 - zero as i64) / 1_000;
        let number = match event.kind.drop_cause() {
            Some(_) => frames.get(&(nanos, node, peer)).copied().unwrap_or(0),
            None => event.number,
        };
        let peer = if peer == node { None } else { name(peer) };
        let message = event.message.and_then(|tag| messages.get(&tag));
        csv.serialize((micros, name(node), event.kind, peer, message, number))?;
        Ok(true)
    })?;
    csv.flush()
}

#[derive(Default)]
pub(crate) struct Trace {
    /// Sorted by time, which is in microseconds from the end of warm-up.
    pub events: Vec<(i64, Event)>,
    /// The first line that cannot be read. No later line is among `events`.
    pub damaged_line: Option<u64>,
}

/// Reads the trace of the run in `folder`, in whatever order its lines have been sorted.
pub(crate) fn read(folder: &Path, names: &Names) -> Result<Trace, LabError> {
    let path = folder.join(Kind::Trace.as_str());
    let trace = File::open(&path).and_then(|file| read_rows(file, names));
    trace.map_err(|error| match error.kind() {
        ErrorKind::NotFound => LabError::BadInput(format!(
            "{} has no trace; run it again with --trace, and with --capture too for frame numbers",
            folder.display()
        )),
        _ => LabError::BadInput(format!("{}: {error}", path.display())),
    })
}

fn read_rows(file: File, names: &Names) -> io::Result<Trace> {
    let length = file.metadata()?.len();
    let mut last_byte = [0];
    file.read_at(&mut last_byte, length.saturating_sub(1))?;
    let mut csv = ReaderBuilder::new()
        .has_headers(false)
        .flexible(true)
        .quoting(false)
        .terminator(Terminator::Any(b'\n'))
        .from_reader(file.take(MAX_ROW_BYTES));
    let hosts = names.nodes.iter().copied().zip(0..=u16::MAX).collect();
    let mut trace = Trace::default();
    let mut has_title = false;
    let mut row = ByteRecord::new();
    while csv.read_byte_record(&mut row)? {
        // A row without its line end may lack digits.
        let is_cut =
            csv.get_ref().limit() == 0 || (csv.position().byte() == length && last_byte != [b'\n']);
        csv.get_mut().set_limit(MAX_ROW_BYTES);
        if let Some(format) = format_in_title(&row) {
            if format.parse() != Ok(FORMAT) {
                let message = format!("format {format}: this version reads {FORMAT}");
                return Err(io::Error::other(message));
            }
            has_title = true;
        } else if &row[0] != COLUMNS[0].as_bytes() && !row.as_slice().trim_ascii().is_empty() {
            match parse(&row, &hosts, names) {
                Some(event) if !is_cut => trace.events.push(event),
                _ => {
                    trace.damaged_line = Some(csv.position().line() - u64::from(!is_cut));
                    break;
                }
            }
        }
    }
    if !has_title && trace.events.is_empty() {
        return Err(io::Error::other("this is no trace"));
    }
    // Without delay, a message is read in the microsecond in which it was sent.
    let order = |(micros, event): &(i64, Event)| (*micros, event.kind != EventKind::Sent);
    trace.events.sort_by_key(order);
    Ok(trace)
}

fn format_in_title(row: &ByteRecord) -> Option<&str> {
    if !row[0].ends_with(TITLE.as_bytes()) {
        return None;
    }
    let cell = std::str::from_utf8(row.get(1)?).ok()?;
    cell.trim().strip_prefix("format ")
}

fn parse(row: &ByteRecord, hosts: &BTreeMap<Node, u16>, names: &Names) -> Option<(i64, Event)> {
    let (micros, node, kind, peer, message, number): (i64, &str, &str, &str, &str, &str) =
        row.deserialize(None).ok()?;
    if micros.unsigned_abs() >= MAX_MICROS {
        return None;
    }
    let host = |name: &str| hosts.get(&name.parse().ok()?).copied();
    let kind = *EventKind::ALL.iter().find(|known| known.as_str() == kind)?;
    let message = names.messages.iter().find(|(_, name)| *name == message);
    let max = match kind {
        EventKind::Sent | EventKind::Received | EventKind::Certified | EventKind::Done => {
            u64::MAX - 1
        }
        _ => MAX_MICROS,
    };
    let event = Event {
        node: host(node)?,
        peer: host(if peer.is_empty() { node } else { peer })?,
        kind,
        message: message.map(|(tag, _)| *tag),
        number: max.min(number.trim_end().parse().ok()?),
    };
    Some((micros, event))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many events `text` has, and its first damaged line.
    fn read_text(text: &str) -> (usize, Option<u64>) {
        let mut file = tempfile::NamedTempFile::new().unwrap();
        file.write_all(text.as_bytes()).unwrap();
        let names = Names {
            nodes: vec![Node::Replica(0), Node::Client(0)],
            messages: vec![(7, "ping".to_owned())],
        };
        let trace = read_rows(file.reopen().unwrap(), &names).unwrap();
        (trace.events.len(), trace.damaged_line)
    }

    #[test]
    fn damage_is_reported_with_its_line_whatever_the_line_ends() {
        let head = "\u{feff}# transport-lab trace, format 1,,,,\n\
                    time_us,node,event,peer,message,number\n\n-5,r0,sent,c0,ping,12\n";
        let endless = "\0".repeat(200_000);
        for (tail, expected) in [
            ("", (1, None)),
            ("7,c0,crashed,,,0,a note\n", (2, None)),
            ("7,c0,busy,,,1", (1, Some(5))),
            ("\n7,r1,busy,,,1\n8,r0,busy,,,1\n", (1, Some(6))),
            (&endless, (1, Some(5))),
        ] {
            for line_end in ["\n", "\r\n"] {
                let text = format!("{head}{tail}").replace('\n', line_end);
                assert_eq!(read_text(&text), expected, "{tail:.30} with {line_end:?}");
            }
        }
    }
}
