//! The messages of one link, on one association after another.

use std::{io, mem};

use super::{
    association::{Association, Piece, Received, WRITE_BYTES},
    settings,
    stream::Stream,
};
use crate::{
    Config, Effective, Lane, PeerId, SetupError,
    output::Output,
    queue::SendQueue,
    security::tls::session::{Session, TlsConfig},
};

/// A stack changes streams only between SCTP messages. So beside other lanes, a normal message goes
/// in parts of this many packets.
const PART_PACKETS: usize = 4;

/// What came of one read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Read {
    Nothing,
    Something,
    /// The channel has left the association, which is to be aborted.
    Closed,
}

pub struct Channel {
    peer: PeerId,
    pub queue: SendQueue,
    /// By stream number.
    lanes: Vec<Lane>,
    is_ordered: bool,
    tls: Option<TlsConfig>,
    /// Whether `LinkUp` is the last event that was reported.
    is_up: bool,
    /// Empty until SCTP's handshake is done.
    streams: Vec<Stream>,
}

impl Channel {
    pub fn new(config: &Config, effective: &Effective, peer: PeerId) -> Result<Self, SetupError> {
        let credentials = config.credentials.as_ref();
        let tls = credentials.map(|keys| TlsConfig::new(keys, config.id, peer));
        Ok(Self {
            peer,
            queue: SendQueue::new(peer, config, effective),
            lanes: settings::streams(config),
            is_ordered: config.profile.sctp.ordered,
            tls: tls.transpose()?,
            is_up: false,
            streams: Vec::new(),
        })
    }

    /// Whether SCTP's handshake is done.
    pub fn is_open(&self) -> bool {
        !self.streams.is_empty()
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
            Some(Received::Up) => self.open(association, out),
            // After a restart in the middle of a message, the rest of it would have no start.
            Some(Received::Restarted) if self.streams.iter().all(Stream::is_between_messages) => {
                self.open(association, out)
            }
            Some(Received::Restarted | Received::Ended) => {
                self.close("the association ended", out);
                return Read::Closed;
            }
            Some(Received::Data(piece)) => self.receive(piece, &scratch[..piece.length], out),
        };
        if let Err(error) = handled {
            out.reject(&error.to_string());
            self.close("input rejected", out);
            return Read::Closed;
        }
        Read::Something
    }

    fn open(&mut self, association: &mut impl Association, out: &mut Output) -> io::Result<()> {
        self.close("the peer restarted", out);
        for (number, lane) in (0..).zip(&self.lanes) {
            let session = self.tls.as_ref().map(Session::new).transpose();
            let session = session.map_err(io::Error::other)?;
            let mut stream = Stream::new(number, *lane, self.is_ordered, session);
            stream.part_bytes = association.max_message_bytes();
            self.streams.push(stream);
        }
        if self.streams.len() > 1 {
            let packet_bytes = association.put_first_stream_last();
            let packet_bytes = packet_bytes.ok_or(io::Error::other("no stream scheduler"))?;
            let normal = &mut self.streams[0];
            normal.part_bytes = normal.part_bytes.min(PART_PACKETS * packet_bytes);
        }
        self.report_if_up(out);
        Ok(())
    }

    fn receive(&mut self, piece: Piece, data: &[u8], out: &mut Output) -> io::Result<()> {
        let Some(stream) = self.streams.get_mut(usize::from(piece.stream)) else {
            return Err(io::Error::other("data on no open stream"));
        };
        let mut messages = Vec::new();
        let received = stream.receive(piece, data, &mut messages);
        self.report_if_up(out);
        for message in messages {
            out.deliver(self.peer, message);
        }
        received
    }

    fn report_if_up(&mut self, out: &mut Output) {
        if self.streams[0].is_up() && !mem::replace(&mut self.is_up, true) {
            out.link_up(self.peer);
        }
    }

    /// Leaves the association. The messages that wait in the queue are kept for the next.
    pub fn close(&mut self, reason: &str, out: &mut Output) {
        self.streams.clear();
        if mem::take(&mut self.is_up) {
            out.link_reset(self.peer, reason);
        }
    }

    /// Moves messages into the stack until its buffer is full. True if it stopped short of that, at
    /// the limit for one call.
    pub fn write(&mut self, association: &mut impl Association, out: &mut Output) -> bool {
        let mut budget = WRITE_BYTES;
        let mut is_full = false;
        while budget > 0 && !is_full {
            let unfinished = self.streams.iter().position(|it| it.is_mid_message);
            let mut write = |stream: &mut Stream| stream.write(association, &mut self.queue);
            let sent = match unfinished {
                Some(index) => write(&mut self.streams[index]),
                None => self.streams.iter_mut().rev().find_map(write),
            };
            let Some(sent) = sent else { break };
            budget = budget.saturating_sub(sent.bytes);
            is_full = sent.is_full;
        }
        self.queue.notify_writable(out);
        budget == 0 && !is_full
    }

    /// Whether the stack has taken every message.
    pub fn is_flushed(&self) -> bool {
        self.queue.is_empty() && self.streams.iter().all(Stream::is_flushed)
    }
}
