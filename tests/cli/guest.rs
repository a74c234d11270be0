//! `--backend uml`, once its kernel has been built.

use std::{
    fs,
    io::{BufRead, BufReader},
    os::unix::{fs::PermissionsExt, process::CommandExt},
    process::Child,
    time::{Duration, Instant},
};

use procfs_core::{FromRead, process::Stat};
use rustix::process::{Pid, Signal, kill_process, kill_process_group};

use crate::{
    bottleneck::planted_causes_are_found,
    exec::{self, exec, ping_replies},
    kernel::assert_within_5_percent,
    link::bench_link,
    support::{Finished, Lab, has_code, number, run, wait_for, warns},
};

#[test]
#[ignore = "needs the kernel of uml: make test-full"]
fn tcp_on_netem_in_a_guest_takes_as_long_as_on_the_switch() {
    let flags = "--proto tcp --network wan-aws --rate 100 --warmup 4s";
    let guest = run(&format!("{flags} --backend uml --duration 60s"));
    assert!(guest["simulated"] == true && guest["config"]["backend"] == "uml");
    assert!(guest["guest"]["forwarder"] == "netem" && guest["config"]["seed"].is_null());
    assert_eq!(number(&guest, "measured_s"), 60.0);
    assert!(number(&guest, "network/packets") > 1_000.0);
    assert!(number(&guest, "guest/used_memory_mib") < number(&guest, "guest/memory_mib") / 4.0);
    let real = run(&format!("{flags} --backend switch --duration 6s"));
    let median = |result| number(result, "latency_ms/p50");
    assert_within_5_percent("p50, ms", median(&guest), median(&real));
}

#[test]
#[ignore = "needs the kernel of uml: make test-full"]
fn quic_on_a_lossy_wan_agrees_with_the_simulator() {
    let flags = "--proto quic --network wan-aws --loss 1% --rate 100 --warmup 5s --duration 60s";
    let median = |backend| number(&run(&format!("{flags} {backend}")), "latency_ms/p50");
    let simulated = median("--backend sim --seed 1");
    assert_within_5_percent("p50, ms", median("--backend uml"), simulated);
}

#[test]
#[ignore = "needs the kernel of uml: make test-full"]
fn work_is_charged_as_in_the_simulator_and_by_the_users_table() {
    let lab = Lab::new();
    let table = include_str!("../../loss-experiments/src/config/costs.json");
    let mut table: serde_json::Value = serde_json::from_str(table).unwrap();
    for row in table["rows"].as_array_mut().unwrap() {
        row["sign_us"] = 5_000.into();
    }
    fs::write(lab.path("slow.json"), table.to_string()).unwrap();
    let closed_loop = |flags: &str| {
        let arguments = format!("run --json --proto rudp --warmup 100ms {flags}");
        lab.execute(&arguments).json(0)
    };
    let guest = closed_loop("--backend uml --costs slow.json --duration 2s");
    let simulated = closed_loop("--backend sim --costs slow.json --duration 2s");
    for figure in ["throughput_tps", "nodes/0/cpu_percent"] {
        assert_within_5_percent(figure, number(&guest, figure), number(&simulated, figure));
    }
    let built_in = closed_loop("--backend uml --duration 100ms");
    let throughput = |result| number(result, "throughput_tps");
    assert!((5.0..50.0).contains(&(throughput(&built_in) / throughput(&guest))));
}

