//! Runs the command repeatedly, and takes medians.

use std::{
    fs,
    path::Path,
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use serde_json::Value;

pub const PROGRAM: &str = env!("CARGO_BIN_EXE_transport-lab");
pub const REPEATS: usize = 5;
pub const SECONDS: u32 = 3;

pub fn execute(arguments: &str) -> Value {
    execute_with(arguments, &[])
}

/// Each of `more` is one argument, spaces and all.
pub fn execute_with(arguments: &str, more: &[&str]) -> Value {
    execute_in(tempfile::tempdir().unwrap().path(), arguments, more)
}

/// For commands that read what an earlier one has left in `folder`.
pub fn execute_in(folder: &Path, arguments: &str, more: &[&str]) -> Value {
    let mut command = Command::new(PROGRAM);
    command
        .args(arguments.split_whitespace())
        .args(more)
        .arg("--json");
    let output = command.current_dir(folder).output().unwrap();
    let stderr = String::from_utf8_lossy(&output.stderr);
    serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{arguments}: {stderr}"))
}

/// Each row's results. The rows run alternately, so that drift affects all of them alike.
pub fn interleaved(rows: &[impl AsRef<str>]) -> Vec<Vec<Value>> {
    let mut results = vec![Vec::new(); rows.len()];
    for _ in 0..REPEATS {
        for (row, results) in rows.iter().zip(&mut results) {
            results.push(execute(row.as_ref()));
        }
    }
    results
}

pub fn number(result: &Value, pointer: &str) -> f64 {
    result
        .pointer(pointer)
        .and_then(Value::as_f64)
        .unwrap_or(f64::NAN)
}

pub fn median(results: &[Value], pointer: &str) -> f64 {
    median_of(results, |result| number(result, pointer))
}

pub fn median_of<T>(results: &[T], figure: impl Fn(&T) -> f64) -> f64 {
    let mut values: Vec<_> = results
        .iter()
        .map(figure)
        .filter(|value| !value.is_nan())
        .collect();
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied().unwrap_or(f64::NAN)
}

/// The seconds that `command` takes, and the peak RSS of its own process in MiB.
pub fn cost(command: &mut Command) -> (f64, f64) {
    let start = Instant::now();
    let mut kib = 0.0;
    let mut child = command
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    while child.try_wait().unwrap().is_none() {
        let status = fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap_or_default();
        let peak = status.lines().find_map(|line| {
            line.strip_prefix("VmHWM:")?
                .trim_end_matches("kB")
                .trim()
                .parse()
                .ok()
        });
        kib = peak.unwrap_or(kib);
        std::thread::sleep(Duration::from_millis(10));
    }
    assert!(child.wait().unwrap().success());
    (start.elapsed().as_secs_f64(), kib / 1024.0)
}
