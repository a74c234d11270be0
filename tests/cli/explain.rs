//! `explain` on causes that were planted. A busy machine adds short stalls of its own.

use std::fs;

use serde_json::Value;

use crate::support::{Finished, Lab, SIMULATED, number};

fn explain(lab: &Lab, flags: &str) -> Value {
    lab.execute(&format!(
        "run --json --trace --out out --warmup 200ms --duration 2s {flags}"
    ))
    .json(0);
    lab.execute("explain out --json").json(0)
}

/// The stall that covers the time `at`.
fn stall_at(explanation: &Value, at: f64) -> &Value {
    let covers = |it: &&Value| {
        (0.0..number(it, "duration_ms") / 1e3).contains(&(at - number(it, "start_s")))
    };
    explanation["stalls"]
        .as_array()
        .unwrap()
        .iter()
        .find(covers)
        .unwrap_or_else(|| panic!("{explanation}"))
}

fn stalled_ms(explanation: &Value, cause: &str) -> f64 {
    let mut shares = explanation["by_cause"].as_array().unwrap().iter();
    shares
        .find(|it| it["cause"] == cause)
        .map_or(0.0, |it| number(it, "stalled_ms"))
}

#[test]
#[ignore = "waits long: make test-full"]
fn each_planted_cause_is_named() {
    // With three replicas every vote is needed.
    let dropped =
        "-n 3 --proto rudp --set min=500ms --set initial=500ms --set ack_delay=200ms --fault";
    for (flags, cause, link, detail) in [
        (
            format!("{dropped} drop:r0-r2@500ms"),
            "loss",
            Some("r0->r2"),
            "the proposal from r0 to r2 was dropped at 0.",
        ),
        (
            format!("{dropped} drop:r1-r0@500ms --backend loopback"),
            "loss",
            Some("r1->r0"),
            "the vote from r1 to r0 was dropped",
        ),
        (
            "--fault pause:r0@500ms+600ms".into(),
            "cpu",
            None,
            "r0 was paused for",
        ),
        (
            "--fault crash:r0@500ms --view-timeout 600ms".into(),
            "view-change",
            None,
            "r1 took over",
        ),
        (
            "--warmup 0 --fault pause:r0@0+1s".into(),
            "cpu",
            None,
            "r0 was paused for",
        ),
        (
            "-n 7 --proto rudp --fault blackout:r6@0+5s --fault crash:r0@500ms".into(),
            "view-change",
            None,
            "r0 had crashed",
        ),
        (
            "-n 7 --fault crash:r6@0 --fault pause:r0@500ms+9s --view-timeout 600ms".into(),
            "view-change",
            None,
            "r0 was paused",
        ),
        (
            "-n 2 --proto rudp --rto S50 --fault blackout:r1@500ms+600ms".into(),
            "outage",
            None,
            "cut off at",
        ),
    ] {
        let explanation = explain(&Lab::new(), &flags);
        let stall = stall_at(&explanation, 0.85);
        assert!(
            stall["cause"] == cause && stall["detail"].as_str().unwrap().contains(detail),
            "{stall}"
        );
        assert!(link.is_none_or(|link| stall["link"] == link), "{stall}");
    }
}

#[test]
fn a_starved_batch_is_named_and_an_idle_system_has_not_stalled() {
    let starved = explain(
        &Lab::new(),
        &format!("{SIMULATED} --rate 20 --batch-wait 200ms"),
    );
    assert!(
        starved["by_cause"][0]["cause"] == "batching" && number(&starved, "by_cause/0/share") > 0.8
    );
    assert!(
        number(
            &explain(&Lab::new(), &format!("{SIMULATED} --rate 2")),
            "stalled_ms"
        ) < 500.0
    );
}

#[test]
#[ignore = "needs the cores to itself: make test-full"]
fn loss_is_traced_to_its_packets_and_never_blamed_where_there_is_none() {
    let lab = Lab::new();
    let lossy = explain(&lab, "--proto sctp --rto S50 --loss 2% --duration 5s");
    // What the machine held up is no test of the tracing.
    let traceable = number(&lossy, "stalled_ms") - stalled_ms(&lossy, "cpu");
    assert!(
        stalled_ms(&lossy, "loss") >= 0.9 * traceable && traceable > 0.0,
        "{}",
        lossy["by_cause"]
    );
    let report = lab.execute("report out --json").json(0);
    assert!(report["figures"].to_string().contains("stall-2.svg"));
    assert!(
        fs::read_to_string(lab.path("out/figures/stall.svg"))
            .unwrap()
            .contains("Stall of")
    );

    let lossless = explain(
        &Lab::new(),
        "--proto sctp --rto S50 --fault pause:r1@500ms+200ms --fault pause:r2@500ms+300ms",
    );
    assert!(stalled_ms(&lossless, "loss") == 0.0 && stalled_ms(&lossless, "cpu") > 100.0);
}

#[test]
fn a_missing_damaged_or_newer_trace_is_named() {
    let lab = Lab::new();
    explain(&lab, &format!("{SIMULATED} --duration 200ms"));
    let (path, explain) = (lab.path("out/trace.csv"), || {
        lab.execute("explain out --json")
    });
    let trace = fs::read_to_string(&path).unwrap();
    fs::write(&path, &trace[..trace.len() - 3]).unwrap();
    assert!(crate::support::warns(
        &explain().json(0),
        "is damaged from line"
    ));
    fs::write(&path, trace.replace("format 1", "format 2")).unwrap();
    explain().assert_refused(2, "format 2: this version reads 1");
    fs::remove_file(&path).unwrap();
    explain().assert_refused(2, "run it again with --trace");
}

#[test]
fn a_sweep_is_not_taken_for_a_run() {
    let sweep = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/loss-experiments/tests/samples/format-1/sweep"
    );
    for command in ["explain", "analyze"] {
        let output = Lab::new().command(command).arg(sweep).output().unwrap();
        Finished::from(output).assert_refused(2, "name the folder of one of its runs");
    }
}