#[test]
#[ignore = "needs the kernel of uml: make test-full"]
fn a_recording_takes_the_switch_and_its_files_reach_the_host() {
    let lab = Lab::new();
    let load = "-n 2 --proto tcp --tls --delay 20ms --loss 5% --rate 50 --duration 10s";
    let recordings = "--capture --trace --samples --key-log keys --out out";
    let finished = lab.execute(&format!("run -v --json --backend uml {load} {recordings}"));
    let result = finished.json(0);
    assert!(result["guest"]["forwarder"] == "switch" && result["config"]["seed"].is_u64());
    assert!(finished.stderr.contains("name=r1"), "{}", finished.stderr);
    let samples = fs::read_to_string(lab.path("out/samples.csv")).unwrap();
    let completed = number(&result, "requests/completed");
    assert_eq!(samples.lines().count() as f64, completed + 1.0);
    assert_eq!(lab.path("out").read_dir().unwrap().count(), 4);
    let keys = fs::metadata(lab.path("keys")).unwrap();
    assert!(keys.len() > 0 && keys.permissions().mode() & 0o777 == 0o600);
    assert!(lab.execute("analyze out").stdout.contains("proposal"));
    assert!(lab.execute("explain out").stdout.contains("was dropped"));
}

#[test]
#[ignore = "needs the kernel of uml: make test-full"]
fn a_sweep_with_faults_is_reported_as_simulated() {
    let lab = Lab::new();
    let axes = "--proto tcp,sctp --fault crash:r0@1s --view-timeout 500ms --rate 50 --delay 10ms";
    let sweep = lab.execute(&format!(
        "sweep --backend uml {axes} --repeats 1 --out sweep"
    ));
    assert_eq!(sweep.code, Some(0), "{}", sweep.stderr);
    let report = fs::read_to_string(lab.path("sweep/report.html")).unwrap();
    assert!(report.contains("2 runs are simulated"));

    let seeded = "run --json --backend uml --seed 1 --rate 50 --duration 1s --out seeded";
    lab.execute(seeded).json(0);
    let joint = lab.execute("report --json sweep seeded").json(0);
    assert!(warns(&joint, "more than one kind of guest"));
}

#[test]
#[ignore = "needs the kernel of uml: make test-full"]
fn one_sweep_ranks_all_transports_in_virtual_time() {
    let lab = Lab::new();
    let axes = "--proto tcp,sctp,quic,rudp --rto Fast --delay 20ms --loss 1% --rate 100";
    let sweep = format!("sweep --json --backend virtual {axes} --repeats 2 --out sweep");
    lab.execute(&sweep).json(0);
    let report = lab.execute("report --json sweep").json(0);
    assert_eq!(report["answers"].as_array().unwrap().len(), 1);
    let page = fs::read_to_string(lab.path("sweep/report.html")).unwrap();
    assert!(page.contains("8 runs are simulated"));
    assert!(page.contains("sctp, quic and rudp ran in sim, and tcp in uml"));
}

#[test]
#[ignore = "needs the kernel of uml: make test-full"]
fn sctp_in_a_guest_takes_as_long_as_in_the_simulator_on_either_stack() {
    let flags = "--proto sctp --rto Fast --network wan-aws --rate 100 --warmup 4s --duration 30s";
    let median = |more| number(&run(&format!("{flags} {more}")), "latency_ms/p50");
    let simulated = median("--backend sim");
    for guest in ["--backend uml", "--backend virtual --set sctp.stack=kernel"] {
        assert_within_5_percent(guest, median(guest), simulated);
    }
}

#[test]
#[ignore = "needs the kernel of uml: make test-full"]
fn both_benchmarks_measure_the_link() {
    let link = "--backend uml --delay 10ms --bandwidth 5mbit";
    let rows = bench_link(&format!("{link} --loss 2%"));
    assert!(rows.iter().all(|row| row["agrees"] == true), "{rows:?}");
    let arguments = format!("bench transport --json {link} --proto tcp --size 1KiB --repeats 1");
    let result = Lab::new().execute(&arguments).json(0);
    assert!(result["simulated"] == true && warns(&result, "no row for raw-tcp"));
    assert!((20e3..25e3).contains(&number(&result, "rows/0/rtt_p50_us")));
    assert!((4.0..5.0).contains(&number(&result, "rows/0/mbit_per_s")));
}

