//! ECDSA by libsecp256k1. A proof is the voters' 64-byte signatures, one after the other.

use bytes::Bytes;
use secp256k1::{All, Message, PublicKey, Secp256k1, SecretKey, ecdsa::Signature};

use super::Scheme;
use crate::{Digest, Proof, ReplicaId, Statement};

const SIGNATURE_BYTES: usize = 64;

/// A secret and a public key for each replica.
pub(super) fn deal(replicas: u16, entropy: [u8; 32]) -> impl Iterator<Item = (Vec<u8>, Vec<u8>)> {
    let context = Secp256k1::new();
    let candidates = (0u32..).map(move |count| Digest::of([&entropy[..], &count.to_be_bytes()]));
    let secrets = candidates.filter_map(|digest| SecretKey::from_byte_array(digest.0).ok());
    secrets.take(replicas.into()).map(move |secret| {
        let public = secret.public_key(&context);
        (secret.secret_bytes().into(), public.serialize().into())
    })
}

pub(super) fn load(secret: &[u8], public: &[Vec<u8>]) -> Option<Box<dyn Scheme>> {
    let public = public.iter().map(|key| PublicKey::from_slice(key).ok());
    Some(Box::new(Ecdsa {
        context: Secp256k1::new(),
        secret: SecretKey::from_byte_array(secret.try_into().ok()?).ok()?,
        public: public.collect::<Option<_>>()?,
    }))
}

struct Ecdsa {
    context: Secp256k1<All>,
    secret: SecretKey,
    public: Vec<PublicKey>,
}

impl Ecdsa {
    fn verify_digest(&self, signer: ReplicaId, digest: Digest, signature: &[u8]) -> bool {
        let key = self.public.get(signer.index());
        let (Some(key), Ok(signature)) = (key, Signature::from_compact(signature)) else {
            return false;
        };
        let message = Message::from_digest(digest.0);
        self.context.verify_ecdsa(message, &signature, key).is_ok()
    }
}

impl Scheme for Ecdsa {
    fn sign(&self, statement: &Statement) -> Bytes {
        let message = Message::from_digest(statement.digest().0);
        let signature = self.context.sign_ecdsa(message, &self.secret);
        Bytes::copy_from_slice(&signature.serialize_compact())
    }

    fn verify(&self, signer: ReplicaId, statement: &Statement, signature: &[u8]) -> bool {
        self.verify_digest(signer, statement.digest(), signature)
    }

    fn combine(&self, votes: &[(ReplicaId, Bytes)]) -> Proof {
        let signatures: Vec<_> = votes.iter().map(|(_, signature)| &signature[..]).collect();
        Proof {
            signers: votes.iter().map(|(signer, _)| *signer).collect(),
            signatures: signatures.concat().into(),
        }
    }

    fn verify_proof(&self, statement: &Statement, proof: &Proof, quorum: usize) -> bool {
        let (count, digest) = (proof.signers.iter().count(), statement.digest());
        let mut votes = proof
            .signers
            .iter()
            .zip(proof.signatures.chunks(SIGNATURE_BYTES));
        count >= quorum
            && proof.signatures.len() == count * SIGNATURE_BYTES
            && votes.all(|(signer, signature)| self.verify_digest(signer, digest, signature))
    }
}
