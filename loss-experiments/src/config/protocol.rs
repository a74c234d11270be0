//! The flags of the consensus protocol and its signatures.

use clap::Args;
use consensus_shim::{BlockContents, Consensus, LeaderPolicy, SignatureScheme, Verification};
use profiles::{Span, named_enum};
use serde::{Deserialize, Serialize};

use super::dimension::{Label, NotADimension, Position};

const DEFAULT_FANOUT: u16 = 2;

named_enum! {
    /// How proposals and votes travel.
    pub enum Topology("topology") {
        /// Between the leader and each replica.
        Star = "star",
        /// Down and up a tree, as in Kauri.
        Tree = "tree",
    }
}

named_enum! {
    /// Where `bls-multi` gets a certificate's key from.
    pub enum KeyAggregation("way to aggregate keys") {
        /// The sum of all keys, made once, less the absent ones.
        Cached = "cached",
        /// The sum of the signers' keys, made each time.
        Plain = "plain",
    }
}

/// The protocol, and how it signs.
#[derive(Debug, Clone, PartialEq, Args, Serialize, Deserialize)]
#[serde(default)]
#[command(about = None, long_about = None, next_help_heading = "Consensus")]
pub struct ProtocolSettings {
    /// The protocol: hotstuff, jolteon, wendy
    #[arg(long, default_value = "hotstuff")]
    #[arg(add = Position(1), add = Label::Value)]
    pub consensus: Consensus,
    /// Who leads: fixed (until it fails), rotating
    #[arg(long, default_value = "fixed", add = Position(16))]
    pub leader: LeaderPolicy,
    /// How proposals and votes travel: star, tree (Kauri)
    #[arg(long, default_value = "star", add = Position(6), add = Label::Value)]
    pub topology: Topology,
    /// The children of a node in the tree [default: 2]
    #[arg(long, value_name = "N", add = Position(7))]
    pub fanout: Option<u16>,
    /// How long a node in the tree waits for its children, for each level below it [default: the
    /// longest round trip and 20ms]
    #[arg(long, value_name = "TIME", add = Position(8))]
    pub tree_wait: Option<Span>,
    /// What a proposal carries of its requests: hashes (every replica gets the payload from the
    /// client, and echoes it), payloads (only the leader gets it from the client)
    #[arg(long, default_value = "hashes", add = Position(17))]
    pub blocks: BlockContents,
    /// The signature scheme: secp256k1, ed25519, bls-multi, bls-threshold, frost, threshold-ecdsa
    /// [default: secp256k1; bls-multi in a tree]
    #[arg(long, help_heading = "Signatures")]
    #[arg(add = Position(9), add = Label::Value)]
    pub sig: Option<SignatureScheme>,
    /// When the leader verifies votes: each, combined (and each only if that fails) [default: each;
    /// combined for frost and threshold-ecdsa]
    #[arg(long, value_name = "WHEN", help_heading = "Signatures")]
    #[arg(add = Position(10))]
    pub verify: Option<Verification>,
    /// For bls-multi: how long a leader with a quorum waits for late votes
    #[arg(long, default_value = "0", value_name = "TIME")]
    #[arg(help_heading = "Signatures", add = Position(12))]
    pub vote_wait: Span,
    /// For bls-multi: cached (all keys less the absent), plain (the signers' keys, each time)
    #[arg(long, default_value = "cached", value_name = "WAY")]
    #[arg(help_heading = "Signatures", add = Position(11))]
    pub key_aggregation: KeyAggregation,
    /// For threshold-ecdsa: how many the dealer makes; a view takes one [default: enough for the run]
    #[arg(long, value_name = "N", help_heading = "Signatures")]
    #[arg(add = NotADimension)]
    pub presignatures: Option<u32>,
}

impl ProtocolSettings {
    /// The scheme, as named or by default.
    pub fn scheme(&self) -> SignatureScheme {
        self.sig.unwrap_or(match self.topology {
            Topology::Star => SignatureScheme::Secp256k1,
            Topology::Tree => SignatureScheme::BlsMulti,
        })
    }

    /// `None` in a star.
    pub(crate) fn tree_fanout(&self) -> Option<u16> {
        (self.topology == Topology::Tree).then(|| self.fanout.unwrap_or(DEFAULT_FANOUT))
    }
}

/// What each scheme's paper does.
pub(crate) fn default_verification(scheme: SignatureScheme) -> Verification {
    if scheme.is_preprocessed() {
        Verification::Combined
    } else {
        Verification::Each
    }
}
