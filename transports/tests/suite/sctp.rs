//! SCTP's timers, in real time.

use std::time::Duration;

use transports::Protocol;

use crate::pair::{MS, Pair, message};

/// Drops the one packet of a message, and gives the time until the message arrives after all.
fn time_to_recover(profile: &str) -> Duration {
    let mut pair = Pair::linked(Protocol::Sctp, profile, false);
    let start = pair.now();
    let dropped = pair.send(0, message(1, 100));
    assert!(
        dropped
            .iter()
            .any(|packet| packet.ends_with(&message(1, 100)))
    );
    assert_eq!(pair.receive(1), message(1, 100));
    assert!(pair.ends[0].counters().retransmissions >= 1);
    start.elapsed()
}

#[test]
fn a_dropped_packet_is_resent_at_the_profiles_time() {
    for (profile, millis) in [
        ("S50", 50),
        ("S100", 100),
        ("TCPmock", 200),
        ("Default", 1_000),
    ] {
        // A busy machine can make a timer late, but not every time, and never early.
        let is_on_time = (0..10).any(|_| {
            let took = time_to_recover(profile);
            assert!(took >= (millis - 2) * MS, "{profile}: {took:?}");
            took < (millis + 10) * MS
        });
        assert!(is_on_time, "{profile}");
    }
}
