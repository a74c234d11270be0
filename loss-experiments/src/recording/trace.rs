//! `trace.csv`: what each node and each link did, in the order of time.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, ErrorKind, Read, Write},
    path::Path,
};

use consensus_shim::wire;
use profiles::{named_enum, network::Node};

use super::{Kind, capture::DroppedFrames, spool};
use crate::{LabError, RunConfig};

const FORMAT: u32 = 1;
const FIRST_LINE: &str = "# transport-lab trace, format ";
const COLUMNS: &str = "time_us,node,event,peer,message,number";
const MAX_LINE: u64 = 1_000;
/// About two years. No time in a trace is longer, so that sums of times do not overflow.
pub(crate) const MAX_MICROS: u64 = 1 << 46;

named_enum! {
    /// What happened. Each says what the event's number is, if it has one.
    pub(crate) enum What("event") {
        /// A message to the peer was queued: its view.
        Sent = "sent",
        /// One from the peer was read: its view.
        Received = "received",
        /// Requests from the peer were read.
        Requests = "requests",
        /// The node has a higher certificate: its view.
        Certified = "certified",
        /// The leader could propose, and waits for its batch to fill.
        Batching = "batching",
        /// The node's last turn was long: its microseconds.
        Busy = "busy",
        /// A fault stops the node: for so many microseconds.
        Paused = "paused",
        Crashed = "crashed",
        /// The client now has requests under way, 1, or none, 0.
        Waiting = "waiting",
        /// A packet entered the link to the peer: the microseconds until it is due there.
        Passed = "passed",
        /// A packet to the peer was dropped: its frame in the capture, or 0.
        Lost = "lost",
        Cut = "cut",
        Overflowed = "overflowed",
    }
}

impl What {
    pub fn cause_of_drop(self) -> Option<&'static str> {
        match self {
            Self::Lost => Some("loss"),
            Self::Cut => Some("outage"),
            Self::Overflowed => Some("full queue"),
            _ => None,
        }
    }
}

/// Nodes are host numbers. An event without a peer has the node itself there.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Event {
    pub node: u16,
    pub peer: u16,
    pub what: What,
    pub message: Option<wire::Kind>,
    pub number: u64,
}

impl Event {
    pub fn of(node: u16, what: What, number: u64) -> Self {
        Self {
            node,
            peer: node,
            what,
            message: None,
            number,
        }
    }

    pub(super) fn encode(self) -> [u8; 14] {
        let mut bytes = [0; 14];
        bytes[..2].copy_from_slice(&self.node.to_be_bytes());
        bytes[2..4].copy_from_slice(&self.peer.to_be_bytes());
        (bytes[4], bytes[5]) = (self.what as u8, self.message.map_or(0, |kind| kind as u8));
        bytes[6..].copy_from_slice(&self.number.to_be_bytes());
        bytes
    }

    fn decode(bytes: &[u8]) -> Option<Self> {
        Some(Self {
            node: u16::from_be_bytes(*bytes.first_chunk()?),
            peer: u16::from_be_bytes(*bytes.get(2..)?.first_chunk()?),
            what: *What::ALL.get(usize::from(*bytes.get(4)?))?,
            message: wire::Kind::of_tag(*bytes.get(5)?),
            number: u64::from_be_bytes(*bytes.last_chunk()?),
        })
    }
}

pub(super) fn write(
    spool: &File,
    out: &mut dyn Write,
    config: &RunConfig,
    zero: u64,
    frames: &DroppedFrames,
) -> io::Result<()> {
    writeln!(out, "{FIRST_LINE}{FORMAT}\n{COLUMNS}")?;
    let names: Vec<_> = config.nodes().iter().map(Node::to_string).collect();
    spool::merge(spool, |nanos, record| {
        let Some(Event {
            node,
            peer,
            what,
            message,
            number,
        }) = Event::decode(&record)
        else {
            return Ok(false);
        };
        let number = what
            .cause_of_drop()
            .and_then(|_| frames.get(&(nanos, node, peer)))
            .unwrap_or(&number);
        let (micros, message) = (
            (nanos as i64 - zero as i64) / 1_000,
            message.map_or("", wire::Kind::name),
        );
        let name = |host: u16| names.get(usize::from(host)).map_or("", String::as_str);
        let peer = if peer == node { "" } else { name(peer) };
        writeln!(
            out,
            "{micros},{},{what},{peer},{message},{number}",
            name(node)
        )
        .map(|()| true)
    })
}

