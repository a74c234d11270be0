//! The netem backend and the kernel's SCTP, on a kernel that has them. That may be a guest's, in
//! virtual time.

use std::{fs, time::Instant};

use profiles::NetworkProfile;
use transports::{
    PeerId,
    link::{Fate, Uplink},
};

use crate::{
    exec::{exec, ping_replies},
    link::bench_link,
    support::{Lab, has_code, number, numbers, run, warns},
};

#[test]
#[ignore = "needs netem: make test-full"]
fn hotstuff_commits_under_netem_and_its_counters_agree_with_the_replicas() {
    // Under load, tc reads its counters later than the replicas do theirs.
    // So nothing is sent while the measurement begins, and both count the same packets.
    let quiet_start = "--fault pause:r0@0+2s --duration 9s";
    for flags in ["--proto sctp --duplicate 1%", "--proto tcp --burst 2"] {
        let result = run(&format!(
            "{flags} --rto S50 --loss 5% --delay 5ms --batch 5 {quiet_start}"
        ));
        assert!(result["config"]["backend"] == "netem" && result["config"]["seed"].is_null());
        assert!(number(&result, "latency_histogram/0/0") > 3.0 * 10.0);
        assert!(number(&result, "transport/retransmissions") > 0.0);

        let sent = number(&result, "transport/packets");
        let dropped = number(&result, "network/dropped");
        let by_netem = 100.0 * dropped / number(&result, "network/observed_loss_percent");
        for counted in [by_netem, number(&result, "network/packets")] {
            assert!(
                (counted - sent).abs() < 0.1 * sent + 30.0,
                "{counted} against {sent}"
            );
        }
        assert!(!has_code(&result, "distorted"), "{}", result["warnings"]);
    }
}

#[test]
#[ignore = "needs netem: make test-full"]
fn each_pair_has_its_own_conditions_and_outages() {
    let lab = Lab::new();
    fs::write(
        lab.path("m.csv"),
        ",r0,r1,r2\nr0,0,100,300\nr1,,0,200\nr2,,,0",
    )
    .unwrap();
    let ping = |to| format!("ping -n -c 30 -i 0.2 -W 1 $LAB_ADDR_{to} >{to}");
    let both = format!("{} & {}; wait", ping(0), ping(1));
    let flags = "--json --backend netem --network m.csv --fault blackout:r1@3s+2s";
    let result = exec(&lab, flags, &["true", "true", &both]).json(0);
    for (to, round_trip, count) in [(0, 300.0, 30..=30), (1, 200.0, 15..=24)] {
        let replies = ping_replies(&fs::read_to_string(lab.path(&to.to_string())).unwrap());
        let fastest = replies
            .iter()
            .map(|answer| answer.1)
            .fold(f64::MAX, f64::min);
        assert!(
            (round_trip..round_trip + 15.0).contains(&fastest),
            "{fastest}"
        );
        assert!(count.contains(&replies.len()) && replies.last().unwrap().0 == 30);
        if to == 1 {
            assert_eq!(
                number(&result, "network/outage_drops"),
                30.0 - replies.len() as f64
            );
        }
    }
    assert_eq!(number(&result, "network/unintended_drops"), 0.0);
    assert!(!has_code(&result, "distorted"), "{}", result["warnings"]);
}

#[test]
#[ignore = "needs netem: make test-full"]
fn iperf3_and_ping_measure_what_netem_was_configured_with() {
    let rows = bench_link("--backend netem --loss 4% --delay 50ms --jitter 1ms --bandwidth 2mbit");
    assert!(rows.iter().all(|row| row["agrees"] == true), "{rows:?}");
    assert!(number(&rows[2], "network/queue_drops") > 0.0);
}

#[test]
#[ignore = "needs netem: make test-full"]
fn commits_stop_in_a_partition_of_all_links_and_resume() {
    let network = "--impair all --bandwidth 100mbit --delay 1ms --reorder 5% --seed 7";
    let load = "--proto rudp --rto S50 --client-proto same --rate 20 --duration 11s";
    let result = run(&format!(
        "--backend netem {network} {load} --fault partition:r0+r1@1s+5s"
    ));
    let per_second = numbers(&result["per_second"]);
    assert!(
        per_second[5] == 0.0 && per_second[9..].iter().sum::<f64>() > 0.0,
        "{per_second:?}"
    );
    assert!(warns(&result, "--seed 7 has no effect"));
}

