//! The messages of one link, on one association after another, each with its own TLS session.

use std::{io, mem};

use bytes::{Buf, Bytes, BytesMut};
use profiles::Section;

use crate::{
    Config, MAX_MESSAGE_BYTES, PeerId, SetupError,
    output::Output,
    queue::SendQueue,
    security::tls::session::{Session, TlsConfig},
};

/// The payload protocol identifier of a message: "TLAB".
const MESSAGE_PPID: u32 = 0x544c_4142;
/// That of TLS records: "TLAS".
const TLS_PPID: u32 = 0x544c_4153;
/// SCTP has no empty messages, so one travels as a single byte with this identifier: "TLA0".
const EMPTY_MESSAGE_PPID: u32 = 0x544c_4130;
/// Linux takes no message longer than its buffer. One travels in parts, in order: "TLA+".
pub const PART_PPID: u32 = 0x544c_412b;
/// The last of them: "TLA.".
pub const LAST_PART_PPID: u32 = 0x544c_412e;

/// The most that one write queues. Filling a large buffer would leave SACKs unread until the RTO.
pub const WRITE_BYTES: usize = 256 << 10;
pub const READ_BYTES: usize = 64 << 10;

/// An association of either stack.
pub trait Association {
    /// Queues a prefix of `data`, which is all that is left of a message.
    fn send(&mut self, data: &[u8], info: SendInfo) -> Sent;

    /// `None` if there is nothing to read.
    fn receive(&mut self, buffer: &mut [u8]) -> Option<Received>;
}

#[derive(Clone, Copy)]
pub struct SendInfo {
    pub ppid: u32,
    pub is_ordered: bool,
    /// Whether the start of the message has been queued.
    pub is_continued: bool,
    /// Whether another message follows at once.
    pub has_more: bool,
}

pub struct Sent {
    pub bytes: usize,
    /// Whether the buffer is full, or the association has ended, which `receive` reports.
    pub is_full: bool,
}

pub enum Received {
    /// The handshake is done.
    Up,
    /// So is one with a peer that has restarted.
    Restarted,
    /// The buffer holds a piece of an SCTP message.
    Data {
        length: usize,
        ppid: u32,
        ends_message: bool,
    },
    Ended,
}

/// The `sac_state` of a `struct sctp_assoc_change`, the only notification that is subscribed to.
pub fn association_state(notification: &[u8]) -> Option<u16> {
    let state = notification.get(8..)?.first_chunk()?;
    Some(u16::from_ne_bytes(*state))
}

/// What came of one read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Read {
    Nothing,
    Something,
    /// The channel has left the association, which is to be aborted.
    Closed,
}

/// What lasts as long as one association.
#[derive(Default)]
struct Transfer {
    is_open: bool,
    tls: Option<Box<Session>>,
    /// The rest of the message that the stack is taking, and whether it has taken any.
    sending: Option<(Bytes, bool)>,
    receiving: BytesMut,
    /// The parts so far of a long message. Unordered messages may arrive between them.
    parts: BytesMut,
}

pub struct Channel {
    peer: PeerId,
    pub queue: SendQueue,
    is_ordered: bool,
    tls: Option<TlsConfig>,
    /// Whether `LinkUp` is the last event that was reported.
    is_up: bool,
    transfer: Transfer,
}

impl Channel {
    pub fn new(config: &Config, peer: PeerId) -> Result<Self, SetupError> {
        let credentials = config.credentials.as_ref();
        let tls = credentials.map(|keys| TlsConfig::new(keys, config.id, peer));
        Ok(Self {
            peer,
            queue: SendQueue::new(peer, config.send_queue(Section::Sctp)),
            is_ordered: config.profile.sctp.ordered,
            tls: tls.transpose()?,
            is_up: false,
            transfer: Transfer::default(),
        })
    }

    /// Whether SCTP's handshake is done.
    pub fn is_open(&self) -> bool {
        self.transfer.is_open
    }

    /// Reads once, and reports the events that this completes.
    pub fn read(
        &mut self,
        association: &mut impl Association,
        scratch: &mut [u8],
        out: &mut Output,
    ) -> Read {
        let handled = match association.receive(scratch) {
            None => return Read::Nothing,
            Some(Received::Up) => self.open(out),
            // After a restart in the middle of a message, the rest of it would have no start.
            Some(Received::Restarted) if self.is_between_messages() => self.open(out),
            Some(Received::Restarted | Received::Ended) => {
                self.close("the association ended", out);
                return Read::Closed;
            }
            Some(Received::Data {
                length,
                ppid,
                ends_message,
            }) => self.receive(&scratch[..length], ppid, ends_message, out),
        };
        if let Err(error) = handled {
            out.reject(&error.to_string());
            self.close("input rejected", out);
            return Read::Closed;
        }
        Read::Something
    }

