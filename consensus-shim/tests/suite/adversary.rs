//! Scripted misbehaviour against honest replicas, with real signatures.

use std::{collections::BTreeMap, time::Instant};

use bytes::Bytes;
use consensus_shim::{
    Action, Block, BlockRef, BlockTree, Certificate, Checkpoint, ClientId, Committee, Digest,
    Executed, Message, Proof, Replica, ReplicaId, Request, Settings, Statement, View,
    rules::{HotStuff, Rules},
    signature::Scheme,
    wire::{self, Wire},
};

use crate::cluster::real_scheme;

/// r0 is Byzantine, and the script speaks for it. It hears what r1, r2 and r3 send it.
struct Stage {
    honest: BTreeMap<u16, Replica>,
    r0: Box<dyn Scheme>,
    votes: BTreeMap<BlockRef, Vec<(ReplicaId, Bytes)>>,
    /// The first block that each honest replica committed.
    first_commit: BTreeMap<u16, Digest>,
    committee: Committee,
    now: Instant,
}

impl Stage {
    fn new() -> Self {
        Self::with_rules(|| Box::new(HotStuff::default()))
    }

    fn with_rules(rules: fn() -> Box<dyn Rules>) -> Self {
        let settings = Settings::new(4);
        let replica =
            |id| Replica::with_rules(ReplicaId(id), settings, real_scheme(4, id), rules());
        Self {
            honest: (1..4).map(|id| (id, replica(id))).collect(),
            r0: real_scheme(4, 0),
            votes: BTreeMap::new(),
            first_commit: BTreeMap::new(),
            committee: settings.committee,
            now: Instant::now(),
        }
    }

    /// What honest replicas send each other is lost.
    fn deliver(&mut self, from: u16, to: &[u16], message: &Message) {
        for id in to {
            let replica = self.honest.get_mut(id).unwrap();
            replica.handle_message(ReplicaId(from), message.encode(), self.now);
            replica.tick(self.now);
            while let Some(action) = replica.poll_action() {
                match action {
                    Action::Send { message, .. } => {
                        if let Ok(Message::Vote { block, signature }) = Message::decode(message) {
                            self.votes
                                .entry(block)
                                .or_default()
                                .push((ReplicaId(*id), signature));
                        }
                    }
                    Action::Committed { height: 1, chain } => {
                        self.first_commit.insert(*id, chain);
                    }
                    _ => {}
                }
            }
        }
    }

    fn proposal(&self, view: View, parent: &Certificate, sequence: u64) -> (BlockRef, Message) {
        let request = Request {
            client: ClientId(0),
            sequence,
            payload: Bytes::new(),
        };
        let block = Block::new(view, parent.block, vec![request]);
        let (reference, proof) = (block.reference(), parent.proof.clone());
        let signature = self.r0.sign(&Statement::Proposal(reference));
        (
            reference,
            Message::Proposal {
                block,
                proof,
                signature,
            },
        )
    }

    /// r0's own vote and those that it has heard.
    fn proof(&self, block: BlockRef) -> Proof {
        let own = (ReplicaId(0), self.r0.sign(&Statement::Vote(block)));
        let heard = self.votes.get(&block).into_iter().flatten().cloned();
        self.r0
            .combine(&Vec::from_iter([own].into_iter().chain(heard)))
    }

    /// Proposes `count` blocks in a row, and gives the last one's certificate if all got one.
    fn extend(
        &mut self,
        first: View,
        mut tip: Certificate,
        count: u64,
        to: &[u16],
    ) -> Option<Certificate> {
        for view in first.0..first.0 + count {
            let (block, proposal) = self.proposal(View(view), &tip, view % 1_000);
            self.deliver(0, to, &proposal);
            tip = Certificate {
                block,
                proof: self.proof(block),
            };
            if tip.proof.signers.iter().count() < self.committee.quorum() {
                return None;
            }
        }
        Some(tip)
    }

