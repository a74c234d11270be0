//! The parts that messages are made of. Integers are big-endian.

use std::ops::Range;

use bytes::{Buf, BufMut, Bytes};

use super::WireError;
use crate::{
    Bitmap, Block, BlockRef, Certificate, Checkpoint, Claim, ClientId, Digest, Executed, Outcome,
    Proof, Proposal, ReplicaId, Request, Roll, SignedTimeout, View, Vote,
};

/// The client, the sequence number and the length of the payload.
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

    fn array<const N: usize>(&mut self) -> Result<[u8; N], WireError> {
        let array = *self.0.first_chunk().ok_or(WireError::Truncated)?;
        self.0.advance(N);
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
                reader.array().map(Self::from_be_bytes)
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
    Bitmap { 0 }
    BlockRef { view, id }
    Request { client, sequence, payload }
    Proof { roll, signatures }
    SignedTimeout { signer, view, certified, signature }
    Claim { signer, difference }
    Proposal { block, proof, context, timeouts, signature }
    Vote { block, attempt, signature, offer }
    Certificate { block, proof }
    Checkpoint { height, block, chain, executed }
}

impl Field for Digest {
    fn write(&self, out: &mut Vec<u8>) {
        out.put_slice(&self.0);
    }

    fn read(reader: &mut Reader) -> Result<Self, WireError> {
        reader.array().map(Self)
    }
}

impl Field for View {
    fn write(&self, out: &mut Vec<u8>) {
        self.0.write(out);
    }

    fn read(reader: &mut Reader) -> Result<Self, WireError> {
        let view = Some(Self(reader.read()?)).filter(|view| *view <= Self::MAX);
        view.ok_or(WireError::Invalid("view"))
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
    items.iter().for_each(|item| item.write(out));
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
        self.iter().for_each(|value| value.write(out));
    }

    fn read(reader: &mut Reader) -> Result<Self, WireError> {
        match reader.read::<u8>()? {
            0 => Ok(None),
            1 => reader.read().map(Some),
            _ => Err(WireError::Invalid("flag")),
        }
    }
}

impl Field for Roll {
    fn write(&self, out: &mut Vec<u8>) {
        match self {
            Self::Untold => out.put_u8(0),
            Self::Signers(bitmap) | Self::Absent(bitmap) => {
                out.put_u8(if matches!(self, Self::Signers(_)) {
                    1
                } else {
                    2
                });
                bitmap.write(out);
            }
        }
    }

    fn read(reader: &mut Reader) -> Result<Self, WireError> {
        match reader.read::<u8>()? {
            0 => Ok(Self::Untold),
            1 => reader.read().map(Self::Signers),
            2 => reader.read().map(Self::Absent),
            _ => Err(WireError::Invalid("roll")),
        }
    }
}

impl Field for Range<u64> {
    fn write(&self, out: &mut Vec<u8>) {
        self.start.write(out);
        self.end.write(out);
    }

    fn read(reader: &mut Reader) -> Result<Self, WireError> {
        let range = Some(reader.read()?..reader.read()?).filter(|range| !range.is_empty());
        range.ok_or(WireError::Invalid("range"))
    }
}

impl Field for Executed {
    fn write(&self, out: &mut Vec<u8>) {
        self.mark.write(out);
        Vec::from_iter(self.ahead.iter().cloned()).write(out);
    }

    fn read(reader: &mut Reader) -> Result<Self, WireError> {
        Ok(Self {
            mark: reader.read()?,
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
        let (view, parent) = (reader.read()?, reader.read()?);
        match reader.read()? {
            HASHES => Ok(Self::of_digests(view, parent, reader.read()?)),
            PAYLOADS => Ok(Self::new(view, parent, reader.read()?)),
            _ => Err(WireError::Invalid("form of block")),
        }
    }
}
