//! `--system`: other people's programs as a workload.

use std::fs;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use crate::support::{Finished, Lab, concurrently, has_code, number, numbers, wait_for, warns};

pub const ECHO: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/examples/echo.toml");
/// Opens a socket, so that the run need not wait for one.
const LISTENER: &str =
    "python3 -c 'import socket, time; s = socket.create_server((\"\", 7000)); time.sleep(1000)'";
/// Claims a request of 5 ms for every tenth of a second.
const CLAIM: &str =
    "(echo start_s,latency_ms; seq -f %g,5 0.05 0.1 $LAB_DURATION) >\"$LAB_SAMPLES\"";
const SHORT: &str = "-n 1 --warmup 0s --duration 1s --json --out out";

fn lab_with(replica: &str, client: &str, more: &str) -> Lab {
    let file = format!("replica = '''{replica} '''\nclient = '''{client} '''\n{more}");
    Lab::with_file("s.toml", &file)
}

fn run(lab: &Lab, flags: &str) -> Finished {
    lab.execute(&format!("run --system s.toml {SHORT} {flags}"))
}

fn text(lab: &Lab, name: &str) -> String {
    fs::read_to_string(lab.path(name)).unwrap()
}

fn is_running(pattern: &str) -> bool {
    let mut processes = fs::read_dir("/proc").unwrap().flatten();
    processes.any(|it| {
        let line = fs::read(it.path().join("cmdline")).unwrap_or_default();
        String::from_utf8_lossy(&line).contains(pattern)
    })
}

#[test]
fn an_echo_server_is_measured_and_captured_under_the_labs_delay() {
    let [impaired, spared] = concurrently(["all", "replicas"], |links| {
        let lab = Lab::new();
        let flags = format!("--delay 50ms --impair {links} --capture --samples");
        let result = lab.execute(&format!("run --system {ECHO} {SHORT} {flags}"));
        (result.json(0), lab)
    });
    assert!(number(&spared.0, "latency_histogram/0/0") < 50.0);
    let (result, lab) = impaired;
    assert!((100.0..110.0).contains(&number(&result, "latency_histogram/0/0")));
    assert!(result["floor_ms"].is_null() && result["consensus"].is_null());
    for node in result["nodes"].as_array().unwrap() {
        assert!(number(node, "tx_bytes") > 0.0 && number(node, "max_rss_mib") > 1.0);
    }
    let completed = number(&result, "requests/completed");
    assert_eq!(
        text(&lab, "out/samples.csv").lines().count() as f64,
        completed + 1.0
    );
    let analysis = lab.execute("analyze out --json").json(0);
    assert!(number(&analysis, "packets") > 2.0 * completed, "{analysis}");
}

#[test]
fn values_reach_the_commands_as_variables_and_tcp_keys_through_the_namespace() {
    let show = "env | grep ^LAB_ | sort; ip route; cat /proc/sys/net/ipv4/tcp_wmem";
    let client = format!("{show}; sleep $LAB_DURATION; {CLAIM}");
    let lab = lab_with(&format!("{show}; {LISTENER}"), &client, "");
    let out = "$(touch>pwned);`id`";
    let flags = "-n 2 --clients 2 --rate 20 --payload 1KiB --set min=40ms --set buffer=2MiB";
    let result = run(&lab, &format!("{flags} --out {out}")).json(0);
    assert!(!lab.path("pwned").exists());
    assert_eq!(number(&result, "latency_ms/max"), 5.0);
    assert_eq!(number(&result, "timers_ms/min"), 40.0);
    for (node, host, address) in [("r1", 1, "10.1.0.2"), ("c1", 3, "10.2.0.4")] {
        let log = text(&lab, &format!("{out}/nodes/{node}.log"));
        for line in [
            &format!("LAB_HOST={host}\n"),
            &format!("LAB_ADDR={address}\n"),
            &format!("/{out}/nodes/{node}\n"),
            "LAB_ADDRS=10.1.0.1 10.1.0.2\n",
            "LAB_ADDR_0=10.1.0.1\n",
            "LAB_DURATION=1\n",
            "LAB_PAYLOAD=1024\n",
            "LAB_RATE=10\n",
            "LAB_REPLICAS=2\n",
            "\t2097152\n",
        ] {
            assert!(log.contains(line), "{line} in {log}");
        }
        let mut routes = log.lines().filter(|line| line.contains(" dev lab"));
        assert!(routes.all(|it| it.contains("rto_min lock 40ms")), "{log}");
    }
}

