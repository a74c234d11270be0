//! RUDP under Fast on long links: blocks arrive at the floor, and streams share a bottleneck.

use std::time::Duration;

use bytes::Bytes;

use crate::dumbbell::{Dumbbell, Path};

const SECOND: Duration = Duration::from_secs(1);
const FAST: (&[&str], usize) = (&[], 1);
const CUBIC: (&[&str], usize) = (&["rudp.congestion=cubic", "rudp.pacing=false"], 1);

const ACROSS_THE_WORLD: Path = Path {
    bandwidth: "1gbit",
    queue: "auto",
    delay: "100ms",
    jitter: "0ms",
    loss: "0%",
    burst: "none",
    reorder: "0%",
    seed: 1,
};
/// Narrow, so that a stream is few packets.
const NARROW: Path = Path {
    bandwidth: "20mbit",
    queue: "100ms",
    delay: "20ms",
    ..ACROSS_THE_WORLD
};

/// The milliseconds that the slowest of `count` blocks took, after a few to warm up.
fn slowest_block(network: &mut Dumbbell, bytes: usize, count: usize) -> u128 {
    let block = Bytes::from(vec![1; bytes]);
    let times = (0..4 + count)
        .map(|_| network.send_block(&block, SECOND))
        .skip(4);
    times.map(|time| time.unwrap().as_millis()).max().unwrap()
}

fn streams(path: Path, senders: &[(&[&str], usize)]) -> Dumbbell {
    let mut network = Dumbbell::new(path, senders);
    for flow in &mut network.flows {
        flow.is_streaming = true;
    }
    network.run(4 * SECOND);
    network
}

#[test]
fn a_megabyte_crosses_the_world_in_one_flight_with_repair_only_under_loss() {
    for (loss, burst, repair_percent) in [
        ("0%", "none", 0..1),
        ("1%", "none", 2..6),
        ("5%", "4", 10..30),
    ] {
        let mut network = Dumbbell::new(
            Path {
                loss,
                burst,
                ..ACROSS_THE_WORLD
            },
            &[FAST],
        );
        let slowest = slowest_block(&mut network, 1_000_000, 16);
        assert!((108..113).contains(&slowest), "{loss}: {slowest} ms");
        let sent = network.counters(0);
        let percent = 100 * sent.repairs / (20 * 729);
        assert!(repair_percent.contains(&percent), "{loss}: {percent}%");
        assert_eq!((sent.repairs == 0, sent.copies), (loss == "0%", 0));
    }
}

#[test]
fn heavy_random_loss_in_a_long_block_is_not_taken_for_congestion() {
    let path = Path {
        delay: "150ms",
        loss: "5%",
        burst: "4",
        ..ACROSS_THE_WORLD
    };
    let mut network = Dumbbell::new(path, &[FAST]);
    let block = Bytes::from(vec![1; 4_000_000]);
    (0..8).for_each(|_| _ = network.send_block(&block, SECOND));
    let slowest = slowest_block(&mut network, block.len(), 25);
    assert!((182..192).contains(&slowest), "{slowest} ms");
}

#[test]
fn a_packet_that_overtakes_does_not_make_the_others_look_queued() {
    let path = Path {
        reorder: "0.1%",
        ..ACROSS_THE_WORLD
    };
    let mut network = Dumbbell::new(path, &[FAST]);
    let block = Bytes::from(vec![1; 1_000_000]);
    let times = (0..24).map(|_| network.send_block(&block, SECOND));
    let at_the_floor = times.flatten().filter(|it| it.as_millis() < 113).count();
    assert!(at_the_floor >= 18, "{at_the_floor}");
}

#[test]
fn blocks_stay_at_the_floor_when_the_path_becomes_longer() {
    let lossy = Path {
        loss: "1%",
        ..ACROSS_THE_WORLD
    };
    let mut network = Dumbbell::new(
        Path {
            delay: "20ms",
            ..lossy
        },
        &[FAST],
    );
    assert_eq!(slowest_block(&mut network, 250_000, 8), 22);
    network.change(lossy);
    assert_eq!(slowest_block(&mut network, 250_000, 16), 102);
}

