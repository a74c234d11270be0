//! Scripted misbehaviour against honest replicas, with real signatures.

use std::collections::BTreeMap;

use bytes::Bytes;
use consensus_shim::{
    Block, BlockRef, BlockTree, Checkpoint, Checkpoints, ClientId, Consensus, Digest, Executed,
    Message, NewView, Proposal, QuorumCert, ReplicaId, Request, SignedTimeout, Statement, Timeout,
    View, Vote,
    rules::{Evidence, Rules},
    wire::{self, Wire},
};

use crate::stage::Stage;

#[derive(Clone, Copy, PartialEq)]
enum Weakness {
    VotesForAnything,
    CommitsAtOneQc,
}

struct Weakened(Box<dyn Rules>, Weakness);

impl Rules for Weakened {
    fn may_vote(&self, block: &Block, reported: Option<View>) -> bool {
        self.1 == Weakness::VotesForAnything || self.0.may_vote(block, reported)
    }

    fn on_certified(&mut self, block: &Block, tree: &BlockTree) -> Option<BlockRef> {
        let decided = self.0.on_certified(block, tree);
        if self.1 == Weakness::CommitsAtOneQc {
            Some(block.reference())
        } else {
            decided
        }
    }

    fn evidence(&self) -> Evidence {
        self.0.evidence()
    }
}

fn weakened(consensus: Consensus, weakness: Weakness) -> Stage {
    Stage::with_rules(consensus, |rules| Box::new(Weakened(rules, weakness)))
}

/// r0 has `certified` blocks certified, and shows the last QC to r1 alone. Then it offers
/// r2 and r3 a fork from the genesis QC.
fn fork(mut stage: Stage, certified: u64) -> BTreeMap<u16, Digest> {
    let known = stage
        .extend(View(1), QuorumCert::genesis(), certified - 1, &[1, 2, 3])
        .unwrap();
    let hidden = stage
        .extend(View(certified), known.clone(), 1, &[1, 2, 3])
        .unwrap();
    stage.extend(View(certified + 1), hidden, 1, &[1]);

    let view = stage.time_out_until_r0_leads(&known, &[2, 3]);
    assert_eq!(stage.honest[&2].status().view, view);
    stage.extend(view, QuorumCert::genesis(), 4, &[2, 3]);
    stage.first_commit
}

const PHASES: [(Consensus, u64); 3] = [
    (Consensus::HotStuff, 3),
    (Consensus::Jolteon, 2),
    (Consensus::Wendy, 2),
];

#[test]
fn a_fork_below_a_commit_is_refused_and_breaks_agreement_without_the_voting_rule() {
    for (consensus, phases) in PHASES {
        assert_eq!(
            Vec::from_iter(fork(Stage::new(consensus), phases).keys()),
            [&1]
        );
        let commits = fork(weakened(consensus, Weakness::VotesForAnything), phases);
        assert_ne!(commits[&1], commits[&2], "{consensus}");
    }
}

#[test]
fn a_fork_below_one_qc_is_harmless_and_breaks_agreement_if_that_commits() {
    for (consensus, _) in PHASES {
        assert_eq!(
            Vec::from_iter(fork(Stage::new(consensus), 1).keys()),
            [&2, &3]
        );
        let commits = fork(weakened(consensus, Weakness::CommitsAtOneQc), 1);
        assert_ne!(commits[&1], commits[&2], "{consensus}");
    }
}

#[test]
fn jolteon_needs_a_whole_and_genuine_timeout_certificate() {
    let changes: [fn(&mut Stage); 6] = [
        |_| {},
        |stage| stage.timeouts.clear(),
        |stage| stage.timeouts.truncate(2),
        |stage| stage.timeouts[2] = stage.timeouts[1].clone(),
        |stage| stage.timeouts[2].high_qc_view = View(0),
        |stage| {
            let signature = stage.sign(3, Statement::Timeout(View(1), View(1)));
            stage.timeouts[2].view = View(1);
            stage.timeouts[2].signature = signature;
        },
    ];
    let is_followed = changes.map(|change| {
        let mut stage = Stage::new(Consensus::Jolteon);
        let tip = stage
            .extend(View(1), QuorumCert::genesis(), 1, &[2, 3])
            .unwrap();
        let view = stage.time_out_until_r0_leads(&tip, &[2, 3]);
        change(&mut stage);
        stage.extend(view, tip, 1, &[2, 3]).is_some()
    });
    assert_eq!(is_followed, [true, false, false, false, false, false]);
}

