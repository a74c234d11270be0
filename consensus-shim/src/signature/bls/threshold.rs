//! BLS threshold signatures (Boldyreva, 2003): a quorum's votes interpolate to one signature.

use std::{cell::RefCell, sync::Arc};

use blstrs::Scalar;
use bytes::Bytes;
use chacha::ChaCha20Rng;
use ff::PrimeField;
use group::Group;

use super::{Placement, encode, encoded_bytes, read_key, read_term};
use crate::{
    BlockRef, Proof, ReplicaId, Statement,
    signature::{
        Ballot, KeyPlan, Scheme, Variant,
        keys::{Dealt, Seats},
        shamir,
    },
};

/// The public keys are the committee's, then those of the shares.
pub fn deal<P: Placement>(plan: &KeyPlan, rng: &mut ChaCha20Rng) -> Dealt {
    let secret: Scalar = shamir::random(rng);
    let shares = shamir::split(secret, plan, rng);
    let keys = [&secret].into_iter().chain(&shares);
    Dealt {
        public: keys
            .flat_map(|secret| encode(&(P::Key::generator() * secret)))
            .collect(),
        secrets: shares.iter().map(|share| share.to_repr().into()).collect(),
    }
}

pub fn load<P: Placement>(plan: &KeyPlan, public: Bytes) -> Option<Seats<dyn Scheme>> {
    let mut keys = public
        .chunks(encoded_bytes::<P::Key>())
        .map(read_key::<P::Key>);
    let (committee, plan) = (keys.next()??, *plan);
    let public: Arc<[_]> = keys.collect::<Option<_>>()?;
    Some(Box::new(move |_, secret| {
        Some(Box::new(Threshold::<P> {
            secret: shamir::read(&secret)?,
            committee,
            public: public.clone(),
            plan,
            last_set: RefCell::default(),
        }))
    }))
}

struct Threshold<P: Placement> {
    secret: Scalar,
    committee: P::Key,
    public: Arc<[P::Key]>,
    plan: KeyPlan,
    /// With its coefficients.
    last_set: RefCell<(Vec<ReplicaId>, Vec<Scalar>)>,
}

impl<P: Placement> Scheme for Threshold<P> {
    fn sign(&self, statement: &Statement) -> Bytes {
        P::sign(&self.secret, &statement.digest().0)
    }

    fn verify(&self, signer: ReplicaId, statement: &Statement, signature: &[u8]) -> bool {
        let key = self.public.get(signer.index());
        key.is_some_and(|key| P::verify(key, &statement.digest().0, signature))
    }

    fn combine(&self, _: &Ballot, votes: &[(ReplicaId, Bytes)]) -> Option<Proof> {
        let read =
            |(signer, vote): &(ReplicaId, Bytes)| Some((*signer, read_term::<P::Signature>(vote)?));
        let votes = votes.get(..self.plan.quorum())?;
        let (signers, terms): (Vec<_>, Vec<_>) = votes.iter().map(read).collect::<Option<_>>()?;
        let (set, coefficients) = &mut *self.last_set.borrow_mut();
        if self.plan.variant != Some(Variant::CachedCoefficients) || *set != signers {
            (*coefficients, *set) = (shamir::coefficients(&signers)?, signers);
        }
        Some(Proof::of_committee(encode(&P::weighted_sum(
            &terms,
            coefficients,
        ))))
    }

    fn verify_proof(&self, block: BlockRef, proof: &Proof, quorum: usize) -> bool {
        let message = Statement::Vote(block).digest();
        let signature = proof
            .committee_signature()
            .filter(|_| quorum <= self.plan.quorum());
        signature.is_some_and(|signature| P::verify(&self.committee, &message.0, signature))
    }
}
