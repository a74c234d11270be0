//! BLS threshold signatures (Boldyreva, 2003): a quorum's votes interpolate to one signature.

use std::{cell::RefCell, sync::Arc};

use blstrs::Scalar;
use bytes::Bytes;
use chacha::ChaCha20Rng;
use ff::PrimeField;
use group::Group;

use super::{Groups, encode, read_key, read_point};
use crate::{
    BlockRef, Proof, ReplicaId, Statement,
    signature::{
        Ballot, KeyPlan, Scheme, Variant,
        plan::{Dealt, SchemeFactory},
        shamir,
    },
};

/// The public keys are the committee's, then those of the shares.
pub fn deal<P: Groups>(plan: &KeyPlan, rng: &mut ChaCha20Rng) -> Dealt {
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

pub fn load<P: Groups>(plan: &KeyPlan, public: Bytes) -> Option<SchemeFactory<dyn Scheme>> {
    let key_bytes = encode(&P::Key::generator()).len();
    let mut keys = public.chunks(key_bytes).map(read_key::<P::Key>);
    let committee = keys.next()??;
    let plan = *plan;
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

struct Threshold<P: Groups> {
    secret: Scalar,
    committee: P::Key,
    public: Arc<[P::Key]>,
    plan: KeyPlan,
    /// The last signer set, with its Lagrange coefficients.
    last_set: RefCell<(Vec<ReplicaId>, Vec<Scalar>)>,
}

impl<P: Groups> Scheme for Threshold<P> {
    fn sign(&self, statement: &Statement) -> Bytes {
        P::sign(&self.secret, &statement.digest().0)
    }

    fn verify(&self, signer: ReplicaId, statement: &Statement, signature: &[u8]) -> bool {
        let key = self.public.get(signer.index());
        key.is_some_and(|key| P::verify(key, &statement.digest().0, signature))
    }

    fn combine(&self, _: &Ballot, votes: &[(ReplicaId, Bytes)]) -> Option<Proof> {
        let read = |(signer, vote): &(ReplicaId, Bytes)| {
            Some((*signer, read_point::<P::Signature>(vote)?))
        };
        let votes = votes.get(..self.plan.quorum())?;
        let (signers, terms): (Vec<_>, Vec<_>) = votes.iter().map(read).collect::<Option<_>>()?;
        let (set, coefficients) = &mut *self.last_set.borrow_mut();
        if self.plan.variant != Some(Variant::CachedCoefficients) || *set != signers {
            *coefficients = shamir::coefficients(&signers)?;
            *set = signers;
        }
        let signature = P::weighted_sum(&terms, coefficients);
        Some(Proof::threshold(encode(&signature)))
    }

    fn verify_proof(&self, block: BlockRef, proof: &Proof, quorum: usize) -> bool {
        let message = Statement::Vote(block).digest();
        let is_quorum = proof.is_threshold() && quorum <= self.plan.quorum();
        is_quorum && P::verify(&self.committee, &message.0, &proof.signatures)
    }
}
