//! The settings of the protocol and its signatures, and which of them go together.

use clap::Args;
use consensus_shim::{
    BlockContents, Consensus, KeyPlan, LeaderPolicy, ReplicaId, SignatureScheme, Verification,
    byzantine::Misbehaviour, signature::Variant,
};
use profiles::{Span, named_enum};
use serde::{Deserialize, Serialize};

use super::{RunConfig, resolve::refuse, within};
use crate::LabError;

const USUAL_FANOUT: u16 = 2;
/// For a level of a tree, beside the round trip: some signatures' worth, and the scheduler's.
const TREE_ALLOWANCE: Span = Span::from_millis(20);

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
#[non_exhaustive]
#[command(about = None, long_about = None, next_help_heading = "Consensus")]
pub struct ProtocolSettings {
    /// The protocol: hotstuff, jolteon, wendy
    #[arg(long, default_value = "hotstuff")]
    pub consensus: Consensus,
    /// Who leads: fixed (until it fails), rotating
    #[arg(long, default_value = "fixed")]
    pub leader: LeaderPolicy,
    /// How proposals and votes travel: star, tree (Kauri)
    #[arg(long, default_value = "star")]
    pub topology: Topology,
    /// The children of a node in the tree [default: 2]
    #[arg(long, value_name = "N")]
    pub fanout: Option<u16>,
    /// How long a node in the tree waits for its children, for each level below it [default: the
    /// longest round trip and 20ms]
    #[arg(long, value_name = "TIME")]
    pub tree_wait: Option<Span>,
    /// What a proposal carries of its requests: hashes (every replica gets the payload from the
    /// client, and echoes it), payloads (only the leader gets it from the client)
    #[arg(long, default_value = "hashes")]
    pub blocks: BlockContents,
    /// The signature scheme: secp256k1, ed25519, bls-multi, bls-threshold, frost, threshold-ecdsa
    /// [default: secp256k1; bls-multi in a tree]
    #[arg(long, help_heading = "Signatures")]
    pub sig: Option<SignatureScheme>,
    /// When the leader verifies votes: each, combined (and each only if that fails) [default: each;
    /// combined for frost and threshold-ecdsa]
    #[arg(long, value_name = "WHEN", help_heading = "Signatures")]
    pub verify: Option<Verification>,
    /// For bls-multi: how long a leader with a quorum waits for late votes
    #[arg(
        long,
        default_value = "0",
        value_name = "TIME",
        help_heading = "Signatures"
    )]
    pub vote_wait: Span,
    /// For bls-multi: cached (all keys less the absent), plain (the signers' keys, each time)
    #[arg(
        long,
        default_value = "cached",
        value_name = "WAY",
        help_heading = "Signatures"
    )]
    pub key_aggregation: KeyAggregation,
    /// For threshold-ecdsa: how many the dealer makes; a view takes one [default: enough for the run]
    #[arg(long, value_name = "N", help_heading = "Signatures")]
    pub presignatures: Option<u32>,
}

impl ProtocolSettings {
    /// The scheme, whether it is named or follows.
    pub fn scheme(&self) -> SignatureScheme {
        self.sig.unwrap_or(match self.topology {
            Topology::Star => SignatureScheme::Secp256k1,
            Topology::Tree => SignatureScheme::BlsMulti,
        })
    }

    pub(crate) fn branches(&self) -> Option<u16> {
        (self.topology == Topology::Tree).then(|| self.fanout.unwrap_or(USUAL_FANOUT))
    }
}

/// As each scheme's paper has it.
pub(crate) fn usual_verification(scheme: SignatureScheme) -> Verification {
    if scheme.is_preprocessed() {
        Verification::Combined
    } else {
        Verification::Each
    }
}

impl RunConfig {
    pub(crate) fn key_plan(&self) -> KeyPlan {
        let protocol = &self.protocol;
        let mut plan = KeyPlan::new(protocol.scheme(), self.replicas);
        plan.variant =
            (protocol.key_aggregation == KeyAggregation::Plain).then_some(Variant::PlainKeys);
        plan.presignatures = self.presignatures().unwrap_or(0);
        plan.difference_bits =
            (protocol.consensus == Consensus::Wendy).then(|| self.committee().difference_bits());
        plan
    }

    /// The Byzantine replicas, each with what it does.
    pub(crate) fn byzantine(&self) -> Vec<(ReplicaId, Misbehaviour)> {
        self.fault
            .iter()
            .filter_map(super::Fault::misbehaviour)
            .collect()
    }

