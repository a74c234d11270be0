//! What the lab adds to quinn, in virtual time.

use std::time::Duration;

use transports::Protocol;

use crate::pair::{MS, Pair, message};

fn settle(pair: &mut Pair) {
    for _ in 0..200 {
        pair.exchange();
        pair.wait(MS);
    }
}

fn linked(changes: &[&str]) -> Pair {
    let mut pair = Pair::new(Protocol::Quic, "Default", true);
    pair.change(changes);
    pair.link();
    settle(&mut pair);
    pair
}

#[test]
fn only_packets_that_carry_data_again_are_retransmissions() {
    let mut pair = linked(&["initial_window=1000"]);
    for round in 0..10 {
        let mut packets = pair.send(0, message(round, 5_000));
        packets.remove(1);
        pair.carry(0, &packets);
        assert!(!pair.transmit(1).is_empty(), "an ACK is lost");
        settle(&mut pair);
        assert_eq!(pair.receive(1), message(round, 5_000));
        let answer = pair.send(1, message(round, 100));
        pair.carry(1, &answer);
        settle(&mut pair);
    }
    let counts = [0, 1].map(|end| pair.ends[end].counters().retransmissions);
    assert_eq!(counts, [10, 0]);
}

#[test]
fn a_packet_is_lost_once_the_threshold_of_later_ones_has_arrived() {
    for (threshold, resent) in [(3, 1), (20, 0)] {
        let mut pair = linked(&[&format!("quic.packet_threshold={threshold}")]);
        let packets = pair.send(0, message(1, 10_000));
        pair.carry(0, &packets[1..]);
        pair.exchange();
        pair.exchange();
        assert_eq!(pair.ends[0].counters().retransmissions, resent);
    }
}

#[test]
fn a_full_window_moves_again_within_a_second_of_a_long_partition() {
    let mut pair = linked(&[]);
    pair.send(0, message(1, 100_000));
    for _ in 0..3_000 {
        pair.wait(100 * MS);
        pair.transmit(0);
        pair.transmit(1);
    }
    let healed = pair.now();
    assert_eq!(pair.receive(1), message(1, 100_000));
    assert!(pair.now() - healed < Duration::from_millis(1_200));
}
