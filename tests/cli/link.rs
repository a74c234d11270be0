//! The switch, as iperf3 and ping find it. How close they come at speed is for the benchmarks.

use serde_json::Value;

use crate::support::{Finished, Lab, has_code, number};

/// Loss, round trip and bandwidth.
pub fn bench_link(flags: &str) -> [Value; 3] {
    let result = Lab::new()
        .execute(&format!("bench link --json {flags}"))
        .json(0);
    serde_json::from_value(result["rows"].clone()).unwrap()
}

#[test]
#[ignore = "needs iperf3: make test-full"]
fn a_quantity_that_was_not_measured_is_a_failure() {
    let lab = Lab::new();
    let ping = lab.path("ping");
    std::os::unix::fs::symlink("/bin/false", ping).unwrap();
    let path = format!(
        "{}:{}",
        lab.path("").display(),
        std::env::var("PATH").unwrap()
    );
    let flags = "--backend switch --loss 10% --duplicate 10% --bandwidth 10mbit --duration 1s";
    let mut command = lab.command(&format!("bench link --json {flags}"));
    let result = Finished::from(command.env("PATH", path).output().unwrap()).json(1);
    assert!(has_code(&result, "not-measured") && result["rows"][1]["measured"].is_null());
    assert_eq!(result["rows"][0]["agrees"], true, "{result}");
}

mod exclusive {
    use super::*;

    #[test]
    #[ignore = "needs iperf3: make test-full"]
    fn loss_delay_and_bandwidth_are_as_configured() {
        for (loss, percent) in [("0.1%", 0.1), ("30%", 30.0)] {
            let flags =
                format!("--backend switch --loss {loss} --delay 20ms --bandwidth 20mbit --seed 1");
            let [loss, round_trip, bandwidth] = bench_link(&flags);
            let chance = percent / 100.0;
            let packets = number(&loss, "network/packets");
            let sigma = 100.0 * (chance * (1.0 - chance) / packets).sqrt();
            assert!(
                (number(&loss, "measured") - percent).abs() < 5.0 * sigma,
                "{loss}"
            );
            assert!(
                (40.0..42.0).contains(&number(&round_trip, "measured")),
                "{round_trip}"
            );
            assert!(
                (18.0..22.0).contains(&number(&bandwidth, "measured")),
                "{bandwidth}"
            );
            assert!(
                [loss, round_trip, bandwidth]
                    .iter()
                    .all(|row| row["agrees"] == true)
            );
        }
    }

    #[test]
    #[ignore = "needs iperf3: make test-full"]
    fn a_long_fat_link_drops_nothing() {
        let hosts = [
            "iperf3 -s -1",
            "until iperf3 -c $LAB_ADDR_0 -u -b 100M -l 1472 -k 25000; do sleep 0.1; done",
        ];
        let flags = "--json --backend switch --delay 100ms";
        let result = crate::exec::exec(&Lab::new(), flags, &hosts).json(0);
        assert!(number(&result, "network/packets") > 20_000.0);
        for count in ["dropped", "switch_drops", "queue_drops"] {
            assert_eq!(result["network"][count], 0, "{count}");
        }
    }
}