    /// Needs the network resolved.
    pub(super) fn resolve_protocol(&mut self) -> Result<(), LabError> {
        let scheme = self.protocol.scheme();
        self.protocol.sig = Some(scheme);
        self.protocol
            .verify
            .get_or_insert(usual_verification(scheme));
        self.check_signatures()?;
        self.protocol.tree_wait = self.protocol.tree_wait.or(self.usual_tree_wait());
        self.check_tree()?;
        self.check_byzantine()?;
        self.protocol.fanout = self.protocol.branches();
        Ok(())
    }

    pub(crate) fn usual_tree_wait(&self) -> Option<Span> {
        self.protocol.branches()?;
        let impairment = self.impairment();
        let pairs = (0..self.replicas).flat_map(|from| (0..from).map(move |to| (from, to)));
        let longest = pairs
            .map(|(from, to)| impairment.longest_round_trip(from, to))
            .max();
        Some(Span(longest.unwrap_or_default() + TREE_ALLOWANCE.0))
    }

    fn check_signatures(&self) -> Result<(), LabError> {
        use SignatureScheme::{BlsMulti, Frost, ThresholdEcdsa};
        let (protocol, scheme) = (&self.protocol, self.protocol.scheme());
        for (flag, is_set, owner) in [
            ("vote-wait", protocol.vote_wait != Span::ZERO, BlsMulti),
            (
                "key-aggregation",
                protocol.key_aggregation != KeyAggregation::Cached,
                BlsMulti,
            ),
            (
                "presignatures",
                protocol.presignatures.is_some(),
                ThresholdEcdsa,
            ),
        ] {
            if is_set && scheme != owner {
                refuse(format!(
                    "--{flag} is for --sig {owner}, and means nothing to {scheme}"
                ))?;
            }
        }
        if protocol.vote_wait >= self.view_timeout {
            refuse(format!(
                "--vote-wait ({}) must be below --view-timeout ({})",
                protocol.vote_wait, self.view_timeout
            ))?;
        }
        if scheme == Frost && self.replicas < 2 {
            refuse(
                "--sig frost needs two replicas or more, since it shares a key among them"
                    .to_owned(),
            )?;
        }
        Ok(())
    }

    fn check_tree(&self) -> Result<(), LabError> {
        let protocol = &self.protocol;
        let Some(fanout) = protocol.branches() else {
            let is_set = protocol.fanout.is_some() || protocol.tree_wait.is_some();
            return if is_set {
                refuse("--fanout and --tree-wait need --topology tree".to_owned())
            } else {
                Ok(())
            };
        };
        within("fanout", fanout, 2..=1_000)?;
        if let Some(wait) = protocol.tree_wait.filter(|wait| *wait > self.view_timeout) {
            refuse(format!(
                "--view-timeout ({}) must not be below --tree-wait, which comes to {wait}",
                self.view_timeout
            ))?;
        }
        let why = if protocol.scheme() != SignatureScheme::BlsMulti {
            "needs --sig bls-multi, whose votes can be added up on the way"
        } else if protocol.leader == LeaderPolicy::Rotating {
            "needs --leader fixed: a tree stays until it fails"
        } else if protocol.verify == Some(Verification::Combined) {
            "has each node verify each child's sum, so --verify combined does not apply"
        } else if protocol.vote_wait != Span::ZERO {
            "waits for votes by --tree-wait, not --vote-wait"
        } else {
            return Ok(());
        };
        refuse(format!("--topology tree {why}"))
    }

    fn check_byzantine(&self) -> Result<(), LabError> {
        let (all, scheme) = (self.byzantine(), self.protocol.scheme());
        for (index, (replica, misbehaviour)) in all.iter().enumerate() {
            let signs = *misbehaviour != Misbehaviour::Silent;
            let why = if all[..index].iter().any(|(other, _)| other == replica) {
                format!("{replica} is Byzantine in another way already")
            } else if all.len() >= self.replicas.into() {
                "no honest replica is left".to_owned()
            } else if *misbehaviour == Misbehaviour::Equivocate
                && all.len() + 1 == usize::from(self.replicas)
            {
                "it needs two honest replicas to tell different things".to_owned()
            } else if signs && scheme.is_preprocessed() {
                format!(
                    "it signs twice, and a nonce or presignature of {scheme} may sign only once"
                )
            } else if signs && self.protocol.topology == Topology::Tree {
                "it picks who gets a proposal, which the root of a tree cannot".to_owned()
            } else {
                continue;
            };
            refuse(format!("--fault {misbehaviour}:{replica}: {why}"))?;
        }
        Ok(())
    }
}
