//! Twins (Bano et al., 2021): a Byzantine replica is two honest copies with one key, under generated
//! partitions and leader orders. `TWINS=1234..1235` replays a seed.

use std::{ops::Range, panic};

use consensus_shim::{Consensus, LeaderPolicy, Load, Replica};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::{
    cluster::{Cluster, perfect_links, settings},
    keys::fake_signer,
    transcript::{MS, Node},
};

/// The seed also cycles through the protocols and the topologies.
fn run_schedule(seed: u64, twins_beyond_f: usize) {
    let rng = &mut ChaCha8Rng::seed_from_u64(seed);
    let consensus = Consensus::ALL[seed as usize % 3];
    let shape = seed / 3 % 3;
    let replicas = if rng.random_bool(0.8) { 4 } else { 7 };
    let mut settings = settings(
        consensus,
        replicas,
        if shape == 0 {
            LeaderPolicy::Rotating
        } else {
            LeaderPolicy::Fixed
        },
    );
    let committee = settings.committee;
    let twins = settings.committee.faults() + twins_beyond_f;
    let committee = if shape == 2 {
        committee.with_trees(2)
    } else {
        committee
    };
    let term = |_| {
        if rng.random_bool(0.3) {
            0
        } else {
            rng.random_range(..8)
        }
    };
    settings.committee = committee.scripted(std::array::from_fn(term));
    settings.batch = 1;
    settings.clients = 2;
    settings.load = Load::Closed { in_flight: 2 };
    settings.view_timeout = 8 * MS;
    settings.tree_wait = 2 * MS;
    settings.checkpoint_blocks = 4;
    let limit = [8, 1 << 32][rng.random_range(..2usize)];
    let mut cluster = Cluster::with_twins(settings, twins, |id| {
        Replica::new(id, settings, fake_signer(id, limit))
    });

    for _ in 0..8 {
        let parts = if rng.random_bool(0.8) { 2 } else { 3 };
        let sides: Vec<u8> = cluster
            .replicas
            .iter()
            .map(|_| rng.random_range(..parts))
            .collect();
        // Each side hears the clients in another order, so twins propose different blocks.
        cluster.links = Box::new(move |from, to, _| match (from, to) {
            (Node::Replica(from), Node::Replica(to))
                if sides[usize::from(from)] != sides[usize::from(to)] =>
            {
                vec![]
            }
            (Node::Client(client), Node::Replica(to))
                if u16::from(sides[usize::from(to)]) == client =>
            {
                vec![MS / 2]
            }
            _ => vec![MS],
        });
        cluster.run(rng.random_range(1..24) * MS);
    }

    cluster.links = perfect_links();
    let healed = cluster.now;
    let has_resumed = (0..2_000).any(|_| {
        cluster.run(10 * MS);
        cluster
            .clients
            .iter()
            .all(|client| client.unfinished(cluster.now).oldest < cluster.now - healed)
    });
    assert!(has_resumed, "progress did not resume");
}

fn seeds() -> Range<u64> {
    let range = std::env::var("TWINS").unwrap_or("0..900".to_owned());
    let (start, end) = range.split_once("..").unwrap();
    start.parse().unwrap()..end.parse().unwrap()
}

#[test]
fn twins_never_break_agreement_and_progress_resumes_when_the_network_heals() {
    let threads = std::thread::available_parallelism().unwrap().get();
    std::thread::scope(|scope| {
        for thread in 0..threads {
            scope.spawn(move || {
                for seed in seeds().skip(thread).step_by(threads) {
                    let outcome = panic::catch_unwind(|| run_schedule(seed, 0));
                    assert!(
                        outcome.is_ok(),
                        "replay with: make twins SEEDS={seed}..{}",
                        seed + 1
                    );
                }
            });
        }
    });
}

#[test]
fn the_same_schedules_do_break_it_with_one_twin_too_many() {
    for kind in 0..9 {
        let disagrees = |seed| {
            let why = panic::catch_unwind(|| run_schedule(seed, 1))
                .err()
                .and_then(|why| why.downcast::<String>().ok());
            why.is_some_and(|why| why.contains("disagrees") || why.contains("executed twice"))
        };
        assert!(
            (kind..9_000).step_by(9).any(disagrees),
            "protocol and topology {kind}"
        );
    }
}
