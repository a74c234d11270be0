//! Messages over one QUIC connection. Every stream is unidirectional, and carries them with a
//! length prefix: all of them, or a single one, which avoids head-of-line blocking.

use std::{collections::BTreeMap, time::Instant};

use bytes::Bytes;
use profiles::rto::QuicStreams;
use quinn_proto::{
    Connection, ConnectionEvent, ConnectionHandle, ConnectionStats, Dir, Event, StreamEvent,
    StreamId,
};

use super::retransmissions::Retransmissions;
use crate::{
    MAX_MESSAGE_BYTES,
    framing::{Deframer, Framer, StreamEnd},
    output::Output,
    queue::SendQueue,
};

/// A sender writes one message after another, so it has far less than this partly sent.
const MAX_PENDING_BYTES: usize = 2 * MAX_MESSAGE_BYTES;
/// The most packets in one transmit, so that ACKs are read between bursts.
const BURST: usize = 64;

pub struct Channel {
    pub handle: ConnectionHandle,
    pub connection: Connection,
    retransmissions: Retransmissions,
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

    /// Whether each end has accepted the other. A client knows that only from HANDSHAKE_DONE.
    pub fn is_confirmed(&self) -> bool {
        let connection = &self.connection;
        !connection.is_handshaking()
            && !connection.is_closed()
            && (connection.side().is_server() || connection.stats().frame_rx.handshake_done > 0)
    }

    /// Emits up to [`BURST`] packets, and returns when it next has something to do.
    pub fn transmit(
        &mut self,
        now: Instant,
        out: &mut Output,
        mut emit: impl FnMut(Bytes),
    ) -> Option<Instant> {
        self.retransmissions.on_stats(&self.connection.stats());
        for _ in 0..BURST {
            let mut packet = Vec::new();
            if self.connection.poll_transmit(now, 1, &mut packet).is_none() {
                return self.connection.poll_timeout();
            }
            let stats = self.connection.stats();
            if self.retransmissions.on_sent(&stats, packet.len() as u64) {
                out.counters.retransmissions += 1;
            }
            emit(packet.into());
        }
        Some(now)
    }

    /// Returns whether the datagram had any effect. quinn drops a forged or replayed one silently.
    pub fn handle_datagram(&mut self, event: ConnectionEvent) -> bool {
        let before = frames_received(&self.connection.stats());
        self.connection.handle_event(event);
        let stats = self.connection.stats();
        self.retransmissions.on_stats(&stats);
        frames_received(&stats) > before || self.connection.is_closed()
    }

    pub fn write(&mut self, queue: &mut SendQueue) {
        let is_shared = self.streams == QuicStreams::PerPeer;
        while !self.framer.is_empty() || !queue.is_empty() {
            let open = || self.connection.streams().open(Dir::Uni);
            let Some(stream) = self.writing.or_else(open) else {
                return;
            };
            let mut takes_message = self.writing.replace(stream).is_none() || is_shared;
            let output = self.framer.output(|| {
                let message = if takes_message { queue.pop() } else { None };
                takes_message = is_shared;
                message
            });
            match self.connection.send_stream(stream).write(output) {
                Ok(count @ 1..) => self.framer.advance(count),
                _ => return,
            }
            if !is_shared {
                self.finish_stream();
            }
        }
    }

    fn finish_stream(&mut self) {
        if !self.framer.is_empty() {
            return;
        }
        if let Some(stream) = self.writing.take() {
            let _ = self.connection.send_stream(stream).finish();
        }
    }

    /// Finishes the stream, since quinn reports that all is acknowledged only for a finished one.
    pub fn drain(&mut self) -> bool {
        self.finish_stream();
        self.connection.streams().send_streams() == 0
    }

    pub fn read(&mut self, mut deliver: impl FnMut(Bytes)) -> Result<(), StreamEnd> {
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
                    for id in streams {
                        self.read_stream(id, &mut deliver)?;
                    }
                    return Err(StreamEnd::Closed);
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn read_stream(
        &mut self,
        id: StreamId,
        deliver: &mut impl FnMut(Bytes),
    ) -> Result<(), StreamEnd> {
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
        while let Some(message) = deframer.next_message()? {
            deliver(message);
        }
        self.pending_bytes += deframer.pending();
        if self.pending_bytes > MAX_PENDING_BYTES || (!is_open && deframer.pending() > 0) {
            return Err(StreamEnd::Malformed);
        }
        if is_open {
            self.reading.insert(id, deframer);
        }
        Ok(())
    }
}

fn frames_received(stats: &ConnectionStats) -> u64 {
    let rx = &stats.frame_rx;
    let common = rx.acks + rx.stream + rx.crypto + rx.ping + u64::from(rx.handshake_done);
    let credit = rx.max_data + rx.max_stream_data + rx.max_streams_uni;
    let blocked = rx.data_blocked + rx.stream_data_blocked + rx.streams_blocked_uni;
    let ids = rx.new_connection_id + rx.retire_connection_id + rx.new_token;
    common + credit + blocked + ids + rx.ack_frequency + rx.immediate_ack
}
