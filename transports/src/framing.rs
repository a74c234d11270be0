//! Messages on a byte stream: a 32-bit big-endian length, then that many bytes.

use bytes::{Buf, BufMut, Bytes, BytesMut};

use crate::MAX_MESSAGE_BYTES;

const PREFIX_BYTES: usize = 4;
const CHUNK_BYTES: usize = 64 << 10;
const MAX_RESERVE_BYTES: usize = 4 << 20;

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum StreamEnd {
    Closed,
    /// For example, a length above [`MAX_MESSAGE_BYTES`], after which no boundary can be found.
    Malformed,
}

/// Splits a stream into messages.
#[derive(Debug, Default)]
pub(crate) struct Deframer {
    buffer: BytesMut,
}

impl Deframer {
    /// The buffer to append the stream to, with room for a read.
    pub fn input(&mut self) -> &mut BytesMut {
        if self.buffer.capacity() - self.buffer.len() < CHUNK_BYTES / 8 {
            self.buffer.reserve(CHUNK_BYTES);
        }
        &mut self.buffer
    }

    /// Appends a piece of the stream, and reserves no more than it needs.
    pub fn push(&mut self, piece: &[u8]) {
        self.buffer.extend_from_slice(piece);
    }

    /// The bytes that are not a whole message yet.
    pub fn pending(&self) -> usize {
        self.buffer.len()
    }

    pub fn next_message(&mut self) -> Result<Option<Bytes>, StreamEnd> {
        let Some((prefix, rest)) = self.buffer.split_first_chunk::<PREFIX_BYTES>() else {
            return Ok(None);
        };
        let length = u32::from_be_bytes(*prefix) as usize;
        if length > MAX_MESSAGE_BYTES {
            return Err(StreamEnd::Malformed);
        }
        if rest.len() < length {
            // Room for the rest at once, in place of doubling. A length alone must not claim it.
            if (CHUNK_BYTES..2 * CHUNK_BYTES).contains(&rest.len()) {
                let missing = length - rest.len();
                self.buffer
                    .reserve(missing.min(MAX_RESERVE_BYTES) + CHUNK_BYTES / 8);
            }
            return Ok(None);
        }
        self.buffer.advance(PREFIX_BYTES);
        let message = self.buffer.split_to(length).freeze();
        if length > CHUNK_BYTES && self.buffer.len() <= CHUNK_BYTES {
            // Or an idle link would keep the memory of its longest message.
            self.buffer = BytesMut::from(&self.buffer[..]);
        }
        Ok(Some(message))
    }
}

/// Coalesces queued messages into large writes.
#[derive(Debug, Default)]
pub(crate) struct Framer {
    staged: BytesMut,
    /// The part of a long message that follows `staged`, which is written without a copy.
    tail: Bytes,
}

impl Framer {
    /// The next bytes of the stream; none if `next` has no message and all is written.
    pub fn output(&mut self, mut next: impl FnMut() -> Option<Bytes>) -> &[u8] {
        while self.tail.is_empty() && self.staged.len() < CHUNK_BYTES {
            let Some(mut message) = next() else {
                break;
            };
            self.staged.put_u32(message.len() as u32);
            if message.len() > CHUNK_BYTES {
                self.tail = message.split_off(CHUNK_BYTES);
            }
            self.staged.extend_from_slice(&message);
        }
        if self.staged.is_empty() {
            &self.tail
        } else {
            &self.staged
        }
    }

    /// Like [`Self::output`], for a writer that keeps the bytes.
    pub fn take_output(&mut self, next: impl FnMut() -> Option<Bytes>) -> Bytes {
        self.output(next);
        if self.staged.is_empty() {
            std::mem::take(&mut self.tail)
        } else {
            std::mem::take(&mut self.staged).freeze()
        }
    }

    /// Marks the first `count` bytes of the last output as written.
    pub fn advance(&mut self, count: usize) {
        if self.staged.is_empty() {
            self.tail = self.tail.slice(count..);
        } else {
            self.staged.advance(count);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.staged.is_empty() && self.tail.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn an_oversized_frame_is_refused_from_its_prefix_alone() {
        let mut deframer = Deframer::default();
        deframer.input().put_u32(MAX_MESSAGE_BYTES as u32 + 1);
        assert_eq!(deframer.next_message(), Err(StreamEnd::Malformed));
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            cases: 64,
            ..ProptestConfig::default()
        })]

        #[test]
        fn messages_survive_any_split_of_the_stream(
            lengths in vec(prop_oneof![0..9usize, 0..3 * CHUNK_BYTES], 0..8),
            cuts in vec(prop_oneof![1..5usize, 1..99_999usize], 1..8),
        ) {
            let sent: Vec<Bytes> = lengths.iter().map(|n| (0..*n).map(|i| i as u8).collect()).collect();
            let mut queue = sent.iter().cloned();
            let mut framer = Framer::default();
            let mut deframer = Deframer::default();
            let mut received = Vec::new();
            for cut in cuts.iter().cycle() {
                let output = framer.output(|| queue.next());
                let count = output.len().min(*cut);
                if count == 0 {
                    break;
                }
                deframer.input().extend_from_slice(&output[..count]);
                framer.advance(count);
                received.extend(std::iter::from_fn(|| deframer.next_message().unwrap()));
            }
            prop_assert_eq!(received, sent);
        }
    }
}
