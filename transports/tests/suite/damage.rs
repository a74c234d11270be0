//! Truncated, corrupted and replayed datagrams, for every datagram protocol.

use bytes::Bytes;
use transports::{Event, PeerId, Protocol};

use crate::pair::{MS, Pair, message};

fn pairs() -> impl Iterator<Item = (String, Pair)> {
    let all = [
        Protocol::Sctp,
        Protocol::Quic,
        Protocol::Rudp,
        Protocol::Udp,
    ]
    .into_iter();
    let kinds = all.flat_map(|protocol| [(protocol, true), (protocol, false)]);
    kinds
        .filter(|kind| *kind != (Protocol::Quic, false))
        .map(|(protocol, is_secure)| {
            (
                format!("{protocol}, secure: {is_secure}"),
                Pair::linked(protocol, "Default", is_secure),
            )
        })
}

#[test]
fn truncated_and_corrupted_packets_are_counted_and_dropped() {
    for (kind, mut pair) in pairs() {
        let packet = pair.send(0, message(1, 100)).pop().unwrap();
        for position in 0..packet.len() {
            let mut flipped = packet.to_vec();
            flipped[position] ^= 0x10;
            for damaged in [flipped.into(), packet.slice(..position)] {
                let before = pair.ends[1].counters().rejected;
                pair.carry(0, &[damaged]);
                assert_eq!(
                    pair.ends[1].counters().rejected,
                    before + 1,
                    "{kind}, byte {position}"
                );
            }
        }
        assert_eq!(pair.events(1), [], "{kind}");
        pair.carry(0, &[packet]);
        assert_eq!(pair.receive(1), message(1, 100), "{kind}");
    }
}

#[test]
fn replaying_all_that_was_ever_sent_changes_nothing() {
    for (kind, mut pair) in pairs() {
        for from in [0, 1] {
            let packets = pair.send(from, message(1, 3_000));
            pair.carry(from, &packets);
            assert_eq!(pair.receive(1 - from), message(1, 3_000));
        }
        let recording = pair.carried.clone();
        for _ in 0..3 {
            pair.wait(60 * MS);
            for (from, packet) in &recording {
                pair.carry(*from, std::slice::from_ref(packet));
                pair.exchange();
            }
        }
        assert_eq!((pair.events(0), pair.events(1)), (vec![], vec![]), "{kind}");
        let packets = pair.send(0, message(2, 9));
        pair.carry(0, &packets);
        assert_eq!(pair.receive(1), message(2, 9), "{kind}");
    }
}

#[test]
fn a_duplicate_or_a_record_behind_the_replay_window_is_not_damaged() {
    for (kind, mut pair) in pairs() {
        let before = pair.ends[1].counters().rejected;
        let overtaken = pair.send(0, message(0, 100));
        for tag in 1..=70 {
            let packets = pair.send(0, message(tag, 100));
            pair.carry(0, &packets);
            pair.carry(0, &packets);
        }
        pair.carry(0, &overtaken);
        assert_eq!(pair.ends[1].counters().rejected, before, "{kind}");
    }
}

#[test]
fn a_flood_of_first_packets_costs_one_handshake_and_leaves_the_link_alone() {
    for protocol in [Protocol::Quic, Protocol::Rudp] {
        let mut pair = Pair::linked(protocol, "Default", true);
        let mut hellos: Vec<Bytes> = Vec::new();
        for _ in 0..200 {
            let mut packets = Vec::new();
            pair.start(1).poll_transmit(pair.now(), &mut packets);
            hellos.extend(packets.into_iter().map(|(_, packet)| packet));
        }
        let start = pair.now();
        pair.carry(1, &hellos);
        let allowed = 1 + (pair.now() - start).as_millis() as u64 / 40;
        assert!(
            pair.ends[0].counters().rejected >= 200 - allowed,
            "{protocol}"
        );
        let packets = pair.send(1, message(1, 9));
        pair.carry(1, &packets);
        let expected = Event::Message {
            from: PeerId(1),
            message: message(1, 9),
        };
        assert_eq!(pair.next_event(0), expected, "{protocol}");
    }
}

#[test]
fn packets_come_near_the_mtu_and_never_pass_it() {
    for mtu in [1_280, 1_500, 9_000] {
        for (kind, mut pair) in pairs() {
            for config in &mut pair.configs {
                config.mtu = mtu;
            }
            pair.change(&[]);
            pair.carried.clear();

            pair.link();
            let tiny = std::iter::repeat_n(Bytes::new(), 400);
            let sent: Vec<_> = tiny.chain([message(1, 50_000)]).collect();
            for message in &sent {
                pair.ends[0].send(PeerId(1), message.clone()).unwrap();
            }
            assert!(sent.iter().all(|one| pair.receive(1) == one), "{kind}");
            let longest = pair
                .carried
                .iter()
                .map(|(_, packet)| 28 + packet.len())
                .max();
            let near = usize::from(mtu) * 9 / 10..=mtu.into();
            assert!(
                near.contains(&longest.unwrap()),
                "{kind}: {longest:?} of {mtu}"
            );
        }
    }
}

#[test]
fn a_dtls_record_too_short_for_its_tag_leaves_the_session_alone() {
    let mut pair = Pair::linked(Protocol::Rudp, "Default", true);
    // A slow handshake repeats a flight, which the peer rejects as a replay.
    let before = pair.ends[1].counters().rejected;
    for length in 0..30 {
        let header = [23, 0xfe, 0xfd, 0, 1, 0, 0, 0, 0, 9, length, 0, length];
        pair.carry(0, &[[&header[..], &vec![0; length.into()]].concat().into()]);
    }
    assert_eq!(pair.ends[1].counters().rejected - before, 30);
    let packets = pair.send(0, message(1, 9));
    pair.carry(0, &packets);
    assert_eq!(pair.events(1).len(), 1);
}
