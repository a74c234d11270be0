//! Which keys a committee gets, and the form in which a scheme deals and loads them.

use bytes::Bytes;
use profiles::named_enum;
use serde::{Deserialize, Serialize};

use crate::{Committee, ReplicaId};

named_enum! {
    /// The schemes.
    pub enum SignatureScheme("signature scheme") {
        /// ECDSA on secp256k1. A certificate is a list of signatures.
        Secp256k1 = "secp256k1",
        /// EdDSA. A certificate is a list of signatures, verified as a batch.
        Ed25519 = "ed25519",
        /// BLS multi-signatures. A certificate is their sum, and who is absent from it.
        BlsMulti = "bls-multi",
        /// BLS threshold signatures. A certificate is one signature under the committee's key.
        BlsThreshold = "bls-threshold",
        /// FROST. A certificate is one Ed25519 signature under the committee's key.
        Frost = "frost",
        /// A certificate is one ECDSA signature under the committee's key.
        ThresholdEcdsa = "threshold-ecdsa",
    }
}

impl SignatureScheme {
    /// Whether each vote consumes a nonce or a presignature: see [`offer`](super::Scheme::offer).
    pub fn is_preprocessed(self) -> bool {
        matches!(self, Self::Frost | Self::ThresholdEcdsa)
    }
}

named_enum! {
    /// Other implementations of a scheme, which the papers compare. Each concerns one scheme.
    pub enum Variant("variant") {
        /// `bls-multi` adds up the signers' keys for each certificate.
        PlainKeys = "plain-keys",
        /// `bls-threshold` keeps the Lagrange coefficients of the last signer set.
        CachedCoefficients = "cached-coefficients",
        /// `bls-threshold` has its signatures in G2, and its keys in G1.
        SignaturesInG2 = "g2",
    }
}

impl Variant {
    /// The scheme that it is a variant of.
    pub fn scheme(self) -> SignatureScheme {
        match self {
            Self::PlainKeys => SignatureScheme::BlsMulti,
            Self::CachedCoefficients | Self::SignaturesInG2 => SignatureScheme::BlsThreshold,
        }
    }
}

/// Which keys a committee gets.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct KeyPlan {
    /// The scheme.
    pub scheme: SignatureScheme,
    /// The size of the committee.
    pub replicas: u16,
    /// A variant of the scheme.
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

    pub(super) fn size(&self) -> usize {
        self.replicas.into()
    }

    pub(super) fn quorum(&self) -> usize {
        Committee::quorum_of(self.replicas)
    }
}

pub(super) struct Dealt {
    pub public: Vec<u8>,
    /// By replica.
    pub secrets: Vec<Vec<u8>>,
}

impl Dealt {
    /// Independent keys: `generate` returns a replica's secret and its part of the public keys.
    pub fn each(plan: &KeyPlan, mut generate: impl FnMut() -> (Vec<u8>, Vec<u8>)) -> Self {
        let (secrets, public): (_, Vec<_>) = (0..plan.replicas).map(|_| generate()).unzip();
        Self {
            public: public.concat(),
            secrets,
        }
    }
}

/// Holds validated public keys, and makes a replica's scheme from them and its secret.
pub(super) type SchemeFactory<S> = Box<dyn Fn(ReplicaId, Bytes) -> Option<Box<S>>>;
