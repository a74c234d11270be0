//! The values that a traffic file's keys take.

use std::{fmt, str::FromStr};

use crate::{ByteSize, Percent, named_enum, names::fold, network::Node, serde_as_text};

/// The transports carry no longer message.
const MAX_SIZE: ByteSize = ByteSize(16 << 20);
const MAX_PIECES: u16 = 4_096;

named_enum! {
    /// Who leads.
    pub enum Leader("leader") {
        /// `r0`.
        Fixed = "fixed",
        /// Each node in turn.
        Rotating = "rotating",
    }
}

named_enum! {
    /// Whether a message waits behind the sender's others.
    pub enum Priority("priority") {
        /// It does.
        Normal = "normal",
        /// It does not.
        High = "high",
    }
}

named_enum! {
    /// The round of the step that is waited for.
    pub enum Round("round") {
        /// The step's own.
        Same = "same",
        /// The one before it.
        Previous = "previous",
    }
}

/// Some of the nodes, by their part in a round.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// The round's leader.
    Leader,
    /// That of the round after it.
    NextLeader,
    /// Every node.
    All,
    /// One node, by its number.
    Node(u16),
}

impl FromStr for Role {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match (fold(text).as_str(), text.parse()) {
            ("leader", _) => Ok(Self::Leader),
            ("next_leader", _) => Ok(Self::NextLeader),
            ("all", _) => Ok(Self::All),
            (_, Ok(Node::Replica(number))) => Ok(Self::Node(number)),
            _ => Err(format!(
                "expected leader, next-leader, all or a node such as r3, not {text:?}"
            )),
        }
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Leader => f.pad("leader"),
            Self::NextLeader => f.pad("next-leader"),
            Self::All => f.pad("all"),
            Self::Node(number) => Node::Replica(*number).fmt(f),
        }
    }
}

/// Whom a step's messages go to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Receivers {
    /// The nodes of a role.
    Role(Role),
    /// Each sender of the step that was waited for.
    Sender,
    /// So many other nodes: the sender's part of a mesh that follows from the seed.
    Random(u16),
}

impl FromStr for Receivers {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let name = fold(text);
        let degree = name.strip_prefix("random:").map(|it| it.trim().parse());
        match (degree, text.parse()) {
            _ if name == "sender" => Ok(Self::Sender),
            (Some(Ok(degree @ 1..)), _) => Ok(Self::Random(degree)),
            (_, Ok(role)) => Ok(Self::Role(role)),
            _ => Err(format!(
                "expected leader, next-leader, all, sender, random:8 or a node such as r3, not {text:?}"
            )),
        }
    }
}

impl fmt::Display for Receivers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Role(role) => role.fmt(f),
            Self::Sender => f.pad("sender"),
            Self::Random(degree) => write!(f, "random:{degree}"),
        }
    }
}

/// How many distinct nodes.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Count {
    /// So many.
    Number(u16),
    /// `f+1`, where n ≥ 3f + 1.
    FPlusOne,
    /// `2f+1`.
    TwoFPlusOne,
    /// More than half.
    Majority,
    /// Every node.
    All,
    /// That share of them, rounded up.
    Share(Percent),
}

impl Count {
    /// The count among so many `nodes`.
    pub fn among(self, nodes: u16) -> u16 {
        let f = nodes.saturating_sub(1) / 3;
        match self {
            Self::Number(number) => number,
            Self::FPlusOne => f + 1,
            Self::TwoFPlusOne => 2 * f + 1,
            Self::Majority => nodes / 2 + 1,
            Self::All => nodes,
            Self::Share(share) => (share.percent() * f64::from(nodes) / 100.0).ceil() as u16,
        }
    }
}

impl FromStr for Count {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let name = fold(text).replace(' ', "");
        match (name.as_str(), name.parse(), name.parse()) {
            ("f+1", ..) => Ok(Self::FPlusOne),
            ("2f+1", ..) => Ok(Self::TwoFPlusOne),
            ("majority", ..) => Ok(Self::Majority),
            ("all", ..) => Ok(Self::All),
            (_, Ok(number @ 1..), _) => Ok(Self::Number(number)),
            (_, _, Ok(share)) if share != Percent::ZERO => Ok(Self::Share(share)),
            _ => Err(format!(
                "expected a number from 1, f+1, 2f+1, majority, all or a share such as 67%, not {text:?}"
            )),
        }
    }
}

impl fmt::Display for Count {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
            Self::FPlusOne => f.pad("f+1"),
            Self::TwoFPlusOne => f.pad("2f+1"),
            Self::Majority => f.pad("majority"),
            Self::All => f.pad("all"),
            Self::Share(share) => share.fmt(f),
        }
    }
}

/// The nodes at which a round must be done.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Finishers {
    /// Those of a role.
    Role(Role),
    /// Any so many.
    Any(Count),
}

impl FromStr for Finishers {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let role = text.parse().map(Self::Role);
        role.or_else(|_| text.parse().map(Self::Any)).map_err(|_| {
            format!("expected a role such as leader or r3, or a count such as 2f+1, not {text:?}")
        })
    }
}

impl fmt::Display for Finishers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Role(role) => role.fmt(f),
            Self::Any(count) => count.fmt(f),
        }
    }
}

/// A size, or a range such as `1kB..16kB` from which each message's is drawn uniformly.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Size {
    /// The least.
    pub min: ByteSize,
    /// The most.
    pub max: ByteSize,
}

impl FromStr for Size {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut ranges = ["..", "-", "–", " to "]
            .iter()
            .filter_map(|it| text.split_once(it));
        let range = ranges.find(|(min, _)| min.parse::<ByteSize>().is_ok());
        let (min, max) = range.unwrap_or((text, text));
        let is_bare = |size: &str| !size.contains(char::is_alphabetic);
        if is_bare(min) && !is_bare(max) && min.trim() != "0" {
            return Err(format!(
                "give both ends of {text:?} a unit, as in 1kB..16kB"
            ));
        }
        match (min.parse()?, max.parse()?) {
            (min, max) if min > max => Err(format!("{text:?} must begin with the smaller size")),
            (_, max) if max > MAX_SIZE => Err(format!(
                "{max} is above the limit of {MAX_SIZE} for a message"
            )),
            (min, max) => Ok(Self { min, max }),
        }
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.min == self.max {
            return self.min.fmt(f);
        }
        write!(f, "{}..{}", self.min, self.max)
    }
}

/// An erasure code, such as `32/64`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Coding {
    /// Any so many pieces give the message.
    pub needed: u16,
    /// It is cut into so many.
    pub pieces: u16,
}

impl FromStr for Coding {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (needed, pieces) = text.split_once('/').unwrap_or_default();
        match (needed.trim().parse(), pieces.trim().parse()) {
            (Ok(needed @ 1..), Ok(pieces @ ..=MAX_PIECES)) if needed <= pieces => {
                Ok(Self { needed, pieces })
            }
            _ => Err(format!(
                "expected the pieces that are needed and all pieces, up to {MAX_PIECES}, as in \
                 32/64, not {text:?}"
            )),
        }
    }
}

impl fmt::Display for Coding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.needed, self.pieces)
    }
}

serde_as_text!(Role);
serde_as_text!(Receivers);
serde_as_text!(Count);
serde_as_text!(Finishers);
serde_as_text!(Size);
serde_as_text!(Coding);
