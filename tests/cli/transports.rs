//! The same HotStuff over every protocol, I/O and kind of security.

use serde_json::json;

use crate::{
    runs::assert_loss_within_5_sigma,
    support::{Lab, number, run, simulate, warns},
};

#[test]
fn hotstuff_commits_over_every_protocol_with_and_without_tls() {
    let tls = json!("TLS 1.3");
    let dtls = json!("DTLS 1.2");
    for (proto, secure) in [
        ("tcp", &tls),
        ("sctp", &tls),
        ("quic", &tls),
        ("rudp", &dtls),
        ("udp", &dtls),
        ("dpdk", &dtls),
    ] {
        let plain = if proto == "quic" { &tls } else { &json!(null) };
        for (flags, security) in [("", plain), ("--tls --client-proto same", secure)] {
            let result = run(&format!("--proto {proto} {flags} --duration 500ms"));
            assert_eq!(
                &result["transport"]["security"], security,
                "{proto} {flags}"
            );
            assert_eq!(number(&result, "consensus/malformed"), 0.0);
        }
    }
}

#[test]
#[ignore = "waits long: make test-full"]
fn loss_applies_on_every_kind_of_io() {
    for (flags, device) in [
        (
            "--proto dpdk --backend loopback --client-proto same --impair all",
            json!("memif"),
        ),
        ("--proto dpdk --backend switch", json!("af_packet")),
        ("--proto sctp --io dpdk --dpdk-device memif", json!("memif")),
        (
            "--proto quic --io dpdk --backend switch",
            json!("af_packet"),
        ),
        (
            "--proto rudp --io poll --client-proto same --impair all",
            json!(null),
        ),
    ] {
        let result = run(&format!(
            "{flags} --rto S50 --loss 4% --seed 7 --duration 1500ms"
        ));
        assert_eq!(result["config"]["dpdk_device"], device, "{flags}");
        assert!(
            number(&result, "transport/retransmissions") > 0.0,
            "{flags}"
        );
        assert_loss_within_5_sigma(&result, 0.04);
    }
}

#[test]
fn in_a_saturated_run_over_rudp_under_5_percent_of_packets_are_bare_acks() {
    let result = simulate("--duration 500ms");
    let share = number(&result, "transport/bare_acks") / number(&result, "transport/packets");
    assert!(share < 0.05, "{share}");
}

#[test]
fn plain_udp_never_retransmits_and_stalls_under_loss() {
    let arguments = "run --json --proto udp --rto S50 --loss 30% --warmup 1s --duration 1s";
    let result = Lab::new().execute(arguments).json(1);
    assert_eq!(number(&result, "transport/retransmissions"), 0.0);
    assert!(
        result["timers_ms"]["min"].is_null() && warns(&result, "udp: min (50ms) is not applicable")
    );
}

/// Hides DPDK's main library behind an empty file.
pub const WITHOUT_DPDK: &str = r#"mount --bind /dev/null "$(pkg-config --variable=libdir libdpdk-libs)/librte_eal.so" && exec "$@""#;

#[test]
fn without_dpdk_it_says_what_to_install_and_the_rest_works() {
    let execute = |arguments: &str| Lab::new().execute_within(WITHOUT_DPDK, arguments);
    execute("run --proto dpdk").assert_refused(3, "apt-get install libdpdk-dev");
    execute("run --proto sctp --io dpdk").assert_refused(3, "apt-get install libdpdk-dev");
    let bench = execute("bench transport --json --duration 20ms --repeats 1").json(0);
    assert!(warns(&bench, "no row for dpdk"));
}

#[test]
fn a_network_card_that_is_not_there_is_not_replaced_by_anything() {
    let refused = Lab::new().execute("run --proto dpdk -n 1 --dpdk-device ffff:ff:1f.7");
    refused.assert_refused(3, "there is no PCI device ffff:ff:1f.7");
}
