//! Writes the messages of one lane to unidirectional streams, each with a length prefix: all of
//! them to one stream, or each to its own, which avoids head-of-line blocking.

use bytes::Bytes;
use profiles::rto::QuicStreams;
use quinn_proto::{Connection, Dir, StreamId};

use crate::{Lane, framing::Framer, queue::SendQueue};

pub struct StreamWriter {
    lane: Lane,
    is_shared: bool,
    stream: Option<StreamId>,
    framer: Framer,
    /// What the framer has given, and quinn has yet to take. quinn keeps it without a copy.
    chunk: Bytes,
}

impl StreamWriter {
    pub fn new(lane: Lane, streams: QuicStreams) -> Self {
        Self {
            lane,
            is_shared: streams == QuicStreams::PerPeer,
            stream: None,
            framer: Framer::default(),
            chunk: Bytes::new(),
        }
    }

    fn is_between_messages(&self) -> bool {
        self.chunk.is_empty() && self.framer.is_empty()
    }

    pub fn has_backlog(&self, queue: &SendQueue) -> bool {
        !self.is_between_messages() || queue.has(self.lane)
    }

    /// Writes until the lane is empty, or a window is full. Returns whether quinn took anything.
    pub fn write(&mut self, connection: &mut Connection, queue: &mut SendQueue) -> bool {
        let mut has_written = false;
        while self.has_backlog(queue) {
            let mut takes_message = self.is_shared || self.stream.is_none();
            let Some(stream) = self.stream.or_else(|| self.open(connection)) else {
                break;
            };
            if self.chunk.is_empty() {
                self.chunk = self.framer.take_output(|| {
                    let may_take = std::mem::replace(&mut takes_message, self.is_shared);
                    may_take.then(|| queue.pop(self.lane))?
                });
            }
            let chunks = std::slice::from_mut(&mut self.chunk);
            match connection.send_stream(stream).write_chunks(chunks) {
                Ok(written) if written.bytes > 0 => has_written = true,
                _ => break,
            }
            if !self.is_shared {
                self.finish(connection);
            }
        }
        has_written
    }

    fn open(&mut self, connection: &mut Connection) -> Option<StreamId> {
        let stream = connection.streams().open(Dir::Uni)?;
        if self.lane == Lane::Priority {
            // It fails only for a stream that is closed.
            let _ = connection.send_stream(stream).set_priority(1);
        }
        self.stream = Some(stream);
        self.stream
    }

    /// Finishes the stream, unless a message is partly written.
    pub fn finish(&mut self, connection: &mut Connection) {
        if !self.is_between_messages() {
            return;
        }
        if let Some(stream) = self.stream.take() {
            let _ = connection.send_stream(stream).finish();
        }
    }
}
