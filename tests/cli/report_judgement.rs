//! What a report pools, counts and recommends.

use std::fs;

use serde_json::{Value, json};

use crate::{
    report::{rows, store},
    support::{Lab, SIMULATED},
};

pub const COSTS: &str = include_str!("../../loss-experiments/src/config/costs.json");

fn simulate(lab: &Lab, flags: &str) {
    let run = format!("run --json {SIMULATED} --rate 50 --warmup 0 --duration 1s {flags}");
    lab.execute(&run).json(0);
}

fn report(lab: &Lab) -> Value {
    lab.execute("report --json all").json(0)
}

fn conditions(report: &Value) -> Vec<&str> {
    let answers = report["answers"].as_array().unwrap().iter();
    answers
        .map(|it| it["condition"].as_str().unwrap())
        .collect()
}

fn page(lab: &Lab) -> String {
    fs::read_to_string(lab.path("all/report.html")).unwrap()
}

#[test]
fn runs_under_different_costs_are_neither_pooled_nor_ranked_together() {
    let lab = Lab::new();
    let mut costs: Value = serde_json::from_str(COSTS).unwrap();
    costs["node"]["packet_us"] = 5.into();
    fs::write(lab.path("c.json"), costs.to_string()).unwrap();
    // One table charges these differently.
    simulate(&lab, "--costs c.json --out all/0");
    simulate(&lab, "--costs c.json --sig ed25519 --out all/1");
    assert_eq!(conditions(&report(&lab)), [""]);

    costs["node"]["packet_us"] = 50.into();
    fs::write(lab.path("c.json"), costs.to_string()).unwrap();
    simulate(&lab, "--costs c.json --seed 2 --out all/2");
    simulate(&lab, "--costs c.json --sig bls-multi --out all/3");
    let report = report(&lab);
    assert_eq!(report["points"], 4);
    assert_eq!(conditions(&report), ["costs-edition 1", "costs-edition 2"]);
    let warning = report["warnings"][0].as_str().unwrap();
    assert!(warning.ends_with("packet_us is 5.0 and 50.0"), "{warning}");
}

#[test]
fn runs_of_different_versions_are_neither_pooled_nor_ranked_together() {
    let lab = Lab::new();
    for version in ["0.1.0", "0.2.0"].repeat(2) {
        store(&lab, json!({"machine/version": version}));
    }
    assert_eq!(
        conditions(&report(&lab)),
        ["version 0.1.0", "version 0.2.0"]
    );
    let points = rows(&lab.path("all/summary.csv"));
    assert_eq!([&points[1]["version"], &points[1]["runs"]], ["0.2.0", "2"]);
}

#[test]
fn a_copy_and_a_simulation_that_was_run_again_count_once() {
    let lab = Lab::new();
    store(&lab, json!({}));
    fs::create_dir(lab.path("all/copy")).unwrap();
    fs::copy(lab.path("all/0/run.json"), lab.path("all/copy/run.json")).unwrap();
    assert_eq!(report(&lab)["runs"], 1);
    // A real run with the same seed is a measurement of its own.
    store(
        &lab,
        json!({"config/seed": 0, "started_at": "2026-12-26T00:00:00Z"}),
    );
    assert_eq!(report(&lab)["runs"], 2);

    let lab = Lab::new();
    for (index, seed) in [1, 1, 2].into_iter().enumerate() {
        simulate(&lab, &format!("--seed {seed} --out all/{index}"));
    }
    let report = report(&lab);
    assert_eq!(report["runs"], 2);
    assert!(
        report["warnings"][0]
            .as_str()
            .unwrap()
            .starts_with("all/1 is a copy of all/0")
    );
}

#[test]
fn a_point_with_a_flawed_run_is_marked_and_never_recommended() {
    let coded =
        |code| json!({"machine/version": "0.2.0", "warnings": ["…"], "warning_codes": [code]});
    for (mut flawed, code) in [
        (coded("overloaded"), "overloaded"),
        (coded("distorted"), "distorted"),
        (coded("suspended"), "suspended"),
        (coded("unsteady"), "unsteady"),
        (
            json!({"machine/version": "0.1.0", "throughput_tps": 7}),
            "overloaded",
        ),
        (
            json!({"machine/version": "0.1.0", "network/distorted": true}),
            "distorted",
        ),
    ] {
        let lab = Lab::new();
        let version = flawed["machine/version"].clone();
        for (proto, p99) in [("tcp", 9), ("tcp", 9), ("udp", 1)] {
            store(
                &lab,
                json!({"machine/version": version, "config/proto": proto, "latency_ms/p99": p99}),
            );
        }
        flawed["config/proto"] = "udp".into();
        flawed["latency_ms/p99"] = 1.into();
        store(&lab, flawed);
        assert_eq!(report(&lab)["answers"][0]["best"], json!(["tcp"]), "{code}");
        assert_eq!(rows(&lab.path("all/results.csv"))[3]["flaws"], code);
        assert_eq!(rows(&lab.path("all/summary.csv"))[1][code], "1");
        assert!(page(&lab).contains(&format!("1\u{a0}{code}")));
    }
}

