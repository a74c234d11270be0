//! What every reliable transport promises, under S50 and Fast. A new one is a row at the end.

use std::{thread::sleep, time::Duration};

use transports::{
    Event, Lane, Lanes, MAX_MESSAGE_BYTES, PeerId, SendError, Setting, max_unreliable_bytes,
};

use crate::{
    group::{Group, conditions},
    peer::{Ending, message},
};

fn messages_of_every_size_arrive_intact(group: Group) {
    let (first, second) = group.linked_pair();
    let lengths = [0, 1, 0, 65_536, 65_537, 1 << 20, MAX_MESSAGE_BYTES, 7].into_iter();
    let sent: Vec<_> = lengths.chain(1_340..1_480).map(|n| message(n, n)).collect();
    sent.iter().for_each(|message| first.send(1, message));
    second.expect_messages(sent);

    let length = MAX_MESSAGE_BYTES + 1;
    assert_eq!(
        first.try_send(1, vec![0; length].into()),
        Err(SendError::TooLarge(length))
    );
    assert_eq!(
        first.try_send(0, message(0, 1)),
        Err(SendError::UnknownPeer(PeerId(0)))
    );
    assert_eq!(
        first.with(|t| t.send_on(Lane::Priority, PeerId(1), message(0, 1))),
        Err(SendError::NoLane(Lane::Priority))
    );
}

fn small_messages_that_are_ready_together_leave_together(group: Group) {
    let _third = group.start(2);
    let (first, second) = group.linked_pair();
    let sent: Vec<_> = (0..20).map(|tag| message(tag, 16)).collect();
    let before = first.counters();
    for _ in 0..20 {
        let batch = sent.clone();
        first
            .with(|t| batch.into_iter().try_for_each(|m| t.send(PeerId(1), m)))
            .unwrap();
        second.expect_messages(sent.clone());
    }
    // One for each batch, and the last of the handshakes. `transports` counts exactly, in virtual time.
    let counted = first.counters() - before;
    let packets = counted.packets_sent - counted.retransmissions - counted.copies;
    assert!(packets < 40, "{packets} packets for 400 messages");
}

fn blocks_cross_a_lossy_path_with_repair_only_where_it_is_asked_for(group: Group) {
    let mut path = conditions("3%");
    path.delay = "3ms".parse().unwrap();
    // Impaired from the first packet, since transports remember the least round trip.
    let first = group.start(0);
    group.impair(&[&first], path, 3);
    let second = group.start(1);
    first.expect(Event::LinkUp(PeerId(1)));
    second.expect(Event::LinkUp(PeerId(0)));
    for tag in 0..20 {
        let block = message(tag, 25_000 + tag);
        first.send(1, &block);
        second.expect_messages(vec![block]);
    }
    let repair = first.with(|t| t.effective().options.get("repair").cloned());
    assert_eq!(
        first.counters().repairs > 0,
        repair == Some(Setting::Switch(true))
    );
}

fn loss_reordering_and_duplicates_change_nothing(group: Group) {
    let (first, second) = group.linked_pair();
    let chance = "5%".parse().unwrap();
    let delay = "1ms".parse().unwrap();
    let mut unruly = conditions("10%");
    unruly.delay = delay;
    unruly.reorder = chance;
    unruly.duplicate = chance;
    group.impair(&[&first, &second], unruly, 7);
    let lengths = (0..40).map(|n| n * n).chain([0, 64 << 10, 256 << 10]);
    let sent: Vec<_> = lengths
        .enumerate()
        .map(|(tag, length)| message(tag, length))
        .collect();
    for message in &sent {
        first.send(1, message);
        second.send(0, &message.slice(..message.len().min(2_000)));
    }
    first.expect_messages(sent.iter().map(|m| m.slice(..m.len().min(2_000))).collect());
    second.expect_messages(sent);
    assert!(first.counters().retransmissions > 0);

    // A double would come before this.
    sleep(Duration::from_millis(150));
    first.send(1, &message(99, 9));
    assert_eq!(second.receive(), message(99, 9));
}

