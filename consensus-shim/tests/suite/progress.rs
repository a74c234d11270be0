//! Requests commit, whatever fails within the bounds.

use consensus_shim::{BlockContents, Consensus, LeaderPolicy, Load, Settings, View, wire::Kind};

use crate::{
    cluster::{Cluster, links_without, perfect_links, settings},
    keys::VERIFICATIONS,
    transcript::{MS, Node},
};

fn fixed() -> Settings {
    settings(Consensus::HotStuff, 4, LeaderPolicy::Fixed)
}

fn protocols() -> impl Iterator<Item = (Consensus, LeaderPolicy)> {
    Consensus::ALL
        .iter()
        .flat_map(|one| LeaderPolicy::ALL.iter().map(|policy| (*one, *policy)))
}

#[test]
fn one_request_in_flight_commits_at_any_batch_and_committee_size() {
    for (replicas, batch) in [(1, 1), (1, 50), (2, 50), (4, 1), (4, 400), (7, 50)] {
        for (consensus, policy) in protocols() {
            let mut settings = settings(consensus, replicas, policy);
            settings.batch = batch;
            settings.load = Load::Closed { in_flight: 1 };
            let mut cluster = Cluster::new(settings);
            assert!(cluster.run(150 * MS) >= 10, "{settings:?}");
            assert_eq!(cluster.status(0).tallies.view_changes, 0);
        }
    }
}

#[test]
fn a_full_batch_commits_after_three_round_trips_and_a_fourth_proposal() {
    let mut cluster = Cluster::new(fixed());
    cluster.run(20 * MS);
    // To the leader, three round trips, the fourth proposal, and a follower's reply.
    assert_eq!(cluster.latencies[..5], [(1 + 6 + 1 + 1) * MS; 5]);
}

#[test]
fn two_phases_spare_a_round_trip() {
    for consensus in [Consensus::Jolteon, Consensus::Wendy] {
        let mut cluster = Cluster::new(settings(consensus, 4, LeaderPolicy::Fixed));
        cluster.run(20 * MS);
        assert_eq!(cluster.latencies[..5], [(1 + 4 + 1 + 1) * MS; 5]);
    }
}

#[test]
fn an_idle_committee_falls_silent_with_everything_committed() {
    for (consensus, policy) in protocols() {
        let mut cluster = Cluster::new(settings(consensus, 4, policy));
        cluster.run(50 * MS);
        cluster.clients.clear();
        cluster.run(50 * MS);
        assert!(cluster.replicas.iter().all(|r| r.deadline().is_none()));
    }
}

#[test]
fn commits_resume_with_f_crashed_and_the_leader_among_them() {
    for (replicas, crashed) in [(4, &[0][..]), (7, &[0, 1]), (7, &[0, 2]), (10, &[0, 1, 2])] {
        for (consensus, policy) in protocols() {
            let mut cluster = Cluster::new(settings(consensus, replicas, policy));
            cluster.run(50 * MS);
            cluster.crashed.extend(crashed);
            cluster.run(50 * MS);
            assert!(
                cluster.run(500 * MS) > 20,
                "{consensus}, {replicas} replicas, {policy}"
            );
            assert!(cluster.status(3).tallies.view_changes >= 1);
        }
    }
}

#[test]
fn a_crashed_replica_costs_a_rotation_one_view_timeout() {
    for consensus in Consensus::ALL {
        let mut cluster = Cluster::new(settings(*consensus, 4, LeaderPolicy::Rotating));
        cluster.crashed.insert(2);
        cluster.run(1_000 * MS);
        let slowest = cluster.latencies.iter().max().unwrap();
        assert!((100 * MS..130 * MS).contains(slowest), "{consensus}");
    }
}

#[test]
fn a_leader_that_shows_its_last_block_to_too_few_does_not_get_its_successor_skipped() {
    for consensus in Consensus::ALL {
        for left_out in 1..4 {
            let mut cluster = Cluster::new(settings(*consensus, 4, LeaderPolicy::Rotating));
            cluster.links =
                Box::new(
                    move |from, to, message| match (from, Kind::peek(message).unwrap()) {
                        (_, (Kind::Proposal, View(4))) if to == Node::Replica(left_out) => vec![],
                        (Node::Replica(0), (Kind::Vote, View(4))) => vec![],
                        _ => vec![MS],
                    },
                );
            cluster.run(125 * MS);
            let proposals = cluster.status(1).tallies.proposals;
            assert_eq!(proposals, 4, "{consensus}, without r{left_out}");
        }
    }
}

#[test]
fn a_replica_that_timed_out_alone_votes_again_under_the_same_leader() {
    for consensus in Consensus::ALL {
        let mut cluster = Cluster::new(settings(*consensus, 4, LeaderPolicy::Fixed));
        cluster.run(20 * MS);
        cluster.links = links_without(Node::Replica(2));
        cluster.run(350 * MS);
        cluster.links = perfect_links();
        cluster.run(50 * MS);

        cluster.crashed.insert(3);
        assert!(cluster.run(50 * MS) > 50, "{consensus}");
        assert_eq!(cluster.status(0).tallies.view_changes, 0);
    }
}

