//! `explain` on causes that were injected. A busy machine adds short stalls of its own.

use std::fs;

use serde_json::{Value, json};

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
fn each_injected_cause_is_named() {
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
fn a_missing_damaged_or_newer_trace_is_named() {
    let lab = Lab::new();
    explain(&lab, &format!("{SIMULATED} --duration 200ms"));
    let path = lab.path("out/trace.csv");
    let explain = || lab.execute("explain out --json");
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
fn a_trace_may_be_sorted_and_one_that_is_cut_invents_no_stall() {
    let lab = Lab::new();
    let flags = "--leader rotating --rate 20 --rto S50 --loss 3%";
    let whole = explain(&lab, &format!("{SIMULATED} {flags}"));
    assert!(whole["stalls"][0].is_object() && whole["warnings"][0].is_null());
    let path = lab.path("out/trace.csv");
    let trace = fs::read_to_string(&path).unwrap();
    let explain_lines = |lines: &[&str]| {
        fs::write(&path, lines.join("\n") + "\n").unwrap();
        lab.execute("explain out --json").json(0)
    };
    let in_time: Vec<_> = trace.lines().collect();
    let mut by_node = in_time.clone();
    by_node.sort_by_key(|line| line.split(',').nth(1));
    assert_eq!(explain_lines(&by_node), whole);

    for lines in [in_time, by_node] {
        for percent in [1, 25, 50, 90] {
            let cut = explain_lines(&lines[..lines.len() * percent / 100]);
            assert_eq!(cut["warning_codes"], json!(["trace-incomplete"]));
            for stall in cut["stalls"].as_array().unwrap() {
                let real = stall_at(&whole, number(stall, "start_s") + 0.001);
                assert!(number(stall, "duration_ms") <= number(real, "duration_ms"));
            }
        }
    }
}

#[test]
fn a_run_that_ends_without_commits_ends_in_a_stall() {
    for (flags, since) in [
        // Every view is as slow as the others.
        ("--delay 3s", 0.0),
        ("-n 1 --fault crash:r0@0", 0.0),
        ("--delay 5ms --fault crash:r1@5s --fault crash:r2@5s", 5.0),
    ] {
        let lab = Lab::new();
        let run = "run --json --trace --out out --rate 10 --warmup 0 --duration 20s";
        lab.execute(&format!("{run} {SIMULATED} {flags}")).json(1);
        let explanation = lab.execute("explain out --json").json(0);
        let last = stall_at(&explanation, 19.99);
        assert!(number(last, "start_s") < since + 0.2, "{explanation}");
    }
}

#[test]
fn impossible_values_in_a_result_or_a_trace_do_not_panic() {
    let lab = Lab::new();
    explain(
        &lab,
        &format!("{SIMULATED} --rate 20 --loss 5% --duration 500ms"),
    );
    let path = lab.path("out/run.json");
    let valid: Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
    for (field, value) in [
        ("/config/replicas", json!(0)),
        ("/config/replicas", json!(65_535)),
        ("/config/clients", json!(0)),
        ("/config/warmup", json!("500000000000s")),
        ("/config/batch_wait", json!("500000000000s")),
        ("/config/fault", json!(["blackout:r99@1s+1s"])),
        ("/measured_s", json!(-1e300)),
        ("/measured_s", json!(1e300)),
        ("/latency_ms/p50", json!(1e300)),
        ("/consensus/messages_sent/vote", json!(u64::MAX)),
    ] {
        let mut result = valid.clone();
        *result.pointer_mut(field).unwrap() = value;
        fs::write(&path, result.to_string()).unwrap();
        let finished = lab.execute("explain out");
        assert!(
            matches!(finished.code, Some(0 | 2)),
            "{field}: {finished:?}"
        );
    }
    fs::write(&path, valid.to_string()).unwrap();
    let mut trace = fs::read_to_string(lab.path("out/trace.csv")).unwrap();
    for event in ["busy,,", "paused,,", "passed,r1,", "sent,r1,proposal"] {
        trace += &format!("1000,r0,{event},{}\n", u64::MAX);
    }
    fs::write(lab.path("out/trace.csv"), trace).unwrap();
    lab.execute("explain out --json").json(0);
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

mod exclusive {
    use super::*;

    #[test]
    #[ignore = "needs the cores to itself: make test-full"]
    fn loss_is_traced_to_its_packets_and_never_blamed_where_there_is_none() {
        let lab = Lab::new();
        let lossy = explain(&lab, "--proto sctp --rto S50 --loss 2% --duration 5s");
        // Stalls that the machine caused say nothing about the tracing.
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
}
