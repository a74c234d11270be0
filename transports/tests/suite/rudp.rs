//! RUDP's rules, in virtual time.

use std::time::Duration;

use bytes::Bytes;
use proptest::{collection::vec, prelude::*, test_runner::RngSeed};
use rand::{Rng, SeedableRng};
use transports::{Event, PeerId, Protocol};

use crate::pair::{MS, Pair, message};

/// On a wire that takes no time, the timeout is the ACK delay and the timers' granularity.
const RTO: Duration = Duration::from_millis(10 + 1);

fn pair() -> Pair {
    Pair::linked(Protocol::Rudp, "Default", false)
}

#[test]
fn the_reply_is_the_acknowledgement() {
    let mut pair = pair();
    let before = pair.carried.len();
    for from in [0, 1, 0, 1] {
        let packets = pair.send(from, message(1, 100));
        pair.carry(from, &packets);
        assert!(pair.ends[1 - from].drain());
        pair.wait(9 * MS);
        assert_eq!(pair.exchange(), 0);
    }
    assert_eq!(pair.carried.len() - before, 4);
}

#[test]
fn a_bare_ack_goes_out_when_nothing_else_does_and_then_all_is_silent() {
    let mut pair = pair();
    let packets = pair.send(0, message(1, 100));
    pair.carry(0, &packets);
    assert_eq!(pair.wait_for_deadline(1), 10 * MS);
    assert_eq!(pair.exchange(), 1);
    assert!(pair.ends.iter().all(|end| end.deadline().is_none()));

    // The RTT sample excludes the ACK delay.
    pair.send(0, message(2, 100));
    assert_eq!(pair.wait_for_deadline(0), RTO);
}

#[test]
fn the_first_rtt_sample_comes_from_a_ping() {
    let mut pair = Pair::new(Protocol::Rudp, "Default", false);
    // Each way takes 2 ms.
    for _ in 0..4 {
        let packets = [0, 1].map(|end| pair.transmit(end));
        pair.wait(2 * MS);
        pair.carry(0, &packets[0]);
        pair.carry(1, &packets[1]);
    }
    pair.send(0, message(1, 100));
    // SRTT + 4 × RTTVAR + the ACK delay, where RTTVAR starts at half the RTT.
    assert_eq!(pair.wait_for_deadline(0), (4 + 8 + 10) * MS);
}

#[test]
fn one_lost_segment_resends_the_whole_message_and_the_receiver_keeps_the_rest() {
    let mut pair = pair();
    let first = pair.send(0, message(1, 4_000));
    pair.carry(0, &first[..2]);
    assert_eq!(pair.wait_for_deadline(0), RTO);
    let second = pair.transmit(0);
    assert_eq!(
        (
            first.len(),
            second.len(),
            pair.ends[0].counters().retransmissions
        ),
        (3, 3, 3)
    );
    let missing = second
        .into_iter()
        .filter(|packet| packet.ends_with(&message(1, 4_000)[3_000..]));
    pair.carry(0, &missing.collect::<Vec<_>>());
    assert_eq!(pair.events(1).len(), 1);
}

fn rtos_in_millis(profile: &str, count: usize) -> Vec<u128> {
    let mut pair = Pair::linked(Protocol::Rudp, profile, false);
    pair.send(0, message(1, 100));
    let gap = |_| {
        let gap = pair.wait_for_deadline(0);
        assert_eq!(pair.transmit(0).len(), 1);
        gap.as_millis()
    };
    (0..count).map(gap).collect()
}

#[test]
fn the_rto_backs_off_within_the_profiles_bounds() {
    assert_eq!(
        rtos_in_millis("Default", 8),
        [11, 22, 44, 88, 176, 352, 704, 704]
    );
    assert_eq!(rtos_in_millis("TCPmock", 3), [201, 402, 804]);
    assert_eq!(rtos_in_millis("S50", 3), [50, 50, 50]);
}

#[test]
fn by_karns_rule_backoff_lasts_until_a_first_transmission_is_acknowledged() {
    let mut pair = pair();
    pair.send(0, message(1, 100));
    pair.wait_for_deadline(0);
    for timeout in [2 * RTO, RTO] {
        pair.exchange();
        let reply = pair.send(1, message(2, 1));
        pair.carry(1, &reply);
        let next = pair.send(0, message(3, 100));
        assert_eq!(pair.ends[0].deadline(), Some(pair.now() + timeout));
        pair.carry(0, &next);
    }
}

#[test]
fn a_damaged_message_is_nacked_and_retransmitted_without_a_timeout() {
    let mut pair = pair();
    let mut packet = pair.send(0, message(1, 100)).remove(0).to_vec();
    *packet.last_mut().unwrap() ^= 1;
    pair.carry(0, &[packet.into()]);
    let start = pair.now();
    assert_eq!(pair.receive(1), message(1, 100));
    assert_eq!(pair.now(), start);
}

#[test]
fn there_is_no_head_of_line_blocking() {
    let mut pair = pair();
    pair.send(0, message(1, 100));
    let second = pair.send(0, message(2, 100));
    pair.carry(0, &second);
    assert_eq!(
        [pair.receive(1), pair.receive(1)],
        [message(2, 100), message(1, 100)]
    );
}

