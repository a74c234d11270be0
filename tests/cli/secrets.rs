//! TLS secrets go where the user asks, and a capture holds its own run's alone.

use std::{
    fs::{self, File, Permissions},
    io::Write,
    os::unix::fs::PermissionsExt,
};

use crate::support::{Finished, Lab, wait_for};

const LABEL: &str = "CLIENT_TRAFFIC_SECRET_0 ";

fn mode(lab: &Lab, name: &str) -> u32 {
    lab.path(name).metadata().unwrap().permissions().mode() & 0o777
}

fn wait_for_secrets(lab: &Lab) {
    wait_for(|| {
        let log = fs::read_to_string(lab.path("keys")).ok()?;
        log.contains(LABEL).then_some(())
    });
}

#[test]
fn keys_are_logged_on_request_and_stored_nowhere_else() {
    let lab = Lab::new();
    let arguments =
        "run --json --proto quic --key-log keys --rate 50 --warmup 0 --duration 1s --out out";
    let finished = lab.execute(arguments);
    finished.json(0);
    let log = fs::read_to_string(lab.path("keys")).unwrap();
    // Both ends of six links.
    assert!(log.matches(LABEL).count() >= 12);
    assert_eq!(mode(&lab, "keys"), 0o600);
    assert!(
        log.lines()
            .all(|line| !finished.stdout.contains(line.rsplit(' ').next().unwrap()))
    );
}

#[test]
fn a_capture_has_none_of_the_secrets_that_other_programs_log() {
    for flags in [
        "--backend switch --rate 50 --duration 2s",
        "--backend sim --rate 200 --duration 5s",
    ] {
        let lab = Lab::new();
        let mut shared = File::options()
            .create(true)
            .append(true)
            .open(lab.path("keys"))
            .unwrap();
        shared
            .set_permissions(Permissions::from_mode(0o640))
            .unwrap();
        let mut command = lab.command(&format!(
            "run --json --proto quic --capture --warmup 0 --out out {flags}"
        ));
        let runner = command.env("SSLKEYLOGFILE", "keys").spawn().unwrap();
        wait_for_secrets(&lab);
        shared.write_all(b"CLIENT_RANDOM of-a-browser\n").unwrap();
        assert_eq!(
            Finished::from(runner.wait_with_output().unwrap()).code,
            Some(0)
        );

        let capture = fs::read(lab.path("out/capture.pcapng")).unwrap();
        let capture = String::from_utf8_lossy(&capture);
        assert!(capture.contains(LABEL) && !capture.contains("of-a-browser"));
        assert_eq!(
            [mode(&lab, "keys"), mode(&lab, "out/capture.pcapng")],
            [0o640, 0o600]
        );
    }
}

#[test]
fn a_killed_capture_leaves_no_secret_in_its_folder() {
    let lab = Lab::new();
    let arguments = "run --proto quic --capture --key-log keys --rate 50 --duration 60s --out out";
    let mut runner = lab.command(arguments).spawn().unwrap();
    wait_for_secrets(&lab);
    runner.kill().unwrap();
    runner.wait().unwrap();
    assert_eq!(lab.path("out").read_dir().unwrap().count(), 0);
}
