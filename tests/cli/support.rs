//! Runs the command in a folder of its own.

use std::{
    path::PathBuf,
    process::{Command, Output, Stdio},
    time::{Duration, Instant},
};

use serde_json::Value;
use tempfile::TempDir;

pub const PROGRAM: &str = env!("CARGO_BIN_EXE_transport-lab");

pub const SIMULATED: &str = "--backend sim --proto rudp --seed 1";

pub struct Lab(TempDir);

impl Lab {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// A lab that has one file.
    pub fn with_file(name: &str, text: &str) -> Self {
        let lab = Self::new();
        std::fs::write(lab.path(name), text).unwrap();
        lab
    }

    pub fn is_empty(&self) -> bool {
        self.0.path().read_dir().unwrap().next().is_none()
    }

    pub fn command(&self, arguments: &str) -> Command {
        self.command_under(&[], arguments)
    }

    /// The command, started by `wrapper`.
    pub fn command_under(&self, wrapper: &[&str], arguments: &str) -> Command {
        let mut words = wrapper
            .iter()
            .copied()
            .chain([PROGRAM])
            .chain(arguments.split_whitespace());
        let mut command = Command::new(words.next().unwrap());
        command.args(words).current_dir(&self.0);
        command
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command
    }

    /// Runs a shell `script` in new user and mount namespaces, with the command as `"$@"`.
    pub fn execute_within(&self, script: &str, arguments: &str) -> Finished {
        let wrapper = ["unshare", "-Urm", "sh", "-c", script, "sh"];
        self.command_under(&wrapper, arguments)
            .output()
            .unwrap()
            .into()
    }

    pub fn execute(&self, arguments: &str) -> Finished {
        self.command(arguments).output().unwrap().into()
    }
}

#[derive(Debug)]
pub struct Finished {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Finished {
    fn from(output: Output) -> Self {
        Self {
            code: output.status.code(),
            stdout: String::from_utf8(output.stdout).unwrap(),
            stderr: String::from_utf8(output.stderr).unwrap(),
        }
    }
}

impl Finished {
    /// All of stdout as one JSON document, given that the exit status is `code`.
    pub fn json(&self, code: i32) -> Value {
        assert_eq!(self.code, Some(code), "{}{}", self.stderr, self.stdout);
        serde_json::from_str(&self.stdout).unwrap()
    }

    pub fn assert_refused(&self, code: i32, cause: &str) {
        assert_eq!(
            (self.code, &*self.stdout),
            (Some(code), ""),
            "{}",
            self.stderr
        );
        assert!(self.stderr.contains(cause), "{}", self.stderr);
    }
}

/// The result of a short run that must succeed. `flags` override the defaults here.
pub fn run(flags: &str) -> Value {
    let arguments = format!("run --json --warmup 200ms --duration 1s {flags}");
    let result = Lab::new().execute(&arguments).json(0);
    assert_eq!(result["consensus"]["agreement"], true);
    result
}

/// The number at a path such as `latency_ms/p50`.
pub fn number(result: &Value, path: &str) -> f64 {
    let value = result.pointer(&format!("/{path}"));
    value
        .and_then(Value::as_f64)
        .unwrap_or_else(|| panic!("{path} is {value:?}"))
}

/// Asserts that the number at `path` is within `percent` of `expected`.
pub fn assert_near(result: &Value, path: &str, expected: f64, percent: f64) {
    let found = number(result, path);
    let is_near = (found - expected).abs() <= expected * percent / 100.0;
    assert!(is_near, "{path} is {found}, not {expected}");
}

pub fn numbers(list: &Value) -> Vec<f64> {
    serde_json::from_value(list.clone()).unwrap()
}

pub fn warns(result: &Value, text: &str) -> bool {
    let mut warnings = result["warnings"].as_array().unwrap().iter();
    warnings.any(|warning| warning.as_str().unwrap().contains(text))
}

pub fn has_code(result: &Value, code: &str) -> bool {
    let codes = result["warning_codes"].as_array().unwrap();
    assert_eq!(codes.len(), result["warnings"].as_array().unwrap().len());
    codes.iter().any(|found| found == code)
}

/// Calls `poll` until it returns a value.
pub fn wait_for<T>(mut poll: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(value) = poll() {
            return value;
        }
        assert!(start.elapsed() < Duration::from_secs(30), "timed out");
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// Like [`run`], but in virtual time, so that the load on the machine does not matter.
pub fn simulate(flags: &str) -> Value {
    run(&format!("{SIMULATED} {flags}"))
}

/// Runs each case in a thread of its own, for runs that mostly wait for timers.
pub fn concurrently<T: Send, R: Send, const N: usize>(
    cases: [T; N],
    run: impl Fn(T) -> R + Sync,
) -> [R; N] {
    std::thread::scope(|scope| {
        let threads = cases.map(|case| scope.spawn(|| run(case)));
        threads.map(|thread| thread.join().unwrap())
    })
}
