//! Measures one scheme at one committee size.

use std::time::Duration;

use bytes::Bytes;
use consensus_shim::{
    BlockRef, Committee, Digest, KeyPlan, Keys, Proof, ReplicaId, SignatureScheme, Statement, View,
    signature::{Ballot, Scheme, baseline::LibraryCalls},
};
use serde::{Deserialize, Serialize};

use super::timing::{MAX_SAMPLES, invalid, medians, timed};
use crate::{LabError, config::row_name, numbers::round, workload::consensus::entropy};

const BLOCK: BlockRef = BlockRef {
    view: View(1),
    id: Digest([1; 32]),
};

/// What a scheme costs, in microseconds, when just a quorum votes.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Row {
    /// Its name for `--sig`; a variant follows a slash.
    pub scheme: String,
    /// n.
    pub replicas: u16,
    /// n − f.
    pub quorum: usize,
    /// To sign a vote.
    pub sign_us: f64,
    /// To verify a vote.
    pub verify_vote_us: f64,
    /// To make a signing context and combine a quorum's votes.
    pub combine_us: f64,
    /// To verify a QC.
    pub verify_certificate_us: f64,
    /// The size of a QC's signatures and signer set.
    pub certificate_bytes: usize,
    /// To make what a vote uses up: a replica's commitment in FROST, the dealer's presignature in ECDSA.
    pub preprocess_us: Option<f64>,
    /// To sign any other message.
    pub sign_message_us: f64,
    /// To verify such a message.
    pub verify_message_us: f64,
    /// To sign a vote by the library alone.
    pub bare_sign_us: Option<f64>,
    /// To verify one by the library alone.
    pub bare_verify_us: Option<f64>,
    /// The leader's work for a phase in a star, if it verifies each vote and then combines them.
    pub leader_each_us: f64,
    /// The same if it combines them first, and verifies the QC.
    pub leader_combined_us: f64,
    /// The same at the root of a binary tree: it verifies two sums, and adds them to its own vote.
    pub leader_tree_us: Option<f64>,
}

type Votes = Vec<(ReplicaId, Bytes)>;

struct Round {
    offers: Votes,
    ballot: Ballot,
    votes: Votes,
    proof: Proof,
}

impl Round {
    fn run(voters: &mut [Box<dyn Scheme>]) -> Option<Self> {
        let ids = || (0..).map(ReplicaId);
        let offers: Votes = ids().zip(voters.iter_mut().map(|it| it.offer())).collect();
        let ballot = Ballot {
            block: BLOCK,
            context: voters[0].context(&offers).ok()?,
        };
        let votes = voters.iter_mut().map(|voter| voter.vote(&ballot));
        let votes: Votes = ids().zip(votes).collect();
        let leader = &voters[0];
        let (last, vote) = votes.last()?;
        let proof = leader.combine(&ballot, &votes)?;
        let is_valid = leader.verify_vote(*last, &ballot, vote)
            && leader.verify_proof(BLOCK, &proof, votes.len());
        is_valid.then_some(Self {
            offers,
            ballot,
            votes,
            proof,
        })
    }

    fn combine(&self, leader: &dyn Scheme) -> Option<Proof> {
        leader.context(&self.offers).ok()?;
        leader.combine(&self.ballot, &self.votes)
    }

    /// The time that `voter`, which is r1, takes for one more vote, unless it refuses.
    fn vote_again(&self, voter: &mut dyn Scheme) -> Option<Duration> {
        let mut offers = self.offers.clone();
        offers[1].1 = voter.offer();
        // Equal offers are the number of a presignature, which advances for all.
        if self.offers[0].1 == self.offers[1].1 {
            offers = vec![offers[1].clone(); offers.len()];
        }
        let ballot = Ballot {
            block: BLOCK,
            context: voter.context(&offers).unwrap_or_default(),
        };
        let mut vote = Bytes::new();
        let time = timed(|| vote = voter.vote(&ballot));
        (!vote.is_empty()).then_some(time)
    }