    fn is_between_messages(&self) -> bool {
        self.transfer.sending.is_none() && self.transfer.receiving.is_empty()
    }

    fn open(&mut self, out: &mut Output) -> io::Result<()> {
        let session = self.tls.as_ref().map(Session::new).transpose();
        let session = session.map_err(io::Error::other)?;
        self.close("the peer restarted", out);
        self.transfer.is_open = true;
        self.transfer.tls = session.map(Box::new);
        if self.tls.is_none() {
            self.report_up(out);
        }
        Ok(())
    }

    fn receive(
        &mut self,
        piece: &[u8],
        ppid: u32,
        ends_message: bool,
        out: &mut Output,
    ) -> io::Result<()> {
        let message = match ppid {
            PART_PPID | LAST_PART_PPID => &mut self.transfer.parts,
            _ => &mut self.transfer.receiving,
        };
        if message.len() + piece.len() > MAX_MESSAGE_BYTES {
            return Err(io::Error::other("oversized message"));
        }
        if ppid != EMPTY_MESSAGE_PPID {
            message.extend_from_slice(piece);
        }
        if !ends_message || ppid == PART_PPID {
            return Ok(());
        }
        let message = mem::take(message).freeze();
        self.deliver(message, out)
    }

    fn deliver(&mut self, message: Bytes, out: &mut Output) -> io::Result<()> {
        if self.tls.is_none() {
            out.deliver(self.peer, message);
            return Ok(());
        }
        let Some(session) = &mut self.transfer.tls else {
            return Err(io::Error::other("data before the handshake"));
        };
        let mut messages = Vec::new();
        let received = session.receive(&message, &mut messages);
        if session.is_up() {
            self.report_up(out);
        }
        for message in messages {
            out.deliver(self.peer, message);
        }
        received
    }

    fn report_up(&mut self, out: &mut Output) {
        if !mem::replace(&mut self.is_up, true) {
            out.link_up(self.peer);
        }
    }

    /// Leaves the association. The messages that wait in the queue are kept for the next.
    pub fn close(&mut self, reason: &str, out: &mut Output) {
        self.transfer = Transfer::default();
        if mem::take(&mut self.is_up) {
            out.link_reset(self.peer, reason);
        }
    }

    /// Moves messages into the stack until its buffer is full. True if it stopped short of that, at
    /// the limit for one call.
    pub fn write(&mut self, association: &mut impl Association, out: &mut Output) -> bool {
        let mut budget = WRITE_BYTES;
        let mut is_full = false;
        while self.transfer.is_open && budget > 0 && !is_full {
            let Some((mut message, is_continued)) = self.next_to_send() else {
                break;
            };
            let is_secure = self.tls.is_some();
            let (data, ppid) = match &*message {
                [] => (&[0][..], EMPTY_MESSAGE_PPID),
                data if is_secure => (data, TLS_PPID),
                data => (data, MESSAGE_PPID),
            };
            let info = SendInfo {
                ppid,
                is_ordered: self.is_ordered,
                is_continued,
                has_more: !is_secure && !self.queue.is_empty(),
            };
            let sent = association.send(data, info);
            if sent.bytes < data.len() {
                message.advance(sent.bytes);
                self.transfer.sending = Some((message, is_continued || sent.bytes > 0));
            }
            budget = budget.saturating_sub(sent.bytes);
            is_full = sent.is_full;
        }
        self.queue.notify_writable(out);
        budget == 0 && !is_full
    }

    fn next_to_send(&mut self) -> Option<(Bytes, bool)> {
        if let Some(rest) = self.transfer.sending.take() {
            return Some(rest);
        }
        let message = match &mut self.transfer.tls {
            Some(session) => session.next_records(&mut self.queue),
            None => self.queue.pop(),
        };
        Some((message?, false))
    }

    /// Whether the stack has taken every message.
    pub fn is_flushed(&self) -> bool {
        let has_records = self.transfer.tls.iter().any(|tls| !tls.is_flushed());
        self.queue.is_empty() && self.transfer.sending.is_none() && !(has_records && self.is_up)
    }
}
