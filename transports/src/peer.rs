//! The name of a member of a group.

use std::fmt;

use serde::{Deserialize, Serialize};
use tracing::{debug_span, span::EnteredSpan};

/// A member of a group.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct PeerId(pub u16);

impl PeerId {
    /// Whether this end is the client of its link with `peer`.
    pub(crate) fn dials(self, peer: Self) -> bool {
        self > peer
    }

    /// Names this peer in all that is logged until the guard is dropped.
    #[inline]
    pub(crate) fn span(self) -> EnteredSpan {
        debug_span!("link", peer = self.0).entered()
    }
}

impl fmt::Display for PeerId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "peer {}", self.0)
    }
}