#[test]
#[ignore = "needs the kernel of uml: make test-full"]
fn five_minutes_of_ping_take_seconds() {
    let start = Instant::now();
    let hosts = [
        "sleep infinity",
        "ping -n -c 300 r0; echo to stderr >&2; exit 7",
    ];
    let finished = exec(&Lab::new(), "--backend uml --delay 100ms", &hosts);
    assert!(start.elapsed() < Duration::from_secs(60));
    assert!(finished.code == Some(7) && finished.stderr.starts_with("to stderr\n"));
    let replies = ping_replies(&finished.stdout);
    assert_eq!(replies.len(), 300);
    assert!(replies.iter().all(|(_, ms)| *ms == 200.0), "{replies:?}");
}

#[test]
#[ignore = "needs etcd and the kernel of uml: make test-full"]
fn etcd_keeps_a_value_through_the_loss_of_a_member() {
    exec::assert_etcd_keeps_a_value_through_the_loss_of_a_member("uml");
}

#[test]
#[ignore = "needs the kernel of uml: make test-full"]
fn programs_write_to_the_current_folder_alone() {
    let lab = Lab::new();
    let other = Lab::new();
    fs::write(other.path("kept"), "before\n").unwrap();
    let script =
        r#"cat "$OTHER/kept" >copy; touch "$OTHER/new"; echo after >"$OTHER/kept"; mktemp"#;
    let mut command = exec::command(&lab, "--backend uml", &[script]);
    let output = command.env("OTHER", other.path("")).output();
    let finished = Finished::from(output.unwrap());
    assert_eq!(finished.code, Some(0), "{}", finished.stderr);
    assert_eq!(finished.stderr.matches("Read-only file system").count(), 2);
    assert!(!fs::exists(finished.stdout.trim()).unwrap() && !other.path("new").exists());
    for path in [lab.path("copy"), other.path("kept")] {
        assert_eq!(fs::read_to_string(path).unwrap(), "before\n");
    }
}

#[test]
#[ignore = "needs the kernel of uml: make test-full"]
fn a_program_that_spins_ends_the_guest() {
    for spinner in ["while :; do :; done", "perl -e '1 while time'"] {
        let flags = "--backend uml --spin-limit 1s";
        exec(&Lab::new(), flags, &[spinner, "sleep 60"]).assert_refused(1, "a program spins");
    }
}

#[test]
#[ignore = "needs the kernel of uml: make test-full"]
fn a_guest_that_runs_out_of_memory_says_so() {
    let cause = "ran out of its 128MiB of memory; raise --guest-memory";
    let flags = "--backend uml --guest-memory 128MiB";
    exec(&Lab::new(), flags, &["tail /dev/zero"]).assert_refused(1, cause);
    // This one thrashes, and the kernel would never end it.
    let finished = Lab::new().execute(&format!(
        "run {flags} --payload 1MiB --batch 10 --in-flight 400"
    ));
    let said = finished.stdout + &finished.stderr;
    assert!(finished.code == Some(1) && said.contains(cause), "{said}");
}

#[test]
#[ignore = "needs strace and the kernel of uml: make test-full"]
fn a_refused_ptrace_exits_3() {
    // A process has one tracer at most.
    let traced = ["strace", "--follow-forks", "--output=/dev/null"];
    let output = Lab::new()
        .command_under(&traced, "run --backend uml")
        .output();
    Finished::from(output.unwrap()).assert_refused(3, "needs ptrace");
}

fn processes() -> impl Iterator<Item = Stat> {
    let folders = fs::read_dir("/proc").unwrap().flatten();
    folders.filter_map(|entry| Stat::from_file(entry.path().join("stat")).ok())
}

/// The id of the kernel's process, which is that of its group too.
fn kernel_of(lab: &Child) -> i32 {
    let kernel = processes().find(|process| process.ppid == lab.id() as i32);
    kernel.unwrap().pid
}

fn assert_guest_is_gone(kernel: i32) {
    let is_left = |process: Stat| process.pgrp == kernel && process.state != 'Z';
    wait_for(|| (!processes().any(is_left)).then_some(()));
}

