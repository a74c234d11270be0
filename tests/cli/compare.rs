//! `compare`, `--label` and `--from`.

use serde_json::Value;

use crate::support::{Lab, SIMULATED, has_code, number};

const SAMPLES: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/loss-experiments/tests/samples/format-1"
);

fn sweep(lab: &Lab, out: &str, flags: &str) {
    let grid = "--delay 5ms --jitter 1ms --rate 300 --duration 1s --repeats 3";
    let finished = lab.execute(&format!("sweep {SIMULATED} {grid} --out {out} {flags}"));
    assert_eq!(finished.code, Some(0), "{}", finished.stderr);
}

fn verdicts(comparison: &Value) -> Vec<&str> {
    let rows = comparison["rows"].as_array().unwrap().iter();
    rows.map(|row| row["verdict"].as_str().unwrap()).collect()
}

#[test]
fn a_regression_fails_the_gate_and_its_cure_passes() {
    let lab = Lab::new();
    sweep(&lab, "base", "--label main");
    sweep(&lab, "again", "--label patch --seed 2");
    sweep(&lab, "slow", "--label `a|b`@everyone --delay 7ms");

    let unchanged = lab.execute("compare base again --json").json(0);
    assert_eq!(verdicts(&unchanged), ["same"; 3]);
    assert_eq!(unchanged["rows"][0]["paired"], false);

    lab.execute("compare base slow")
        .assert_refused(2, "add --ignore delay");
    let slower = lab
        .execute("compare base slow --ignore delay --json")
        .json(1);
    assert_eq!(verdicts(&slower), ["same", "worse", "worse"]);
    assert_eq!(slower["rows"][1]["paired"], true);
    assert!((30.0..45.0).contains(&number(&slower, "rows/1/change_percent")));
    let cured = lab.execute("compare slow base --ignore delay --metric P99 --json");
    assert_eq!(verdicts(&cured.json(0)), ["better"]);
    let lenient = lab.execute("compare base slow --ignore delay --threshold 60% --json");
    assert_eq!(verdicts(&lenient.json(0)), ["same"; 3]);

    let table = lab.execute("compare base slow --ignore delay").stdout;
    assert!(
        table.starts_with("`` `a|b`@everyone `` against `main`"),
        "{table}"
    );
    let rows = Vec::from_iter(table.lines().filter(|line| line.starts_with('|')));
    assert!(rows.len() == 5 && rows.iter().all(|row| row.matches('|').count() == 8));
    assert!(rows[4].contains("**worse**"));

    let report = lab.execute("report base again --json").json(0);
    assert_eq!(report["points"], 2);
    lab.execute("compare . base")
        .assert_refused(2, "more than one build");
}

#[test]
fn too_few_repeats_are_undecided_and_a_build_that_stalls_is_worse() {
    let lab = Lab::new();
    sweep(&lab, "base", "--repeats 2");
    sweep(&lab, "slow", "--repeats 2 --delay 10ms");
    sweep(&lab, "dead", "--repeats 2 --loss 100%");
    let slower = lab
        .execute("compare base slow --ignore delay --json")
        .json(0);
    assert_eq!(verdicts(&slower), ["undecided"; 3]);
    let dead = lab
        .execute("compare base dead --ignore loss --json")
        .json(1);
    assert_eq!(verdicts(&dead), ["worse"; 3]);
    lab.execute("compare base nowhere")
        .assert_refused(2, "nowhere");
}

#[test]
fn a_stored_run_is_repeated_without_its_files_and_under_further_flags() {
    let lab = Lab::with_file("net.toml", "delay = '5ms'\nloss = '2%'");
    let flags =
        "--backend sim --proto quic --network net.toml --set quic.packet_threshold=5 --duration 1s";
    let run = |flags: &str| lab.execute(&format!("run --json {flags}")).json(0);
    let first = run(&format!("{flags} --out first"));
    let seed = &first["config"]["seed"];
    let changes = [
        "--delay 30ms --set buffer=1MiB",
        "--proto rudp --batch 10",
        "--rate 100 --rto Fast --sig ed25519",
    ];
    let direct = changes.map(|more| run(&format!("{flags} --seed {seed} {more}")));
    std::fs::remove_file(lab.path("net.toml")).unwrap();

    let again = run("--from first/run.json");
    assert_eq!(again["fingerprint"], first["fingerprint"]);
    assert_eq!(again["config"], first["config"]);
    for (more, direct) in changes.iter().zip(direct) {
        let changed = run(&format!("--from first {more}"));
        assert_eq!(changed["config"], direct["config"], "{more}");
        assert_eq!(changed["fingerprint"], direct["fingerprint"], "{more}");
    }
    let sweep = lab.execute("sweep --from first --loss 0,1% --repeats 1 --json");
    assert_eq!(sweep.json(0)["finished"], 2);
    lab.execute("run --from net.toml")
        .assert_refused(2, "net.toml");
}

#[test]
fn another_network_keeps_the_stored_runs_own_flags() {
    let lab = Lab::new();
    lab.execute(&format!(
        "run {SIMULATED} --loss 1% --duration 100ms --out first --json"
    ))
    .json(0);
    let plan = lab
        .execute("run --from first --network wan-aws --dry-run --json")
        .json(0);
    assert!(plan["config"]["loss"] == "1%" && plan["config"]["delay"].is_null());
    let direct = format!("run {SIMULATED} --loss 1% --duration 100ms --network wan-aws");
    let direct = lab.execute(&format!("{direct} --dry-run --json")).json(0);
    assert_eq!(plan["config"], direct["config"]);
}

#[test]
fn a_run_of_the_first_release_is_repeated() {
    let lab = Lab::new();
    let flags = "--backend sim --proto rudp --duration 200ms --json";
    let result = lab
        .execute(&format!("run --from {SAMPLES}/recorded/run.json {flags}"))
        .json(0);
    assert!(has_code(&result, "setting-changed"));
}