#[test]
fn falling_behind_wins_no_ranking_by_throughput_and_none_where_all_do() {
    let best = |runs: [(&str, u32, u32); 2]| {
        let lab = Lab::new();
        for (proto, rate, carried) in runs.repeat(2) {
            store(
                &lab,
                json!({"config/proto": proto, "config/rate": rate, "throughput_tps": carried}),
            );
        }
        report(&lab)["answers"][0]["best"].take()
    };
    assert_eq!(
        best([("tcp", 50, 50), ("tcp", 1_000, 140)]),
        json!(["rate 50"])
    );
    assert_eq!(best([("tcp", 1_000, 140), ("udp", 1_000, 70)]), json!([]));
}

#[test]
fn repeats_with_the_same_seeds_are_compared_in_pairs() {
    for (first_seed, best) in [(0, json!(["tcp"])), (5, json!(["tcp", "udp"]))] {
        let lab = Lab::new();
        let pairs = [(210, 290), (350, 455), (460, 545), (560, 660), (730, 820)];
        for (seed, (tcp, udp)) in pairs.into_iter().enumerate() {
            for (proto, seed, p99) in [("tcp", seed, tcp), ("udp", first_seed + seed, udp)] {
                store(
                    &lab,
                    json!({"config/proto": proto, "config/seed": seed, "latency_ms/p99": p99}),
                );
            }
        }
        assert_eq!(report(&lab)["answers"][0]["best"], best);
    }
}

#[test]
fn no_interval_reaches_below_zero() {
    let lab = Lab::new();
    // A standard deviation of 88, and t = 4.3027, give a margin of 218.6.
    for p99 in [25, 113, 201] {
        store(&lab, json!({"latency_ms/p99": p99}));
    }
    report(&lab);
    let point = &rows(&lab.path("all/summary.csv"))[0];
    let cells = ["", "_ci95", "_ci95_low", "_ci95_high"].map(|end| &point[&format!("p99_ms{end}")]);
    assert_eq!(cells, ["113", "", "0", "331.604"]);
    assert!(page(&lab).contains(r#"113<span class="faint"> (up to 332)<"#));
}

#[test]
fn with_too_few_requests_for_a_p99_the_highest_percentile_that_all_have_decides() {
    let lab = Lab::new();
    for (proto, p90, p99) in [("tcp", 5, None), ("udp", 8, Some(9))].repeat(2) {
        let mut changes =
            json!({"config/proto": proto, "latency_ms/p90": p90, "latency_ms/p99": p99});
        // The outlier filter applies, and must invent no p99.
        changes["config/loss"] = "0%".into();
        changes["config/network_profile/conditions/loss"] = "0%".into();
        changes["network/dropped"] = 0.into();
        store(&lab, changes);
    }
    assert_eq!(
        report(&lab)["answers"][0]["verdict"],
        "Lowest p90: tcp (5.00 ms)."
    );
    lab.execute("report --json all --filter-outliers").json(0);
    assert_eq!(rows(&lab.path("all/results.csv"))[0]["p99_ms"], "");
}

#[test]
fn jitter_of_version_0_1_is_one_dimension() {
    let lab = Lab::new();
    for jitter in ["0s", "1ms"] {
        let flag = "config/jitter";
        let link = "config/network_profile/conditions/jitter";
        store(&lab, json!({flag: jitter, link: jitter}));
    }
    assert_eq!(conditions(&report(&lab)), ["jitter 0s", "jitter 1ms"]);
}

#[test]
fn a_warmup_is_a_dimension_only_where_it_was_chosen() {
    let conditions_of = |flags: &str| {
        let lab = Lab::new();
        let sweep = format!("sweep --json {SIMULATED} --repeats 1 --rate 5 --duration 2s {flags}");
        let outline = lab.execute(&sweep).json(0);
        conditions(&outline["report"]).join("; ")
    };
    assert_eq!(
        conditions_of("--rto S50,Fast --delay 1ms,20ms"),
        "delay 1ms; delay 20ms"
    );
    assert_eq!(
        conditions_of("--rto S50,Fast --warmup 1s,2s"),
        "warmup 1s; warmup 2s"
    );
}
