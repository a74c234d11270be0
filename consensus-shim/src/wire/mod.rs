//! The wire format, as `docs/wire-format.md` lays it out: a version byte, a type byte, the fields.

mod fields;
mod kind;

use bytes::{BufMut, Bytes};
use fields::{Field, Reader, write_list};
pub use fields::{REQUEST_HEADER_BYTES, WireError};
pub use kind::Kind;

use crate::{Checkpoint, ClientMessage, Digest, Message, Reply, Want};

const VERSION: u8 = 1;

/// A whole message.
pub trait Wire: Sized {
    /// The bytes to send.
    fn encode(&self) -> Bytes;

    /// Parses untrusted bytes. It allocates in proportion to their length, whatever they claim.
    fn decode(bytes: Bytes) -> Result<Self, WireError>;
}

/// Each line gives a [`Kind`], the struct or variant that it stands for, and that one's fields.
macro_rules! messages {
    ($($type:ident { $($kind:ident => $($path:ident)::+ { $($field:tt: $name:ident),+ },)+ })+) => {$(
        impl Field for $type {
            fn write(&self, out: &mut Vec<u8>) {
                match self {
                    $($($path)::+ { $($field: $name),+ } => {
                        out.put_slice(&[VERSION, Kind::$kind as u8]);
                        $($name.write(out);)+
                    })+
                }
            }

            fn read(reader: &mut Reader) -> Result<Self, WireError> {
                if reader.read::<u8>()? != VERSION {
                    return Err(WireError::Invalid("version"));
                }
                match Kind::from_tag(reader.read()?) {
                    $(Some(Kind::$kind) => Ok($($path)::+ { $($field: reader.read()?),+ }),)+
                    _ => Err(WireError::Invalid("type")),
                }
            }
        }

        impl Wire for $type {
            fn encode(&self) -> Bytes {
                let mut out = Vec::with_capacity(128);
                self.write(&mut out);
                out.into()
            }

            fn decode(bytes: Bytes) -> Result<Self, WireError> {
                let mut reader = Reader(bytes);
                let message = reader.read()?;
                if !reader.0.is_empty() {
                    return Err(WireError::Trailing);
                }
                Ok(message)
            }
        }
    )+};
}

messages! {
    Message {
        Proposal => Self::Proposal { 0: proposal },
        Vote => Self::Vote { 0: vote },
        Timeout => Self::Timeout { 0: timeout },
        NewView => Self::NewView { 0: new_view },
        Certificate => Self::Certificate { 0: qc },
        Fetch => Self::Fetch { tip: tip, above: above },
        Blocks => Self::Blocks { 0: blocks },
        Checkpoints => Self::Checkpoints { 0: report },
        SignAgain => Self::SignAgain { 0: request },
        Aggregate => Self::Aggregate { 0: aggregate },
        Nack => Self::Nack { 0: nack },
        NoCommit => Self::NoCommit { 0: proof },
    }
    ClientMessage {
        Request => Self::Request { 0: request },
        Reminder => Self::Reminder { 0: request },
    }
    Reply { Reply => Self { sequence: sequence, outcome: outcome, payload: payload }, }
    Want { Want => Self { sequence: sequence }, }
}

/// Encodes each reply. They share one allocation, which would otherwise cost more than they do.
pub(crate) fn encode_replies<T>(
    replies: impl Iterator<Item = (T, Reply)>,
) -> impl Iterator<Item = (T, Bytes)> {
    let mut out = Vec::new();
    let mut lengths = Vec::new();
    for (to, reply) in replies {
        let start = out.len();
        reply.write(&mut out);
        lengths.push((to, out.len() - start));
    }
    let mut all = Bytes::from(out);
    let lengths = lengths.into_iter();
    lengths.map(move |(to, length)| (to, all.split_to(length)))
}

/// The hash that a report of `checkpoints` is signed over.
pub fn digest_of(checkpoints: &[Checkpoint]) -> Digest {
    let mut out = Vec::new();
    write_list(checkpoints, &mut out);
    Digest::of([&out[..]])
}
