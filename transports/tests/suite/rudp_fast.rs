//! What the Fast profile adds to RUDP, in virtual time.

use std::{collections::VecDeque, time::Duration};

use bytes::Bytes;
use transports::{Event, PeerId, Protocol};

use crate::pair::{MS, Pair, message};

/// Linked over a wire that takes `delay` each way.
fn pair(changes: &[&str], delay: Duration) -> Pair {
    let mut pair = Pair::new(Protocol::Rudp, "Fast", false);
    pair.change(&[&["ack_delay=1ms"], changes].concat());
    for _ in 0..8 {
        let packets = [0, 1].map(|end| pair.transmit(end));
        pair.wait(delay);
        pair.carry(0, &packets[0]);
        pair.carry(1, &packets[1]);
    }
    pair.link();
    pair
}

#[test]
fn fast_retransmit_sends_only_the_missing_segment() {
    let mut pair = pair(&["rudp.copies=0"], Duration::ZERO);
    let start = pair.now();
    let mut packets = pair.send(0, message(1, 5_000));
    packets.remove(1);
    pair.carry(0, &packets);
    assert_eq!(pair.receive(1), message(1, 5_000));
    assert_eq!(
        (pair.now(), pair.ends[0].counters().retransmissions),
        (start, 1)
    );
}

#[test]
fn a_reordered_packet_is_not_retransmitted() {
    let mut pair = pair(&["rudp.copies=0"], 10 * MS);
    let packets = pair.send(0, message(1, 2_000));
    pair.wait(10 * MS);
    pair.carry(0, &packets[1..]);
    let first_ack = pair.transmit(1);
    pair.wait(MS);
    pair.carry(0, &packets[..1]);
    let second_ack = pair.transmit(1);
    for (wait, ack) in [(9, first_ack), (1, second_ack)] {
        pair.wait(wait * MS);
        pair.carry(1, &ack);
        assert!(pair.transmit(0).is_empty());
    }
    assert!(pair.ends[0].drain());
}

#[test]
fn tail_loss_probes_come_before_the_rto() {
    let mut pair = pair(&["rudp.probes=2"], Duration::ZERO);
    pair.send(0, message(1, 100));
    let gaps = [(); 4].map(|()| {
        let gap = pair.wait_for_deadline(0);
        assert_eq!(pair.transmit(0).len(), 1);
        gap.as_micros()
    });
    // Two probes, then two timeouts, each of which leaves room for the probes.
    assert_eq!(gaps, [1_050, 1_050, 4_100, 8_200]);
}

/// How many packets a lone message takes, after `lost` of 200 were.
fn packets_for_a_message(delay: Duration, lost: usize) -> usize {
    let mut pair = pair(&[], delay);
    for round in 0..200 {
        for from in [0, 1] {
            let packets = pair.send(from, message(1, 9));
            pair.wait(delay);
            if from == 1 || round % 2 == 1 || round / 2 >= lost {
                pair.carry(from, &packets);
            }
        }
    }
    pair.send(0, message(2, 9)).len()
}

#[test]
fn copies_are_sent_only_where_the_delay_that_they_save_is_long() {
    let lan = MS / 10;
    let wan = 50 * MS;
    assert_eq!(
        [0, 2, 60].map(|lost| packets_for_a_message(lan, lost)),
        [1, 1, 2]
    );
    assert_eq!(
        [0, 2, 60].map(|lost| packets_for_a_message(wan, lost)),
        [1, 2, 3]
    );
}

/// Streams for 20 s through a link of one packet a millisecond, 20 ms long there and back, with a
/// queue of 20. Returns the packets that it carried and those that it dropped.
fn stream_through_a_bottleneck(congestion: &str) -> (usize, usize) {
    let mut pair = pair(&[congestion, "rudp.pacing=false"], 10 * MS);
    let mut queue = VecDeque::new();
    let mut carried = 0;
    let mut dropped = 0;
    let mut wires = [(); 2].map(|()| VecDeque::from(vec![Vec::<Bytes>::new(); 10]));
    let data = message(1, 13_000);
    for _ in 0..20_000 {
        while pair.ends[0].send(PeerId(1), data.clone()).is_ok() {}
        queue.extend(pair.transmit(0));
        dropped += queue.len().saturating_sub(20);
        queue.truncate(20);
        wires[0].push_back(Vec::from_iter(queue.pop_front()));
        wires[1].push_back(pair.transmit(1));
        pair.wait(MS);
        for (from, wire) in wires.iter_mut().enumerate() {
            pair.carry(from, &wire.pop_front().unwrap());
        }
        carried += 10
            * pair
                .events(1)
                .iter()
                .filter(|event| matches!(event, Event::Message { .. }))
                .count();
        pair.carried.clear();
    }
    (carried, dropped)
}

#[test]
fn cubic_fills_a_link_without_flooding_it() {
    let (carried, dropped) = stream_through_a_bottleneck("rudp.congestion=cubic");
    assert!(carried > 19_000 && dropped < 400, "{carried} {dropped}");
    assert!(stream_through_a_bottleneck("rudp.congestion=none").1 > 20_000);
}