#[test]
fn faults_reach_every_process_of_a_replica_and_its_folder_survives_a_restart() {
    let beat = "while :; do date +%s.%N; sleep 0.05; done >>\"$LAB_DIR/beats\"";
    let replica = format!("echo >>\"$LAB_DIR/starts\"; (setsid sh -c '{beat}' &); {LISTENER}");
    let lab = lab_with(&replica, &format!("sleep $LAB_DURATION; {CLAIM}"), "");
    let faults = "--fault crash:r0@500ms --fault pause:r1@500ms+2s --fault restart:r2@500ms+2s";
    let result = run(&lab, &format!("-n 4 --duration 4s {faults}")).json(0);
    let beats = |node: &str| -> Vec<f64> {
        let text = text(&lab, &format!("out/nodes/{node}/beats"));
        text.lines().map(|line| line.parse().unwrap()).collect()
    };
    let end = *beats("r3").last().unwrap();
    assert!(end - beats("r0").last().unwrap() > 2.0);
    for node in ["r1", "r2"] {
        let beats = beats(node);
        assert!(beats.windows(2).any(|it| it[1] - it[0] > 1.5), "{node}");
        assert!(end - beats.last().unwrap() < 1.5, "{node}");
    }
    assert_eq!(text(&lab, "out/nodes/r2/starts"), "\n\n");
    assert!(result["nodes"][0]["crashed"] == true && result["nodes"][2]["restarts"] == 1);
}

#[test]
fn a_command_that_goes_wrong_fails_the_run_with_the_end_of_its_log() {
    let wait = "sleep $LAB_DURATION";
    let samples = |rows: &str| format!("{wait}; printf '{rows}' >\"$LAB_SAMPLES\"");
    let cases = [
        (
            "no-such-node",
            wait.to_owned(),
            "",
            "no-such-node: not found",
        ),
        (
            "echo oh no; sleep 0.5; exit 7",
            wait.to_owned(),
            "",
            "early, with 7; its log ends:\n    oh no",
        ),
        (
            LISTENER,
            "no-such-load".to_owned(),
            "",
            "no-such-load: not found",
        ),
        (
            LISTENER,
            "echo start_s,latency_ms >$LAB_SAMPLES; echo 0,1 >>$LAB_SAMPLES".to_owned(),
            "",
            "exited early",
        ),
        (LISTENER, wait.to_owned(), "", "without writing LAB_SAMPLES"),
        (
            LISTENER,
            samples(""),
            "",
            "c0.csv, line 1: the samples are empty",
        ),
        (
            LISTENER,
            samples("start_s,latency_ms\\n0,1\\n0.5,soon\\n"),
            "",
            "c0.csv, line 3: latency_ms",
        ),
        (
            LISTENER,
            wait.to_owned(),
            "ready = 'no-such-ctl'",
            "no-such-ctl: not found",
        ),
        (
            LISTENER,
            wait.to_owned(),
            "ready = 'echo busy; false'\nready_timeout = '1s'",
            "not ready in 1s\n  the log of `ready` ends:\n    busy",
        ),
    ];
    concurrently(cases, |(replica, client, more, cause)| {
        let result = run(&lab_with(replica, &client, more), "--duration 2s").json(1);
        let reason = result["reason"].as_str().unwrap();
        assert!(
            result["status"] == "failed" && reason.contains(cause),
            "{reason}"
        );
        assert!(result["throughput_tps"].is_null(), "{cause}");
    });
}

