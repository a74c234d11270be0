//! The netem backend, on a kernel that has it. That may be emulated, and so very slow.

use std::fs;

use crate::{
    exec::{answers, exec},
    link::bench_link,
    support::{Lab, number, numbers, run, warns},
};

#[test]
#[ignore = "needs netem: make test-full"]
fn hotstuff_commits_under_netem_and_its_counters_agree_with_the_replicas() {
    // Under load an emulated tc reads its counters most of a second later than the replicas do
    // theirs. So nothing is sent while the measurement begins, and both count the same packets.
    let quiet_start = "--fault pause:r0@0+2s --duration 9s";
    for flags in ["--proto sctp --duplicate 1%", "--proto tcp --burst 2"] {
        let result = run(&format!(
            "{flags} --rto S50 --loss 5% --delay 5ms --batch 5 {quiet_start}"
        ));
        assert!(result["config"]["backend"] == "netem" && result["config"]["seed"].is_null());
        assert!(number(&result, "latency_histogram/0/0") > 3.0 * 10.0);
        assert!(number(&result, "transport/retransmissions") > 0.0);

        let (sent, dropped) = (
            number(&result, "transport/packets"),
            number(&result, "network/dropped"),
        );
        let by_netem = 100.0 * dropped / number(&result, "network/observed_loss_percent");
        for counted in [by_netem, number(&result, "network/packets")] {
            assert!(
                (counted - sent).abs() < 0.1 * sent + 30.0,
                "{counted} against {sent}"
            );
        }
        assert!(!warns(&result, "distorted"), "{}", result["warnings"]);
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
        let answered = answers(&fs::read_to_string(lab.path(&to.to_string())).unwrap());
        let fastest = answered
            .iter()
            .map(|answer| answer.1)
            .fold(f64::MAX, f64::min);
        assert!(
            (round_trip..round_trip + 15.0).contains(&fastest),
            "{fastest}"
        );
        assert!(count.contains(&answered.len()) && answered.last().unwrap().0 == 30);
        if to == 1 {
            assert_eq!(
                number(&result, "network/outage_drops"),
                30.0 - answered.len() as f64
            );
        }
    }
    assert!(
        number(&result, "network/unintended_drops") == 0.0
            && !warns(&result, "than chance explains")
    );
}

#[test]
#[ignore = "needs netem: make test-full"]
fn iperf3_and_ping_find_what_netem_was_told() {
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
