//! One scheme at one size.

use std::time::Duration;

use bytes::Bytes;
use consensus_shim::{
    BlockRef, Committee, Digest, KeyPlan, Keys, Proof, ReplicaId, SignatureScheme, Statement, View,
    signature::{Ballot, Scheme, baseline::BareCalls},
};
use serde::{Deserialize, Serialize};

use super::{
    broken, row_name,
    timing::{MOST_ROUNDS, medians, timed},
};
use crate::{LabError, lab::entropy, result::round};

const BLOCK: BlockRef = BlockRef {
    view: View(1),
    id: Digest([1; 32]),
};

/// What a scheme costs, in microseconds, when just a quorum votes.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Row {
    /// As `--sig` has it; a variant follows a slash.
    pub scheme: String,
    /// n.
    pub replicas: u16,
    /// n − f.
    pub quorum: usize,
    /// For a vote.
    pub sign_us: f64,
    /// For one.
    pub verify_vote_us: f64,
    /// For a quorum's, with the making of their context.
    pub combine_us: f64,
    /// For one.
    pub verify_certificate_us: f64,
    /// Its signatures and its signer set.
    pub certificate_bytes: usize,
    /// What a vote uses up: a replica's commitment in FROST, the dealer's presignature in ECDSA.
    pub preprocess_us: Option<f64>,
    /// For what is not a vote.
    pub sign_message_us: f64,
    /// For that.
    pub verify_message_us: f64,
    /// The library's own call for a vote.
    pub bare_sign_us: Option<f64>,
    /// The same.
    pub bare_verify_us: Option<f64>,
    /// The leader's work for a phase in a star, if it verifies each vote and then combines them.
    pub leader_each_us: f64,
    /// If it combines them, and verifies that.
    pub leader_combined_us: f64,
    /// The root's in a binary tree: it verifies two sums, and adds them to its own vote.
    pub leader_tree_us: Option<f64>,
}

type Votes = Vec<(ReplicaId, Bytes)>;

/// What a quorum has made of one block.
struct Poll {
    offers: Votes,
    ballot: Ballot,
    votes: Votes,
    proof: Proof,
}

