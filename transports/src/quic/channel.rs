//! Messages over one QUIC connection: on streams, or unreliably as the datagrams of RFC 9221.

use std::{collections::BTreeMap, time::Instant};

use bytes::{Bytes, BytesMut};
use profiles::rto::QuicStreams;
use quinn_proto::{
    Connection, ConnectionEvent, ConnectionHandle, ConnectionStats, Dir, Event, StreamEvent,
    StreamId,
};

use super::{retransmissions::Retransmissions, status::Status, writer::StreamWriter};
use crate::{
    Lane, MAX_MESSAGE_BYTES,
    framing::{Deframer, StreamEnd},
    output::Output,
    queue::SendQueue,
};

/// Each lane writes one message after another, so a sender has far less than this partly sent.
const MAX_PENDING_BYTES: usize = 4 * MAX_MESSAGE_BYTES;
/// The most packets in one transmit, so that ACKs are read between bursts.
const BURST: usize = 64;

pub struct Channel {
    pub handle: ConnectionHandle,
    pub connection: Connection,
    retransmissions: Retransmissions,
    pub status: Status,
    /// Whether data was declared lost since the link last asked.
    pub has_lost_data: bool,
    /// In the order in which they get flow-control credit.
    writers: [StreamWriter; 2],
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
            status: Status::default(),
            has_lost_data: false,
            writers: [Lane::Priority, Lane::Normal].map(|lane| StreamWriter::new(lane, streams)),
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
        let before = self.connection.stats();
        self.has_lost_data |= self.retransmissions.on_stats(&before);
        let mut data_frames = before.frame_tx.stream + before.frame_tx.datagram;
        let mut packet = Vec::new();
        let mut shared = BytesMut::new();
        for sent in 0..BURST {
            packet.clear();
            if self.connection.poll_transmit(now, 1, &mut packet).is_none() {
                return self.connection.poll_timeout();
            }
            let stats = self.connection.stats();
            let frames = stats.frame_tx.stream + stats.frame_tx.datagram;
            let has_data = std::mem::replace(&mut data_frames, frames) < frames;
            if has_data || packet_probes(&stats) > packet_probes(&before) {
                self.status.on_eliciting_packet(&self.connection, now);
            }
            if has_data {
                self.status
                    .on_data_packet(packet.len(), &self.connection, now);
            }
            if self.retransmissions.on_sent(&stats, packet.len() as u64) {
                out.counters.retransmissions += 1;
            }
            // The packets of a long burst share allocations, which grow with it.
            if shared.capacity() < packet.len() {
                shared = BytesMut::with_capacity(packet.len() * sent.clamp(1, 16));
            }
            shared.extend_from_slice(&packet);
            emit(shared.split().freeze());
        }
        Some(now)
    }

    /// Returns whether the datagram had any effect. quinn drops a forged or replayed one silently.
    pub fn handle_datagram(&mut self, event: ConnectionEvent) -> bool {
        let before = frames_received(&self.connection.stats());
        self.connection.handle_event(event);
        let stats = self.connection.stats();
        self.has_lost_data |= self.retransmissions.on_stats(&stats);
        self.status.on_received();
        frames_received(&stats) > before || self.connection.is_closed()
    }

    pub fn write(&mut self, queue: &mut SendQueue) {
        while let Some(message) = queue.peek(Lane::Unreliable) {
            let mut datagrams = self.connection.datagrams();
            if datagrams.send_buffer_space() < message.len() {
                break;
            }
            // A peer that takes no datagrams loses them, as this lane allows.
            let _ = datagrams.send(message.clone(), false);
            queue.pop(Lane::Unreliable);
            self.status.on_write();
        }
        for writer in &mut self.writers {
            if writer.write(&mut self.connection, queue) {
                self.status.on_write();
            }
        }
    }

    /// Whether flow control has refused data.
    pub fn has_backlog(&self, queue: &SendQueue) -> bool {
        self.writers.iter().any(|writer| writer.has_backlog(queue))
    }

    /// Finishes the streams, since quinn reports that all is acknowledged only for a finished one.
    pub fn drain(&mut self) -> bool {
        for writer in &mut self.writers {
            writer.finish(&mut self.connection);
        }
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
                Event::DatagramReceived => {
                    while let Some(message) = self.connection.datagrams().recv() {
                        deliver(message);
                    }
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

/// The frames that ask for an ACK where there is no data to send.
fn packet_probes(stats: &ConnectionStats) -> u64 {
    stats.frame_tx.ping + stats.frame_tx.immediate_ack
}

fn frames_received(stats: &ConnectionStats) -> u64 {
    let rx = &stats.frame_rx;
    let common =
        rx.acks + rx.stream + rx.datagram + rx.crypto + rx.ping + u64::from(rx.handshake_done);
    let credit = rx.max_data + rx.max_stream_data + rx.max_streams_uni;
    let blocked = rx.data_blocked + rx.stream_data_blocked + rx.streams_blocked_uni;
    let ids = rx.new_connection_id + rx.retire_connection_id + rx.new_token;
    common + credit + blocked + ids + rx.ack_frequency + rx.immediate_ack
}