#[test]
fn a_silent_peer_is_resent_only_the_oldest_message() {
    let mut pair = Pair::linked(Protocol::Rudp, "S50", false);
    for tag in 0..5 {
        pair.send(0, message(tag, 1_000));
    }
    let resent = [(); 4].map(|()| {
        pair.wait_for_deadline(0);
        pair.transmit(0).len()
    });
    assert_eq!(resent, [5, 5, 1, 1]);
}

#[test]
fn a_restarted_peer_gets_a_new_session_and_its_old_packets_are_ignored() {
    let mut pair = pair();
    let packets = pair.send(1, message(1, 100));
    pair.carry(1, &packets);
    assert_eq!(pair.receive(0), message(1, 100));
    let old_incarnation = pair.carried.clone();

    pair.ends[1] = pair.start(1);
    pair.send(1, message(2, 100));
    assert_eq!(pair.next_event(0), Event::LinkReset(PeerId(1)));
    assert_eq!(pair.next_event(0), Event::LinkUp(PeerId(1)));
    assert_eq!(pair.receive(0), message(2, 100));
    for (from, packet) in old_incarnation {
        pair.carry(from, &[packet]);
        pair.exchange();
    }
    assert_eq!(pair.events(0), []);
}

#[test]
fn a_late_packet_from_an_old_incarnation_does_not_block_the_link() {
    let mut pair = Pair::new(Protocol::Rudp, "Default", false);
    let open_and_hold_back = |pair: &mut Pair| {
        for from in [0, 1] {
            let packets = pair.transmit(from);
            pair.carry(from, &packets[..1]);
        }
        pair.transmit(0)
    };
    let late = open_and_hold_back(&mut pair);
    pair.ends[0] = pair.start(0);
    let timely = open_and_hold_back(&mut pair);
    pair.carry(0, &[late, timely].concat());
    for _ in 0..100 {
        pair.exchange();
        pair.wait(10 * MS);
    }
    assert_eq!(pair.events(1).last(), Some(&Event::LinkUp(PeerId(0))));
    pair.send(0, message(1, 9));
    assert_eq!(pair.receive(1), message(1, 9));
}

#[test]
fn udp_never_resends_or_acknowledges() {
    let mut pair = Pair::linked(Protocol::Udp, "S50", false);
    let packets = pair.send(0, message(1, 4_000));
    pair.carry(0, &packets[1..]);
    assert!(pair.ends.iter().all(|end| end.deadline().is_none()));
    let packets = pair.send(0, message(2, 4_000));
    pair.carry(0, &packets);
    assert_eq!(pair.receive(1), message(2, 4_000));
}

const OPTIONS: [&str; 8] = [
    "rudp.selective=true",
    "rudp.gaps=true",
    "rudp.probes=3",
    "rudp.copies=2",
    "rudp.congestion=cubic",
    "rudp.congestion=model",
    "rudp.repair=true",
    "rudp.pacing=true",
];

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn each_message_arrives_once_whatever_the_wire_does(
        seed: u64,
        loss in 0.0..0.4,
        window in prop_oneof![Just(1u16), Just(8), Just(1_000)],
        options in proptest::sample::subsequence(&OPTIONS[..], 0..=OPTIONS.len()),
        lengths in vec(prop_oneof![0..50usize, 0..20_000usize], 1..40),
    ) {
        let mut pair = Pair::new(Protocol::Rudp, "Default", false);
        for config in &mut pair.configs {
            config.profile.rudp.window = Some(window);
            config.profile.apply(&Vec::from_iter(options.iter().map(|one| one.parse().unwrap())));
        }
        pair.ends = vec![pair.start(0), pair.start(1)];
        let mut sent: Vec<_> = lengths.iter().zip(0..).map(|(length, tag)| message(tag, *length)).collect();
        let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(seed);
        let mut unsent = sent.clone();
        let mut wire: Vec<(usize, Bytes)> = Vec::new();
        let mut events = [Vec::new(), Vec::new()];
        let is_done = (0..200_000).any(|_| {
            let next = unsent.pop();
            for end in [0, 1] {
                let packets = match &next {
                    Some(message) => pair.send(end, message.clone()),
                    None => pair.transmit(end),
                };
                wire.extend(packets.into_iter().map(|packet| (end, packet)));
                events[end].extend(pair.events(end));
            }
            for (from, packet) in std::mem::take(&mut wire) {
                if rng.random_bool(0.3) {
                    wire.push((from, packet.clone()));
                }
                if !rng.random_bool(loss) {
                    pair.carry(from, &[packet]);
                }
            }
            pair.wait(3 * MS);
            wire.is_empty() && unsent.is_empty() && pair.ends.iter().all(|end| end.deadline().is_none())
        });
        prop_assert!(is_done);
        sent.sort();
        for (end, mut events) in events.into_iter().enumerate() {
            events.extend(pair.events(end));
            prop_assert_eq!(events.remove(0), Event::LinkUp(PeerId(1 - end as u16)));
            let messages = events.into_iter().map(|event| match event {
                Event::Message { message, .. } => message,
                other => panic!("{other:?}"),
            });
            let mut messages: Vec<_> = messages.collect();
            messages.sort();
            prop_assert!(messages == sent);
        }
    }
}
