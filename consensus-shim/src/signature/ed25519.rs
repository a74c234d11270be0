//! EdDSA by ed25519-dalek. A QC's signatures are verified as one batch.

use std::sync::Arc;

use bytes::Bytes;
use chacha::{ChaCha20Rng, rand_core::RngCore};
use ed25519_dalek::{Signature, Signer, SigningKey, Verifier, VerifyingKey};

use super::{
    Ballot, KeyPlan, Scheme, list,
    plan::{Dealt, SchemeFactory},
};
use crate::{BlockRef, Proof, ReplicaId, Statement};

/// The size of a point, and of a secret.
pub(super) const KEY_BYTES: usize = 32;

pub(super) fn deal(plan: &KeyPlan, rng: &mut ChaCha20Rng) -> Dealt {
    Dealt::each(plan, || {
        let mut secret = [0; KEY_BYTES];
        rng.fill_bytes(&mut secret);
        let public = SigningKey::from_bytes(&secret).verifying_key();
        (secret.into(), public.to_bytes().into())
    })
}

/// Outside the subgroup, a vote could verify by itself and fail in the batch.
pub(super) fn public_key(bytes: &[u8]) -> Option<VerifyingKey> {
    let key = VerifyingKey::try_from(bytes).ok();
    key.filter(|key| !key.is_weak() && key.to_edwards().is_torsion_free())
}

pub(super) fn load(_: &KeyPlan, public: Bytes) -> Option<SchemeFactory<dyn Scheme>> {
    let public = public.chunks(KEY_BYTES).map(public_key);
    let public: Arc<[_]> = public.collect::<Option<_>>()?;
    Some(Box::new(move |_, secret| {
        let secret = SigningKey::try_from(&secret[..]).ok()?;
        let public = public.clone();
        Some(Box::new(EdDsa { secret, public }))
    }))
}

pub(super) fn verify(key: &VerifyingKey, statement: &Statement, signature: &[u8]) -> bool {
    Signature::from_slice(signature).is_ok_and(|it| key.verify(&statement.digest().0, &it).is_ok())
}

struct EdDsa {
    secret: SigningKey,
    public: Arc<[VerifyingKey]>,
}

impl Scheme for EdDsa {
    fn sign(&self, statement: &Statement) -> Bytes {
        self.secret.sign(&statement.digest().0).to_vec().into()
    }

    fn verify(&self, signer: ReplicaId, statement: &Statement, signature: &[u8]) -> bool {
        let key = self.public.get(signer.index());
        key.is_some_and(|key| verify(key, statement, signature))
    }

    fn combine(&self, _: &Ballot, votes: &[(ReplicaId, Bytes)]) -> Option<Proof> {
        list::join(votes)
    }

    fn verify_proof(&self, block: BlockRef, proof: &Proof, quorum: usize) -> bool {
        let Some(votes) = list::split(proof, self.public.len(), quorum) else {
            return false;
        };
        let keys = Vec::from_iter(votes.iter().map(|(id, _)| self.public[id.index()]));
        let signatures = Vec::from_iter(votes.iter().map(|(_, vote)| Signature::from_bytes(vote)));
        let digest = Statement::Vote(block).digest();
        ed25519_dalek::verify_batch(&vec![&digest.0[..]; keys.len()], &signatures, &keys).is_ok()
    }
}
