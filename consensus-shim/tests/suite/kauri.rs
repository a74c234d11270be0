//! Kauri's trees.

use std::{cell::RefCell, collections::BTreeSet, rc::Rc};

use consensus_shim::{
    Block, BlockRef, Consensus, LeaderPolicy, Message, Proposal, Replica, ReplicaId, Settings,
    SignatureScheme, Statement, View, wire::Kind, wire::Wire,
};

use crate::{
    cluster::{Cluster, settings},
    keys::{fake_signer, real_signers},
    transcript::{MS, Node},
};

fn with_trees(consensus: Consensus, replicas: u16) -> Settings {
    let mut settings = settings(consensus, replicas, LeaderPolicy::Fixed);
    settings.committee = settings.committee.with_trees(2);
    settings
}

#[test]
fn proposals_go_down_the_tree_and_real_aggregates_come_up() {
    let settings = with_trees(Consensus::HotStuff, 7);
    let signer = real_signers(SignatureScheme::BlsMulti, &settings);
    let mut cluster = Cluster::with_twins(settings, 0, |id| Replica::new(id, settings, signer(id)));
    let seen = Rc::new(RefCell::new(BTreeSet::new()));
    let log = seen.clone();
    cluster.links = Box::new(move |from, to, message| {
        if let (Node::Replica(from), Node::Replica(to)) = (from, to) {
            log.borrow_mut()
                .insert((Kind::peek(message).unwrap().0, from, to));
        }
        vec![MS]
    });
    assert!(cluster.run(25 * MS) >= 5);
    let edge = |child: u16| {
        [
            (Kind::Proposal, (child - 1) / 2, child),
            (Kind::Aggregate, child, (child - 1) / 2),
        ]
    };
    assert_eq!(*seen.borrow(), (1..7).flat_map(edge).collect());
}

#[test]
fn a_crashed_leaf_keeps_the_tree_an_inner_node_changes_it_and_one_in_each_bin_leads_to_a_star() {
    for consensus in Consensus::ALL {
        for (crashed, leader, is_a_tree) in
            [(&[6][..], 0, true), (&[1], 3, true), (&[1, 4], 2, false)]
        {
            let settings = with_trees(*consensus, 7);
            let mut cluster = Cluster::new(settings);
            cluster.run(30 * MS);
            cluster.crashed.extend(crashed);
            cluster.run(500 * MS);
            assert!(
                cluster.run(100 * MS) > 20,
                "{consensus} without {crashed:?}"
            );
            let committee = settings.committee;
            let view = cluster.status(0).view;
            assert_eq!(
                (committee.leader(view), committee.tree(view).is_some()),
                (ReplicaId(leader), is_a_tree)
            );
        }
    }
}

#[test]
fn the_next_trees_root_cannot_depose_the_leader_by_proposing_early() {
    let settings = with_trees(Consensus::HotStuff, 4);
    let mut cluster = Cluster::new(settings);
    cluster.run(10 * MS);
    let block = Block::new(
        settings.committee.next_term(View(1)),
        BlockRef::GENESIS,
        Vec::new(),
    );
    let signature = fake_signer(ReplicaId(2), 1)
        .scheme
        .sign(&Statement::Proposal(block.reference()));
    let early = Message::Proposal(Proposal {
        block,
        justify: Default::default(),
        context: Default::default(),
        timeouts: Vec::new(),
        signature,
    })
    .encode();
    for child in [3, 0] {
        cluster.deliver(Node::Replica(2), Node::Replica(child), early.clone());
    }
    assert!(cluster.run(300 * MS) > 200);
    assert_eq!(cluster.status(0).tallies.view_changes, 0);
    assert_eq!(cluster.status(0).tallies.malformed, 0);
}

#[test]
fn votes_that_come_after_the_wait_still_go_up() {
    let mut cluster = Cluster::new(with_trees(Consensus::HotStuff, 7));
    cluster.links = Box::new(|from, _, _| {
        vec![if matches!(from, Node::Replica(3..)) {
            10 * MS
        } else {
            MS
        }]
    });
    assert!(cluster.run(200 * MS) > 20);
    assert_eq!(cluster.status(0).tallies.view_changes, 0);
}
