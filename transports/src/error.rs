//! The errors of setting up and of sending.

use std::io;

use profiles::{ProfileError, Protocol, names::UnknownName};

use crate::{Lane, PeerId};

/// Why a message was not accepted. The transport remains usable.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum SendError {
    /// The peer is slow or gone. [`Event::Writable`](crate::Event::Writable) says when there is
    /// room again.
    #[error("the queue for {0} is full")]
    QueueFull(PeerId),
    /// The message is longer than [`MAX_MESSAGE_BYTES`](crate::MAX_MESSAGE_BYTES).
    #[error("a message of {0} bytes is above the limit of 16MiB")]
    TooLarge(usize),
    /// The endpoint has no link with that peer.
    #[error("{0} is not in the group")]
    UnknownPeer(PeerId),
    /// The lane is not among [`Effective::lanes`](crate::Effective::lanes).
    #[error("the links have no lane {0:?}")]
    NoLane(Lane),
    /// The message is longer than [`max_unreliable_bytes`](crate::max_unreliable_bytes).
    #[error("an unreliable message must fit into one packet, and {0} bytes do not")]
    AbovePacket(usize),
}

/// Why an endpoint cannot be set up as asked.
#[derive(Debug, thiserror::Error)]
pub enum SetupError {
    /// The profile contradicts itself.
    #[error(transparent)]
    Profile(#[from] ProfileError),
    /// The profile names something that does not exist.
    #[error(transparent)]
    Unknown(#[from] UnknownName),
    /// The settings conflict; the text says why.
    #[error("{0}")]
    Invalid(String),
    /// This machine lacks something; the text has the remedy.
    #[error("{0}")]
    Unavailable(String),
    /// The Cargo feature of this name was off when the crate was built.
    #[error("this build lacks the Cargo feature {0}; build it again with `--features {0}`")]
    NotCompiled(&'static str),
    /// The protocol's packets never pass through this process.
    #[error("{0} runs in the kernel, out of reach of an in-process link model")]
    CannotImpair(Protocol),
    /// A system call failed.
    #[error(transparent)]
    Io(#[from] io::Error),
}
