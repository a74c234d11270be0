//! `bench transport`: which rows there are, and that they measure what they say.

use serde_json::Value;

use crate::support::{Lab, number, warns};

fn bench(flags: &str) -> (Value, Vec<String>) {
    let result = Lab::new()
        .execute(&format!("bench transport --json --repeats 1 {flags}"))
        .json(0);
    let name =
        |row: &Value| format!("{} {} {}", row["proto"], row["io"], row["size"]).replace('"', "");
    let names = result["rows"]
        .as_array()
        .unwrap()
        .iter()
        .map(name)
        .collect();
    (result, names)
}

#[test]
fn every_transport_is_measured_beside_the_raw_sockets() {
    let (result, names) = bench("--duration 300ms");
    let sockets =
        ["raw-tcp", "raw-udp", "tcp", "sctp", "quic", "rudp"].map(|p| format!("{p} socket 128"));
    assert_eq!(names[..6], sockets);
    assert_eq!(
        names[6..],
        ["rudp poll 128", "udp socket 128", "dpdk dpdk 128"]
    );
    for row in result["rows"].as_array().unwrap() {
        assert!(number(row, "rtt_p50_us") > 0.0);
        if number(row, "round_trips") >= 100.0 {
            assert!(number(row, "rtt_p99_us") >= number(row, "rtt_p50_us"));
        } else {
            assert!(row["rtt_p99_us"].is_null());
        }
        let bits = number(row, "messages_per_s") * 128.0 * 8.0;
        assert!(
            bits > 0.0 && (bits / 1e6 - number(row, "mbit_per_s")).abs() < 0.01,
            "{row}"
        );
    }
}

#[test]
fn impairment_reaches_every_row() {
    let (result, names) = bench("--proto quic --delay 5ms --duration 300ms");
    assert_eq!(names.len(), 3);
    for row in result["rows"].as_array().unwrap() {
        assert!(number(row, "rtt_p50_us") >= 10_000.0, "{row}");
    }
}

#[test]
fn a_baseline_that_cannot_take_a_size_is_left_out_with_a_warning() {
    let (result, names) = bench("--proto rudp --size 0,2KiB --duration 50ms --tls");
    assert_eq!(
        names,
        [
            "raw-udp socket 0",
            "rudp socket 0",
            "raw-tcp socket 2048",
            "rudp socket 2048"
        ]
    );
    assert!(warns(&result, "no row for raw-udp at 2KiB"));
    assert_eq!(result["rows"][1]["security"], "DTLS 1.2");
}

#[test]
fn a_kind_of_io_that_a_transport_lacks_is_left_out_with_a_warning() {
    let (result, _) = bench("--proto tcp --io socket,poll --duration 50ms");
    assert!(warns(&result, "no row for tcp on poll"));
}

#[test]
fn a_network_file_may_name_more_nodes_than_the_two_that_are_measured() {
    let lab = Lab::new();
    let file = "delay = '2ms'\n[[link]]\nbetween = ['r0', 'r3']\ndelay = '1s'";
    std::fs::write(lab.path("four.toml"), file).unwrap();
    let flags = "--json --repeats 1 --proto rudp --duration 100ms --network four.toml";
    let result = lab.execute(&format!("bench transport {flags}")).json(0);
    assert!((4e3..1e6).contains(&number(&result["rows"][2], "rtt_p50_us")));
}

#[test]
fn impossible_settings_are_refused() {
    for (flags, cause) in [
        ("--proto rupd", "did you mean rudp?"),
        ("--size 17MiB", "--size must be"),
        ("--proto tcp --io dpdk", "tcp runs in the kernel"),
        (
            "--proto tcp --backend loopback --loss 1%",
            "as --backend switch can",
        ),
        ("--rto nothing", "unknown RTO profile"),
    ] {
        Lab::new()
            .execute(&format!("bench transport {flags}"))
            .assert_refused(2, cause);
    }
}
