//! The trusted dealer, and the signers that are made of its keys.

use std::fmt;

use bytes::Bytes;
use chacha::{ChaCha20Rng, rand_core::SeedableRng};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::{
    bls::{self, InG1, InG2},
    ed25519, frost,
    plan::{Dealt, KeyPlan, SchemeFactory, SignatureScheme, Variant},
    scheme::{DifferenceScheme, Scheme, Signer},
    secp256k1, threshold_ecdsa,
};
use crate::ReplicaId;

type Deal = fn(&KeyPlan, &mut ChaCha20Rng) -> Dealt;
type Load = fn(&KeyPlan, Bytes) -> Option<SchemeFactory<dyn Scheme>>;

fn implementation(plan: &KeyPlan) -> (Deal, Load) {
    use SignatureScheme::*;
    match (plan.scheme, plan.variant) {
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

#[derive(Clone, Serialize, Deserialize)]
struct KeyShare {
    #[serde(serialize_with = "to_hex", deserialize_with = "from_hex")]
    public: Bytes,
    #[serde(serialize_with = "to_hex", deserialize_with = "from_hex")]
    secret: Bytes,
}

fn to_hex<S: Serializer>(bytes: &Bytes, to: S) -> Result<S::Ok, S::Error> {
    to.serialize_str(&hex::encode(bytes))
}

fn from_hex<'de, D: Deserializer<'de>>(from: D) -> Result<Bytes, D::Error> {
    let bytes = hex::decode(String::deserialize(from)?);
    bytes.map(Bytes::from).map_err(de::Error::custom)
}

fn key_shares(dealt: Dealt) -> impl Iterator<Item = KeyShare> {
    let public = Bytes::from(dealt.public);
    dealt.secrets.into_iter().map(move |secret| KeyShare {
        public: public.clone(),
        secret: secret.into(),
    })
}

/// A key that is malformed, or whose owner has not shown that it has the secret.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("the keys are not valid for {0}")]
pub struct InvalidKeys(SignatureScheme);

/// What the dealer gives one replica.
///
/// Two signers made from the same keys would use the same nonces and presignatures.
#[derive(Clone, Serialize, Deserialize)]
pub struct Keys {
    plan: KeyPlan,
    id: ReplicaId,
    votes: KeyShare,
    differences: Option<KeyShare>,
}

impl Keys {
    /// Makes the keys of each replica. They are as secret as `entropy` is.
    pub fn deal(plan: KeyPlan, entropy: [u8; 32]) -> Vec<Self> {
        let mut rng = ChaCha20Rng::from_seed(entropy);
        let (deal, _) = implementation(&plan);
        let votes = key_shares(deal(&plan, &mut rng));
        let bits = plan.difference_bits;
        let differences = bits.map(|bits| bls::difference::deal(&plan, bits, &mut rng));
        let mut differences = differences.into_iter().flat_map(key_shares);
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
        &self.votes.public
    }

    /// Validates the public keys, with their proofs of possession.
    pub fn committee_keys(&self) -> Result<CommitteeKeys, InvalidKeys> {
        let plan = &self.plan;
        let invalid = InvalidKeys(plan.scheme);
        let (_, load) = implementation(plan);
        let differences = match &self.differences {
            Some(share) => Some(bls::difference::load(plan, &share.public).ok_or(invalid)?),
            None => None,
        };
        let votes = load(plan, self.public().clone()).ok_or(invalid)?;
        Ok(CommitteeKeys { votes, differences })
    }

    /// Validates the keys, and makes their signer.
    pub fn into_signer(self) -> Result<Signer, InvalidKeys> {
        self.committee_keys()?.signer(self)
    }
}

/// Leaves out the secret.
impl fmt::Debug for Keys {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Keys({}, {})", self.plan.scheme, self.id)
    }
}

/// A committee's public keys, validated. The replicas in one process can share it.
pub struct CommitteeKeys {
    votes: SchemeFactory<dyn Scheme>,
    differences: Option<SchemeFactory<dyn DifferenceScheme>>,
}

impl CommitteeKeys {
    /// The signer of one member.
    pub fn signer(&self, keys: Keys) -> Result<Signer, InvalidKeys> {
        let invalid = InvalidKeys(keys.plan.scheme);
        let differences = match self.differences.as_ref().zip(keys.differences) {
            Some((factory, share)) => Some(factory(keys.id, share.secret).ok_or(invalid)?),
            None => None,
        };
        let scheme = (self.votes)(keys.id, keys.votes.secret).ok_or(invalid)?;
        Ok(Signer {
            scheme,
            differences,
        })
    }
}
