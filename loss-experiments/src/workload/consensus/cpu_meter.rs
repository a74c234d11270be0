//! Charges a simulated replica for its work. Signatures are real, but a verification is computed
//! once, and charged to every replica that asks for it.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, PoisonError},
};

use bytes::Bytes;
use consensus_shim::{
    BlockRef, Claim, Digest, Message, Proof, QuorumCert, ReplicaId, Statement, View,
    signature::{Ballot, DifferenceScheme, Scheme, Signer},
    wire::Wire,
};
use transports::Transport;
use transports_sim::{Cpu, Metered};

use crate::config::CpuCosts;

/// Far more than are in use at one time.
const MAX_CACHED: usize = 1 << 16;

/// The outcomes of verifications, by the hash of their inputs. Clones share them.
#[derive(Clone, Default)]
pub(super) struct VerifyCache(Arc<Mutex<HashMap<Digest, bool>>>);

impl VerifyCache {
    fn get_or_verify(&self, inputs: &[&[u8]], verify: impl FnOnce() -> bool) -> bool {
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if known.len() == MAX_CACHED {
            known.clear();
        }
        *known
            .entry(Digest::of(inputs.iter().copied()))
            .or_insert_with(verify)
    }
}

#[derive(Clone)]
pub(super) struct CpuMeter {
    pub cpu: Cpu,
    pub costs: CpuCosts,
    pub quorum: usize,
    pub verify_cache: VerifyCache,
}

impl CpuMeter {
    pub fn transport(&self, inner: Box<dyn Transport>) -> Box<dyn Transport> {
        Box::new(Metered {
            inner,
            cpu: self.cpu.clone(),
            message_us: self.costs.request_us,
            kib_us: self.costs.kib_us,
        })
    }

    pub fn signer(&self, signer: Signer) -> Signer {
        Signer {
            scheme: self.charged(signer.scheme),
            differences: signer.differences.map(|inner| self.charged(inner) as _),
        }
    }

    fn charged<S: ?Sized>(&self, inner: Box<S>) -> Box<Charged<S>> {
        Box::new(Charged {
            inner,
            meter: self.clone(),
            is_paid: false,
        })
    }

    fn charge(&self, cost: fn(&CpuCosts) -> f64) {
        self.cpu.charge(cost(&self.costs));
    }

    fn charge_for_combining(&self, parts: usize) {
        self.cpu
            .charge(self.costs.combine_us * parts as f64 / self.quorum as f64);
    }
}

struct Charged<S: ?Sized> {
    inner: Box<S>,
    meter: CpuMeter,
    is_paid: bool,
}

impl Scheme for Charged<dyn Scheme> {
    fn sign(&self, statement: &Statement) -> Bytes {
        self.meter.charge(|it| it.sign_message_us);
        self.inner.sign(statement)
    }

    fn verify(&self, signer: ReplicaId, statement: &Statement, signature: &[u8]) -> bool {
        self.meter.charge(|it| it.verify_message_us);
        let inputs = [
            b"s",
            &signer.0.to_be_bytes()[..],
            &statement.digest().0,
            signature,
        ];
        let verify = || self.inner.verify(signer, statement, signature);
        self.meter.verify_cache.get_or_verify(&inputs, verify)
    }

    fn vote(&mut self, ballot: &Ballot) -> Bytes {
        let vote = self.inner.vote(ballot);
        if !vote.is_empty() {
            self.meter.charge(|it| it.sign_us);
        }
        vote
    }

    fn verify_vote(&self, signer: ReplicaId, ballot: &Ballot, vote: &[u8]) -> bool {
        self.meter.charge(|it| it.verify_vote_us);
        self.inner.verify_vote(signer, ballot, vote)
    }

    fn combine(&self, ballot: &Ballot, votes: &[(ReplicaId, Bytes)]) -> Option<Proof> {
        self.meter.charge_for_combining(votes.len());
        self.inner.combine(ballot, votes)
    }

    fn verify_proof(&self, block: BlockRef, proof: &Proof, quorum: usize) -> bool {
        self.meter.charge(|it| it.verify_certificate_us);
        let certificate = Message::Certificate(QuorumCert {
            block,
            proof: proof.clone(),
        })
        .encode();
        let inputs = [b"p", &quorum.to_be_bytes()[..], &certificate];
        let verify = || self.inner.verify_proof(block, proof, quorum);
        self.meter.verify_cache.get_or_verify(&inputs, verify)
    }

    fn merge(&self, proofs: &[Proof]) -> Option<Proof> {
        self.meter.charge_for_combining(proofs.len());
        self.inner.merge(proofs)
    }

    fn needs_context(&self) -> bool {
        self.inner.needs_context()
    }

    fn preprocess(&mut self) {
        if !self.is_paid {
            self.is_paid = true;
            self.meter.charge(|it| it.preprocess_us);
        }
        self.inner.preprocess();
    }

    fn offer(&mut self) -> Bytes {
        self.preprocess();
        self.is_paid = false;
        self.inner.offer()
    }

    /// The table counts this as part of combining.
    fn context(&self, offers: &[(ReplicaId, Bytes)]) -> Result<Bytes, ReplicaId> {
        self.inner.context(offers)
    }

    fn is_asked(&self, signer: ReplicaId, context: &[u8]) -> bool {
        self.inner.is_asked(signer, context)
    }

    fn is_exhausted(&self) -> bool {
        self.inner.is_exhausted()
    }
}

impl DifferenceScheme for Charged<dyn DifferenceScheme> {
    fn limit(&self) -> u64 {
        self.inner.limit()
    }

    fn share(&self, view: View, difference: u64) -> Bytes {
        self.meter.charge(|it| it.share_us);
        self.inner.share(view, difference)
    }

    fn aggregate(&self, shares: &[Bytes]) -> Option<Bytes> {
        self.meter.charge(|it| it.aggregate_shares_us);
        self.inner.aggregate(shares)
    }

    fn verify(&self, view: View, claims: &[Claim], signature: &[u8]) -> bool {
        self.meter.charge(if claims.len() == 1 {
            |it| it.verify_share_us
        } else {
            |it| it.verify_no_commit_us
        });
        self.inner.verify(view, claims, signature)
    }
}