/// Starts a run, and returns it once it has measured for three virtual seconds. If the test fails,
/// the run ends by itself in about a minute.
fn start_measuring(lab: &Lab) -> Child {
    let flags =
        "--backend uml --rate 20 --delay 10ms --duration 10min --samples --fault pause:r3@3s+1ms";
    let mut command = lab.command(&format!("run --json --out out {flags}"));
    command.env("RUST_LOG", "transports_sim::life_cycle=debug");
    let mut runner = command.process_group(0).spawn().unwrap();
    let mut log = BufReader::new(runner.stderr.as_mut().unwrap()).lines();
    assert!(log.any(|line| line.unwrap().contains("paused by a fault")));
    runner
}

#[test]
#[ignore = "needs the kernel of uml: make test-full"]
fn ctrl_c_keeps_what_was_measured() {
    let lab = Lab::new();
    let runner = start_measuring(&lab);
    let kernel = kernel_of(&runner);
    kill_process_group(Pid::from_child(&runner), Signal::INT).unwrap();
    let result = Finished::from(runner.wait_with_output().unwrap()).json(130);
    assert!(result["status"] == "interrupted" && lab.path("out/run.json").exists());
    assert!(number(&result, "measured_s") >= 3.0 && number(&result, "latency_ms/p50") > 60.0);
    assert!(!has_code(&result, "suspended"));
    assert_guest_is_gone(kernel);
}

#[test]
#[ignore = "needs the kernel of uml: make test-full"]
fn a_panic_or_a_killed_kernel_fails_the_run_and_keeps_its_counters() {
    for (signal, cause) in [
        (Signal::ILL, "kernel panicked"),
        (Signal::KILL, "kernel ended"),
    ] {
        let lab = Lab::new();
        let runner = start_measuring(&lab);
        let kernel = kernel_of(&runner);
        kill_process(Pid::from_raw(kernel).unwrap(), signal).unwrap();
        let result = Finished::from(runner.wait_with_output().unwrap()).json(1);
        let reason = result["reason"].as_str().unwrap();
        assert!(reason.contains(cause), "{reason}");
        assert!(number(&result, "consensus/blocks") > 0.0);
        assert!(has_code(&result, "samples-incomplete"));
        assert_guest_is_gone(kernel);
    }
}

#[test]
#[ignore = "needs the kernel of uml: make test-full"]
fn a_guest_ends_once_nobody_reads_its_output() {
    let lab = Lab::new();
    let mut command = exec::command(&lab, "--backend uml", &["true", "ping -n r0"]);
    let mut runner = command.env("TMPDIR", "/dev/shm").spawn().unwrap();
    let output = BufReader::new(runner.stdout.take().unwrap());
    assert_eq!(output.lines().take(3).count(), 3);
    wait_for(|| runner.try_wait().unwrap());
    runner.wait().unwrap();
}

#[test]
#[ignore = "needs the kernel of uml: make test-full"]
fn sigkill_leaves_no_guest_and_no_file_even_while_a_program_spins() {
    let lab = Lab::new();
    let script = "echo up; sleep 1; while :; do :; done";
    let mut command = exec::command(&lab, "--backend uml", &[script]);
    command.env("TMPDIR", lab.path(""));
    let mut runner = command.spawn().unwrap();
    let mut output = BufReader::new(runner.stdout.take().unwrap()).lines();
    assert_eq!(output.next().unwrap().unwrap(), "up");
    let kernel = kernel_of(&runner);
    std::thread::sleep(Duration::from_millis(500));
    runner.kill().unwrap();
    runner.wait().unwrap();
    assert_guest_is_gone(kernel);
    assert!(lab.is_empty());
}

#[test]
#[ignore = "needs the kernel of uml: make test-full"]
fn the_kernel_says_what_holds_its_transports_back() {
    let kinds = ["congestion-window", "flow-window", "loss"];
    planted_causes_are_found("--backend uml --proto tcp", &kinds);
    planted_causes_are_found(
        "--backend uml --proto sctp --set sctp.stack=kernel",
        &["flow-window"],
    );
}
