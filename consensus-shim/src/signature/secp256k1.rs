//! ECDSA by libsecp256k1.

use std::sync::{Arc, LazyLock};

use bytes::Bytes;
use chacha::{ChaCha20Rng, rand_core::RngCore};
use secp256k1::{All, Message, PublicKey, Secp256k1, SecretKey, ecdsa::Signature};

use super::{
    Ballot, KeyPlan, Scheme, list,
    plan::{Dealt, SchemeFactory},
};
use crate::{BlockRef, Digest, Proof, ReplicaId, Statement};

pub(super) const POINT_BYTES: usize = 33;
pub(super) const SECRET_BYTES: usize = 32;

pub(super) static CONTEXT: LazyLock<Secp256k1<All>> = LazyLock::new(Secp256k1::new);

pub(super) fn deal(plan: &KeyPlan, rng: &mut ChaCha20Rng) -> Dealt {
    Dealt::each(plan, || {
        loop {
            let mut candidate = [0; SECRET_BYTES];
            rng.fill_bytes(&mut candidate);
            if let Ok(secret) = SecretKey::from_byte_array(candidate) {
                let public = secret.public_key(&CONTEXT).serialize();
                return (candidate.into(), public.into());
            }
        }
    })
}

pub(super) fn load(_: &KeyPlan, public: Bytes) -> Option<SchemeFactory<dyn Scheme>> {
    let public = public
        .chunks(POINT_BYTES)
        .map(|key| PublicKey::from_slice(key).ok());
    let public: Arc<[_]> = public.collect::<Option<_>>()?;
    Some(Box::new(move |_, secret| {
        let secret = SecretKey::from_byte_array(secret[..].try_into().ok()?).ok()?;
        let public = public.clone();
        Some(Box::new(Ecdsa { secret, public }))
    }))
}

pub(super) fn verify(key: &PublicKey, digest: Digest, signature: &[u8]) -> bool {
    let message = Message::from_digest(digest.0);
    Signature::from_compact(signature)
        .is_ok_and(|it| CONTEXT.verify_ecdsa(message, &it, key).is_ok())
}

struct Ecdsa {
    secret: SecretKey,
    public: Arc<[PublicKey]>,
}

impl Scheme for Ecdsa {
    fn sign(&self, statement: &Statement) -> Bytes {
        let message = Message::from_digest(statement.digest().0);
        let signature = CONTEXT.sign_ecdsa(message, &self.secret);
        Bytes::copy_from_slice(&signature.serialize_compact())
    }

    fn verify(&self, signer: ReplicaId, statement: &Statement, signature: &[u8]) -> bool {
        let key = self.public.get(signer.index());
        key.is_some_and(|key| verify(key, statement.digest(), signature))
    }

    fn combine(&self, _: &Ballot, votes: &[(ReplicaId, Bytes)]) -> Option<Proof> {
        list::join(votes)
    }

    fn verify_proof(&self, block: BlockRef, proof: &Proof, quorum: usize) -> bool {
        let digest = Statement::Vote(block).digest();
        let Some(votes) = list::split(proof, self.public.len(), quorum) else {
            return false;
        };
        let mut votes = votes.into_iter();
        votes.all(|(signer, vote)| verify(&self.public[signer.index()], digest, vote))
    }
}
