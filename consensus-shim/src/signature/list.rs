//! Proofs that are the voters' 64-byte signatures, one after the other.

use bytes::Bytes;

use crate::{Proof, ReplicaId, Roll};

const SIGNATURE_BYTES: usize = 64;

pub(super) fn join(votes: &[(ReplicaId, Bytes)]) -> Option<Proof> {
    let signatures: Vec<_> = votes.iter().map(|(_, signature)| &signature[..]).collect();
    // Or a short vote and a long one could make up for each other.
    signatures
        .iter()
        .all(|one| one.len() == SIGNATURE_BYTES)
        .then(|| Proof {
            roll: Roll::Signers(votes.iter().map(|(signer, _)| *signer).collect()),
            signatures: signatures.concat().into(),
        })
}

/// Each signer with its signature, if they are a quorum of `replicas`.
pub(super) fn split(
    proof: &Proof,
    replicas: usize,
    quorum: usize,
) -> Option<Vec<(ReplicaId, &[u8])>> {
    let signers = proof.roll.signers(replicas)?;
    let is_whole =
        signers.len() >= quorum && proof.signatures.len() == signers.len() * SIGNATURE_BYTES;
    is_whole.then(|| {
        signers
            .into_iter()
            .zip(proof.signatures.chunks(SIGNATURE_BYTES))
            .collect()
    })
}
