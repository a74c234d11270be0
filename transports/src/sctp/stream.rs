//! The messages of one lane, on one stream of an association. Under TLS, each stream has its own
//! session, as in RFC 3436.

use std::{io, mem};

use bytes::{Buf, Bytes, BytesMut};

use super::association::{
    Association, EMPTY_MESSAGE_PPID, LAST_PART_PPID, MESSAGE_PPID, PART_PPID, Piece, SendInfo,
    Sent, TLS_PPID,
};
use crate::{Lane, MAX_MESSAGE_BYTES, queue::SendQueue, security::tls::session::Session};

pub struct Stream {
    number: u16,
    lane: Lane,
    is_ordered: bool,
    tls: Option<Box<Session>>,
    /// A longer message travels in parts.
    pub part_bytes: usize,
    /// The rest of the SCTP message that the stack is taking.
    sending: Option<(Bytes, u32)>,
    /// Whether the stack has taken some of that, and so takes nothing else until the rest.
    pub is_mid_message: bool,
    /// The parts of a long message that follow it.
    later_parts: Bytes,
    receiving: BytesMut,
    /// The parts so far of a long message. Unordered messages may arrive between them.
    parts: BytesMut,
}

impl Stream {
    pub fn new(number: u16, lane: Lane, is_ordered: bool, tls: Option<Session>) -> Self {
        Self {
            number,
            lane,
            is_ordered: is_ordered && lane != Lane::Unreliable,
            tls: tls.map(Box::new),
            part_bytes: usize::MAX,
            sending: None,
            is_mid_message: false,
            later_parts: Bytes::new(),
            receiving: BytesMut::new(),
            parts: BytesMut::new(),
        }
    }

    /// Whether TLS's handshake, if any, is done.
    pub fn is_up(&self) -> bool {
        self.tls.as_ref().is_none_or(|tls| tls.is_up())
    }

    pub fn is_between_messages(&self) -> bool {
        self.sending.is_none() && self.receiving.is_empty()
    }

    /// Whether the stack has all that this has taken from the queue.
    pub fn is_flushed(&self) -> bool {
        let has_records = self.tls.iter().any(|tls| tls.is_up() && !tls.is_flushed());
        self.sending.is_none() && self.later_parts.is_empty() && !has_records
    }

    /// Appends the messages that `data` completes.
    pub fn receive(
        &mut self,
        piece: Piece,
        data: &[u8],
        messages: &mut Vec<Bytes>,
    ) -> io::Result<()> {
        let message = match piece.ppid {
            PART_PPID | LAST_PART_PPID => &mut self.parts,
            _ => &mut self.receiving,
        };
        if message.len() + data.len() > MAX_MESSAGE_BYTES {
            return Err(io::Error::other("oversized message"));
        }
        if piece.ppid != EMPTY_MESSAGE_PPID {
            message.extend_from_slice(data);
        }
        if !piece.ends_message || piece.ppid == PART_PPID {
            return Ok(());
        }
        let message = mem::take(message).freeze();
        match &mut self.tls {
            Some(session) => session.receive(&message, messages)?,
            None => messages.push(message),
        }
        Ok(())
    }

    /// Gives the stack the next SCTP message, or the rest of one. `None` if there is none.
    pub fn write(
        &mut self,
        association: &mut impl Association,
        queue: &mut SendQueue,
    ) -> Option<Sent> {
        let (mut data, ppid) = self.sending.take().or_else(|| self.next_to_send(queue))?;
        let info = SendInfo {
            stream: self.number,
            ppid,
            is_ordered: self.is_ordered || matches!(ppid, PART_PPID | LAST_PART_PPID),
            is_reliable: self.lane != Lane::Unreliable,
            has_more: self.tls.is_none() && queue.has(self.lane),
        };
        let sent = association.send(&data, info);
        if sent.bytes < data.len() {
            data.advance(sent.bytes);
            self.sending = Some((data, ppid));
        }
        self.is_mid_message = self.sending.is_some() && (self.is_mid_message || sent.bytes > 0);
        Some(sent)
    }

    fn next_to_send(&mut self, queue: &mut SendQueue) -> Option<(Bytes, u32)> {
        if self.later_parts.is_empty() {
            let (message, ppid) = match &mut self.tls {
                Some(session) => (session.next_records(|| queue.pop(self.lane))?, TLS_PPID),
                None => (queue.pop(self.lane)?, MESSAGE_PPID),
            };
            if message.is_empty() {
                return Some((Bytes::from_static(&[0]), EMPTY_MESSAGE_PPID));
            }
            if message.len() <= self.part_bytes {
                return Some((message, ppid));
            }
            self.later_parts = message;
        }
        Some(if self.later_parts.len() > self.part_bytes {
            (self.later_parts.split_to(self.part_bytes), PART_PPID)
        } else {
            (mem::take(&mut self.later_parts), LAST_PART_PPID)
        })
    }
}
