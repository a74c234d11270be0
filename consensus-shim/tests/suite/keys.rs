//! Real keys, and fake ones for tests in which nobody forges, which let thousands of schedules run.

use std::cell::Cell;

use bytes::Bytes;
use consensus_shim::{
    BlockRef, Claim, Consensus, Digest, KeyPlan, Keys, Proof, ReplicaId, Settings, SignatureScheme,
    SignerSet, Statement, View,
    signature::{Ballot, DifferenceScheme, Scheme, Signer},
};

pub fn real_signers(
    scheme: SignatureScheme,
    settings: &Settings,
) -> impl Fn(ReplicaId) -> Signer + use<> {
    let mut plan = KeyPlan::new(scheme, settings.committee.size() as u16);
    plan.difference_bits =
        (settings.consensus == Consensus::Wendy).then(|| settings.committee.difference_bits());
    let keys = Keys::deal(plan, [7; 32]);
    let committee_keys = keys[0].committee_keys().unwrap();
    move |id| committee_keys.signer(keys[id.index()].clone()).unwrap()
}

/// View differences from `limit` on are out of range.
pub fn fake_signer(id: ReplicaId, limit: u64) -> Signer {
    Signer {
        scheme: Box::new(FakeScheme(id)),
        differences: Some(Box::new(FakeDifferences(id, limit))),
    }
}

thread_local! {
    /// How many signatures the fake schemes of this test have verified.
    pub static VERIFICATIONS: Cell<usize> = const { Cell::new(0) };
}

struct FakeScheme(ReplicaId);

impl Scheme for FakeScheme {
    fn sign(&self, statement: &Statement) -> Bytes {
        [&statement.digest().0[..], &[self.0.0 as u8]]
            .concat()
            .into()
    }

    fn verify(&self, signer: ReplicaId, statement: &Statement, signature: &[u8]) -> bool {
        VERIFICATIONS.set(VERIFICATIONS.get() + 1);
        Self(signer).sign(statement) == signature
    }

    fn combine(&self, _: &Ballot, votes: &[(ReplicaId, Bytes)]) -> Option<Proof> {
        let signers = SignerSet::Signers(votes.iter().map(|(signer, _)| *signer).collect());
        Some(Proof {
            signers,
            signatures: votes[0].1.slice(..32),
        })
    }

    fn verify_proof(&self, block: BlockRef, proof: &Proof, quorum: usize) -> bool {
        VERIFICATIONS.set(VERIFICATIONS.get() + 1);
        proof
            .signers
            .members(256)
            .is_some_and(|signers| signers.len() >= quorum)
            && proof.signatures == Statement::Vote(block).digest().0[..]
    }

    fn merge(&self, proofs: &[Proof]) -> Option<Proof> {
        let signers = proofs
            .iter()
            .flat_map(|proof| proof.signers.members(256).unwrap());
        Some(Proof {
            signers: SignerSet::Signers(signers.collect()),
            ..proofs[0].clone()
        })
    }
}

struct FakeDifferences(ReplicaId, u64);

impl DifferenceScheme for FakeDifferences {
    fn limit(&self) -> u64 {
        self.1
    }

    fn share(&self, view: View, difference: u64) -> Bytes {
        let words = [view.0, difference, self.0.0.into()].map(u64::to_be_bytes);
        Digest::of([words.as_flattened()]).0.to_vec().into()
    }

    fn aggregate(&self, shares: &[Bytes]) -> Option<Bytes> {
        Some(shares.concat().into())
    }

    fn verify(&self, view: View, claims: &[Claim], signature: &[u8]) -> bool {
        let shares = claims
            .iter()
            .map(|claim| Self(claim.signer, self.1).share(view, claim.difference));
        Vec::from_iter(shares).concat() == signature
    }
}
