//! BLS multi-signatures, as Li, Sonnino and Jovanovic use them (§3).
//!
//! A QC names who is absent, so its key is the sum of all keys, made once, less a few.

use std::sync::Arc;

use blstrs::{G2Affine, G2Projective, Scalar};
use bytes::Bytes;
use chacha::ChaCha20Rng;
use ff::PrimeField;
use group::Group;

use super::{Groups, InG1, registration, sum, verify_registrations};
use crate::{
    BlockRef, Proof, ReplicaId, SignerSet, Statement,
    signature::{
        Ballot, KeyPlan, Scheme, Variant,
        plan::{Dealt, SchemeFactory},
        shamir,
    },
};

pub fn deal(plan: &KeyPlan, rng: &mut ChaCha20Rng) -> Dealt {
    Dealt::each(plan, || {
        let secret: Scalar = shamir::random(rng);
        (secret.to_repr().into(), registration(&secret))
    })
}

pub fn load(plan: &KeyPlan, public: Bytes) -> Option<SchemeFactory<dyn Scheme>> {
    let public: Arc<[_]> = verify_registrations(&public)?.into();
    let all = public.iter().map(G2Projective::from).sum();
    let all = (plan.variant != Some(Variant::PlainKeys)).then_some(all);
    Some(Box::new(move |_, secret| {
        let secret = shamir::read(&secret)?;
        Some(Box::new(Multi {
            secret,
            public: public.clone(),
            all,
        }))
    }))
}

struct Multi {
    secret: Scalar,
    public: Arc<[G2Affine]>,
    /// The sum of all keys, except in the variant `plain-keys`.
    all: Option<G2Projective>,
}

impl Multi {
    fn sum_of_keys(&self, replicas: impl Iterator<Item = ReplicaId>) -> G2Projective {
        replicas.fold(G2Projective::identity(), |sum, id| {
            sum + self.public[id.index()]
        })
    }

    fn proof(&self, mut signers: Vec<ReplicaId>, signatures: Bytes) -> Option<Proof> {
        signers.sort_unstable();
        let is_distinct = signers.is_sorted_by(|one, next| one < next);
        let everyone = (0..self.public.len() as u16).map(ReplicaId);
        let absent = everyone.filter(|id| signers.binary_search(id).is_err());
        is_distinct.then(|| Proof {
            signers: SignerSet::Absent(absent.collect()),
            signatures,
        })
    }
}

impl Scheme for Multi {
    fn sign(&self, statement: &Statement) -> Bytes {
        InG1::sign(&self.secret, &statement.digest().0)
    }

    fn verify(&self, signer: ReplicaId, statement: &Statement, signature: &[u8]) -> bool {
        let key = self.public.get(signer.index());
        key.is_some_and(|key| InG1::verify(&key.into(), &statement.digest().0, signature))
    }

    fn combine(&self, _: &Ballot, votes: &[(ReplicaId, Bytes)]) -> Option<Proof> {
        let signers = votes.iter().map(|(signer, _)| *signer).collect();
        self.proof(signers, sum(votes.iter().map(|(_, vote)| vote))?)
    }

    fn verify_proof(&self, block: BlockRef, proof: &Proof, quorum: usize) -> bool {
        let signers = proof.signers.members(self.public.len());
        let Some(signers) = signers.filter(|signers| signers.len() >= quorum) else {
            return false;
        };
        let key = match (&proof.signers, self.all) {
            // Low in a tree, most are absent.
            (SignerSet::Absent(absent), Some(all)) if 2 * signers.len() > self.public.len() => {
                all - self.sum_of_keys(absent.iter())
            }
            _ => self.sum_of_keys(signers.into_iter()),
        };
        InG1::verify(&key, &Statement::Vote(block).digest().0, &proof.signatures)
    }

    fn merge(&self, proofs: &[Proof]) -> Option<Proof> {
        let replicas = self.public.len();
        let signers = proofs.iter().map(|proof| proof.signers.members(replicas));
        let signers = signers.collect::<Option<Vec<_>>>()?.concat();
        self.proof(signers, sum(proofs.iter().map(|proof| &proof.signatures))?)
    }
}
