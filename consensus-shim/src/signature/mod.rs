//! Signature schemes: how votes are signed, and how they become a certificate.

mod secp256k1;

use std::fmt;

use bytes::Bytes;
use profiles::named_enum;
use serde::{Deserialize, Serialize};

use crate::{Proof, ReplicaId, Statement};

named_enum! {
    /// The schemes.
    pub enum SignatureScheme("signature scheme") {
        /// ECDSA on secp256k1. A certificate is a list of signatures.
        Secp256k1 = "secp256k1",
    }
}

/// One replica's use of a scheme: its own secret key, and everyone's public ones.
pub trait Scheme: Send {
    /// Signs as this replica.
    fn sign(&self, statement: &Statement) -> Bytes;

    /// Whether `signer` made `signature` over `statement`.
    fn verify(&self, signer: ReplicaId, statement: &Statement, signature: &[u8]) -> bool;

    /// Combines verified votes for one statement, given in rising order of their signers.
    fn combine(&self, votes: &[(ReplicaId, Bytes)]) -> Proof;

    /// Whether `proof` shows that at least `quorum` distinct replicas signed `statement`.
    fn verify_proof(&self, statement: &Statement, proof: &Proof, quorum: usize) -> bool;
}

/// A key that its scheme does not accept.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("the keys are not valid for {0}")]
pub struct InvalidKeys(SignatureScheme);

/// What the dealer hands one replica.
#[derive(Clone, Serialize, Deserialize)]
pub struct Keys {
    scheme: SignatureScheme,
    secret: Vec<u8>,
    public: Vec<Vec<u8>>,
}

impl Keys {
    /// Makes the keys of each replica. They are as secret as `entropy` is.
    pub fn deal(scheme: SignatureScheme, replicas: u16, entropy: [u8; 32]) -> Vec<Self> {
        let (secrets, public): (Vec<_>, Vec<_>) = match scheme {
            SignatureScheme::Secp256k1 => secp256k1::deal(replicas, entropy).unzip(),
        };
        let keys = |secret| Self {
            scheme,
            secret,
            public: public.clone(),
        };
        secrets.into_iter().map(keys).collect()
    }

    /// Readies the keys for use.
    pub fn into_scheme(self) -> Result<Box<dyn Scheme>, InvalidKeys> {
        let scheme = match self.scheme {
            SignatureScheme::Secp256k1 => secp256k1::load(&self.secret, &self.public),
        };
        scheme.ok_or(InvalidKeys(self.scheme))
    }
}

/// Leaves out the secret.
impl fmt::Debug for Keys {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Keys({}, {} replicas)", self.scheme, self.public.len())
    }
}
