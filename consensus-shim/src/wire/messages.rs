//! Each message is a type byte, then its fields.

use bytes::BufMut;

use super::{
    Kind, WireError,
    fields::{Field, Reader},
};
use crate::{ClientMessage, Message, Reply, Want};

macro_rules! variants {
    ($type:ident: $($variant:ident { $($field:tt: $name:ident),+ },)+) => {
        impl Field for $type {
            fn write(&self, out: &mut Vec<u8>) {
                match self {
                    $(Self::$variant { $($field: $name),+ } => {
                        out.put_u8(Kind::$variant as u8);
                        $($name.write(out);)+
                    })+
                }
            }

            fn read(reader: &mut Reader) -> Result<Self, WireError> {
                match Kind::of_tag(reader.read()?) {
                    $(Some(Kind::$variant) => Ok(Self::$variant { $($field: reader.read()?),+ }),)+
                    _ => Err(WireError::Invalid("type")),
                }
            }
        }
    };
}

variants! { Message:
    Proposal { 0: a },
    Vote { 0: a },
    Timeout { view: a, certificate: b, signature: c },
    NewView { view: a, certificate: b, signature: c },
    Certificate { 0: a },
    Fetch { tip: a, above: b },
    Blocks { 0: a },
    Checkpoints { checkpoints: a, signature: b },
    SignAgain { block: a, attempt: b, context: c },
    Aggregate { 0: a },
    Nack { view: a, certificate: b },
    NoCommit { view: a, claims: b, signature: c },
}

variants! { ClientMessage:
    Request { 0: a },
    Reminder { 0: a },
}

const REPLY: u8 = Kind::Reply as u8;

impl Field for Reply {
    fn write(&self, out: &mut Vec<u8>) {
        out.put_u8(REPLY);
        self.sequence.write(out);
        self.outcome.write(out);
        self.payload.write(out);
    }

    fn read(reader: &mut Reader) -> Result<Self, WireError> {
        match reader.read()? {
            REPLY => Ok(Self {
                sequence: reader.read()?,
                outcome: reader.read()?,
                payload: reader.read()?,
            }),
            _ => Err(WireError::Invalid("type")),
        }
    }
}

const WANT: u8 = Kind::Want as u8;

impl Field for Want {
    fn write(&self, out: &mut Vec<u8>) {
        out.put_u8(WANT);
        self.sequence.write(out);
    }

    fn read(reader: &mut Reader) -> Result<Self, WireError> {
        match reader.read()? {
            WANT => Ok(Self {
                sequence: reader.read()?,
            }),
            _ => Err(WireError::Invalid("type")),
        }
    }
}
