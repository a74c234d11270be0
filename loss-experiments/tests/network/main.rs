//! The lab network, and the transports on it.
#![allow(clippy::unwrap_used)]

mod conformance;
mod group;
mod kernel;
mod link_model;
mod peer;
mod strangers;

use std::{process::Command, time::Duration};

/// Long enough for a busy machine; only a failing test waits this long.
const TIMEOUT: Duration = Duration::from_secs(60);

/// Runs `test` as root of a user namespace, for which the test program has to start anew.
fn with_privileges(test: impl FnOnce()) {
    const MARK: &str = "TRANSPORT_LAB_TEST_IN_NAMESPACE";
    if std::env::var_os(MARK).is_some() {
        return test();
    }
    let output = Command::new("unshare")
        .args(["--user", "--map-root-user", "--net"])
        .arg(std::env::current_exe().unwrap())
        .args([
            "--include-ignored",
            "--exact",
            std::thread::current().name().unwrap(),
        ])
        .envs([(MARK, "1"), ("RUNTIME_DIRECTORY", "/dev/null")])
        .output()
        .unwrap();
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(
        text.contains("test result: ok. 1 passed"),
        "{}: {text}",
        output.status
    );
}

fn runtime() -> tokio::runtime::Runtime {
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .unwrap()
}
