//! Who gets a request's payload, and from whom.

use std::{cell::Cell, rc::Rc};

use consensus_shim::{BlockContents, Consensus, LeaderPolicy, Load, Settings};

use crate::{
    cluster::{Cluster, settings},
    transcript::{MS, Node},
};

const PAYLOAD: usize = 256;

fn with_payloads(consensus: Consensus, policy: LeaderPolicy) -> Settings {
    let mut settings = settings(consensus, 10, policy);
    settings.blocks = BlockContents::Payloads;
    settings.payload = PAYLOAD;
    settings
}

/// How often the client sends a payload, and gets one, for each request that completes.
fn copies(settings: Settings, crashed: &[u16]) -> [f64; 2] {
    let counts = Rc::new([Cell::new(0), Cell::new(0)]);
    let counted = counts.clone();
    let mut cluster = Cluster::new(settings);
    cluster.crashed.extend(crashed);
    cluster.run(150 * MS);
    cluster.links = Box::new(move |from, to, message| {
        for (end, count) in [from, to].into_iter().zip(&*counted) {
            if end == Node::Client(0) && message.len() > PAYLOAD {
                count.set(count.get() + 1);
            }
        }
        vec![MS]
    });
    let completed = cluster.run(200 * MS);
    assert!(completed > 100, "{completed}");
    assert_eq!(cluster.clients[0].malformed(), 0);
    [0, 1].map(|end| (f64::from(counts[end].get()) / completed as f64).round())
}

#[test]
fn with_hashes_in_blocks_every_replica_gets_the_payload_and_echoes_it() {
    let mut settings = with_payloads(Consensus::HotStuff, LeaderPolicy::Fixed);
    settings.blocks = BlockContents::Hashes;
    assert_eq!(copies(settings, &[]), [10.0, 10.0]);
}

#[test]
fn with_payloads_in_blocks_only_the_leader_gets_one_and_then_the_one_that_replaces_it() {
    for consensus in Consensus::ALL {
        let settings = with_payloads(*consensus, LeaderPolicy::Fixed);
        assert_eq!(copies(settings, &[]), [1.0, 0.0]);
        assert_eq!(copies(settings, &[0]), [1.0, 0.0]);
    }
}

#[test]
fn rotating_leaders_need_a_few_copies_however_long_the_backlog() {
    for in_flight in [20, 400] {
        let mut settings = with_payloads(Consensus::HotStuff, LeaderPolicy::Rotating);
        settings.load = Load::Closed { in_flight };
        settings.view_timeout = 1_000 * MS;
        let [sent, received] = copies(settings, &[]);
        assert!(sent <= 4.0 && received == 0.0, "{in_flight}: {sent}");
    }
}

#[test]
fn no_leader_waits_for_a_payload_while_none_fails() {
    for policy in LeaderPolicy::ALL {
        let latencies = |blocks| {
            let mut settings = with_payloads(Consensus::HotStuff, *policy);
            settings.blocks = blocks;
            let mut cluster = Cluster::new(settings);
            cluster.run(100 * MS);
            cluster.latencies
        };
        assert_eq!(
            latencies(BlockContents::Payloads),
            latencies(BlockContents::Hashes),
            "{policy}"
        );
    }
}

#[test]
fn a_crashed_leader_costs_one_view_timeout_though_it_alone_had_the_payload() {
    for policy in LeaderPolicy::ALL {
        let mut settings = with_payloads(Consensus::Jolteon, *policy);
        settings.load = Load::Closed { in_flight: 1 };
        let mut cluster = Cluster::new(settings);
        cluster.crashed.insert(0);
        cluster.run(130 * MS);
        assert!(!cluster.latencies.is_empty(), "{policy}");
    }
}
