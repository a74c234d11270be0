//! usrsctp's timers and random numbers, in virtual time.

use std::time::Duration;

use transports::Protocol;

use crate::pair::{MS, Pair, message};

#[test]
fn a_dropped_packet_is_resent_at_the_profiles_time_and_nothing_wakes_before() {
    for (profile, millis) in [
        ("S50", [50, 50]),
        ("S100", [100, 100]),
        ("Default", [1_000, 2_000]),
    ] {
        let mut pair = Pair::linked(Protocol::Sctp, profile, false);
        let data = message(1, 100);
        let mut packets = pair.send(0, data.clone());
        for expected in millis {
            assert_eq!(pair.wait_for_deadline(0).as_millis(), expected, "{profile}");
            packets = pair.transmit(0);
            assert!(packets.concat().ends_with(&data), "{profile}");
        }
        assert_eq!(pair.ends[0].counters().retransmissions, 2);
        pair.carry(0, &packets);
        assert_eq!(pair.receive(1), data);
    }
}

#[test]
fn an_idle_link_sleeps_until_its_heartbeat() {
    let mut pair = Pair::linked(Protocol::Sctp, "S50", false);
    assert!(pair.wait_for_deadline(0) > Duration::from_secs(30));
    assert_eq!(pair.transmit(0).len(), 1);
}

#[test]
fn the_time_of_one_endpoint_does_not_fire_the_timers_of_another() {
    let [mut early, mut late] = [(); 2].map(|()| Pair::linked(Protocol::Sctp, "S50", false));
    early.send(0, message(1, 100));
    late.send(0, message(2, 100));
    late.wait(60_000 * MS);
    assert!(!late.transmit(0).is_empty());
    assert!(early.transmit(0).is_empty());
    assert_eq!(early.wait_for_deadline(0).as_millis(), 50);
}

#[test]
fn a_seed_decides_the_tags_and_the_heartbeats_whatever_else_the_process_runs() {
    let start = |seed| {
        let mut pair = Pair::new(Protocol::Sctp, "Default", false);
        for config in &mut pair.configs {
            config.seed = seed;
        }
        pair.change(&[]);
        pair.link();
        let outcome = (pair.carried[0].1.clone(), pair.wait_for_deadline(0));
        (outcome, pair)
    };
    let (first, _still_open) = start(Some(7));
    assert_eq!(start(Some(7)).0, first);
    assert_eq!(start(Some(7)).0, first);
    assert_ne!(start(Some(8)).0, first);
    assert_ne!(start(None).0, start(None).0);
}