#[test]
fn jolteons_new_leader_proposes_on_the_first_timeouts() {
    let outage = |consensus| {
        let mut cluster = Cluster::new(settings(consensus, 4, LeaderPolicy::Fixed));
        cluster.crashed.insert(0);
        cluster.run(200 * MS);
        cluster.latencies[0]
    };
    // Wendy's waits for a hop of new-view messages after them.
    assert_eq!(outage(Consensus::Wendy) - outage(Consensus::Jolteon), MS);
}

#[test]
fn jolteons_new_leader_verifies_no_timeout_once_it_has_its_timeout_certificate() {
    let mut cluster = Cluster::new(settings(Consensus::Jolteon, 7, LeaderPolicy::Fixed));
    cluster.crashed.insert(0);
    // The requests take a hop, and the first timeouts another. Those for the leader alone are on their way.
    cluster.run(102 * MS + MS / 2);
    assert_eq!(cluster.status(1).tallies.view_changes, 1);
    let before = VERIFICATIONS.get();
    cluster.crashed.extend(2..7);
    cluster.run(MS);
    assert_eq!(VERIFICATIONS.get(), before);
}

#[test]
fn with_more_than_f_crashed_the_rest_say_whom_they_wait_for() {
    let waits = |crashed: [u16; 2], asked: usize| {
        let mut cluster = Cluster::new(fixed());
        cluster.crashed.extend(crashed);
        assert_eq!(cluster.run(150 * MS), 0);
        let waits = cluster.status(asked).waits;
        waits.iter().map(ToString::to_string).collect::<Vec<_>>()
    };
    let timeouts = |from| format!("view 1 waited for timeouts from {from}");
    let votes = "view 1 waited for votes from r2, r3".to_owned();
    let proposal = "view 1 waited for a proposal from r0".to_owned();
    assert_eq!(waits([2, 3], 0), [votes, timeouts("r2, r3")]);
    assert_eq!(waits([0, 1], 3), [proposal, timeouts("r0, r1")]);
}

#[test]
fn a_replica_that_was_cut_off_catches_up_and_votes_again() {
    for (away, adopts_a_checkpoint) in [(30 * MS, false), (1_000 * MS, true)] {
        for blocks in BlockContents::ALL {
            let mut settings = fixed();
            settings.blocks = *blocks;
            let mut cluster = Cluster::new(settings);
            cluster.links = links_without(Node::Replica(3));
            cluster.run(away);
            cluster.links = perfect_links();
            cluster.run(40 * MS);
            let status = cluster.status(3);
            assert!(cluster.status(0).height - status.height <= 1);
            assert_eq!(status.tallies.checkpoints_adopted > 0, adopts_a_checkpoint);

            cluster.crashed.insert(2);
            assert!(cluster.run(50 * MS) > 50);
            assert_eq!(cluster.status(0).tallies.view_changes, 0);
        }
    }
}

#[test]
fn a_checkpoint_is_adopted_though_more_must_vouch_for_it_than_there_are_checkpoints() {
    let mut settings = crate::cluster::settings(Consensus::HotStuff, 16, LeaderPolicy::Fixed);
    settings.checkpoint_blocks = 1;
    let mut cluster = Cluster::new(settings);
    cluster.links = links_without(Node::Replica(15));
    cluster.run(60 * MS);
    cluster.links = perfect_links();
    cluster.run(60 * MS);
    assert!(cluster.status(0).height - cluster.status(15).height <= 1);
}

#[test]
fn timeouts_from_long_ago_do_not_add_up_to_a_view_change() {
    let mut cluster = Cluster::new(fixed());
    cluster.run(20 * MS);
    for isolated in 1..4 {
        cluster.links = Box::new(move |_, to, _| {
            if to == Node::Replica(isolated) {
                vec![]
            } else {
                vec![MS]
            }
        });
        cluster.run(150 * MS);
        cluster.links = perfect_links();
        cluster.run(100 * MS);
    }
    assert!((0..4).all(|id| cluster.status(id).tallies.view_changes == 0));
}

#[test]
fn followers_fetch_the_requests_that_only_the_leader_got() {
    let mut cluster = Cluster::new(fixed());
    cluster.links = Box::new(|from, to, _| match (from, to) {
        (Node::Client(_), Node::Replica(1..)) => vec![],
        _ => vec![MS],
    });
    assert!(cluster.run(200 * MS) >= 20);
    assert!(cluster.status(1).tallies.blocks_fetched > 0);
}

#[test]
fn back_off_outgrows_a_network_that_is_slower_than_the_view_timeout() {
    let mut cluster = Cluster::new(fixed());
    cluster.links = Box::new(|_, _, _| vec![300 * MS]);
    assert!(cluster.run(20_000 * MS) > 0);
}

#[test]
fn execution_time_caps_throughput() {
    let mut settings = fixed();
    settings.execute = 2 * MS;
    let mut cluster = Cluster::new(settings);
    cluster.run(100 * MS);
    assert_eq!(cluster.run(1_000 * MS), 500);
}

#[test]
fn reminders_take_no_place_among_the_requests_that_wait_to_execute() {
    let mut settings = fixed();
    settings.execute = MS;
    settings.clients = 4;
    settings.batch = 100;
    settings.load = Load::Closed { in_flight: 400 };
    // So large that the replicas keep room for no more than twice what is in flight.
    settings.payload = 8 << 10;
    settings.view_timeout = 400 * MS;
    let mut cluster = Cluster::new(settings);
    cluster.run(100 * MS);
    assert_eq!(cluster.run(1_000 * MS), 1_000);
}
