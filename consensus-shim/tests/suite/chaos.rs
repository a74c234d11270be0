//! Arbitrary delay, loss, duplication and reordering. A failure prints the values that replay it.

use consensus_shim::{BlockContents, Committee, Consensus, LeaderPolicy, Load, Settings};
use proptest::{prelude::*, sample::select, test_runner::RngSeed};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::{
    cluster::{Cluster, Links, perfect_links},
    transcript::{self, MS, Node},
};

/// Each link is lossy, slow or dead for this period; now and then a message is very late.
fn faulty_links(seed: u64, loss: f64) -> Links {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    let mut conditions = std::collections::BTreeMap::<(Node, Node), (f64, f64)>::new();
    Box::new(move |from, to, _| {
        let (loss, slowness) = *conditions.entry((from, to)).or_insert_with(|| {
            let loss = if rng.random_bool(loss) { 1.0 } else { loss };
            (loss, [1.0, 1.0, 5.0, 25.0][rng.random_range(..4usize)])
        });
        let copies = [!rng.random_bool(loss), rng.random_bool(0.1 * (1.0 - loss))];
        let delay = |_| {
            let lateness = if rng.random_bool(0.02) {
                300.0
            } else {
                slowness
            };
            MS.mul_f64(0.1 + lateness * rng.random::<f64>())
        };
        copies
            .into_iter()
            .filter(|arrives| *arrives)
            .map(delay)
            .collect()
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        max_shrink_iters: 64,
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn agreement_always_holds_and_progress_returns_with_the_network(
        seed: u64,
        replicas in select(&[4u16, 5, 7][..]),
        consensus in select(Consensus::ALL),
        fanout in proptest::option::weighted(0.25, 2..4u16),
        policy in select(LeaderPolicy::ALL),
        blocks in select(BlockContents::ALL),
        loss in 0.0..0.3,
        crashes in proptest::option::of(0..4u16),
    ) {
        let mut settings = Settings::new(replicas);
        let with_trees = |fanout| Committee::new(replicas, LeaderPolicy::Fixed).with_trees(fanout);
        settings.committee = fanout.map_or(Committee::new(replicas, policy), with_trees);
settings.consensus = consensus;
settings.tree_wait = 3 * MS;
settings.blocks = blocks;
settings.batch = 3;
settings.clients = 2;
        settings.payload = 8;
        settings.load = Load::Closed { in_flight: 4 };
        settings.view_timeout = 40 * MS;
        settings.checkpoint_blocks = 4;
        let mut cluster = Cluster::new(settings);
        for period in 0..8 {
            cluster.links = faulty_links(seed ^ period, loss);
            cluster.run(120 * MS);
        }

        cluster.crashed.extend(crashes);
        cluster.links = perfect_links();
        let healed = cluster.now;
        let recovered = (0..600).any(|_| {
            cluster.run(50 * MS);
            let since = cluster.now - healed;
            cluster.clients.iter().all(|client| client.unfinished(cluster.now).oldest < since)
        });
        prop_assert!(recovered, "{}{:#?}", transcript::take(), (0..4).map(|id| cluster.status(id)).collect::<Vec<_>>());
        for replica in &cluster.replicas {
            let tallies = replica.status().tallies;
            prop_assert_eq!((tallies.malformed, tallies.bad_signatures), (0, 0), "{}", transcript::take());
            prop_assert_eq!(tallies.repeated_requests, 0, "{}", transcript::take());
        }
    }
}
