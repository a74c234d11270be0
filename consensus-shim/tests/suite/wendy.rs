//! Wendy's hidden locks, and the no-commit proofs that override them.

use std::{cell::RefCell, rc::Rc};

use bytes::Bytes;
use consensus_shim::{
    Block, BlockRef, BlockTree, Claim, Consensus, LeaderPolicy, Message, Nack, NoCommit,
    QuorumCert, Replica, ReplicaId, View,
    rules::{Evidence, Rules, Wendy},
    wire::{Kind, Wire},
};

use crate::{
    cluster::{Cluster, settings},
    keys::fake_signer,
    stage::Stage,
    transcript::{MS, Node},
};

/// Wendy without its proofs.
struct TwoPhaseHotStuff(Wendy);

impl Rules for TwoPhaseHotStuff {
    fn may_vote(&self, block: &Block, _: Option<View>) -> bool {
        self.0.may_vote(block, None)
    }

    fn on_certified(&mut self, block: &Block, tree: &BlockTree) -> Option<BlockRef> {
        self.0.on_certified(block, tree)
    }

    fn evidence(&self) -> Evidence {
        Evidence::Nothing
    }
}

/// The honest r1, r2 and r3 lead in turn, and but for the first proposal to r3, all messages are on
/// time. r0 alone misbehaves: it hands each leader its vote just after that has timed out.
fn figure_1(rules: fn() -> Box<dyn Rules>) -> Cluster {
    let mut settings = settings(Consensus::Wendy, 4, LeaderPolicy::Fixed);
    settings.committee = settings
        .committee
        .scripted(std::array::from_fn(|term| 1 + term as u8 % 3));
    let mut cluster = Cluster::with_twins(settings, 0, |id| {
        Replica::with_rules(id, settings, fake_signer(id, 1 << 40), rules())
    });
    let held = Rc::new(RefCell::new(Vec::new()));
    let hold = held.clone();
    cluster.links =
        Box::new(
            move |from, to, message| match (Kind::peek(message).unwrap(), from, to) {
                ((Kind::Proposal, View(1)), _, Node::Replica(3)) => vec![],
                ((Kind::Vote, view), Node::Replica(0), Node::Replica(leader)) => {
                    hold.borrow_mut().push((leader, view, message.clone()));
                    vec![]
                }
                _ => vec![MS],
            },
        );
    while cluster.status(1).tallies.view_changes < 9 && cluster.latencies.is_empty() {
        cluster.run(MS / 2);
        held.borrow_mut().retain(|(leader, view, vote)| {
            let is_late = cluster.status((*leader).into()).view > *view;
            if is_late {
                cluster.deliver(Node::Replica(0), Node::Replica(*leader), vote.clone());
            }
            !is_late
        });
    }
    cluster
}

#[test]
fn hidden_locks_livelock_two_phase_hotstuff_and_not_wendy() {
    let stuck = figure_1(|| Box::new(TwoPhaseHotStuff(Wendy::default())));
    assert!((0..4).all(|id| stuck.status(id).height == 0));

    let wendy = figure_1(|| Box::new(Wendy::default()));
    assert!(!wendy.latencies.is_empty());
    let tallies = wendy.status(1).tallies;
    assert_eq!((tallies.view_changes, tallies.unlocks), (1, 1));
}

/// r1 alone is locked on view 3, and r2 and r3 on view 2. r0 leads again, and extends view 2.
struct Locked {
    stage: Stage,
    view: View,
    block: BlockRef,
}

impl Locked {
    fn new() -> Self {
        let mut stage = Stage::new(Consensus::Wendy);
        let mut qcs = vec![QuorumCert::genesis()];
        for view in 1..=3 {
            qcs.extend(stage.extend(View(view), qcs[view as usize - 1].clone(), 1, &[1, 2, 3]));
        }
        stage.deliver(0, &[1], &Message::Certificate(qcs[3].clone()));
        let view = stage.time_out_until_r0_leads(&qcs[2], &[1, 2, 3]);
        let (block, proposal) = stage.proposal(view, &qcs[2], 9);
        stage.deliver(0, &[1], &proposal);
        assert_eq!(
            stage.sent.last(),
            Some(&(
                1,
                Message::Nack(Nack {
                    view,
                    high_qc: qcs[3].clone()
                })
            ))
        );
        Self { stage, view, block }
    }

    /// The share that an honest replica has sent, or one that r0 makes up.
    fn share(&self, id: u16, certified: u64) -> (Claim, Bytes) {
        let claim = Claim {
            signer: ReplicaId(id),
            difference: self.view.0 - certified,
        };
        let sent = self.stage.sent.iter().find_map(|sent| match sent {
            (from, Message::NewView(new_view)) if *from == id => Some(new_view.signature.clone()),
            _ => None,
        });
        (
            claim,
            sent.unwrap_or_else(|| self.sign(id, self.view, claim.difference)),
        )
    }