    /// The network is slow for four terms, so that r0 leads again. The timeouts are those that
    /// the honest replicas would send, which any schedule can bring about.
    fn time_out_until_r0_leads(&mut self) -> View {
        let last = (0..3).fold(View(1), |view, _| self.committee.next_term(view));
        for (from, to) in [(0, &[2, 3][..]), (2, &[3]), (3, &[2])] {
            let signature = real_scheme(4, from).sign(&Statement::Timeout(last));
            self.deliver(
                from,
                to,
                &Message::Timeout {
                    view: last,
                    signature,
                },
            );
        }
        self.committee.next_term(last)
    }

    fn voters(&self, block: BlockRef) -> usize {
        self.votes.get(&block).map_or(0, Vec::len)
    }

    fn offences(&self, id: u16) -> (u64, u64) {
        let tallies = self.honest[&id].status().tallies;
        (tallies.malformed, tallies.bad_signatures)
    }
}

struct WithoutLock(HotStuff);

impl Rules for WithoutLock {
    fn may_vote(&self, _: &Block) -> bool {
        true
    }

    fn on_certified(&mut self, block: &Block, tree: &BlockTree) -> Option<BlockRef> {
        self.0.on_certified(block, tree)
    }

    fn opening(&self, committee: &Committee, reported: &[View]) -> Option<View> {
        self.0.opening(committee, reported)
    }
}

/// r0 lets r1 alone commit a block, then offers r2 and r3 a fork from the genesis certificate.
fn fork_from_a_stale_certificate(mut stage: Stage) -> BTreeMap<u16, Digest> {
    let decisive = stage
        .extend(View(1), Certificate::genesis(), 3, &[1, 2, 3])
        .unwrap();
    stage.extend(View(4), decisive, 1, &[1]);
    assert_eq!(Vec::from_iter(stage.first_commit.keys()), [&1]);

    let view = stage.time_out_until_r0_leads();
    assert_eq!(stage.honest[&2].status().view, view);
    stage.extend(view, Certificate::genesis(), 4, &[2, 3]);
    stage.first_commit
}

#[test]
fn a_fork_from_a_stale_certificate_is_refused() {
    let commits = fork_from_a_stale_certificate(Stage::new());
    assert_eq!(Vec::from_iter(commits.keys()), [&1]);
}

#[test]
fn the_same_fork_breaks_agreement_without_the_locking_rule() {
    let stage = Stage::with_rules(|| Box::new(WithoutLock(HotStuff::default())));
    let commits = fork_from_a_stale_certificate(stage);
    assert_ne!(commits[&1], commits[&2]);
}

#[test]
fn three_certified_blocks_commit_only_in_consecutive_views() {
    let mut stage = Stage::new();
    let tip = stage
        .extend(View(1), Certificate::genesis(), 2, &[2, 3])
        .unwrap();
    let view = stage.time_out_until_r0_leads();
    let tip = stage.extend(view, tip, 3, &[2, 3]).unwrap();
    assert!(stage.first_commit.is_empty());
    stage.deliver(0, &[2], &Message::Certificate(tip));
    assert_eq!(stage.honest[&2].status().height, 3);
}

#[test]
fn a_replica_votes_once_in_a_view() {
    let mut stage = Stage::new();
    let [first, second] = [0, 1].map(|n| stage.proposal(View(1), &Certificate::genesis(), n));
    for (_, proposal) in [&first, &second, &first] {
        stage.deliver(0, &[1], proposal);
    }
    assert_eq!((stage.voters(first.0), stage.voters(second.0)), (1, 0));
}

#[test]
fn a_replica_never_votes_in_a_view_that_it_gave_up_on_but_does_in_the_next() {
    let mut stage = Stage::new();
    let request = Request {
        client: ClientId(0),
        sequence: 0,
        payload: Bytes::new(),
    };
    let impatient = stage.honest.get_mut(&1).unwrap();
    let request = consensus_shim::ClientMessage::Request(request).encode();
    impatient.handle_request(ClientId(0), request, stage.now);
    impatient.tick(stage.now);
    stage.now = impatient.deadline().unwrap();
    impatient.tick(stage.now);

    let first = stage
        .extend(View(1), Certificate::genesis(), 1, &[1, 2, 3])
        .unwrap();
    let second = stage.extend(View(2), first.clone(), 1, &[1, 2, 3]).unwrap();
    assert_eq!(
        (stage.voters(first.block), stage.voters(second.block)),
        (2, 3)
    );
}

