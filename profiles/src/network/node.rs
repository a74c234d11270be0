//! The names of nodes.

use std::{fmt, str::FromStr};

use crate::serde_as_text;

/// A node of the lab network.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Node {
    /// `r0`, `r1`, …
    Replica(u16),
    /// `c0`, `c1`, …
    Client(u16),
}

impl FromStr for Node {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let number = |marks: [char; 2]| text.trim().strip_prefix(marks)?.parse().ok();
        let node = number(['r', 'R'])
            .map(Self::Replica)
            .or(number(['c', 'C']).map(Self::Client));
        node.ok_or_else(|| format!("{text:?} names no node; nodes are r0, r1, … and c0, c1, …"))
    }
}

impl fmt::Display for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Replica(number) => write!(f, "r{number}"),
            Self::Client(number) => write!(f, "c{number}"),
        }
    }
}

serde_as_text!(Node);
