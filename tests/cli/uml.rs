//! `--backend uml` and `kernel`: real Linux in virtual time.

use std::{fs, os::unix::fs::PermissionsExt, process::Command};

use crate::support::{Finished, Lab};

const BUILD_IT: &str = "transport-lab kernel build";

/// With a cache that has no kernel.
fn command_without_kernel(lab: &Lab, arguments: &str) -> Command {
    let mut command = lab.command(arguments);
    command.env("XDG_CACHE_HOME", lab.path("cache"));
    command
}

fn without_kernel(lab: &Lab, arguments: &str) -> Finished {
    let output = command_without_kernel(lab, arguments).output();
    output.unwrap().into()
}

#[test]
fn without_a_kernel_every_command_exits_3_and_says_how_to_build_it() {
    let lab = Lab::new();
    for arguments in [
        "kernel path",
        "run --backend uml",
        "run --backend uml --dry-run",
        "sweep --backend uml --loss 0,1% --out sweep",
        "exec --backend uml --host true",
        "bench transport --backend uml --proto tcp",
    ] {
        without_kernel(&lab, arguments).assert_refused(3, BUILD_IT);
    }
    let diagnosis = without_kernel(&lab, "doctor --json").json(0);
    let mut backends = diagnosis["backends"].as_array().unwrap().iter();
    let uml = backends.find(|check| check["name"] == "uml").unwrap();
    assert!(uml["ok"] == false && uml["remedy"].as_str().unwrap().contains(BUILD_IT));
    assert!(lab.is_empty());
}

#[test]
fn what_a_guest_cannot_do_is_refused_before_its_kernel_is_looked_for() {
    let lab = Lab::new();
    for (arguments, cause) in [
        ("run --proto rudp --io poll", "only while nodes sleep"),
        ("run --guest-memory 1MiB", "--guest-memory"),
        ("exec --host true --spin-limit 0", "--spin-limit"),
        ("bench transport --proto raw-tcp", "charged no work"),
    ] {
        without_kernel(&lab, &format!("{arguments} --backend uml")).assert_refused(2, cause);
    }
}

#[test]
fn a_build_names_the_missing_packages_and_refuses_what_is_no_recent_linux() {
    let lab = Lab::new();
    without_kernel(&lab, "kernel build --source nowhere").assert_refused(2, "nowhere");

    fs::create_dir(lab.path("bin")).unwrap();
    let build = |source: &str| -> Finished {
        let mut command = command_without_kernel(&lab, &format!("kernel build --source {source}"));
        command
            .env("PATH", lab.path("bin"))
            .output()
            .unwrap()
            .into()
    };
    // None of these sources gets as far as needing more than a tool's presence.
    let install = |tool: &str| {
        let path = lab.path("bin").join(tool);
        fs::write(&path, "#!/bin/sh\necho it is broken >&2; exit 1").unwrap();
        fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
    };
    ["make", "tar", "xz", "gcc"].into_iter().for_each(install);
    build(".").assert_refused(3, "sudo apt-get install flex bison bc");
    ["flex", "bison", "bc"].into_iter().for_each(install);

    build(".").assert_refused(2, "not the source of Linux");
    fs::write(lab.path("Makefile"), "VERSION = 6\nPATCHLEVEL = 1\n").unwrap();
    build(".").assert_refused(2, "it is Linux 6.1, and 6.12 or later is needed");
    build("Makefile").assert_refused(2, "it is broken");
    fs::write(lab.path("Makefile"), "VERSION = 7\nPATCHLEVEL = 0\n").unwrap();
    build(".").assert_refused(1, "it is broken");
    assert_eq!(
        lab.path("cache/transport-lab").read_dir().unwrap().count(),
        0
    );
}