#[test]
fn a_leader_cannot_pull_replicas_into_a_later_term() {
    let mut stage = Stage::new();
    let view = (0..4).fold(View(1), |view, _| stage.committee.next_term(view));
    assert_eq!(
        stage.extend(view, Certificate::genesis(), 1, &[1, 2, 3]),
        None
    );
    let signature = stage.r0.sign(&Statement::Timeout(view));
    stage.deliver(0, &[1], &Message::Timeout { view, signature });
    assert_eq!(stage.honest[&1].status().view, View(1));
}

#[test]
fn forgeries_are_counted_and_change_nothing() {
    let mut stage = Stage::new();
    let (block, genuine) = stage.proposal(View(1), &Certificate::genesis(), 0);
    let Message::Proposal {
        block: body, proof, ..
    } = genuine.clone()
    else {
        unreachable!()
    };
    let wrong_kind = stage.r0.sign(&Statement::Vote(block));
    let one_vote = Certificate {
        block,
        proof: stage.proof(block),
    };
    let signature = wrong_kind.clone();
    let forgeries = [
        Message::Proposal {
            block: body,
            proof,
            signature: wrong_kind,
        },
        stage.proposal(View(2), &one_vote, 1).1,
        Message::Certificate(one_vote.clone()),
        Message::Timeout {
            view: View(1),
            signature: signature.clone(),
        },
        Message::NewView {
            view: stage.committee.next_term(View(1)),
            certificate: one_vote,
            signature,
        },
    ];
    for forgery in &forgeries {
        stage.deliver(0, &[1], forgery);
    }
    let in_r2s_term = View(2_000_000_001);
    let block_for_r2 = BlockRef {
        view: in_r2s_term,
        ..block
    };
    let signature = stage.r0.sign(&Statement::Vote(block_for_r2));
    stage.deliver(
        3,
        &[2],
        &Message::Vote {
            block: block_for_r2,
            signature,
        },
    );

    assert_eq!((stage.offences(1), stage.offences(2)), ((0, 5), (0, 1)));
    assert!(stage.votes.is_empty());
    stage.deliver(0, &[1], &genuine);
    assert_eq!(stage.voters(block), 1);
}

#[test]
fn garbage_and_proposals_out_of_turn_are_counted_and_dropped() {
    let mut stage = Stage::new();
    stage.deliver(
        2,
        &[1],
        &stage.proposal(View(1), &Certificate::genesis(), 0).1,
    );
    stage.deliver(
        0,
        &[1],
        &stage.proposal(View(7), &Certificate::genesis(), 0).1,
    );
    let replica = stage.honest.get_mut(&1).unwrap();
    replica.handle_message(ReplicaId(0), "garbage".into(), stage.now);
    replica.handle_request(ClientId(0), "garbage".into(), stage.now);
    assert_eq!(stage.offences(1), (4, 0));
    assert!(stage.votes.is_empty());
}

#[test]
fn blocks_that_nothing_certifies_are_not_taken_as_fetched() {
    let mut stage = Stage::new();
    let block = Block::new(View(1), BlockRef::GENESIS, Vec::new());
    stage.deliver(2, &[1], &Message::Blocks(vec![block]));
    assert!(stage.votes.is_empty());
    assert_eq!(stage.honest[&1].status().tallies.blocks_fetched, 0);
}

#[test]
fn a_checkpoint_needs_f_plus_one_witnesses() {
    let mut stage = Stage::new();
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
        let (checkpoints, signature) = (checkpoints.clone(), real_scheme(4, from).sign(&statement));
        stage.deliver(
            from,
            &[1],
            &Message::Checkpoints {
                checkpoints,
                signature,
            },
        );
        assert_eq!(stage.honest[&1].status().height, height);
    }
}