    fn sign(&self, id: u16, view: View, difference: u64) -> Bytes {
        self.stage.signers[usize::from(id)]
            .differences
            .as_ref()
            .unwrap()
            .share(view, difference)
    }

    fn is_unlocked_by(&mut self, parts: Vec<(Claim, Bytes)>) -> bool {
        let (claims, shares): (Vec<_>, Vec<_>) = parts.into_iter().unzip();
        let signature = self.stage.signers[0]
            .differences
            .as_ref()
            .unwrap()
            .aggregate(&shares)
            .unwrap();
        self.stage.deliver(
            0,
            &[1],
            &Message::NoCommit(NoCommit {
                view: self.view,
                claims,
                signature,
            }),
        );
        self.stage.voters(self.block) > 0
    }
}

#[test]
fn a_forged_or_stale_proof_unlocks_nobody_and_a_genuine_one_does() {
    let mut locked = Locked::new();
    let genuine = vec![locked.share(0, 0), locked.share(2, 2), locked.share(3, 2)];
    let stale = |(claim, _): &(Claim, _)| {
        (
            *claim,
            locked.sign(claim.signer.0, View(1_000_000_001), claim.difference),
        )
    };
    let forgeries = [
        genuine[..2].to_vec(),
        vec![locked.share(0, 0), locked.share(2, 2), locked.share(2, 2)],
        vec![locked.share(0, 0), locked.share(1, 2), locked.share(2, 2)],
        vec![locked.share(0, 0), locked.share(2, 2), locked.share(3, 1)],
        genuine.iter().map(stale).collect(),
    ];
    assert!(
        !forgeries
            .into_iter()
            .any(|parts| locked.is_unlocked_by(parts))
    );
    assert!(locked.is_unlocked_by(genuine));
}

#[test]
fn a_genuine_proof_that_reports_the_lock_unlocks_nobody() {
    let mut locked = Locked::new();
    assert!(!locked.is_unlocked_by(vec![
        locked.share(0, 0),
        locked.share(1, 3),
        locked.share(2, 2)
    ]));
    assert_eq!(locked.stage.rejections(1), (0, 0));
}

#[test]
fn a_share_that_is_out_of_range_verifies_as_that_alone() {
    let stage = Stage::new(Consensus::Wendy);
    let scheme = stage.signers[2].differences.as_ref().unwrap();
    let limit = scheme.limit();
    let share = scheme.share(View::MAX, scheme.limit() + 5);
    let verifies = |difference| {
        scheme.verify(
            View::MAX,
            &[Claim {
                signer: ReplicaId(2),
                difference,
            }],
            &share,
        )
    };
    assert_eq!(
        [5, limit - 1, limit, limit + 5].map(verifies),
        [false, false, true, false]
    );
}

#[test]
fn a_leader_whose_shares_are_all_out_of_range_waits_for_the_others_first() {
    let outage = |limit, failed_terms| {
        let mut settings = settings(Consensus::Wendy, 4, LeaderPolicy::Fixed);
        let leaders = std::array::from_fn(|term| u8::from(term >= failed_terms));
        settings.committee = settings.committee.scripted(leaders);
        let mut cluster = Cluster::with_twins(settings, 0, |id| {
            Replica::new(id, settings, fake_signer(id, limit))
        });
        cluster.crashed.insert(0);
        cluster.run(300 * MS);
        cluster.latencies[0]
    };
    assert_eq!(outage(8, 1) - outage(1 << 32, 1), 25 * MS);
    // The wait backs off with the view timeout.
    assert_eq!(outage(8, 2) - outage(1 << 32, 2), 50 * MS);
}

#[test]
fn a_flood_of_nacks_gets_one_proof() {
    let mut cluster = Cluster::new(settings(Consensus::Wendy, 4, LeaderPolicy::Fixed));
    let seen = Rc::new(RefCell::new((QuorumCert::genesis(), 0)));
    let log = seen.clone();
    cluster.links = Box::new(move |_, _, message| {
        match Message::decode(message.clone()) {
            Ok(Message::Proposal(it)) => {
                log.borrow_mut().0 = QuorumCert {
                    block: it.block.parent(),
                    proof: it.justify,
                }
            }
            Ok(Message::NoCommit(_)) => log.borrow_mut().1 += 1,
            _ => {}
        }
        vec![MS]
    });
    cluster.crashed.insert(0);
    cluster.run(120 * MS);
    let nack = Message::Nack(Nack {
        view: View(1_000_000_001),
        high_qc: seen.borrow().0.clone(),
    })
    .encode();
    for _ in 0..1_000 {
        cluster.deliver(Node::Replica(2), Node::Replica(1), nack.clone());
    }
    cluster.run(MS);
    assert_eq!(seen.borrow().1, 1);
}