#[test]
fn requests_that_all_fail_are_a_stall() {
    let client = format!("sleep $LAB_DURATION; {}", CLAIM.replace("%g,5", "%g,"));
    let result = run(&lab_with(LISTENER, &client, ""), "").json(1);
    assert!(result["status"] == "stalled" && has_code(&result, "failed-requests"));
    assert_eq!(number(&result, "requests/failed"), 10.0);
}

#[test]
fn samples_that_end_early_are_a_stall_and_settings_that_do_nothing_are_named() {
    let early = CLAIM.replace("0.05 0.1 $LAB_DURATION", "0.01 0.01 0.5");
    let replica = format!("touch \"$LAB_SCRATCH/data\" && {LISTENER}");
    let lab = lab_with(&replica, &format!("sleep $LAB_DURATION; {early}"), "");
    let result = run(&lab, "--duration 3s --rate 1 --delay 5ms").json(1);
    assert!(result["status"] == "stalled" && has_code(&result, "samples-incomplete"));
    assert!(number(&result, "requests/longest_gap_ms") > 2_400.0);
    assert!(
        warns(&result, "does the client read LAB_RATE") && warns(&result, "no link is impaired")
    );
    assert!(!lab.path("out/nodes/scratch").exists());
    let again = lab.execute("sweep --from out --dry-run");
    assert!(
        again.stderr.contains("the commands are from out"),
        "{}",
        again.stderr
    );
}

#[test]
fn a_build_that_drops_requests_or_does_not_start_fails_the_gate() {
    let drops = CLAIM.replace("$LAB_DURATION)", "$LAB_DURATION | sed '2~2s/,5/,/')");
    let builds = [(LISTENER, CLAIM), (LISTENER, &drops), ("exit 1", CLAIM)];
    let [base, lossy, broken] = concurrently(builds, |(replica, claim)| {
        let lab = lab_with(replica, &format!("sleep $LAB_DURATION; {claim}"), "");
        lab.execute(&format!(
            "sweep --system s.toml {SHORT} --duration 500ms --repeats 3"
        ));
        lab
    });
    for (new, reason) in [
        (&lossy, "more of the new requests failed"),
        (&broken, "the new runs stall or fail"),
    ] {
        let compare = format!(
            "compare out {} --metric p50 --json",
            new.path("out").display()
        );
        assert_eq!(base.execute(&compare).json(1)["rows"][0]["reason"], reason);
    }
    let headline = lossy.execute("report out --json").json(0)["headline"].to_string();
    assert!(
        headline.contains("40.0% of the requests failed"),
        "{headline}"
    );
}

#[test]
fn no_child_outlives_the_run_however_it_ends() {
    concurrently([None, Some(Signal::INT), Some(Signal::KILL)], |signal| {
        let mark = format!(
            "987{}{}",
            std::process::id(),
            signal.map_or(0, Signal::as_raw)
        );
        let daemon = format!("(trap '' TERM; setsid sleep {mark} &)");
        let client = format!("{daemon}; touch begun; sleep $LAB_DURATION; {CLAIM}");
        let lab = lab_with(&format!("{daemon}; {LISTENER}"), &client, "");
        let seconds = if signal.is_some() { 100 } else { 1 };
        let arguments = format!("run --system s.toml {SHORT} --duration {seconds}s");
        let child = lab.command(&arguments).spawn().unwrap();
        wait_for(|| lab.path("begun").exists().then_some(()));
        if let Some(signal) = signal {
            assert!(is_running(&mark));
            kill_process(Pid::from_child(&child), signal).unwrap();
        }
        let code = child.wait_with_output().unwrap().status.code();
        if signal == Some(Signal::KILL) {
            wait_for(|| (!is_running(&mark)).then_some(()));
        } else {
            assert_eq!(code, Some(if signal.is_some() { 130 } else { 0 }));
            assert!(!is_running(&mark));
        }
    });
}