#[test]
fn jolteons_timeouts_skip_a_term_only_from_a_view_in_which_none_of_them_has_voted() {
    // r0 leads term 4, counted from 0.
    let is_followed = |term: u64, timed_out: u64, certified: u64| {
        let mut stage = Stage::new(Consensus::Jolteon);
        let view = stage.time_out_until_r0_leads(&QuorumCert::genesis(), &[]);
        let before = term * 1_000_000_000;
        for index in 0..3 {
            let signer = stage.timeouts[index].signer;
            let timed_out = View(before + timed_out);
            let certified = View(before + certified);
            stage.timeouts[index] = SignedTimeout {
                signer,
                view: timed_out,
                high_qc_view: certified,
                signature: stage.sign(signer.0, Statement::Timeout(timed_out, certified)),
            };
        }
        let (_, proposal) = stage.proposal(view, &QuorumCert::genesis(), 0);
        stage.deliver(0, &[1], &proposal);
        stage.honest[&1].status().view == view
    };
    assert!(is_followed(3, 7, 5));
    assert!(!is_followed(3, 6, 5));
    assert!(!is_followed(2, 7, 5));
}

#[test]
fn three_certified_blocks_commit_only_in_consecutive_views() {
    let mut stage = Stage::new(Consensus::HotStuff);
    let tip = stage
        .extend(View(1), QuorumCert::genesis(), 2, &[2, 3])
        .unwrap();
    let view = stage.time_out_until_r0_leads(&tip, &[2, 3]);
    let tip = stage.extend(view, tip, 3, &[2, 3]).unwrap();
    assert!(stage.first_commit.is_empty());
    stage.deliver(0, &[2], &Message::Certificate(tip));
    assert_eq!(stage.honest[&2].status().height, 3);
}

#[test]
fn a_request_that_a_leader_proposes_again_is_counted_as_repeated() {
    let mut stage = Stage::new(Consensus::HotStuff);
    let mut tip = QuorumCert::genesis();
    for view in 1..=5 {
        let (block, proposal) = stage.proposal(View(view), &tip, 0);
        stage.deliver(0, &[1, 2, 3], &proposal);
        tip = QuorumCert {
            block,
            proof: stage.proof(block),
        };
    }
    let status = stage.honest[&1].status();
    assert_eq!((status.height, status.tallies.repeated_requests), (2, 1));
}

#[test]
fn a_replica_votes_once_in_a_view() {
    let mut stage = Stage::new(Consensus::HotStuff);
    let [first, second] = [0, 1].map(|n| stage.proposal(View(1), &QuorumCert::genesis(), n));
    for (_, proposal) in [&first, &second, &first] {
        stage.deliver(0, &[1], proposal);
    }
    assert_eq!((stage.voters(first.0), stage.voters(second.0)), (1, 0));
}

#[test]
fn a_replica_never_votes_in_a_view_that_it_timed_out_of_but_does_in_the_next() {
    let mut stage = Stage::new(Consensus::HotStuff);
    let request = Request {
        client: ClientId(0),
        sequence: 0,
        payload: Bytes::new(),
    };
    let replica = stage.honest.get_mut(&1).unwrap();
    let request = consensus_shim::ClientMessage::Request(request).encode();
    replica.handle_request(ClientId(0), request, stage.now);
    replica.tick(stage.now);
    stage.now = replica.deadline().unwrap();
    replica.tick(stage.now);

    let first = stage
        .extend(View(1), QuorumCert::genesis(), 1, &[1, 2, 3])
        .unwrap();
    let second = stage.extend(View(2), first.clone(), 1, &[1, 2, 3]).unwrap();
    assert_eq!(
        (stage.voters(first.block), stage.voters(second.block)),
        (2, 3)
    );
}

#[test]
fn a_leader_cannot_pull_replicas_into_a_later_term() {
    let mut stage = Stage::new(Consensus::HotStuff);
    let view = (0..4).fold(View(1), |view, _| stage.committee.next_term(view));
    assert_eq!(
        stage.extend(view, QuorumCert::genesis(), 1, &[1, 2, 3]),
        None
    );
    stage.deliver(0, &[1], &stage.timeout(0, view));
    assert_eq!(stage.honest[&1].status().view, View(1));
}

