//! The crates that go into the program: their licences, and the Rust that they need.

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

fn cargo(arguments: &str) -> String {
    let mut cargo = Command::new(env!("CARGO"));
    cargo
        .args(arguments.split(' '))
        .arg("--locked")
        .current_dir(env!("CARGO_MANIFEST_DIR"));
    let finished = crate::support::Finished::from(cargo.output().unwrap());
    assert_eq!(finished.code, Some(0), "{}", finished.stderr);
    finished.stdout
}

#[test]
fn no_dependency_needs_a_later_rust_than_the_project_states() {
    let minor = |version: &str| version.split('.').nth(1).unwrap().parse::<u32>().unwrap();
    let metadata = cargo("metadata --format-version=1 --filter-platform=x86_64-unknown-linux-gnu");
    let metadata: serde_json::Value = serde_json::from_str(&metadata).unwrap();
    let needs = metadata["packages"]
        .as_array()
        .unwrap()
        .iter()
        .filter_map(|it| Some((minor(it["rust_version"].as_str()?), it["name"].as_str()?)));
    let (newest, name) = needs.max().unwrap();
    assert_eq!(newest, minor(env!("CARGO_PKG_RUST_VERSION")), "{name}");
}

#[test]
fn every_dependency_has_a_permissive_licence() {
    assert_eq!(
        ["MIT OR GPL-3.0", "MIT AND AGPL-3.0", ""].map(is_allowed),
        [true, false, false]
    );
    let crates = cargo("tree --edges=normal,build --prefix=none --format={l}|{p}");
    assert!(crates.contains("|rustls "));
    let refused = crates
        .lines()
        .filter(|line| !is_allowed(line.split_once('|').unwrap().0));
    assert_eq!(Vec::from_iter(refused), [""; 0]);
}
