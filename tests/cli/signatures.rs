//! `--sig`, and `bench signatures`.

use std::fs;

use rustix::process::{Pid, Signal, kill_process};

use crate::support::{Finished, Lab, SIMULATED, number, run, simulate, wait_for, warns};

#[test]
#[ignore = "waits long: make test-full"]
fn each_scheme_commits_under_loss_and_past_a_crashed_leader() {
    for (flags, certificate_bytes) in [
        ("--sig secp256k1 --proto rudp --rto Fast", 193.0),
        ("--sig ed25519 --proto quic", 193.0),
        ("--sig bls-multi --proto sctp --rto S50", 49.0),
        (
            "--sig bls-threshold --verify combined --proto rudp --rto Fast",
            48.0,
        ),
        ("--sig frost --proto tcp --rto S50", 64.0),
        (
            "--sig threshold-ecdsa --presignatures 1000 --proto rudp --rto Fast",
            64.0,
        ),
    ] {
        let faults =
            "--loss 1% --fault crash:r0@200ms --view-timeout 400ms --rate 50 --duration 2s";
        let result = run(&format!("{flags} {faults}"));
        assert!(
            number(&result, "per_second/1") > 0.0
                && number(&result, "consensus/view_changes") > 0.0,
            "{flags}"
        );
        assert_eq!(
            number(&result, "consensus/certificate_bytes"),
            certificate_bytes,
            "{flags}"
        );
        assert_eq!(number(&result, "consensus/bad_signatures"), 0.0, "{flags}");
    }
}

#[test]
fn presignatures_are_declared_and_running_out_is_a_clear_stop() {
    let result = Lab::new()
        .execute("run --json --sig threshold-ecdsa --presignatures 20 --warmup 0")
        .json(1);
    assert_eq!(result["status"], "failed");
    assert!(
        result["reason"]
            .as_str()
            .unwrap()
            .contains("presignatures ran out"),
        "{result}"
    );
    assert_eq!(result["consensus"]["presignatures"]["source"], "dealer");
    assert!(
        number(&result, "consensus/presignatures/dealer_s") > 0.0
            && warns(&result, "made 20 presignatures")
    );
    assert!(number(&result, "consensus/blocks") <= 20.0);
}

#[test]
fn the_default_presignatures_last_a_simulation_with_a_core_for_each_replica() {
    let result = simulate("--sig threshold-ecdsa -n 7 --warmup 0 --duration 200ms");
    assert!(number(&result, "config/presignatures") > number(&result, "consensus/blocks"));
}

#[test]
fn the_default_presignatures_last_when_views_are_shorter_than_an_rtt() {
    for flags in [
        "-n 2 --leader rotating --delay 50ms --warmup 0 --duration 100s --batch 1",
        "--reorder 99% --delay 50ms --warmup 0 --duration 400ms --batch 1",
    ] {
        let result = simulate(&format!("--sig threshold-ecdsa {flags}"));
        let round_trips = number(&result, "measured_s") / 0.1;
        assert!(
            number(&result, "consensus/blocks") > round_trips + 100.0,
            "{flags}"
        );
    }
}

#[test]
fn ctrl_c_ends_a_run_while_presignatures_are_dealt() {
    for backend in [SIMULATED, "--backend loopback"] {
        let lab = Lab::new();
        let flags = "--sig threshold-ecdsa --presignatures 700000 --out out";
        let mut runner = lab
            .command(&format!("run --json {backend} {flags}"))
            .spawn()
            .unwrap();
        // The folder is made once signals are caught, and dealing so many takes minutes.
        wait_for(|| lab.path("out").exists().then_some(()));
        kill_process(Pid::from_child(&runner), Signal::INT).unwrap();
        wait_for(|| runner.try_wait().unwrap());
        let result = Finished::from(runner.wait_with_output().unwrap()).json(130);
        assert_eq!(result["status"], "interrupted");
        assert!(result["consensus"]["presignatures"].is_null());
    }
}

#[test]
fn the_benchmark_has_rows_a_model_and_figures_and_is_a_table_of_costs() {
    let lab = Lab::new();
    let result = lab
        .execute("bench signatures --json -n 4,7 --faults 1,2 --duration 0 --repeats 2 --out b")
        .json(0);
    let rows = result["rows"].as_array().unwrap();
    assert_eq!(rows.len(), 2 * (6 + 3));
    for row in rows {
        for field in [
            "sign_us",
            "verify_vote_us",
            "combine_us",
            "verify_certificate_us",
            "certificate_bytes",
        ] {
            assert!(number(row, field) > 0.0, "{row}");
        }
        assert_eq!(
            row["leader_tree_us"].is_f64(),
            row["scheme"].as_str().unwrap().starts_with("bls-multi")
        );
    }
    let counts = ["thesis_hot_paths", "hot_paths", "no_commit", "shares"]
        .map(|list| result[list].as_array().unwrap().len());
    assert_eq!(counts, [6, 8, 4, 5]);
    assert!(lab.path("b/figures/hot-path-as-modelled.svg").exists());

    let simulate = |flags| {
        lab.execute(&format!(
            "run --json --backend sim --proto rudp --duration 100ms --warmup 0 {flags}"
        ))
    };
    let charged = simulate("--costs b/signatures.json --consensus wendy").json(0);
    assert_eq!(
        charged["config"]["charges"]["packet_us"],
        result["node"]["packet_us"]
    );

    let mut partial = result.clone();
    partial["rows"].as_array_mut().unwrap().truncate(1);
    fs::write(lab.path("partial.json"), partial.to_string()).unwrap();
    simulate("--costs partial.json").json(0);
    simulate("--costs partial.json -n 7")
        .assert_refused(2, "needs secp256k1 at 7 replicas, or at two sizes");
}

#[test]
fn a_bls_certificate_of_40_replicas_is_53_bytes_at_most() {
    let result = Lab::new()
        .execute("bench signatures --json --sig bls-multi -n 40 --duration 0 --repeats 1")
        .json(0);
    assert_eq!(number(&result, "rows/0/certificate_bytes"), 48.0 + 5.0);
}

#[test]
fn each_timed_vote_has_a_presignature_of_its_own() {
    let bench = "bench signatures --json --sig threshold-ecdsa -n 4 --duration 20ms --repeats 1";
    assert!(number(&Lab::new().execute(bench).json(0), "rows/0/sign_us") > 0.0);
}