#[test]
fn without_repair_a_loss_costs_a_round_trip() {
    let lossy = Path {
        loss: "1%",
        ..ACROSS_THE_WORLD
    };
    let mut network = Dumbbell::new(lossy, &[(&["rudp.repair=false"], 1)]);
    assert!(slowest_block(&mut network, 1_000_000, 4) > 308);
}

#[test]
fn a_leader_paces_all_of_its_peers_to_fit_a_short_queue() {
    let path = Path {
        bandwidth: "100mbit",
        queue: "20ms",
        delay: "50ms",
        ..ACROSS_THE_WORLD
    };
    let overflows = |changes| {
        let mut network = Dumbbell::new(path, &[(changes, 9)]);
        slowest_block(&mut network, 200_000, 1);
        let (_, before) = network.packets_and_overflows();
        let slowest = slowest_block(&mut network, 200_000, 4);
        (network.packets_and_overflows().1 - before, slowest)
    };
    // With their headers, the nine blocks take 155 ms to send.
    let (paced, slowest) = overflows(&[]);
    assert_eq!(paced, 0);
    assert!(slowest < 215, "{slowest} ms");
    assert!(overflows(&["rudp.pacing=false"]).0 > 100);
}

#[test]
fn alone_it_fills_the_link_and_keeps_the_queue_under_half_a_round_trip() {
    for loss in ["0%", "2%"] {
        let mut network = streams(Path { loss, ..NARROW }, &[FAST]);
        let rates = network.goodput(10 * SECOND);
        assert!(rates[0] > 16.0, "{loss}: {rates:?}");
        assert!(
            network.longest_delay.as_millis() < 20 + 20,
            "{:?}",
            network.longest_delay
        );
    }
}

#[test]
fn it_leaves_cubic_a_third_and_is_not_starved_by_it() {
    for queue in ["20ms", "100ms"] {
        let rates = streams(Path { queue, ..NARROW }, &[FAST, CUBIC]).goodput(25 * SECOND);
        assert!(
            rates[0] > 4.0 && rates[1] > 20.0 / 3.0,
            "{queue}: {rates:?}"
        );
    }
}

#[test]
fn a_flow_that_comes_late_gets_its_share() {
    for queue in ["20ms", "100ms"] {
        let mut network = Dumbbell::new(Path { queue, ..NARROW }, &[FAST, FAST]);
        for flow in 0..2 {
            network.flows[flow].is_streaming = true;
            network.run(5 * SECOND);
        }
        let rates = network.goodput(20 * SECOND);
        assert!(
            (0.4..0.6).contains(&(rates[0] / (rates[0] + rates[1]))),
            "{queue}: {rates:?}"
        );
    }
}

#[test]
fn it_follows_the_bandwidth_down_to_a_tenth_without_repair_and_up_again() {
    let wide = Path {
        bandwidth: "100mbit",
        ..NARROW
    };
    let mut network = streams(wide, &[FAST]);
    network.change(Path {
        bandwidth: "10mbit",
        ..NARROW
    });
    network.run(10 * 2 * Duration::from_millis(20));
    let (_, overflows) = network.packets_and_overflows();
    assert!(network.goodput(5 * SECOND)[0] > 8.0);
    assert!(
        network.longest_delay.as_millis() < 20 + 20,
        "{:?}",
        network.longest_delay
    );
    assert_eq!(network.packets_and_overflows().1, overflows);

    network.flows[0].is_streaming = false;
    network.run(6 * SECOND);
    assert_eq!(network.counters(0).repairs, 0);
    network.change(wide);
    network.flows[0].is_streaming = true;
    network.run(3 * SECOND);
    assert!(network.goodput(SECOND)[0] > 80.0);
}