impl Poll {
    fn take(voters: &mut [Box<dyn Scheme>]) -> Option<Self> {
        let ids = (0..).map(ReplicaId);
        let offers: Votes = ids
            .clone()
            .zip(voters.iter_mut().map(|voter| voter.offer()))
            .collect();
        let ballot = Ballot {
            block: BLOCK,
            context: voters[0].context(&offers).ok()?,
        };
        let votes: Votes = ids
            .zip(voters.iter_mut().map(|voter| voter.vote(&ballot)))
            .collect();
        let (leader, (last, vote)) = (&voters[0], votes.last()?);
        let proof = leader.combine(&ballot, &votes)?;
        let is_sound = leader.verify_vote(*last, &ballot, vote)
            && leader.verify_proof(BLOCK, &proof, votes.len());
        is_sound.then_some(Self {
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
        let (mut offers, offer) = (self.offers.clone(), voter.offer());
        // Offers that were all alike are a presignature's number, which goes on for all.
        let are_alike = offers[0].1 == offers[1].1;
        for (_, own) in offers.iter_mut().filter(|(id, _)| id.0 == 1 || are_alike) {
            own.clone_from(&offer);
        }
        let ballot = Ballot {
            block: BLOCK,
            context: voter.context(&offers).unwrap_or_default(),
        };
        let mut vote = Bytes::new();
        let time = timed(|| vote = voter.vote(&ballot));
        (!vote.is_empty()).then_some(time)
    }

    /// The root's own vote and its children's sums, if the scheme has sums.
    fn subtotals(&self, leader: &dyn Scheme) -> Option<Vec<Proof>> {
        let (own, others) = self.votes.split_at(1);
        let parts = [own]
            .into_iter()
            .chain(others.chunks(others.len().div_ceil(2)));
        let sums: Vec<_> = parts
            .map(|votes| leader.combine(&self.ballot, votes))
            .collect::<Option<_>>()?;
        leader.merge(&sums).map(|_| sums)
    }
}

pub(super) fn measure(mut plan: KeyPlan, time: Duration) -> Result<Row, LabError> {
    plan.presignatures = MOST_ROUNDS as u32 + 1;
    let (entropy, mut keys) = (entropy()?, Vec::new());
    let dealing = timed(|| keys = Keys::deal(plan, entropy));
    let quorum = Committee::quorum_of(plan.replicas);
    let roster = keys[0].roster().map_err(|_| broken("keys"))?;
    let voters = keys
        .into_iter()
        .take(quorum)
        .map(|keys| roster.signer(keys).map(|signer| signer.scheme));
    let mut voters: Vec<_> = voters
        .collect::<Result<_, _>>()
        .map_err(|_| broken("keys"))?;
    let poll = Poll::take(&mut voters).ok_or_else(|| broken("certificate"))?;
    let (mut voter, leader, bare) = (voters.swap_remove(1), &*voters[0], BareCalls::of(&plan));
    let (statement, sums) = (Statement::Proposal(BLOCK), poll.subtotals(leader));
    let verify =
        |(signer, vote): &(ReplicaId, Bytes)| leader.verify_vote(*signer, &poll.ballot, vote);
    let signature = voter.sign(&statement);

    let mut has_refused = false;
    let mut sign = || {
        let time = poll.vote_again(&mut *voter);
        has_refused |= time.is_none();
        time.unwrap_or_default()
    };
    let [sign_us, bare_sign_us] = medians(
        time,
        [&mut sign, &mut || {
            timed(|| bare.as_ref().map(|bare| (bare.sign)()))
        }],
    );
    if has_refused {
        return Err(broken("vote"));
    }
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
            &mut || timed(|| verify(&poll.votes[1])),
            &mut || timed(|| bare.as_ref().map(|bare| (bare.verify)())),
            &mut || timed(|| poll.combine(leader)),
            &mut || timed(|| leader.verify_proof(BLOCK, &poll.proof, quorum)),
            &mut || timed(|| voter.offer()),
            &mut || timed(|| leader.sign(&statement)),
            &mut || timed(|| leader.verify(ReplicaId(1), &statement, &signature)),
        ],
    );
    let as_root = |sums: &Vec<Proof>| {
        (
            sums[1..]
                .iter()
                .all(|sum| leader.verify_proof(BLOCK, sum, 1)),
            leader.merge(sums),
        )
    };
    let [leader_each_us, leader_combined_us, leader_tree_us] = medians(
        time,
        [
            &mut || timed(|| (poll.votes[1..].iter().all(verify), poll.combine(leader))),
            &mut || {
                timed(|| {
                    poll.combine(leader)
                        .map(|proof| leader.verify_proof(BLOCK, &proof, quorum))
                })
            },
            &mut || timed(|| sums.as_ref().map(as_root)),
        ],
    );
    Ok(Row {
        scheme: row_name(plan.scheme, plan.variant),
        replicas: plan.replicas,
        quorum,
        sign_us,
        verify_vote_us,
        combine_us,
        verify_certificate_us,
        certificate_bytes: poll.proof.bytes(),
        preprocess_us: match plan.scheme {
            SignatureScheme::ThresholdEcdsa => Some(round(
                dealing.as_secs_f64() * 1e6 / f64::from(plan.presignatures),
            )),
            scheme => scheme.is_preprocessed().then_some(offer_us),
        },
        sign_message_us,
        verify_message_us,
        bare_sign_us: bare.as_ref().map(|_| bare_sign_us),
        bare_verify_us: bare.map(|_| bare_verify_us),
        leader_each_us,
        leader_combined_us,
        leader_tree_us: sums.map(|_| leader_tree_us),
    })
}
