//! The types of message, by their tags on the wire.

use crate::View;

macro_rules! kinds {
    ($($tag:literal => $variant:ident $name:literal,)+) => {
        /// A type of message. As a `u8`, it is its tag.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[repr(u8)]
        pub enum Kind {
            $(#[doc = concat!("`", $name, "`.")] $variant = $tag,)+
        }

        impl Kind {
            /// Every type.
            pub const ALL: &[Self] = &[$(Self::$variant,)+];

            /// The type with this tag.
            pub fn from_tag(tag: u8) -> Option<Self> {
                Self::ALL.iter().copied().find(|kind| *kind as u8 == tag)
            }

            /// Its name in results, traces and the dissectors.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)+
                }
            }
        }
    };
}

kinds! {
    1 => Proposal "proposal",
    2 => Vote "vote",
    3 => Timeout "timeout",
    4 => NewView "new-view",
    5 => Certificate "certificate",
    6 => Fetch "fetch",
    7 => Blocks "blocks",
    8 => Checkpoints "checkpoints",
    9 => SignAgain "sign-again",
    10 => Aggregate "aggregate",
    11 => Nack "nack",
    12 => NoCommit "no-commit",
    32 => Request "request",
    33 => Reminder "reminder",
    34 => Reply "reply",
    35 => Want "want",
}

impl Kind {
    /// Whether the first field of such a message is the view that it is about.
    pub fn has_view(self) -> bool {
        self < Self::Request && !matches!(self, Self::Blocks | Self::Checkpoints)
    }

    /// The type of an encoded message and its view, or else view 0, without decoding the rest.
    pub fn peek(message: &[u8]) -> Option<(Self, View)> {
        let kind = Self::from_tag(*message.get(1)?)?;
        match message[2..].first_chunk() {
            Some(view) if kind.has_view() => Some((kind, View(u64::from_be_bytes(*view)))),
            _ => Some((kind, View(0))),
        }
    }
}
