//! The .deb, unpacked in a folder of its own.

use std::{fs, process::Command};

use crate::support::{Finished, Lab, PROGRAM};

#[test]
#[ignore = "builds a package: make test-full"]
fn the_package_has_the_program_its_pages_and_its_dependencies() {
    let lab = Lab::new();
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/package.sh");
    let steps = r#""$0" "$1" dist >&2 && dpkg-deb --raw-extract dist/*.deb root && ls root/usr/lib/*/wireshark/plugins/*.lua >&2 &&
        zgrep -c "^==== rustls " root/usr/share/doc/*/NOTICES.gz >&2 &&
        root/usr/bin/transport-lab run --json --proto dpdk --loss 1% --rate 100 --warmup 0 --duration 1s"#;
    let output = Command::new("sh")
        .args(["-c", steps, script, PROGRAM])
        .current_dir(lab.path(""))
        .output()
        .unwrap();
    assert_eq!(Finished::from(output).json(0)["status"], "ok");
    for file in [
        "man/man1/transport-lab.1.gz",
        "man/man1/transport-lab-run.1.gz",
        "bash-completion/completions/transport-lab",
        "doc/transport-lab/copyright",
    ] {
        assert!(lab.path("root/usr/share").join(file).is_file(), "{file}");
    }
    let control = fs::read_to_string(lab.path("root/DEBIAN/control")).unwrap();
    assert!(
        ["libusrsctp", "libssl", "librte-net-memif"]
            .iter()
            .all(|name| control.contains(name)),
        "{control}"
    );
}
