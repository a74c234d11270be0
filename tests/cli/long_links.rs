//! On a long link, a result is decided by the settings that it shows.

use serde_json::{Value, json};

use crate::support::{Lab, SIMULATED, has_code, number, run, simulate, warns};

fn with_default_warmup(flags: &str) -> Value {
    Lab::new()
        .execute(&format!("run --json {SIMULATED} {flags}"))
        .json(0)
}

#[test]
fn the_default_warmup_leaves_the_start_up_out() {
    let blocks =
        "--rto Fast --delay 50ms --blocks payloads --payload 1KiB --batch 200 --duration 2s";
    let usual = with_default_warmup(blocks);
    assert_eq!(usual["config"]["warmup"], "3s");
    assert!((400.0..420.0).contains(&number(&usual, "latency_ms/p99")));
    assert!(!has_code(&usual, "unsteady"));
    let no_warmup = with_default_warmup(&format!("{blocks} --warmup 0 --duration 4s"));
    assert!(
        has_code(&no_warmup, "unsteady"),
        "{}",
        no_warmup["warnings"]
    );
}

#[test]
fn on_each_built_in_wan_a_longer_warmup_changes_nothing() {
    for flags in ["--network wan-aws --proto quic", "--network wan-wendy"] {
        let [usual, long] = ["", "--warmup 20s"].map(|warmup| {
            let result = with_default_warmup(&format!("{flags} --duration 3s {warmup}"));
            number(&result, "latency_ms/p99")
        });
        assert!((0.95..1.05).contains(&(usual / long)), "{usual}, {long}");
    }
}

#[test]
fn quics_bbr_carries_its_load_without_loss() {
    let result = with_default_warmup(
        "--proto quic --set quic.congestion=bbr -n 2 --blocks payloads --payload 200kB --batch 1 \
         --rate 1 --delay 100ms --bandwidth 1gbit --duration 20s --view-timeout 60s",
    );
    assert_eq!(number(&result, "requests/completed"), 20.0);
}

fn settings(flags: &str) -> Value {
    let result = run(&format!("--rate 50 --warmup 0 --duration 500ms {flags}"));
    result["transport"]["settings"].clone()
}

#[test]
fn every_transport_reads_back_the_windows_that_it_was_given() {
    let keys = "--set buffer=8MiB --set send_queue=1MiB --set initial_window=40";
    for (proto, idle_restart) in [
        ("tcp", false),
        ("sctp", true),
        ("quic", true),
        ("rudp", true),
    ] {
        let settings = settings(&format!(
            "--proto {proto} --rto Fast {keys} --set idle_restart={idle_restart}"
        ));
        assert_eq!(
            ["buffer", "send_queue", "initial_window", "idle_restart"]
                .map(|key| settings[key].clone()),
            [
                json!(8 << 20),
                json!(1 << 20),
                json!(40),
                json!(idle_restart)
            ],
            "{proto}"
        );
    }
}

#[test]
fn default_keeps_each_stacks_own_values_and_shows_them() {
    for (proto, key, value) in [
        ("tcp", "initial_window", 10),
        ("sctp", "max_burst", 4),
        ("sctp", "buffer", 1 << 20),
        ("quic", "buffer", 4 << 20),
        ("rudp", "window", 1_000),
    ] {
        assert_eq!(settings(&format!("--proto {proto}"))[key], value, "{proto}");
    }
}

#[test]
fn tcp_sysctls_are_set_in_the_labs_namespaces_and_nowhere_else() {
    let keys = "--rate 50 --set tcp.frto=false --set tcp.quickack=true --set tcp.autocorking=false";
    let inside = run(keys);
    let settings = &inside["transport"]["settings"];
    assert_eq!(
        ["frto", "quickack", "autocorking"].map(|key| settings[key].as_bool().unwrap()),
        [false, true, false]
    );
    assert!(!has_code(&inside, "setting-changed"));
    let outside = run(&format!("{keys} --backend loopback"));
    assert_eq!(outside["transport"]["settings"]["quickack"], false);
    assert!(has_code(&outside, "setting-changed"));
}

#[test]
fn the_kernels_sctp_is_not_replaced_by_usrsctp() {
    let run = "run --json --proto sctp --set sctp.stack=kernel --warmup 0 --duration 200ms";
    let [dry, real] = ["--dry-run", ""].map(|flag| Lab::new().execute(&format!("{run} {flag}")));
    // By now a kernel that has the module has loaded it.
    if std::path::Path::new("/proc/net/sctp").exists() {
        dry.json(0);
        assert_eq!(real.json(0)["transport"]["settings"]["stack"], "kernel");
    } else {
        dry.assert_refused(3, "modprobe sctp");
        real.assert_refused(3, "modprobe sctp");
    }
}

#[test]
fn timers_that_do_not_suit_the_path_are_named() {
    let forecast = |flags: &str| {
        Lab::new()
            .execute(&format!("run --json --dry-run --rto S50 {flags}"))
            .json(0)
    };
    assert!(has_code(
        &forecast("--proto sctp --delay 50ms"),
        "spurious-timeouts"
    ));
    let follows_the_path = forecast("--proto sctp --delay 50ms --set sctp.min_round_trips=2");
    assert!(!has_code(&follows_the_path, "spurious-timeouts"));
    assert!(warns(&forecast("--delay 50ms"), "at least 150ms, not 50ms"));
    assert_eq!(
        forecast("--proto sctp --delay 1ms")["warning_codes"],
        json!([])
    );
}

#[test]
fn no_peak_is_above_the_uplink() {
    let result = simulate("--bandwidth 10mbit --payload 4KiB --rate 400 --delay 1ms");
    let peak = number(&result, "nodes/0/peak_tx_mbit_per_s");
    assert!(peak > 0.1 && peak < 10.0, "{peak}");
    assert!(number(&result, "nodes/0/tx_bytes") * 8e-6 > 10.0);
}

mod exclusive {
    use super::*;

    #[test]
    #[ignore = "needs the cores to itself: make test-full"]
    fn under_fast_a_block_of_sctp_takes_one_round_trip_as_tcps_does() {
        let [tcp, sctp] = ["tcp", "sctp"].map(|proto| {
            let flags = format!("--proto {proto} --rto Fast --delay 50ms --batch 400 --warmup 2s");
            number(&run(&flags), "latency_ms/p50")
        });
        assert!((0.85..1.15).contains(&(sctp / tcp)), "{sctp}, {tcp}");
    }
}
