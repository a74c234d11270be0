//! The messages of traffic, as `docs/wire-format.md` lays them out.

use std::time::Duration;

use bytes::{Buf, BufMut, Bytes};

const VERSION: u8 = 1;
/// The types follow those of consensus, so that a dissector can tell them apart.
const STEP: u8 = 48;
const BEGIN: u8 = 49;
const DONE: u8 = 50;

/// No message is shorter.
pub(crate) const HEADER_BYTES: usize = 33;

/// What a step's message begins with. Zeros follow.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Header {
    /// When its origin was to send it.
    pub sent: Duration,
    pub round: u64,
    pub step: u8,
    /// The node whose message it is, whoever passes it on.
    pub origin: u16,
    /// Of the whole message, of which this may be a piece or a fragment.
    pub size: u32,
    /// The earliest start of the round that its origin knew of.
    pub round_start: Duration,
}

fn put_time(out: &mut impl BufMut, time: Duration) {
    out.put_u64(time.as_nanos() as u64);
}

fn get_time(bytes: &mut &[u8]) -> Option<Duration> {
    bytes.try_get_u64().ok().map(Duration::from_nanos)
}

impl Header {
    pub fn encode(&self, length: usize) -> Bytes {
        // The system gives zeros without touching their pages.
        let mut message = vec![0; length.max(HEADER_BYTES)];
        let mut out = &mut message[..];
        out.put_slice(&[VERSION, STEP]);
        out.put_u64(self.round);
        out.put_u8(self.step);
        out.put_u16(self.origin);
        out.put_u32(self.size);
        put_time(&mut out, self.round_start);
        put_time(&mut out, self.sent);
        message.into()
    }

    pub fn decode(message: &[u8]) -> Option<Self> {
        let mut bytes = message.strip_prefix(&[VERSION, STEP])?;
        Some(Self {
            // The dissectors rely on a first byte of 0, and sums of rounds cannot overflow.
            round: bytes.try_get_u64().ok().filter(|round| round >> 56 == 0)?,
            step: bytes.try_get_u8().ok()?,
            origin: bytes.try_get_u16().ok()?,
            size: bytes.try_get_u32().ok()?,
            round_start: get_time(&mut bytes)?,
            sent: get_time(&mut bytes)?,
        })
    }
}

/// Between a node and the observer that times the rounds, off the network under test.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Notice {
    /// To the nodes: the round before this one is done.
    Begin(u64),
    /// From a node: it has all that the round's end asks of it.
    Done {
        round: u64,
        round_start: Duration,
        at: Duration,
    },
}

impl Notice {
    pub fn encode(self) -> Bytes {
        let mut out = vec![VERSION];
        match self {
            Self::Begin(round) => {
                out.put_u8(BEGIN);
                out.put_u64(round);
            }
            Self::Done {
                round,
                round_start,
                at,
            } => {
                out.put_u8(DONE);
                out.put_u64(round);
                put_time(&mut out, round_start);
                put_time(&mut out, at);
            }
        }
        out.into()
    }

    pub fn decode(message: &[u8]) -> Option<Self> {
        let (&[version, kind], mut bytes) = message.split_first_chunk()?;
        let round = bytes.try_get_u64().ok()?;
        match (version, kind) {
            (VERSION, BEGIN) => Some(Self::Begin(round)),
            (VERSION, DONE) => Some(Self::Done {
                round,
                round_start: get_time(&mut bytes)?,
                at: get_time(&mut bytes)?,
            }),
            _ => None,
        }
    }
}
