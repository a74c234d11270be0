//! Buffers and congestion windows, by the packets that leave before any is acknowledged.

use bytes::Bytes;
use transports::{PeerId, Protocol, SendError};

use crate::pair::{MS, Pair, message};

const PROTOCOLS: [Protocol; 3] = [Protocol::Sctp, Protocol::Quic, Protocol::Rudp];

/// Under `Fast`, with timers that no pause of the machine can fire.
fn linked(protocol: Protocol, changes: &[&str]) -> Pair {
    let mut pair = Pair::new(protocol, "Fast", protocol == Protocol::Quic);
    let timers = ["sctp.min=400ms", "sctp.initial=400ms"];
    pair.change(&[&timers, changes].concat());
    pair.link();
    pair
}

/// The data packets of a large message that leave while none is answered.
fn first_flight(pair: &mut Pair) -> Vec<Bytes> {
    let mut flight = pair.send(0, message(1, 400_000));
    for _ in 0..20 {
        flight.extend(pair.transmit(0));
    }
    flight.retain(|packet| packet.len() > 1_000);
    flight
}

fn deliver(pair: &mut Pair, flight: &[Bytes]) {
    pair.carry(0, flight);
    assert_eq!(pair.receive(1).len(), 400_000);
    for _ in 0..20 {
        pair.exchange();
        pair.wait(MS / 4);
    }
}

#[test]
fn the_first_flight_is_the_initial_window() {
    for protocol in PROTOCOLS {
        let mut pair = linked(protocol, &["initial_window=7"]);
        assert_eq!(pair.ends[0].effective().windows.initial_window, Some(7));
        // QUIC's handshake has already opened its window a little.
        let packets = first_flight(&mut pair).len();
        assert!((6..=8).contains(&packets), "{protocol}: {packets}");
    }
}

#[test]
fn quics_controllers_start_alike() {
    for controller in ["cubic", "reno", "bbr"] {
        let mut pair = linked(Protocol::Quic, &[&format!("quic.congestion={controller}")]);
        let packets = first_flight(&mut pair).len();
        assert!((9..=12).contains(&packets), "{controller}: {packets}");
    }
}

#[test]
fn no_more_than_the_buffer_is_unacknowledged() {
    for protocol in PROTOCOLS {
        let mut pair = linked(protocol, &["initial_window=1000", "buffer=64KiB"]);
        let bytes = first_flight(&mut pair).concat().len();
        assert!((50_000..70_000).contains(&bytes), "{protocol}: {bytes}");
    }
}

#[test]
fn the_window_shrinks_after_idle_only_on_request() {
    for protocol in PROTOCOLS {
        let [kept, restarted] = ["false", "true"].map(|restart| {
            // BBR's window follows the path, and this one holds next to nothing.
            let restart = format!("idle_restart={restart}");
            let mut pair = linked(protocol, &[&restart, "quic.congestion=cubic"]);
            let flight = first_flight(&mut pair);
            deliver(&mut pair, &flight);
            pair.wait(500 * MS);
            first_flight(&mut pair).len()
        });
        assert!(kept > 40, "{protocol}: {kept}");
        assert!((9..=11).contains(&restarted), "{protocol}: {restarted}");
    }
}

#[test]
fn sctps_stock_burst_limit_holds_a_block_back_for_a_round_trip() {
    let mut pair = linked(Protocol::Sctp, &["sctp.max_burst=4"]);
    assert_eq!(first_flight(&mut pair).len(), 4);
    assert!(
        pair.ends[0]
            .effective()
            .departures
            .contains_key("initial_window")
    );
}

#[test]
fn a_peers_queue_takes_the_profiles_bytes() {
    for protocol in PROTOCOLS {
        let mut pair = linked(protocol, &["send_queue=50kB"]);
        let mut send = || pair.ends[0].send(PeerId(1), message(1, 10_000));
        assert!((0..5).all(|_| send().is_ok()), "{protocol}");
        assert_eq!(send(), Err(SendError::QueueFull(PeerId(1))), "{protocol}");
    }
}

#[test]
fn small_messages_that_are_ready_together_are_one_packet() {
    for protocol in PROTOCOLS {
        let mut pair = linked(protocol, &[]);
        for tag in 0..20 {
            pair.ends[0].send(PeerId(1), message(tag, 16)).unwrap();
        }
        let mut packets = pair.transmit(0);
        // SCTP's first message leaves alone, since nothing is in flight for it to wait behind.
        packets.retain(|packet| packet.len() > 100);
        assert_eq!(packets.len(), 1, "{protocol}");
    }
}
