//! Real signatures at the table's prices. A verification is computed once, and charged to everyone.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, PoisonError},
};

use bytes::Bytes;
use consensus_shim::{
    BlockRef, Certificate, Claim, Digest, Message, Proof, ReplicaId, Statement, View,
    signature::{Ballot, DifferenceScheme, Scheme, Signer},
    wire::Wire,
};

use super::{Charges, cpu::Cpu};

/// Far more than are in use at one time.
const MAX_VERDICTS: usize = 1 << 16;

/// By the hash of the question. Clones share them.
#[derive(Clone, Default)]
pub(super) struct Verdicts(Arc<Mutex<HashMap<Digest, bool>>>);

impl Verdicts {
    fn of(&self, question: &[&[u8]], verify: impl FnOnce() -> bool) -> bool {
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if known.len() == MAX_VERDICTS {
            known.clear();
        }
        *known
            .entry(Digest::of(question.iter().copied()))
            .or_insert_with(verify)
    }
}

#[derive(Clone)]
pub(super) struct Till {
    pub cpu: Cpu,
    pub charges: Charges,
    pub quorum: usize,
    pub verdicts: Verdicts,
}

impl Till {
    pub fn wrap(&self, signer: Signer) -> Signer {
        let differences = signer.differences.map(|inner| {
            Box::new(Charged {
                inner,
                till: self.clone(),
                is_ready: false,
            }) as _
        });
        Signer {
            scheme: Box::new(Charged {
                inner: signer.scheme,
                till: self.clone(),
                is_ready: false,
            }),
            differences,
        }
    }

    fn charge(&self, price: fn(&Charges) -> f64) {
        self.cpu.charge(price(&self.charges));
    }

    fn charge_for_combining(&self, parts: usize) {
        self.cpu
            .charge(self.charges.combine_us * parts as f64 / self.quorum as f64);
    }
}

struct Charged<S: ?Sized> {
    inner: Box<S>,
    till: Till,
    /// Whether the next offer has been paid for.
    is_ready: bool,
}

impl Scheme for Charged<dyn Scheme> {
    fn sign(&self, statement: &Statement) -> Bytes {
        self.till.charge(|it| it.sign_message_us);
        self.inner.sign(statement)
    }

    fn verify(&self, signer: ReplicaId, statement: &Statement, signature: &[u8]) -> bool {
        self.till.charge(|it| it.verify_message_us);
        let question = [
            b"s",
            &signer.0.to_be_bytes()[..],
            &statement.digest().0,
            signature,
        ];
        self.till.verdicts.of(&question, || {
            self.inner.verify(signer, statement, signature)
        })
    }

    fn vote(&mut self, ballot: &Ballot) -> Bytes {
        let vote = self.inner.vote(ballot);
        if !vote.is_empty() {
            self.till.charge(|it| it.sign_us);
        }
        vote
    }

    fn verify_vote(&self, signer: ReplicaId, ballot: &Ballot, vote: &[u8]) -> bool {
        self.till.charge(|it| it.verify_vote_us);
        self.inner.verify_vote(signer, ballot, vote)
    }

    fn combine(&self, ballot: &Ballot, votes: &[(ReplicaId, Bytes)]) -> Option<Proof> {
        self.till.charge_for_combining(votes.len());
        self.inner.combine(ballot, votes)
    }

    fn verify_proof(&self, block: BlockRef, proof: &Proof, quorum: usize) -> bool {
        self.till.charge(|it| it.verify_certificate_us);
        let certificate = Message::Certificate(Certificate {
            block,
            proof: proof.clone(),
        })
        .encode();
        let question = [b"p", &quorum.to_be_bytes()[..], &certificate];
        self.till
            .verdicts
            .of(&question, || self.inner.verify_proof(block, proof, quorum))
    }

    fn merge(&self, proofs: &[Proof]) -> Option<Proof> {
        self.till.charge_for_combining(proofs.len());
        self.inner.merge(proofs)
    }

    fn needs_context(&self) -> bool {
        self.inner.needs_context()
    }

    fn preprocess(&mut self) {
        if !std::mem::replace(&mut self.is_ready, true) {
            self.till.charge(|it| it.preprocess_us);
        }
        self.inner.preprocess();
    }

    fn offer(&mut self) -> Bytes {
        self.preprocess();
        self.is_ready = false;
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
        self.till.charge(|it| it.share_us);
        self.inner.share(view, difference)
    }

    fn aggregate(&self, shares: &[Bytes]) -> Option<Bytes> {
        self.till.charge(|it| it.aggregate_shares_us);
        self.inner.aggregate(shares)
    }

    fn verify(&self, view: View, claims: &[Claim], signature: &[u8]) -> bool {
        self.till.charge(if claims.len() == 1 {
            |it| it.verify_share_us
        } else {
            |it| it.verify_no_commit_us
        });
        self.inner.verify(view, claims, signature)
    }
}
