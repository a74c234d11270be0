//! Every crate that goes into the program can be passed on under a permissive licence.

use std::process::Command;

const ALLOWED: [&str; 10] = [
    "MIT",
    "Apache-2.0",
    "BSD-1-Clause",
    "BSD-2-Clause",
    "BSD-3-Clause",
    "ISC",
    "Zlib",
    "CC0-1.0",
    "Unicode-3.0",
    "Unlicense",
];

fn is_allowed(licence: &str) -> bool {
    let expression = spdx::Expression::parse_mode(licence, spdx::ParseMode::LAX);
    expression.is_ok_and(|it| {
        it.evaluate(|term| {
            term.license
                .id()
                .is_some_and(|id| ALLOWED.contains(&id.name))
        })
    })
}

#[test]
fn every_dependency_has_a_permissive_licence() {
    assert_eq!(
        ["MIT OR GPL-3.0", "MIT AND AGPL-3.0", ""].map(is_allowed),
        [true, false, false]
    );
    let arguments = [
        "tree",
        "--locked",
        "--offline",
        "--edges=normal,build",
        "--prefix=none",
        "--format={l}|{p}",
    ];
    let output = Command::new(env!("CARGO"))
        .args(arguments)
        .current_dir(env!("CARGO_MANIFEST_DIR"))
        .output()
        .unwrap();
    let crates = String::from_utf8(output.stdout).unwrap();
    assert!(
        crates.contains("|rustls "),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    let refused = crates
        .lines()
        .filter(|line| !is_allowed(line.split_once('|').unwrap().0));
    assert_eq!(Vec::from_iter(refused), [""; 0]);
}