#[test]
fn what_cannot_apply_to_a_system_is_refused() {
    let lab = lab_with("true", "true", "");
    for (flags, cause) in [
        ("--batch 50", "--batch is for the lab's own nodes"),
        ("--proto quic", "a system opens its own sockets"),
        ("--tls", "--tls is for the lab's own nodes"),
        ("--traffic dag", "--traffic is for the lab's own nodes"),
        ("--fault silent:r0", "is for the lab's own nodes"),
        ("--backend sim", "cannot run other programs"),
        ("--backend loopback", "cannot run other programs"),
        ("--inventory . --rto S50", "a real host has none"),
        ("--inventory . --host-netem", "lists its `ports`"),
        ("--system ectd", "etcd"),
    ] {
        run(&lab, flags).assert_refused(2, cause);
    }
    let lab = lab_with("true", "true", "needs = 'no-such-node'\npackage = 'nodes'");
    run(&lab, "").assert_refused(3, "apt-get install nodes");
}

/// The value of the line of etcd's metrics that begins with `name`.
fn metric(metrics: &str, name: &str) -> f64 {
    let line = metrics.lines().find(|line| line.starts_with(name)).unwrap();
    line.rsplit(' ').next().unwrap().parse().unwrap()
}

/// With a restart of the leader, after which requests must complete again.
fn run_preset(lab: &Lab, name: &str, seconds: u32) -> Value {
    let flags = "-n 3 --backend uml --delay 20ms --rate 10 --fault restart:r0@2s+3s";
    let arguments = format!("run --system {name} {flags} --duration {seconds}s --json --out out");
    let result = lab.execute(&arguments).json(0);
    assert!((40.0..90.0).contains(&number(&result, "latency_ms/p50")));
    assert!(numbers(&result["per_second"]).last().unwrap() >= &9.0);
    assert_eq!(fs::read_dir(lab.path("out/nodes/r0")).unwrap().count(), 0);
    result
}

mod guest {
    use super::*;

    #[test]
    #[ignore = "needs etcd and the kernel of uml: make test-full"]
    fn etcd_elects_another_leader_and_agrees_with_the_lab() {
        let lab = Lab::new();
        let result = run_preset(&lab, "etcd", 8);
        // An election begins one to two timeouts of a second after the last heartbeat, and may be split.
        assert!((900.0..6_500.0).contains(&number(&result, "requests/longest_gap_ms")));
        let [restarted, other] =
            ["r0", "r1"].map(|it| text(&lab, &format!("out/nodes/c0/{it}.metrics")));
        let revision = "etcd_debugging_mvcc_current_revision";
        assert_eq!(metric(&restarted, revision), metric(&other, revision));
        let samples = text(&lab, "out/nodes/c0.csv");
        let answered = samples
            .lines()
            .skip(1)
            .filter(|it| !it.ends_with(','))
            .count() as f64;
        // One more is the put of `ready`. A put that failed may have been committed all the same.
        let unanswered = metric(&other, "etcd_mvcc_put_total") - answered - 1.0;
        assert!((0.0..=number(&result, "requests/failed")).contains(&unanswered));
    }

    #[test]
    #[ignore = "needs NATS and the kernel of uml: make test-full"]
    fn jetstream_outlives_its_leader() {
        let result = run_preset(&Lab::new(), "nats", 30);
        assert!(number(&result, "requests/longest_gap_ms") > 1_000.0);
    }

    #[test]
    #[ignore = "needs the kernel of uml: make test-full"]
    fn an_echo_reads_the_round_trip_on_netem() {
        let flags = "--backend uml --delay 10ms --impair all --warmup 1s";
        let result = Lab::new()
            .execute(&format!("run --system {ECHO} {SHORT} {flags}"))
            .json(0);
        assert_eq!(result["guest"]["forwarder"], "netem");
        assert!((20.0..20.5).contains(&number(&result, "latency_ms/max")));
        assert!(result["nodes"][0]["cpu_percent"].is_null());
    }
}