pub fn assert_within_5_percent(what: &str, measured: f64, expected: f64) {
    let is_close = (measured / expected - 1.0).abs() < 0.05;
    assert!(is_close, "{what}: {measured:.2}, against {expected:.2}");
}

const SLOW_LINK: &str = "delay = '100ms'\nbandwidth = '200kbit'\nqueue = '2s'";
const BURST: usize = 150;

/// The share of a burst of full-sized pings that is lost, the first and the last round trip, and
/// the time from one reply to the next.
fn figures_of_a_burst(round_trips_ms: &[f64]) -> [(&'static str, f64); 4] {
    let longest = round_trips_ms.iter().copied().fold(0.0, f64::max);
    let replies = round_trips_ms.len() as f64;
    [
        ("loss, %", 100.0 - 100.0 * replies / BURST as f64),
        ("RTT, ms", round_trips_ms[0]),
        ("RTT with a full queue, ms", longest),
        (
            "ms a frame",
            (round_trips_ms[30] - round_trips_ms[0]) / 30.0,
        ),
    ]
}

/// By the link model in virtual time, which is all that `sim` does to a packet.
fn modelled_round_trips_ms() -> Vec<f64> {
    let profile = NetworkProfile::parse("thin", SLOW_LINK).unwrap();
    let uplink = || {
        Uplink::new(
            0,
            PeerId(0),
            profile.capacity,
            [(PeerId(1), profile.conditions)],
        )
    };
    let mut both_ways = [uplink(), uplink()];
    let start = Instant::now();
    let round_trip = |_| {
        let end = both_ways.iter_mut().try_fold(start, |now, uplink| {
            match uplink.admit(PeerId(1), 1_514, now) {
                Fate::Arrives { after, .. } => Some(now + after),
                Fate::Dropped(_) => None,
            }
        })?;
        Some((end - start).as_secs_f64() * 1e3)
    };
    (0..BURST).filter_map(round_trip).collect()
}

#[test]
#[ignore = "needs netem: make test-full"]
fn a_full_queue_is_the_same_on_netem_the_switch_and_the_link_model() {
    let lab = Lab::new();
    fs::write(lab.path("net.toml"), SLOW_LINK).unwrap();
    let expected = figures_of_a_burst(&modelled_round_trips_ms());
    for backend in ["netem", "switch"] {
        let burst = format!("ping -n -s 1472 -l {BURST} -i 10 -w 3 r0 >pings");
        let flags = format!("--json --network net.toml --backend {backend}");
        let result = exec(&lab, &flags, &["true", &burst]).json(0);
        let replies = ping_replies(&fs::read_to_string(lab.path("pings")).unwrap());
        let round_trips: Vec<_> = replies.iter().map(|answer| answer.1).collect();
        for ((what, measured), (_, expected)) in
            figures_of_a_burst(&round_trips).iter().zip(expected)
        {
            assert_within_5_percent(&format!("{backend}: {what}"), *measured, expected);
        }
        let lost = (BURST - replies.len()) as f64;
        assert_eq!(number(&result, "network/queue_drops"), lost);
        assert_eq!(number(&result, "network/switch_drops"), 0.0);
    }
}

#[test]
#[ignore = "needs netem: make test-full"]
fn a_run_takes_as_long_on_netem_the_switch_and_sim() {
    let lab = Lab::new();
    // So slow that the time of a CPU does not count.
    fs::write(
        lab.path("net.toml"),
        "delay = '400ms'\nbandwidth = '50kbit'",
    )
    .unwrap();
    let latency = |backend| {
        let load = "--blocks payloads --payload 4KiB --in-flight 1 --warmup 0 --duration 4500ms";
        let flags = format!("-n 2 --proto udp --network net.toml --backend {backend} {load}");
        let result = lab.execute(&format!("run --json {flags}")).json(0);
        number(&result, "latency_histogram/0/0")
    };
    let simulated = latency("sim");
    for backend in ["netem", "switch"] {
        assert_within_5_percent(&format!("{backend}: ms"), latency(backend), simulated);
    }
}

#[test]
#[ignore = "needs netem: make test-full"]
fn loss_and_duplication_are_independent_on_netem_as_on_the_switch() {
    let send = r#"perl -e 'socket(S, 2, 2, 0); $to = pack("Snc4x8", 2, 9, 10, 1, 0, 2);
        send(S, "x", 0, $to) for 1..10000'; touch sent"#;
    // The kernel counts datagrams for a port on which nobody listens.
    let count = r#"until [ -e sent ]; do sleep 0.2; done
        until [ "$now" = "${before-none}" ]; do
          before=$now; sleep 0.3; now=$(awk '/^Udp: [0-9]/ { print $3 }' /proc/net/snmp)
        done; echo "$now" >arrived"#;
    for backend in ["netem", "switch"] {
        let lab = Lab::new();
        let flags = format!("--json --backend {backend} --loss 50% --duplicate 50%");
        let result = exec(&lab, &flags, &[send, count]).json(0);
        let arrived = fs::read_to_string(lab.path("arrived")).unwrap();
        let arrived = arrived.trim().parse().unwrap();
        assert_within_5_percent(&format!("{backend}: arrived"), arrived, 7_500.0);
        let observed = number(&result, "network/observed_loss_percent");
        assert_within_5_percent(&format!("{backend}: loss, %"), observed, 50.0);
    }
}

#[test]
#[ignore = "needs netem: make test-full"]
fn jitter_keeps_the_order_on_netem_unless_it_is_to_reorder() {
    crate::exec::assert_jitter_keeps_the_order_unless_it_is_to_reorder("netem");
}

const KERNEL_SCTP: &str = "--proto sctp --set sctp.stack=kernel";

#[test]
#[ignore = "needs the kernel's SCTP: make test-full"]
fn the_kernels_sctp_takes_the_profile_and_says_what_it_cannot() {
    let keys = "--set buffer=64KiB --set sctp.max_burst=7 --set initial_window=10";
    let result = run(&format!(
        "{KERNEL_SCTP} --rto S100 {keys} --backend loopback --rate 20"
    ));
    let settings = &result["transport"]["settings"];
    assert!(
        settings["stack"] == "kernel" && settings["buffer"] == 65_536 && settings["max_burst"] == 7,
        "{settings}"
    );
    assert_eq!(number(&result, "timers_ms/min"), 100.0);
    assert!(warns(&result, "Linux has no setting for it"));
}

#[test]
#[ignore = "needs the kernel's SCTP: make test-full"]
fn the_kernels_sctp_recovers_from_loss_and_counts_as_the_network_does() {
    // As above, nothing is sent while the measurement begins.
    let load = "--fault pause:r0@0+2s --duration 9s --blocks payloads --payload 4KiB --batch 5";
    for backend in ["netem", "switch"] {
        let network = format!("--backend {backend} --loss 2% --delay 5ms");
        let result = run(&format!("{KERNEL_SCTP} --rto S100 {network} {load}"));
        assert!(number(&result, "transport/retransmissions") > 0.0);
        // What the replicas send to the clients is too little to matter.
        let bytes = (0..4)
            .map(|id| number(&result, &format!("nodes/{id}/tx_bytes")))
            .sum();
        let packets = number(&result, "transport/packets");
        for (count, own) in [("packets", packets), ("bytes", bytes)] {
            let seen = number(&result, &format!("network/{count}"));
            assert!(
                (0.9..1.1).contains(&(own / seen)),
                "{backend}, {count}: {own} against {seen}"
            );
        }
    }
}

#[test]
#[ignore = "needs the kernel's SCTP: make test-full"]
fn a_capture_of_the_kernels_sctp_is_dissected_even_where_a_message_is_in_parts() {
    for flags in ["", "--set buffer=16KiB", "--set buffer=16KiB --tls"] {
        crate::capture::assert_fully_dissected(&format!("sctp --set sctp.stack=kernel {flags}"));
    }
}
