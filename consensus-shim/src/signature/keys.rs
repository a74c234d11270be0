//! The dealer, and the way from what it hands out to a replica that signs.

use std::{fmt, str::FromStr};

use bytes::Bytes;
use chacha::{ChaCha20Rng, rand_core::SeedableRng};
use profiles::{named_enum, serde_as_text};
use serde::{Deserialize, Serialize};

use super::{
    DifferenceScheme, Scheme, SignatureScheme,
    bls::{self, InG1, InG2},
    ed25519, frost, secp256k1, threshold_ecdsa,
};
use crate::{Committee, ReplicaId};

named_enum! {
    /// Other ways to do a scheme's work, which the papers compare. Each concerns one scheme.
    pub enum Variant("variant") {
        /// `bls-multi` adds up the signers' keys for each certificate.
        PlainKeys = "plain-keys",
        /// `bls-threshold` keeps the Lagrange coefficients of the last signer set.
        CachedCoefficients = "cached-coefficients",
        /// `bls-threshold` has its signatures in G2, and its keys in G1.
        SignaturesInG2 = "g2",
    }
}

/// Which keys a committee gets.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct KeyPlan {
    /// The scheme.
    pub scheme: SignatureScheme,
    /// The size of the committee.
    pub replicas: u16,
    /// Another way to do its work.
    pub variant: Option<Variant>,
    /// For `threshold-ecdsa`: how many ballots the keys last for.
    pub presignatures: u32,
    /// For Wendy: the bits in a view difference, from 1 to 63.
    pub difference_bits: Option<u8>,
}

impl KeyPlan {
    /// Keys of `scheme` alone, with a hundred presignatures if it needs any.
    pub fn new(scheme: SignatureScheme, replicas: u16) -> Self {
        Self {
            scheme,
            replicas,
            variant: None,
            presignatures: 100,
            difference_bits: None,
        }
    }

    /// The size of one replica's presignatures.
    pub fn presignature_bytes(&self) -> usize {
        threshold_ecdsa::bytes_of_one(self.size()) * self.presignatures as usize
    }

    pub(super) fn size(&self) -> usize {
        self.replicas.into()
    }

    pub(super) fn quorum(&self) -> usize {
        Committee::quorum_of(self.replicas)
    }

    fn table(&self) -> (Deal, Load<dyn Scheme>) {
        use SignatureScheme::*;
        match (self.scheme, self.variant) {
            (Secp256k1, _) => (secp256k1::deal, secp256k1::load),
            (Ed25519, _) => (ed25519::deal, ed25519::load),
            (BlsMulti, _) => (bls::multi::deal, bls::multi::load),
            (BlsThreshold, Some(Variant::SignaturesInG2)) => {
                (bls::threshold::deal::<InG2>, bls::threshold::load::<InG2>)
            }
            (BlsThreshold, _) => (bls::threshold::deal::<InG1>, bls::threshold::load::<InG1>),
            (Frost, _) => (frost::deal, frost::load),
            (ThresholdEcdsa, _) => (threshold_ecdsa::deal, threshold_ecdsa::load),
        }
    }
}

/// What all get, and what each replica alone gets.
pub(super) struct Dealt {
    pub public: Vec<u8>,
    pub secrets: Vec<Vec<u8>>,
}

impl Dealt {
    pub fn new(replicas: usize) -> Self {
        Self {
            public: Vec::new(),
            secrets: vec![Vec::new(); replicas],
        }
    }
}

/// Holds checked public keys, and adds a replica's secret to them.
pub(super) type Seats<S> = Box<dyn Fn(ReplicaId, Bytes) -> Option<Box<S>>>;
type Deal = fn(&KeyPlan, &mut ChaCha20Rng) -> Dealt;
type Load<S> = fn(&KeyPlan, Bytes) -> Option<Seats<S>>;

#[derive(Clone, Default)]
struct Hex(Bytes);

impl fmt::Display for Hex {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(&self.0))
    }
}