fn an_outage_of_five_seconds_loses_nothing(group: Group) {
    let (first, second) = group.linked_pair();
    group.impair(&[&first, &second], conditions("100%"), 7);
    let sent: Vec<_> = (0..10).map(|tag| message(tag, 3_000)).collect();
    for message in &sent {
        first.send(1, message);
        second.send(0, message);
        sleep(Duration::from_millis(500));
    }
    assert_eq!(second.counters().messages_received, 0);
    group.impair(&[&first, &second], conditions("0%"), 7);
    first.expect_messages(sent.clone());
    second.expect_messages(sent);
}

fn a_broadcast_reaches_peers_that_start_late(group: Group) {
    let early = group.start(1);
    assert_eq!(early.with(|t| t.broadcast(&message(1, 99))), []);
    sleep(Duration::from_millis(300));
    for late in &[0, 2].map(|id| group.start(id)) {
        assert_eq!(late.receive(), message(1, 99));
    }
}

fn a_restarted_peer_is_reported_and_linked_again(group: Group) {
    let mut peers = Vec::from(<[_; 2]>::from(group.linked_pair()));
    for (restarts, farewell_loss) in [(0, "0%"), (1, "0%"), (0, "100%"), (1, "100%")] {
        group.impair(&[&peers[0], &peers[1]], conditions(farewell_loss), 7);
        peers.remove(restarts.into()).end(Ending::Drop);
        sleep(Duration::from_millis(20));
        peers.insert(restarts.into(), group.start(restarts));
        group.impair(&[&peers[0], &peers[1]], conditions("0%"), 7);

        let again = &peers[usize::from(restarts)];
        let stayed = &peers[usize::from(1 - restarts)];
        stayed.expect(Event::LinkReset(PeerId(restarts)));
        stayed.expect(Event::LinkUp(PeerId(restarts)));
        stayed.send(restarts, &message(1, 5_000));
        assert_eq!(again.receive(), message(1, 5_000));
        again.send(1 - restarts, &message(2, 5_000));
        assert_eq!(stayed.receive(), message(2, 5_000));
    }
}

fn a_peer_that_never_reads_holds_up_nobody_and_loses_nothing(group: Group) {
    let (sender, deaf) = group.linked_pair();
    let listener = group.start(2);
    let frozen = deaf.freeze();
    let mut accepted = Vec::new();
    loop {
        let next = message(accepted.len(), 100_000);
        match sender.try_send(1, next.clone()) {
            Ok(()) => accepted.push(next),
            Err(error) => break assert_eq!(error, SendError::QueueFull(PeerId(1))),
        }
        assert!(accepted.len() < 1_000, "the queue has no bound");
    }
    sender.send(2, &message(0, 100_000));
    assert_eq!(listener.receive(), message(0, 100_000));

    drop(frozen);
    deaf.expect_messages(accepted);
    sender.expect(Event::Writable(PeerId(1)));
}

fn closing_under_load_delivers_what_was_sent(group: Group) {
    let (first, second) = group.linked_pair();
    let sent: Vec<_> = (0..300).map(|tag| message(tag, 10_000)).collect();
    for (peer, to) in [(&second, 0), (&first, 1)] {
        let batch = sent.clone();
        peer.with(move |t| batch.into_iter().try_for_each(|m| t.send(PeerId(to), m)))
            .unwrap();
    }
    first.end(Ending::Close);
    second.expect_messages(sent);
}

fn closing_waits_for_a_link_that_is_not_up_yet(group: Group) {
    let first = group.start(0);
    first.send(1, &message(1, 9));
    assert!(!first.with(|t| t.drain()));
    let second = group.start(1);
    first.end(Ending::Close);
    second.expect(Event::LinkUp(PeerId(0)));
    second.expect_messages(vec![message(1, 9)]);
}

const ALL_LANES: Lanes = Lanes {
    priority: true,
    unreliable: true,
};

fn a_message_with_priority_overtakes_and_loses_nothing(mut group: Group) {
    group.lanes = ALL_LANES;
    let (first, second) = group.linked_pair();
    let mut slow = conditions("0%");
    slow.delay = "2ms".parse().unwrap();
    group.impair(&[&first, &second], slow, 7);
    let long = message(0, 10 << 20);
    let urgent = [0, 200, 30_000].map(|length| message(length, length));
    first.send(1, &long);
    let batch = urgent.clone();
    first
        .with(|t| {
            batch
                .into_iter()
                .try_for_each(|m| t.send_on(Lane::Priority, PeerId(1), m))
        })
        .unwrap();
    second.expect_messages(urgent.into());
    assert!(second.receive() == long);
}

