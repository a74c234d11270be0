//! Messages over one QUIC connection. Every stream is unidirectional, and carries them with a
//! length prefix: all of them, or a single one.

use std::{collections::BTreeMap, time::Instant};

use bytes::Bytes;
use profiles::rto::QuicStreams;
use quinn_proto::{Connection, ConnectionHandle, Dir, Event, StreamEvent, StreamId};

use super::retransmissions::Retransmissions;
use crate::{
    MAX_MESSAGE_BYTES,
    framing::{Deframer, Ended, Framer},
    queue::SendQueue,
};

/// A sender writes one message after another, so it has far less than this half finished.
const MAX_PENDING_BYTES: usize = 2 * MAX_MESSAGE_BYTES;

pub struct Channel {
    pub handle: ConnectionHandle,
    pub connection: Connection,
    pub retransmissions: Retransmissions,
    streams: QuicStreams,
    writing: Option<StreamId>,
    framer: Framer,
    reading: BTreeMap<StreamId, Deframer>,
    /// In all of `reading`.
    pending_bytes: usize,
}

impl Channel {
    pub fn new((handle, connection): (ConnectionHandle, Connection), streams: QuicStreams) -> Self {
        Self {
            handle,
            connection,
            retransmissions: Retransmissions::default(),
            streams,
            writing: None,
            framer: Framer::default(),
            reading: BTreeMap::new(),
            pending_bytes: 0,
        }
    }

    /// Whether each end has accepted the other. A client knows that from HANDSHAKE_DONE alone.
    pub fn is_confirmed(&self) -> bool {
        let connection = &self.connection;
        !connection.is_handshaking()
            && !connection.is_closed()
            && (connection.side().is_server() || connection.stats().frame_rx.handshake_done > 0)
    }

    /// Emits up to `most` packets, and says how many.
    pub fn transmit(&mut self, most: usize, now: Instant, mut emit: impl FnMut(Bytes)) -> usize {
        self.retransmissions.on_progress(&self.connection.stats());
        for sent in 0..most {
            let mut packet = Vec::new();
            if self.connection.poll_transmit(now, 1, &mut packet).is_none() {
                return sent;
            }
            self.retransmissions
                .on_sent(&self.connection.stats(), packet.len() as u64);
            emit(packet.into());
        }
        most
    }

    pub fn write(&mut self, queue: &mut SendQueue) {
        while !self.framer.is_empty() || !queue.is_empty() {
            let Some(stream) = self
                .writing
                .or_else(|| self.connection.streams().open(Dir::Uni))
            else {
                return;
            };
            let is_shared = self.streams == QuicStreams::PerPeer;
            let mut is_new = self.writing.replace(stream).is_none();
            let next = || {
                (is_shared || std::mem::take(&mut is_new))
                    .then(|| queue.pop())
                    .flatten()
            };
            match self
                .connection
                .send_stream(stream)
                .write(self.framer.output(next))
            {
                Ok(count @ 1..) => self.framer.advance(count),
                _ => return,
            }
            if !is_shared {
                self.finish_stream();
            }
        }
    }

    fn finish_stream(&mut self) {
        if let Some(stream) = self.writing.take_if(|_| self.framer.is_empty()) {
            let _ = self.connection.send_stream(stream).finish();
        }
    }

    /// Ends the stream, since only of an ended one does quinn tell that all is acknowledged.
    pub fn drain(&mut self) -> bool {
        self.finish_stream();
        self.connection.streams().send_streams() == 0
    }

    pub fn read(&mut self, mut deliver: impl FnMut(Bytes)) -> Result<(), Ended> {
        while let Some(event) = self.connection.poll() {
            match event {
                Event::Stream(StreamEvent::Opened { dir }) => {
                    while let Some(stream) = self.connection.streams().accept(dir) {
                        self.read_stream(stream, &mut deliver)?;
                    }
                }
                Event::Stream(StreamEvent::Readable { id }) => {
                    self.read_stream(id, &mut deliver)?
                }
                Event::ConnectionLost { .. } => {
                    // quinn reports the end before the data that came ahead of it.
                    let accepted =
                        std::iter::from_fn(|| self.connection.streams().accept(Dir::Uni));
                    let streams: Vec<_> = self.reading.keys().copied().chain(accepted).collect();
                    streams
                        .into_iter()
                        .try_for_each(|id| self.read_stream(id, &mut deliver))?;
                    return Err(Ended::Closed);
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn read_stream(&mut self, id: StreamId, deliver: &mut impl FnMut(Bytes)) -> Result<(), Ended> {
        let mut stream = self.connection.recv_stream(id);
        let Ok(mut chunks) = stream.read(true) else {
            return Ok(());
        };
        let mut deframer = self.reading.remove(&id).unwrap_or_default();
        self.pending_bytes -= deframer.pending();
        let is_open = loop {
            match chunks.next(usize::MAX) {
                Ok(Some(chunk)) => deframer.push(&chunk.bytes),
                end => break matches!(end, Err(quinn_proto::ReadError::Blocked)),
            }
        };
        // Every poll looks for something to transmit, flow-control credit included.
        let _ = chunks.finalize();
        while let Some(message) = deframer.next_message().map_err(|_| Ended::Garbage)? {
            deliver(message);
        }
        self.pending_bytes += deframer.pending();
        if self.pending_bytes > MAX_PENDING_BYTES || (!is_open && deframer.pending() > 0) {
            return Err(Ended::Garbage);
        }
        self.reading.extend(is_open.then_some((id, deframer)));
        Ok(())
    }
}
