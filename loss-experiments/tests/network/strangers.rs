//! Peers of another kind, with the wrong key, or with nothing but garbage to say.

use std::{
    io::Write,
    net::{TcpStream, UdpSocket},
};

use transports::{Credentials, Event, PeerId, Protocol};

use crate::{group::Group, peer::message, with_privileges};

const SECURE: [&str; 6] = [
    "tcp tls",
    "sctp tls",
    "quic tls",
    "rudp tls",
    "udp tls",
    "dpdk af_packet tls",
];

/// The `stranger` calls as the higher id, or is called as the lower.
fn assert_refused_while_the_others_go_on(group: &Group, stranger: u16, words: &str) {
    let outsider = group.start(stranger);
    outsider.with(|t| t.broadcast(&message(6, 66)));
    let ids = if stranger == 0 { [1, 2] } else { [0, 1] };
    let members = ids.map(|id| group.start(id));
    members[0].expect(Event::LinkUp(PeerId(ids[1])));
    members[1].expect(Event::LinkUp(PeerId(ids[0])));
    members[0].with(|t| t.broadcast(&message(1, 9)));
    assert_eq!(members[1].receive(), message(1, 9), "{words}");
    members[0].wait_until(|counters| counters.rejected > 0 || outsider.counters().rejected > 0);
    std::thread::sleep(std::time::Duration::from_millis(200));
    assert!(
        members
            .iter()
            .all(|member| member.events_so_far().is_empty()),
        "{words}"
    );
    let is_secret =
        |event: &Event| matches!(event, Event::Message { message: m, .. } if *m == message(1, 9));
    assert!(!outsider.events_so_far().iter().any(is_secret), "{words}");
}

/// The stranger knows all that is public, and accepts the others.
fn with_other_key(pick: fn(&Group) -> Credentials) {
    for (words, stranger) in SECURE
        .into_iter()
        .flat_map(|words| [(words, 0), (words, 2)])
    {
        let mut group = Group::new(words);
        let Credentials {
            key, certificate, ..
        } = pick(&group);
        let own = group.credentials[usize::from(stranger)].as_mut().unwrap();
        (own.key, own.certificate) = (key, certificate);
        assert_refused_while_the_others_go_on(&group, stranger, words);
    }
}

#[test]
fn a_peer_with_a_key_of_its_own_is_refused() {
    with_privileges(|| with_other_key(|_| Credentials::deal([PeerId(0)]).unwrap().remove(0)));
}

#[test]
fn a_peer_with_another_members_key_is_refused() {
    with_privileges(|| with_other_key(|group| group.credentials[1].clone().unwrap()));
}

#[test]
fn a_peer_without_a_key_is_refused() {
    with_privileges(|| {
        // An endpoint of the lab's cannot even start QUIC without one; `transports` tests that.
        for words in SECURE
            .into_iter()
            .filter(|words| !words.starts_with("quic"))
        {
            for stranger in [0, 2] {
                let mut group = Group::new(words);
                group.credentials[usize::from(stranger)] = None;
                assert_refused_while_the_others_go_on(&group, stranger, words);
            }
        }
    });
}

#[test]
fn an_endpoint_on_dpdk_talks_with_one_on_a_kernel_socket() {
    with_privileges(|| {
        let mut group = Group::new("dpdk af_packet");
        let on_dpdk = group.start(0);
        group.stack = Protocol::Rudp.into();
        let on_socket = group.start(1);
        on_dpdk.send(1, &message(1, 50_001));
        assert_eq!(on_socket.receive(), message(1, 50_001));
        on_socket.send(0, &message(2, 50_001));
        assert_eq!(on_dpdk.receive(), message(2, 50_001));
    });
}

#[test]
fn foreign_datagrams_are_counted_and_dropped() {
    with_privileges(|| {
        for words in ["sctp", "quic tls", "rudp", "udp tls", "dpdk af_packet"] {
            let group = Group::new(words);
            let (first, second) = group.linked_pair();
            let before = first.counters().rejected;
            group.visit(2);
            let at_a_peers_address = UdpSocket::bind(group.address(2)).unwrap();
            for socket in [at_a_peers_address, UdpSocket::bind("0.0.0.0:0").unwrap()] {
                for length in [0, 1, 99, 1_472] {
                    socket
                        .send_to(&message(length, length), group.address(0))
                        .unwrap();
                }
            }
            first.wait_until(|counters| counters.rejected >= before + 8);
            second.send(0, &message(1, 9));
            assert_eq!(first.receive(), message(1, 9), "{words}");
        }
    });
}

/// Version 1, group 0, from peer 2 to peer 0.
const HELLO: &[u8] = b"TLAB\x01\0\0\0\0\0\0\0\0\0\x02\0\0";

fn call(group: &Group, bytes: &[u8]) -> TcpStream {
    group.visit(2);
    let mut stream = TcpStream::connect(group.address(0)).unwrap();
    stream.write_all(bytes).unwrap();
    stream
}

#[test]
fn tcp_counts_and_drops_garbage_other_groups_and_oversized_frames() {
    with_privileges(|| {
        let group = Group::new("tcp");
        let (first, second) = group.linked_pair();
        let other_group = [&HELLO[..12], &[1], &HELLO[13..]].concat();
        let _callers = [call(&group, &[0xff; 99]), call(&group, &other_group)];
        first.wait_until(|counters| counters.rejected == 2);

        let _caller = call(&group, &[HELLO, b"\0\0\0\x02hi\xff\xff\xff\xff"].concat());
        assert_eq!(first.receive(), "hi");
        first.expect(Event::LinkReset(PeerId(2)));
        assert_eq!(first.counters().rejected, 3);
        second.send(0, &message(1, 9));
        assert_eq!(first.receive(), message(1, 9));
    });
}

#[test]
fn a_flood_of_half_finished_tcp_handshakes_keeps_no_peer_out() {
    with_privileges(|| {
        for words in ["tcp", "tcp tls"] {
            let group = Group::new(words);
            let first = group.start(0);
            first.counters();
            let _callers: Vec<_> = (0..100).map(|_| call(&group, b"\x16")).collect();
            first.wait_until(|counters| counters.rejected >= 34);
            group.start(1).expect(Event::LinkUp(PeerId(0)));
        }
    });
}