impl FromStr for Hex {
    type Err = hex::FromHexError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        hex::decode(text).map(|bytes| Self(bytes.into()))
    }
}

serde_as_text!(Hex);

#[derive(Clone, Serialize, Deserialize)]
struct Hand {
    public: Hex,
    secret: Hex,
}

fn hands(dealt: Dealt) -> impl Iterator<Item = Hand> {
    let public = Hex(dealt.public.into());
    let hand = move |secret: Vec<u8>| Hand {
        public: public.clone(),
        secret: Hex(secret.into()),
    };
    dealt.secrets.into_iter().map(hand)
}

/// A key that is malformed, or whose owner has not shown that it has the secret.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("the keys are not valid for {0}")]
pub struct InvalidKeys(SignatureScheme);

/// What the dealer hands one replica.
///
/// Two signers made from the same keys would use the same nonces and presignatures.
#[derive(Clone, Serialize, Deserialize)]
pub struct Keys {
    plan: KeyPlan,
    id: ReplicaId,
    votes: Hand,
    differences: Option<Hand>,
}

impl Keys {
    /// Makes the keys of each replica. They are as secret as `entropy` is.
    pub fn deal(plan: KeyPlan, entropy: [u8; 32]) -> Vec<Self> {
        let mut rng = ChaCha20Rng::from_seed(entropy);
        let votes = hands(plan.table().0(&plan, &mut rng));
        let differences = plan
            .difference_bits
            .map(|bits| bls::difference::deal(&plan, bits, &mut rng));
        let mut differences = differences.into_iter().flat_map(hands);
        let keys = |(votes, id)| Self {
            plan,
            id: ReplicaId(id),
            votes,
            differences: differences.next(),
        };
        votes.zip(0..).map(keys).collect()
    }

    /// The committee's public keys. A threshold scheme's begin with the key of its certificates,
    /// in the usual compressed form.
    pub fn public(&self) -> &Bytes {
        &self.votes.public.0
    }

    /// The same secret, among other public keys.
    pub fn with_public(mut self, public: Bytes) -> Self {
        self.votes.public = Hex(public);
        self
    }

    /// Checks the public keys, with their proofs of possession.
    pub fn roster(&self) -> Result<Roster, InvalidKeys> {
        let (plan, invalid) = (&self.plan, InvalidKeys(self.plan.scheme));
        let differences = self.differences.as_ref();
        let differences =
            differences.map(|hand| bls::difference::load(plan, &hand.public.0).ok_or(invalid));
        Ok(Roster {
            votes: plan.table().1(plan, self.public().clone()).ok_or(invalid)?,
            differences: differences.transpose()?,
        })
    }

    /// Readies the keys for use.
    pub fn into_signer(self) -> Result<Signer, InvalidKeys> {
        self.roster()?.signer(self)
    }
}

/// Leaves out the secret.
impl fmt::Debug for Keys {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Keys({}, {})", self.plan.scheme, self.id)
    }
}

/// A committee's public keys, checked. The replicas in one process can share it.
pub struct Roster {
    votes: Seats<dyn Scheme>,
    differences: Option<Seats<dyn DifferenceScheme>>,
}

impl Roster {
    /// Readies the keys of one member for use.
    pub fn signer(&self, keys: Keys) -> Result<Signer, InvalidKeys> {
        let (id, invalid) = (keys.id, InvalidKeys(keys.plan.scheme));
        let differences = self.differences.as_ref().zip(keys.differences);
        let differences = differences.map(|(seats, hand)| seats(id, hand.secret.0).ok_or(invalid));
        Ok(Signer {
            scheme: (self.votes)(id, keys.votes.secret.0).ok_or(invalid)?,
            differences: differences.transpose()?,
        })
    }
}

/// All that a replica signs with.
pub struct Signer {
    /// For votes, and for all else but Wendy's shares.
    pub scheme: Box<dyn Scheme>,
    /// For those.
    pub differences: Option<Box<dyn DifferenceScheme>>,
}
