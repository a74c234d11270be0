//! Proofs that are the voters' 64-byte signatures, one after the other.

use bytes::Bytes;

use crate::{Proof, ReplicaId, SignerSet};

const SIGNATURE_BYTES: usize = 64;

pub(super) fn join(votes: &[(ReplicaId, Bytes)]) -> Option<Proof> {
    let signatures: Vec<_> = votes.iter().map(|(_, signature)| &signature[..]).collect();
    // Otherwise a short vote and a long one could make up for each other.
    if signatures.iter().any(|it| it.len() != SIGNATURE_BYTES) {
        return None;
    }
    Some(Proof {
        signers: SignerSet::Signers(votes.iter().map(|(signer, _)| *signer).collect()),
        signatures: signatures.concat().into(),
    })
}

/// Each signer with its signature, if they are a quorum of `replicas`.
pub(super) fn split(
    proof: &Proof,
    replicas: usize,
    quorum: usize,
) -> Option<Vec<(ReplicaId, &[u8; SIGNATURE_BYTES])>> {
    let signers = proof.signers.members(replicas)?;
    if signers.len() < quorum || proof.signatures.len() != signers.len() * SIGNATURE_BYTES {
        return None;
    }
    let signatures = proof.signatures.chunks(SIGNATURE_BYTES);
    let signatures = signatures.filter_map(<[u8]>::first_chunk);
    Some(signers.into_iter().zip(signatures).collect())
}
