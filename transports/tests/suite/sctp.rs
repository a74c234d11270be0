//! SCTP's timers, in real time.

use transports::Protocol;

use crate::pair::{MS, Pair, message};

/// A busy machine can poll late, so the test goes by the polls before and after the timer.
#[test]
fn a_dropped_packet_is_resent_at_the_profiles_time() {
    for (profile, millis) in [
        ("S50", 50),
        ("S100", 100),
        ("TCPmock", 200),
        ("Default", 1_000),
    ] {
        let mut pair = Pair::new(Protocol::Sctp, profile, false);
        let began = pair.now();
        pair.link();
        // A slow handshake is a long round trip, which adds to the timeout.
        let slack = 5 * MS + 6 * began.elapsed();
        let data = message(1, 100);
        let before = pair.now();
        assert!(pair.send(0, data.clone()).concat().ends_with(&data));
        let after = pair.now();
        let resent = loop {
            let polled = pair.now();
            let packets = pair.transmit(0);
            if packets.iter().any(|packet| packet.ends_with(&data)) {
                break packets;
            }
            assert!(polled - after < millis * MS + slack, "{profile} is late");
            pair.wait(MS);
        };
        assert!(before.elapsed() >= (millis - 2) * MS, "{profile} is early");
        assert!(pair.ends[0].counters().retransmissions >= 1);
        pair.carry(0, &resent);
        assert_eq!(pair.receive(1), data);
    }
}
