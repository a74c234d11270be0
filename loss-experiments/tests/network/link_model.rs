//! The network does to packets what it is told, as counted by the hosts that receive them.

use std::time::{Duration, Instant};

use crate::{
    group::{Group, conditions},
    with_privileges,
};

/// Sends numbers over plain `udp`, one to a packet and a few ahead of the receiver, and tells
/// which of the first `count` arrive. With `is_local`, the sender impairs them, else the switch.
fn arrivals(is_local: bool, loss: &str, seed: u64, count: usize) -> Vec<bool> {
    let mut group = Group::new("udp");
    group.is_local = is_local;
    let (sender, receiver) = group.linked_pair();
    // The last packets of the handshake would take their share of the random stream.
    std::thread::sleep(Duration::from_millis(300));
    group.impair(&[&sender], conditions(loss), seed);
    let mut sent = 0;
    let mut arrived = Vec::new();
    while arrived.len() < count {
        if sent < arrived.len() + 40 {
            let packet = |number: usize| [&number.to_be_bytes()[..], &[0; 1_000]].concat().into();
            let mut packets = (sent..sent + 40).map(packet);
            sender
                .with(move |t| packets.try_for_each(|p| t.send(transports::PeerId(1), p)))
                .unwrap();
            sent += 40;
        }
        let number = usize::from_be_bytes(*receiver.receive().first_chunk().unwrap());
        assert!(
            number >= arrived.len(),
            "a packet came twice or out of order"
        );
        arrived.resize(number, false);
        arrived.push(true);
    }
    assert_eq!(sender.counters().retransmissions, 0);
    arrived[..count].to_vec()
}

fn assert_within_5_sigma(seen: usize, trials: usize, chance: f64) {
    let mean = trials as f64 * chance;
    let variance = trials as f64 * chance * (1.0 - chance);
    let off = (seen as f64 - mean).abs();
    assert!(
        off <= 5.0 * variance.sqrt(),
        "{seen} of {trials}, not about {mean}"
    );
}

/// Independent losses: the right number, and P(gap ≥ k) = (1 − p)^k for the runs between them.
fn assert_independent_losses(arrived: &[bool], chance: f64) {
    let mut gaps: Vec<_> = arrived
        .split(|arrived| !arrived)
        .map(<[bool]>::len)
        .collect();
    gaps.pop();
    assert_within_5_sigma(gaps.len(), arrived.len(), chance);
    for mean_gaps in [0.001, 0.25, 0.5, 1.0, 2.0, 3.0] {
        let length = (mean_gaps / chance).ceil();
        let as_long = gaps.iter().filter(|gap| **gap as f64 >= length).count();
        assert_within_5_sigma(as_long, gaps.len(), (1.0 - chance).powf(length));
    }
}

#[test]
fn packets_are_lost_independently_and_at_the_rate_asked_for() {
    with_privileges(|| {
        for is_local in [false, true] {
            for (loss, chance) in [("2%", 0.02), ("16%", 0.16)] {
                assert_independent_losses(&arrivals(is_local, loss, 7, 40_000), chance);
            }
        }
    });
}

#[test]
fn a_seed_decides_which_packets_are_lost_on_either_backend() {
    with_privileges(|| {
        let runs = [(false, 7), (false, 7), (true, 7), (false, 8)];
        let fates = runs.map(|(is_local, seed)| arrivals(is_local, "10%", seed, 1_000));
        assert!(fates[0] == fates[1] && fates[0] == fates[2] && fates[0] != fates[3]);
    });
}

#[test]
fn packets_are_delayed_by_the_time_asked_for() {
    with_privileges(|| {
        for is_local in [false, true] {
            let mut group = Group::new("udp");
            group.is_local = is_local;
            let (sender, receiver) = group.linked_pair();
            let mut delayed = conditions("0%");
            delayed.delay = "20ms".parse().unwrap();
            group.impair(&[&sender], delayed, 7);
            let trip = |_| {
                let start = Instant::now();
                sender.send(1, &"hi".into());
                receiver.receive();
                start.elapsed()
            };
            let fastest = (0..20).map(trip).min().unwrap();
            assert!(
                (19_900..25_000).contains(&fastest.as_micros()),
                "{fastest:?}"
            );
        }
    });
}