/// The rows of a trace.
pub(crate) struct Trace {
    /// Each with its microseconds from the end of warm-up, in that order.
    pub events: Vec<(i64, Event)>,
    /// The first line that cannot be read. None after it is among `events`.
    pub damaged_line: Option<usize>,
}

/// Reads the trace of the run in `folder`, in whatever order its lines have been sorted.
pub(crate) fn read(folder: &Path, config: &RunConfig) -> Result<Trace, LabError> {
    let path = folder.join(Kind::Trace.to_string());
    let refuse = |why: String| LabError::BadInput(format!("{}: {why}", path.display()));
    let file = File::open(&path).map_err(|error| match error.kind() {
        ErrorKind::NotFound => LabError::BadInput(format!(
            "{} has no trace; run it again with --trace, and with --capture too for frame numbers",
            folder.display()
        )),
        _ => refuse(error.to_string()),
    })?;
    let names: Vec<_> = What::ALL
        .iter()
        .map(|what| (what.to_string(), *what))
        .collect();
    let mut input = BufReader::with_capacity(1 << 18, file);
    let mut line = Vec::new();
    let mut has_heading = false;
    let mut trace = Trace {
        events: Vec::new(),
        damaged_line: None,
    };
    for number in 1.. {
        line.clear();
        let read = (&mut input).take(MAX_LINE).read_until(b'\n', &mut line);
        if read.map_err(|error| refuse(error.to_string()))? == 0 {
            break;
        }
        let text = String::from_utf8_lossy(&line);
        let row = text.trim_start_matches('\u{feff}').trim_end();
        if let Some(format) = row.trim_end_matches(',').strip_prefix(FIRST_LINE) {
            if format.parse() != Ok(FORMAT) {
                return Err(refuse(format!(
                    "format {format}: this version reads {FORMAT}"
                )));
            }
            has_heading = true;
        } else if row != COLUMNS && !row.is_empty() {
            // A last line without its end may lack digits.
            let Some(event) = parse(row, config, &names).filter(|_| text.ends_with('\n')) else {
                trace.damaged_line = Some(number);
                break;
            };
            trace.events.push(event);
        }
    }
    if !has_heading && trace.events.is_empty() {
        return Err(refuse("this is no trace".to_owned()));
    }
    // Without delay, a message is read in the microsecond in which it was sent.
    let order = |(micros, event): &(i64, Event)| (*micros, event.what != What::Sent);
    trace.events.sort_by_key(order);
    Ok(trace)
}

fn parse(line: &str, config: &RunConfig, events: &[(String, What)]) -> Option<(i64, Event)> {
    let mut cells = line.split(',');
    let [micros, node, what, peer, message, number] =
        std::array::from_fn(|_| cells.next().unwrap_or("?"));
    let host = |name: &str| match name.parse().ok()? {
        Node::Replica(number) => (number < config.replicas).then_some(number),
        Node::Client(number) => (number < config.clients).then(|| config.replicas + number),
    };
    let what = events.iter().find(|(name, _)| name == what)?.1;
    let is_a_time = matches!(what, What::Busy | What::Paused | What::Passed);
    let number: u64 = number.parse().ok()?;
    let event = Event {
        node: host(node)?,
        peer: host(if peer.is_empty() { node } else { peer })?,
        what,
        message: wire::Kind::ALL
            .iter()
            .copied()
            .find(|kind| kind.name() == message),
        number: number.min(if is_a_time { MAX_MICROS } else { u64::MAX - 1 }),
    };
    Some((
        micros
            .parse()
            .ok()
            .filter(|micros: &i64| micros.unsigned_abs() < MAX_MICROS)?,
        event,
    ))
}