fn an_unreliable_message_arrives_at_most_once(mut group: Group) {
    group.lanes = ALL_LANES;
    let (first, second) = group.linked_pair();
    let send = |tag, length| {
        first.with(move |t| t.send_on(Lane::Unreliable, PeerId(1), message(tag, length)))
    };
    if !first.with(|t| t.effective().lanes.unreliable) {
        return assert_eq!(send(0, 9), Err(SendError::NoLane(Lane::Unreliable)));
    }
    let longest = max_unreliable_bytes(1_500);
    assert_eq!(
        send(0, longest + 1),
        Err(SendError::AbovePacket(longest + 1))
    );
    send(0, longest).unwrap();
    assert_eq!(second.receive(), message(0, longest));

    let mut unruly = conditions("20%");
    unruly.duplicate = "50%".parse().unwrap();
    group.impair(&[&first, &second], unruly, 7);
    for tag in 0..60 {
        send(tag, 1_000).unwrap();
        sleep(Duration::from_millis(2));
    }
    // All of them have left before it does.
    let last = message(99, 100_000);
    first.send(1, &last);
    let mut received =
        Vec::from_iter(std::iter::repeat_with(|| second.receive()).take_while(|m| *m != last));
    let count = received.len();
    received.sort();
    received.dedup();
    assert!(
        received.len() == count && (1..60).contains(&count),
        "{count}"
    );
}

macro_rules! suite {
    ($($(#[$meta:meta])? $name:ident: $words:literal,)+) => {$(
        mod $name {
            suite! { @tests [$(#[$meta])?] $words:
                messages_of_every_size_arrive_intact,
                small_messages_that_are_ready_together_leave_together,
                blocks_cross_a_lossy_path_with_repair_only_where_it_is_asked_for,
                loss_reordering_and_duplicates_change_nothing,
                an_outage_of_five_seconds_loses_nothing,
                a_broadcast_reaches_peers_that_start_late,
                a_restarted_peer_is_reported_and_linked_again,
                a_peer_that_never_reads_holds_up_nobody_and_loses_nothing,
                a_message_with_priority_overtakes_and_loses_nothing,
                an_unreliable_message_arrives_at_most_once,
                closing_under_load_delivers_what_was_sent,
                closing_waits_for_a_link_that_is_not_up_yet
            }
        }
    )+};
    (@tests $meta:tt $words:literal: $($test:ident),+) => {
        $(suite! { @test $meta $words: $test })+
    };
    (@test [$(#[$meta:meta])?] $words:literal: $test:ident) => {
        #[test]
        $(#[$meta])?
        fn $test() {
            crate::with_privileges(|| super::$test(super::Group::new($words)));
        }
    };
}

suite! {
    tcp: "tcp",
    tcp_tls: "tcp tls",
    sctp: "sctp",
    sctp_unordered: "sctp sctp.ordered=false",
    sctp_tls: "sctp tls",
    quic: "quic tls",
    quic_per_message: "quic tls quic.streams=per-message",
    rudp: "rudp",
    rudp_dtls: "rudp tls",
    tcp_fast: "tcp Fast",
    sctp_fast: "sctp Fast",
    quic_fast: "quic tls Fast",
    rudp_fast: "rudp Fast",
    dpdk_memif: "dpdk memif",
    dpdk_af_packet_dtls: "dpdk af_packet tls",
    #[ignore = "needs the kernel's SCTP: make test-full"]
    sctp_kernel: "sctp sctp.stack=kernel",
    #[ignore = "needs the kernel's SCTP: make test-full"]
    sctp_unordered_kernel: "sctp sctp.stack=kernel sctp.ordered=false",
    #[ignore = "needs the kernel's SCTP: make test-full"]
    sctp_tls_kernel: "sctp sctp.stack=kernel tls buffer=16KiB",
    #[ignore = "needs the kernel's SCTP: make test-full"]
    sctp_fast_kernel: "sctp Fast sctp.stack=kernel",
}
