//! `tune`. A search that its budget does not end is deterministic.

use std::{
    fs,
    io::{BufRead, BufReader},
};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use crate::support::{Finished, Lab, number};

/// A small buffer holds every block back.
const STARVED: &str = "--backend sim --traffic leader-block --traffic-set block.size=60kB --delay 20ms \
                       --set buffer=16KiB --warmup 1s --duration 2s";

fn tune(lab: &Lab, flags: &str) -> Finished {
    lab.execute(&format!("tune --json --out tuned --budget 1h {flags}"))
}

fn settings(tuned: &Value) -> Vec<&str> {
    let changes = tuned["changes"].as_array().unwrap().iter();
    changes.map(|it| it["setting"].as_str().unwrap()).collect()
}

fn text(lab: &Lab, name: &str) -> String {
    fs::read_to_string(lab.path("tuned").join(name)).unwrap()
}

#[test]
fn an_interrupted_search_keeps_its_best_and_resumes_to_the_cure() {
    let lab = Lab::new();
    let flags = format!("{STARVED} --proto quic");
    let mut child = lab
        .command(&format!("tune --json --out tuned --budget 1h {flags}"))
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(child.stderr.take().unwrap()).lines();
    lines
        .find(|line| line.as_ref().unwrap().contains("quic with"))
        .unwrap()
        .unwrap();
    kill_process(Pid::from_child(&child), Signal::INT).unwrap();
    let early = Finished::from(child.wait_with_output().unwrap()).json(130);
    assert!(early["verdict"] == "unconfirmed" && text(&lab, "best.toml").contains("8MiB"));

    let tuned = tune(&lab, &flags).json(0);
    assert!(tuned["verdict"] == "improved" && tuned["finished"] == true);
    assert!(number(&tuned, "runs") > number(&early, "runs") && number(&tuned, "seeds/0") > 1_000.0);
    let kept = settings(&tuned);
    assert!(
        kept.contains(&"quic.buffer=8MiB") && !kept.contains(&"quic.idle_restart=false"),
        "{kept:?}"
    );
    for change in tuned["changes"].as_array().unwrap() {
        assert!(number(change, "without_ms") > 1.03 * number(change, "with_ms"));
        assert!(number(change, "bytes_percent").abs() < 10.0);
    }
    assert!(
        text(&lab, "quinn.rs").contains("8388608")
            && text(&lab, "report.html").contains("quic.buffer=8MiB")
    );
    assert!(text(&lab, "sysctl.conf").contains("net.core.rmem_max = 8388608"));

    let own_flags = flags.replace("--set buffer=16KiB", "--rto tuned/best.toml");
    let run = lab.execute(&format!("run --json {own_flags}")).json(0);
    assert!(2.0 * number(&run, "latency_ms/max") < number(&tuned, "baseline/p99_ms"));
    assert_eq!(tune(&lab, &format!("{flags} --budget 1ms")).json(0), tuned);
    lab.execute(&format!("run --json {flags} --seed 1 --out slow"))
        .json(0);
    let cured = lab
        .execute("run --json --from slow --rto tuned/best.toml")
        .json(0);
    assert_eq!(cured["transport"]["settings"], run["transport"]["settings"]);

    tune(&lab, &format!("{flags} --loss 1%")).assert_refused(2, "with other settings");
    fs::write(lab.path("tuned/best.toml"), "min = \"5ms\"").unwrap();
    tune(&lab, &flags).assert_refused(2, "best.toml was changed");
}

#[test]
fn at_the_floor_nothing_is_changed_but_for_congestion_control() {
    for (proto, changes) in [("quic", &[][..]), ("rudp", &["rudp.congestion=cubic"])] {
        let lab = Lab::new();
        let tuned = tune(
            &lab,
            &format!("--proto {proto} --delay 40ms --rate 100 --duration 2s"),
        )
        .json(0);
        assert!(tuned["verdict"] == "at-floor" && tuned["best"]["proto"] == proto);
        assert_eq!(settings(&tuned), changes);
        assert_eq!(tuned["best"]["p99_ms"], tuned["baseline"]["p99_ms"]);
        assert!(text(&lab, "report.html").contains("already at the floor"));
        assert_eq!(
            text(&lab, "best.toml").contains("congestion ="),
            proto == "rudp"
        );
    }
}

#[test]
fn another_transport_wins_where_it_is_better_and_has_congestion_control() {
    let lab = Lab::new();
    let flags = "--proto sctp,rudp --traffic all-to-all-votes --delay 20ms --loss 10% --warmup 2s --duration 3s";
    let tuned = tune(&lab, flags).json(0);
    assert!(tuned["baseline"]["proto"] == "sctp" && tuned["best"]["proto"] == "rudp");
    assert!(2.0 * number(&tuned, "best/p99_ms") < number(&tuned, "baseline/p99_ms"));
    let profile = text(&lab, "best.toml");
    assert!(
        profile.contains("congestion = \"model\"") || profile.contains("congestion = \"cubic\"")
    );
    assert!(!lab.path("tuned/quinn.rs").exists());
}

#[test]
fn what_cannot_be_searched_is_refused_and_leaves_nothing() {
    let lab = Lab::new();
    for (flags, cause) in [
        (
            "--proto quic --duration 1h --budget 50ms",
            "too small for one run",
        ),
        ("--proto udp", "no congestion control"),
        ("--backend switch", "virtual time"),
        ("--backend sim --proto quic,tcp", "--backend uml"),
        ("--minimize p42", "p42"),
    ] {
        tune(&lab, flags).assert_refused(2, cause);
    }
    assert!(lab.is_empty());
}
