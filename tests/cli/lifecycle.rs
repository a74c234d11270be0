//! Runs that are ended early, and runs side by side.

use std::{
    fs, os::unix::process::CommandExt, path::PathBuf, process::Child, thread::sleep, time::Duration,
};

use rustix::process::{Pid, Signal, kill_process, kill_process_group};

use crate::support::{Finished, Lab, has_code, number, wait_for};

struct Process {
    pid: i32,
    parent: u32,
    cpu_ticks: u64,
    name: String,
    /// `None` once it has exited.
    namespace: Option<PathBuf>,
}

fn processes() -> Vec<Process> {
    let read = |folder: PathBuf| {
        let stat = fs::read_to_string(folder.join("stat")).ok()?;
        let fields: Vec<_> = stat.rsplit_once(')')?.1.split_whitespace().collect();
        let command = fs::read_to_string(folder.join("cmdline")).ok()?;
        Some(Process {
            pid: folder.file_name()?.to_str()?.parse().ok()?,
            parent: fields[1].parse().ok()?,
            cpu_ticks: fields[11].parse::<u64>().ok()? + fields[12].parse::<u64>().ok()?,
            name: command.split_terminator('\0').next_back()?.to_owned(),
            namespace: fs::read_link(folder.join("ns/net")).ok(),
        })
    };
    let folders = fs::read_dir("/proc").unwrap().flatten();
    folders.filter_map(|entry| read(entry.path())).collect()
}

/// Starts a long run, and returns its processes once the client has been busy for a while.
fn start_measuring(lab: &Lab) -> (Child, Vec<Process>) {
    start_measuring_under(&[], lab)
}

fn start_measuring_under(wrapper: &[&str], lab: &Lab) -> (Child, Vec<Process>) {
    let arguments = "run --json --proto sctp --warmup 0 --duration 60s --out out";
    let mut command = lab.command_under(wrapper, arguments);
    let runner = command.process_group(0).spawn().unwrap();
    let nodes = wait_for(|| {
        let mut nodes = processes();
        nodes.retain(|process| process.parent == runner.id());
        let is_busy = nodes
            .iter()
            .any(|node| node.name == "c0" && node.cpu_ticks > 10);
        is_busy.then_some(nodes)
    });
    assert_eq!(nodes.len(), 6, "four replicas, a client and the switch");
    (runner, nodes)
}

/// A namespace without a name ends with the last process that is in it or holds it.
fn assert_all_gone(nodes: &[Process]) {
    let is_node = |process: &Process| {
        nodes
            .iter()
            .any(|node| node.pid == process.pid && node.namespace == process.namespace)
    };
    wait_for(|| (!processes().iter().any(is_node)).then_some(()));
}

#[test]
fn ctrl_c_keeps_what_was_measured_and_leaves_nothing_behind() {
    let lab = Lab::new();
    let (runner, nodes) = start_measuring(&lab);
    lab.execute("run --out out")
        .assert_refused(2, "in use by another run");
    kill_process_group(Pid::from_child(&runner), Signal::INT).unwrap();
    let finished = Finished::from(runner.wait_with_output().unwrap());
    let result = finished.json(130);
    assert_eq!(result["status"], "interrupted");
    assert!(number(&result, "throughput_tps") > 0.0 && number(&result, "measured_s") < 60.0);
    assert_eq!(
        fs::read_to_string(lab.path("out/run.json")).unwrap(),
        finished.stdout
    );
    assert_all_gone(&nodes);
}

fn signal(runner: &Child, signal: Signal) {
    kill_process(Pid::from_child(runner), signal).unwrap();
}

#[test]
fn a_hang_up_ends_a_run_as_ctrl_c_does() {
    let lab = Lab::new();
    let (runner, _) = start_measuring_under(&["env", "--default-signal=HUP"], &lab);
    signal(&runner, Signal::HUP);
    let result = Finished::from(runner.wait_with_output().unwrap()).json(130);
    assert!(lab.path("out/run.json").exists() && !has_code(&result, "suspended"));
}

#[test]
fn under_nohup_a_run_goes_on_and_says_if_it_was_stopped() {
    let lab = Lab::new();
    let (mut runner, _) = start_measuring_under(&["nohup"], &lab);
    signal(&runner, Signal::HUP);
    signal(&runner, Signal::STOP);
    sleep(Duration::from_secs(2));
    signal(&runner, Signal::CONT);
    sleep(Duration::from_millis(500));
    assert!(runner.try_wait().unwrap().is_none());
    signal(&runner, Signal::TERM);
    let result = Finished::from(runner.wait_with_output().unwrap()).json(130);
    assert!(has_code(&result, "suspended"), "{}", result["warnings"]);
}

#[test]
fn sigkill_leaves_nothing_behind() {
    let lab = Lab::new();
    let (mut runner, nodes) = start_measuring(&lab);
    runner.kill().unwrap();
    runner.wait().unwrap();
    assert_all_gone(&nodes);
}

#[test]
fn a_node_that_dies_unexpectedly_fails_the_run() {
    let lab = Lab::new();
    let (runner, nodes) = start_measuring(&lab);
    let victim = nodes.iter().find(|node| node.name == "r2").unwrap();
    kill_process(Pid::from_raw(victim.pid).unwrap(), Signal::KILL).unwrap();
    let result = Finished::from(runner.wait_with_output().unwrap()).json(1);
    assert_eq!(result["status"], "failed");
    assert!(result["reason"].as_str().unwrap().starts_with("r2 failed"));
    assert!(number(&result, "requests/completed") > 0.0);
}

#[test]
fn runs_at_the_same_time_do_not_collide() {
    let lab = Lab::new();
    let runs = ["switch", "switch", "loopback", "loopback"].map(|backend| {
        let flags = format!("--proto sctp --backend {backend} --rate 100 --warmup 0 --duration 2s");
        lab.command(&format!("run --json {flags}")).spawn().unwrap()
    });
    for run in runs {
        let result = Finished::from(run.wait_with_output().unwrap()).json(0);
        assert_eq!(number(&result, "transport/rejected"), 0.0);
    }
    assert_eq!(fs::read_dir(lab.path("results")).unwrap().count(), 4);
}
