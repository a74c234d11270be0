//! The wire format, as `docs/wire-format.md` lays it out.

mod fields;
mod kind;
mod messages;

use bytes::{BufMut, Bytes};
pub use fields::REQUEST_HEADER_BYTES;
use fields::{Field, Reader};
pub use kind::Kind;

use crate::{Checkpoint, ClientMessage, Digest, Message, Reply, Want};

/// The first byte of every message.
pub const VERSION: u8 = 1;

/// Why some bytes are not a message.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum WireError {
    /// They end too soon.
    #[error("the message is cut short")]
    Truncated,
    /// They go on after the last field.
    #[error("there are bytes after the message")]
    Trailing,
    /// The named field has a value that means nothing.
    #[error("the message has an invalid {0}")]
    Invalid(&'static str),
}

/// A whole message.
pub trait Wire: Sized {
    /// The bytes to send.
    fn encode(&self) -> Bytes;

    /// Reads bytes from anyone. It allocates in proportion to their length, not to their claims.
    fn decode(bytes: Bytes) -> Result<Self, WireError>;
}

macro_rules! whole_messages {
    ($($type:ty),+) => {$(
        impl Wire for $type {
            fn encode(&self) -> Bytes {
                let mut out = Vec::with_capacity(128);
                out.put_u8(VERSION);
                self.write(&mut out);
                out.into()
            }

            fn decode(bytes: Bytes) -> Result<Self, WireError> {
                decode(bytes)
            }
        }
    )+};
}

whole_messages!(Message, ClientMessage, Reply, Want);

/// Encodes each reply. They share one allocation, which would otherwise cost more than they do.
pub(crate) fn encode_replies<T>(
    replies: impl Iterator<Item = (T, Reply)>,
) -> impl Iterator<Item = (T, Bytes)> {
    let mut out = Vec::new();
    let write = |(label, reply): (T, Reply)| {
        let start = out.len();
        out.put_u8(VERSION);
        reply.write(&mut out);
        (label, out.len() - start)
    };
    let lengths: Vec<_> = replies.map(write).collect();
    let mut all = Bytes::from(out);
    lengths
        .into_iter()
        .map(move |(label, length)| (label, all.split_to(length)))
}

fn decode<T: Field>(bytes: Bytes) -> Result<T, WireError> {
    let mut reader = Reader(bytes);
    if reader.read::<u8>()? != VERSION {
        return Err(WireError::Invalid("version"));
    }
    let message = reader.read()?;
    reader
        .0
        .is_empty()
        .then_some(message)
        .ok_or(WireError::Trailing)
}

/// The hash that a report of `checkpoints` is signed over.
pub fn digest_of(checkpoints: &[Checkpoint]) -> Digest {
    let mut out = Vec::new();
    fields::write_list(checkpoints, &mut out);
    Digest::of([&out[..]])
}