#[test]
fn one_replicas_timeouts_for_views_far_ahead_move_nobody() {
    let mut stage = Stage::new(Consensus::HotStuff);
    for view in (1..=50).map(|step| View(step << 40)) {
        stage.deliver(0, &[1, 2, 3], &stage.timeout(0, view));
    }
    assert!(stage.sent.is_empty() && stage.rejections(1) == (0, 0));
    assert!(
        stage
            .extend(View(1), QuorumCert::genesis(), 4, &[1, 2, 3])
            .is_some()
    );
}

#[test]
fn forgeries_are_counted_and_change_nothing() {
    let mut stage = Stage::new(Consensus::HotStuff);
    let (block, genuine) = stage.proposal(View(1), &QuorumCert::genesis(), 0);
    let Message::Proposal(proposal) = genuine.clone() else {
        unreachable!()
    };
    let wrong_kind = stage.sign(0, Statement::Vote(block));
    let one_vote = QuorumCert {
        block,
        proof: stage.proof(block),
    };
    let signature = wrong_kind.clone();
    let forgeries = [
        Message::Proposal(Proposal {
            signature: wrong_kind,
            ..proposal
        }),
        stage.proposal(View(2), &one_vote, 1).1,
        Message::Certificate(one_vote.clone()),
        Message::Timeout(Timeout {
            view: View(1),
            high_qc: None,
            signature: signature.clone(),
        }),
        Message::NewView(NewView {
            view: stage.committee.next_term(View(1)),
            high_qc: one_vote,
            signature,
        }),
    ];
    for forgery in &forgeries {
        stage.deliver(0, &[1], forgery);
    }
    let elsewhere = BlockRef {
        view: stage.committee.end_of_term(View(1)),
        ..block
    };
    let signature = stage.sign(0, Statement::Vote(elsewhere));
    for from in [0, 2, 3] {
        let vote = Vote::new(elsewhere, signature.clone());
        stage.deliver(from, &[1], &Message::Vote(vote));
    }
    assert_eq!(stage.rejections(1), (0, 5 + 2));
    assert!(stage.votes.is_empty());
    stage.deliver(0, &[1], &genuine);
    assert_eq!(stage.voters(block), 1);
}

#[test]
fn garbage_and_proposals_from_other_than_the_leader_are_counted_and_dropped() {
    let mut stage = Stage::new(Consensus::HotStuff);
    stage.deliver(
        2,
        &[1],
        &stage.proposal(View(1), &QuorumCert::genesis(), 0).1,
    );
    stage.deliver(
        0,
        &[1],
        &stage.proposal(View(7), &QuorumCert::genesis(), 0).1,
    );
    let replica = stage.honest.get_mut(&1).unwrap();
    replica.handle_message(ReplicaId(0), "garbage".into(), stage.now);
    replica.handle_request(ClientId(0), "garbage".into(), stage.now);
    assert_eq!(stage.rejections(1), (4, 0));
    assert!(stage.votes.is_empty());
}

#[test]
fn blocks_that_nothing_certifies_are_not_taken_as_fetched() {
    let mut stage = Stage::new(Consensus::HotStuff);
    let block = Block::new(View(1), BlockRef::GENESIS, Vec::new());
    stage.deliver(2, &[1], &Message::Blocks(vec![block]));
    assert!(stage.votes.is_empty());
    assert_eq!(stage.honest[&1].status().tallies.blocks_fetched, 0);
}

#[test]
fn a_fetch_for_an_unknown_block_gets_one_small_answer() {
    let mut stage = Stage::new(Consensus::HotStuff);
    let tip = BlockRef {
        view: View::MAX,
        id: Digest([1; 32]),
    };
    stage.deliver(
        0,
        &[1],
        &Message::Fetch {
            tip,
            above: View(0),
        },
    );
    assert_eq!(
        stage.sent,
        [(1, Message::Certificate(QuorumCert::genesis()))]
    );
}

#[test]
fn a_checkpoint_needs_f_plus_one_witnesses() {
    let mut stage = Stage::new(Consensus::HotStuff);
    let checkpoints = vec![Checkpoint {
        height: 128,
        block: BlockRef {
            view: View(128),
            id: Digest([1; 32]),
        },
        chain: Digest([2; 32]),
        executed: vec![Executed::default()],
    }];
    for (from, height) in [(0, 0), (0, 0), (2, 128)] {
        let statement = Statement::Checkpoints(wire::digest_of(&checkpoints));
        let checkpoints = checkpoints.clone();
        let signature = stage.sign(from, statement);
        stage.deliver(
            from,
            &[1],
            &Message::Checkpoints(Checkpoints {
                checkpoints,
                signature,
            }),
        );
        assert_eq!(stage.honest[&1].status().height, height);
    }
}
