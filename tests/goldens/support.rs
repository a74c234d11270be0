//! Runs the command in an empty folder, with no environment but `PATH`.

use std::{env, fs, path::PathBuf, process::Command};

use serde_json::Value;
use sha2::{Digest, Sha256};
use tempfile::TempDir;

/// A short simulated run. Later flags override these.
pub const SIMULATE: &str = "run --backend sim --seed 1 --warmup 100ms --duration 300ms";

pub struct Sandbox(TempDir);

impl Sandbox {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn json(&self, name: &str) -> Value {
        serde_json::from_slice(&fs::read(self.path(name)).unwrap()).unwrap()
    }

    /// Runs the command, and returns its arguments, stdout, stderr (after `! `) and exit status.
    pub fn transcript(&self, arguments: &str) -> String {
        let output = Command::new(env!("CARGO_BIN_EXE_transport-lab"))
            .args(arguments.split_whitespace())
            .current_dir(&self.0)
            .env_clear()
            .env("PATH", env::var_os("PATH").unwrap())
            .output()
            .unwrap();
        let mut text = format!("$ {arguments}\n");
        text += &String::from_utf8(output.stdout).unwrap();
        for line in String::from_utf8(output.stderr).unwrap().lines() {
            text += format!("! {line}").trim_end();
            text += "\n";
        }
        text + &format!("[exit {}]\n", output.status.code().unwrap())
    }

    /// Runs a command that must succeed.
    pub fn run(&self, arguments: &str) {
        let transcript = self.transcript(arguments);
        assert!(transcript.ends_with("[exit 0]\n"), "{transcript}");
    }
}

/// Stands in for contents that are too long to store.
pub fn digest(contents: impl AsRef<[u8]>) -> String {
    let contents = contents.as_ref();
    let hash = format!("{:x}", Sha256::digest(contents));
    format!("{} bytes, SHA-256 {}", contents.len(), &hash[..16])
}

/// Overwrites the fields of a `run.json` that depend on the machine, the clock or the version.
pub fn pin_environment(result: &mut Value) {
    result["started_at"] = "2000-01-01T00:00:00Z".into();
    result["setup_s"] = 0.into();
    result["machine"] = serde_json::json!({
        "version": "0.0.0",
        "kernel": "6.0",
        "cpu": "a CPU",
        "cores": 2,
    });
}