    /// The root's own vote and its two children's aggregates, if the scheme can merge them.
    fn aggregates(&self, leader: &dyn Scheme) -> Option<Vec<Proof>> {
        let (own, others) = self.votes.split_at(1);
        let mut aggregates = vec![leader.combine(&self.ballot, own)?];
        for subtree in others.chunks(others.len().div_ceil(2)) {
            aggregates.push(leader.combine(&self.ballot, subtree)?);
        }
        leader.merge(&aggregates)?;
        Some(aggregates)
    }
}

pub(super) fn measure(mut plan: KeyPlan, time: Duration) -> Result<Row, LabError> {
    plan.presignatures = MAX_SAMPLES as u32 + 1;
    let entropy = entropy()?;
    let mut keys = Vec::new();
    let dealing = timed(|| keys = Keys::deal(plan, entropy));
    let quorum = Committee::quorum_of(plan.replicas);
    let public = keys[0].committee_keys().map_err(|_| invalid("keys"))?;
    let mut voters = Vec::new();
    for keys in keys.into_iter().take(quorum) {
        voters.push(public.signer(keys).map_err(|_| invalid("keys"))?.scheme);
    }
    let signed = Round::run(&mut voters).ok_or_else(|| invalid("certificate"))?;
    let mut voter = voters.swap_remove(1);
    let leader = &*voters[0];
    let bare = LibraryCalls::of(&plan);

    let mut has_refused = false;
    let mut sign = || {
        let time = signed.vote_again(&mut *voter);
        has_refused |= time.is_none();
        time.unwrap_or_default()
    };
    let mut bare_sign = || timed(|| bare.as_ref().map(|bare| (bare.sign)()));
    let [sign_us, bare_sign_us] = medians(time, [&mut sign, &mut bare_sign]);
    if has_refused {
        return Err(invalid("vote"));
    }

    let verify_vote = |(id, vote): &(_, Bytes)| leader.verify_vote(*id, &signed.ballot, vote);
    let verify_qc = |proof: &Proof| leader.verify_proof(BLOCK, proof, quorum);
    let statement = Statement::Proposal(BLOCK);
    let signature = voter.sign(&statement);
    let [
        verify_vote_us,
        bare_verify_us,
        combine_us,
        verify_certificate_us,
        offer_us,
        sign_message_us,
        verify_message_us,
    ] = medians(
        time / 2,
        [
            &mut || timed(|| verify_vote(&signed.votes[1])),
            &mut || timed(|| bare.as_ref().map(|bare| (bare.verify)())),
            &mut || timed(|| signed.combine(leader)),
            &mut || timed(|| verify_qc(&signed.proof)),
            &mut || timed(|| voter.offer()),
            &mut || timed(|| leader.sign(&statement)),
            &mut || timed(|| leader.verify(ReplicaId(1), &statement, &signature)),
        ],
    );

    let aggregates = signed.aggregates(leader);
    let verify_votes = || signed.votes[1..].iter().all(verify_vote);
    let as_root = |parts: &[Proof]| {
        let mut children = parts[1..].iter();
        children.all(|part| leader.verify_proof(BLOCK, part, 1)) && leader.merge(parts).is_some()
    };
    let [leader_each_us, leader_combined_us, leader_tree_us] = medians(
        time,
        [
            &mut || timed(|| (verify_votes(), signed.combine(leader))),
            &mut || timed(|| signed.combine(leader).as_ref().map(verify_qc)),
            &mut || timed(|| aggregates.as_deref().map(as_root)),
        ],
    );
    let presignature_us = round(dealing.as_secs_f64() * 1e6 / f64::from(plan.presignatures));
    Ok(Row {
        scheme: row_name(plan.scheme, plan.variant),
        replicas: plan.replicas,
        quorum,
        sign_us,
        verify_vote_us,
        combine_us,
        verify_certificate_us,
        certificate_bytes: signed.proof.bytes(),
        preprocess_us: match plan.scheme {
            SignatureScheme::ThresholdEcdsa => Some(presignature_us),
            scheme => scheme.is_preprocessed().then_some(offer_us),
        },
        sign_message_us,
        verify_message_us,
        bare_sign_us: bare.is_some().then_some(bare_sign_us),
        bare_verify_us: bare.is_some().then_some(bare_verify_us),
        leader_each_us,
        leader_combined_us,
        leader_tree_us: aggregates.is_some().then_some(leader_tree_us),
    })
}
