//! Identifiers: replicas, clients, views and hashes.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A replica, counted from 0 and written `r0`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ReplicaId(pub u16);

impl ReplicaId {
    /// This replica's index in a table of all replicas.
    pub fn index(self) -> usize {
        self.0.into()
    }
}

impl fmt::Display for ReplicaId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "r{}", self.0)
    }
}

/// A client, counted from 0 and written `c0`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ClientId(pub u16);

impl fmt::Display for ClientId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "c{}", self.0)
    }
}

/// One attempt to get a QC for one block. View 0 is that of the genesis block.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct View(pub u64);

impl View {
    /// The highest view that a message may name, which leaves room to count on from it.
    pub const MAX: Self = Self(1 << 62);

    /// The views in a fixed leader's term: more than any run has.
    pub(crate) const FIXED_TERM: u64 = 1_000_000_000;

    /// The view after this one.
    pub fn next(self) -> Self {
        Self(self.0 + 1)
    }
}

/// `view 812`; once a fixed leader has been replaced, `view 812 of term 2`.
impl fmt::Display for View {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0 <= Self::FIXED_TERM {
            return write!(f, "view {}", self.0);
        }
        let term = (self.0 - 1) / Self::FIXED_TERM + 1;
        let view = (self.0 - 1) % Self::FIXED_TERM + 1;
        write!(f, "view {view} of term {term}")
    }
}

/// A SHA-256 hash.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Digest(pub [u8; 32]);

impl Digest {
    /// The hash of `parts`, one after the other.
    #[cfg(feature = "openssl")]
    pub fn of<'a>(parts: impl IntoIterator<Item = &'a [u8]>) -> Self {
        let mut hasher = openssl::sha::Sha256::new();
        for part in parts {
            hasher.update(part);
        }
        Self(hasher.finish())
    }

    /// The hash of `parts`, one after the other.
    #[cfg(not(feature = "openssl"))]
    pub fn of<'a>(parts: impl IntoIterator<Item = &'a [u8]>) -> Self {
        use sha2::{Digest, Sha256};
        let hasher = parts.into_iter().fold(Sha256::new(), Sha256::chain_update);
        Self(hasher.finalize().into())
    }

    /// The first 64 bits: enough to tell hashes apart where nobody searches for a collision.
    pub fn fingerprint(&self) -> u64 {
        u64::from_be_bytes(std::array::from_fn(|index| self.0[index]))
    }
}

impl fmt::Debug for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.fingerprint())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_view_after_a_fixed_leader_was_replaced_is_counted_within_its_term() {
        assert_eq!(View(812).to_string(), "view 812");
        assert_eq!(View(1_000_000_812).to_string(), "view 812 of term 2");
        assert_eq!(View(165_000_000_001).to_string(), "view 1 of term 166");
    }
}
