//! A transport, and changes to the user's profile.

use std::fmt;

use itertools::Itertools;
use profiles::{Override, Protocol};
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Candidate {
    pub proto: Protocol,
    /// Sorted by key, and one for each. All are in the section of `proto`.
    pub changes: Vec<Override>,
}

impl Candidate {
    pub fn unchanged(proto: Protocol) -> Self {
        Self {
            proto,
            changes: Vec::new(),
        }
    }

    pub fn with(&self, changes: impl IntoIterator<Item = Override>) -> Self {
        let mut changed = self.clone();
        for change in changes {
            changed = changed.without(&change);
            changed.changes.push(change);
        }
        changed.changes.sort_by(|a, b| a.key().cmp(b.key()));
        changed
    }

    /// With the user's value for the key of `change`.
    pub fn without(&self, change: &Override) -> Self {
        let mut rest = self.clone();
        rest.changes.retain(|it| it.key() != change.key());
        rest
    }
}

impl fmt::Display for Candidate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.changes[..] {
            [] => write!(f, "{}", self.proto),
            _ => write!(f, "{} with {}", self.proto, self.changes.iter().join(", ")),
        }
    }
}
