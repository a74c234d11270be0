//! How a leader gets its QC under each scheme, when voters fail or lie.

use std::{cell::RefCell, rc::Rc, time::Duration};

use consensus_shim::{
    BlockRef, Consensus, Digest, LeaderPolicy, Message, Replica, ReplicaId, Settings,
    SignatureScheme, Verification, View, Vote, wire::Wire,
};

use crate::{
    cluster::{Cluster, settings},
    keys::{VERIFICATIONS, real_signers},
    transcript::{MS, Node},
};

fn fixed() -> Settings {
    settings(Consensus::HotStuff, 4, LeaderPolicy::Fixed)
}

fn cluster(scheme: SignatureScheme, settings: Settings) -> Cluster {
    let signer = real_signers(scheme, &settings);
    Cluster::with_twins(settings, 0, |id| Replica::new(id, settings, signer(id)))
}

#[test]
fn each_scheme_commits_with_f_crashed_and_the_leader_among_them() {
    for scheme in SignatureScheme::ALL {
        for policy in LeaderPolicy::ALL {
            let mut cluster = cluster(*scheme, settings(Consensus::HotStuff, 7, *policy));
            cluster.run(6 * MS);
            cluster.crashed.extend([0, 2]);
            assert!(
                (0..200)
                    .any(|_| cluster.run(2 * MS) > 0 && cluster.status(3).tallies.view_changes > 0),
                "{scheme}"
            );
        }
    }
}

/// r1 is the quickest voter, and from its second signature on it repeats its first.
#[test]
fn a_bad_vote_is_traced_to_its_signer_and_the_round_completes() {
    for scheme in SignatureScheme::ALL {
        for verification in Verification::ALL {
            let mut settings = fixed();
            settings.verification = *verification;
            let mut cluster = cluster(*scheme, settings);
            let held = Rc::new(RefCell::new(Vec::new()));
            let hold = held.clone();
            let mut first = None;
            cluster.links =
                Box::new(
                    move |from, _, message| match Message::decode(message.clone()) {
                        Ok(Message::Vote(vote)) if from == Node::Replica(1) => {
                            hold.borrow_mut().push(vote);
                            vec![]
                        }
                        _ => vec![MS],
                    },
                );
            for _ in 0..60 {
                cluster.run(MS / 2);
                for mut vote in held.take() {
                    if !vote.signature.is_empty() {
                        vote.signature = first.get_or_insert(vote.signature).clone();
                    }
                    cluster.deliver(
                        Node::Replica(1),
                        Node::Replica(0),
                        Message::Vote(vote).encode(),
                    );
                }
            }
            let status = cluster.status(0);
            assert_eq!(
                status.bad_voters,
                [ReplicaId(1)],
                "{scheme}, {verification}"
            );
            assert!(
                status.height >= 3 && status.tallies.view_changes == 0,
                "{scheme}, {verification}"
            );
        }
    }
}

#[test]
fn a_silent_frost_signer_costs_one_more_attempt_and_is_not_asked_again() {
    let mut cluster = cluster(SignatureScheme::Frost, fixed());
    cluster.run(10 * MS);
    cluster.crashed.insert(1);
    assert!(cluster.run(40 * MS) >= 40);
    let tallies = cluster.status(0).tallies;
    assert_eq!((tallies.signing_retries, tallies.view_changes), (1, 0));
}

#[test]
fn a_wait_for_late_votes_gets_them_into_the_qc_and_ends_without_them() {
    let absent = |wait, is_dead| {
        let mut settings = fixed();
        settings.vote_wait = wait;
        let mut cluster = cluster(SignatureScheme::BlsMulti, settings);
        cluster.links =
            Box::new(|from, _, _| vec![if from == Node::Replica(3) { 2 * MS } else { MS }]);
        if is_dead {
            cluster.crashed.insert(3);
        }
        assert!(cluster.run(30 * MS) > 0);
        cluster.status(0).certificate_bytes.unwrap() > 48
    };
    assert_eq!(
        [
            absent(Duration::ZERO, false),
            absent(3 * MS, false),
            absent(3 * MS, true)
        ],
        [true, false, true]
    );
}

#[test]
fn combining_first_verifies_once_in_a_view() {
    let verifications = |verification| {
        let mut settings = settings(Consensus::HotStuff, 10, LeaderPolicy::Fixed);
        settings.verification = verification;
        let mut cluster = Cluster::new(settings);
        cluster.run(2 * MS + MS / 2);
        let before = VERIFICATIONS.get();
        cluster.run(MS);
        assert_eq!(cluster.status(0).view, View(2));
        VERIFICATIONS.get() - before
    };
    assert_eq!(
        [Verification::Each, Verification::Combined].map(verifications),
        [6, 1]
    );
}

#[test]
fn a_flood_of_votes_costs_one_verification_and_none_for_later_views() {
    let mut cluster = Cluster::new(fixed());
    for view in [1; 1_000].into_iter().chain(2..10_000) {
        let block = BlockRef {
            view: View(view),
            id: Digest([1; 32]),
        };
        let vote = Message::Vote(Vote::new(block, "forged".into()));
        cluster.deliver(Node::Replica(3), Node::Replica(0), vote.encode());
    }
    assert_eq!(VERIFICATIONS.get(), 1);
    assert!(cluster.run(50 * MS) > 50);
}
