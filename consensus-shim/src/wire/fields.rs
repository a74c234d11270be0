//! The parts that messages are made of. Integers are big-endian.

use std::ops::Range;

use bytes::{Buf, BufMut, Bytes};

use crate::{
    Bitmap, Block, BlockRef, Checkpoint, Checkpoints, Claim, ClientId, Digest, Executed, Nack,
    NewView, NoCommit, Outcome, Proof, Proposal, QuorumCert, ReplicaId, Request, SignAgain,
    SignedTimeout, SignerSet, Timeout, View, Vote,
};

/// Why some bytes are not a message.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum WireError {
    /// They end too soon.
    #[error("the message is truncated")]
    Truncated,
    /// They go on after the last field.
    #[error("there are bytes after the message")]
    Trailing,
    /// The named field has an undefined value.
    #[error("the message has an invalid {0}")]
    Invalid(&'static str),
}

/// The size of a request without its payload: the client, the sequence number and a length.
pub const REQUEST_HEADER_BYTES: usize = 2 + 8 + 4;

pub(super) trait Field: Sized {
    fn write(&self, out: &mut Vec<u8>);
    fn read(reader: &mut Reader) -> Result<Self, WireError>;
}

pub(super) struct Reader(pub Bytes);

impl Reader {
    pub fn read<T: Field>(&mut self) -> Result<T, WireError> {
        T::read(self)
    }
}

impl<const N: usize> Field for [u8; N] {
    fn write(&self, out: &mut Vec<u8>) {
        out.put_slice(self);
    }

    fn read(reader: &mut Reader) -> Result<Self, WireError> {
        let array = *reader.0.first_chunk().ok_or(WireError::Truncated)?;
        reader.0.advance(N);
        Ok(array)
    }
}

macro_rules! integers {
    ($($type:ty),+) => {$(
        impl Field for $type {
            fn write(&self, out: &mut Vec<u8>) {
                out.put_slice(&self.to_be_bytes());
            }

            fn read(reader: &mut Reader) -> Result<Self, WireError> {
                reader.read().map(Self::from_be_bytes)
            }
        }
    )+};
}

integers!(u8, u16, u32, u64);

/// A struct is its fields, in the order given here.
macro_rules! structs {
    ($($type:ident { $($field:tt),+ })+) => {$(
        impl Field for $type {
            fn write(&self, out: &mut Vec<u8>) {
                $(self.$field.write(out);)+
            }

            fn read(reader: &mut Reader) -> Result<Self, WireError> {
                Ok(Self { $($field: reader.read()?),+ })
            }
        }
    )+};
}

structs! {
    ClientId { 0 }
    Outcome { 0 }
    ReplicaId { 0 }
    Digest { 0 }
    Bitmap { 0 }
    BlockRef { view, id }
    Request { client, sequence, payload }
    Proof { signers, signatures }
    SignedTimeout { signer, view, high_qc_view, signature }
    Claim { signer, difference }
    Proposal { block, justify, context, timeouts, signature }
    Vote { block, attempt, signature, offer }
    Timeout { view, high_qc, signature }
    NewView { view, high_qc, signature }
    Checkpoints { checkpoints, signature }
    SignAgain { block, attempt, context }
    Nack { view, high_qc }
    NoCommit { view, claims, signature }
    QuorumCert { block, proof }
    Checkpoint { height, block, chain, executed }
}

impl Field for View {
    fn write(&self, out: &mut Vec<u8>) {
        self.0.write(out);
    }

    fn read(reader: &mut Reader) -> Result<Self, WireError> {
        match Self(reader.read()?) {
            view if view <= Self::MAX => Ok(view),
            _ => Err(WireError::Invalid("view")),
        }
    }
}

impl Field for Bytes {
    fn write(&self, out: &mut Vec<u8>) {
        out.put_u32(self.len() as u32);
        out.put_slice(self);
    }

    fn read(reader: &mut Reader) -> Result<Self, WireError> {
        match reader.read::<u32>()? as usize {
            // Not a slice, which would keep the whole receive buffer alive.
            0 => Ok(Self::new()),
            length if length <= reader.0.len() => Ok(reader.0.split_to(length)),
            _ => Err(WireError::Truncated),
        }
    }
}

pub(super) fn write_list<T: Field>(items: &[T], out: &mut Vec<u8>) {
    out.put_u32(items.len() as u32);
    for item in items {
        item.write(out);
    }
}

impl<T: Field> Field for Vec<T> {
    fn write(&self, out: &mut Vec<u8>) {
        write_list(self, out);
    }

    fn read(reader: &mut Reader) -> Result<Self, WireError> {
        (0..reader.read::<u32>()?).map(|_| reader.read()).collect()
    }
}

impl<T: Field> Field for Option<T> {
    fn write(&self, out: &mut Vec<u8>) {
        out.put_u8(self.is_some().into());
        if let Some(value) = self {
            value.write(out);
        }
    }

    fn read(reader: &mut Reader) -> Result<Self, WireError> {
        match reader.read::<u8>()? {
            0 => Ok(None),
            1 => reader.read().map(Some),
            _ => Err(WireError::Invalid("flag")),
        }
    }
}

impl Field for SignerSet {
    fn write(&self, out: &mut Vec<u8>) {
        let (tag, bitmap) = match self {
            Self::Threshold => return out.put_u8(0),
            Self::Signers(bitmap) => (1, bitmap),
            Self::Absent(bitmap) => (2, bitmap),
        };
        out.put_u8(tag);
        bitmap.write(out);
    }

    fn read(reader: &mut Reader) -> Result<Self, WireError> {
        match reader.read::<u8>()? {
            0 => Ok(Self::Threshold),
            1 => reader.read().map(Self::Signers),
            2 => reader.read().map(Self::Absent),
            _ => Err(WireError::Invalid("signer set")),
        }
    }
}

impl Field for Range<u64> {
    fn write(&self, out: &mut Vec<u8>) {
        self.start.write(out);
        self.end.write(out);
    }

    fn read(reader: &mut Reader) -> Result<Self, WireError> {
        match reader.read()?..reader.read()? {
            range if range.is_empty() => Err(WireError::Invalid("range")),
            range => Ok(range),
        }
    }
}

impl Field for Executed {
    fn write(&self, out: &mut Vec<u8>) {
        self.watermark.write(out);
        Vec::from_iter(self.ahead.iter().cloned()).write(out);
    }

    fn read(reader: &mut Reader) -> Result<Self, WireError> {
        Ok(Self {
            watermark: reader.read()?,
            ahead: reader.read::<Vec<Range<u64>>>()?.into_iter().collect(),
        })
    }
}

const HASHES: u8 = 0;
const PAYLOADS: u8 = 1;

impl Field for Block {
    fn write(&self, out: &mut Vec<u8>) {
        self.view().write(out);
        self.parent().write(out);
        if let Some(requests) = self.requests() {
            out.put_u8(PAYLOADS);
            write_list(requests, out);
        } else {
            out.put_u8(HASHES);
            write_list(self.digests(), out);
        }
    }

    fn read(reader: &mut Reader) -> Result<Self, WireError> {
        let view = reader.read()?;
        let parent = reader.read()?;
        match reader.read()? {
            HASHES => Ok(Self::from_digests(view, parent, reader.read()?)),
            PAYLOADS => Ok(Self::new(view, parent, reader.read()?)),
            _ => Err(WireError::Invalid("form of block")),
        }
    }
}
