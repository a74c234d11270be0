//! Help texts, refusals and dry runs. To add a case, append a `$ ARGUMENTS` line to its file.

use std::fs;

use expect_test::{ExpectFile, expect_file};

use crate::support::Sandbox;

/// Runs each command of a stored transcript again, and compares the new transcript with it.
fn replay(golden: &ExpectFile, sandbox: &Sandbox) {
    let transcripts: Vec<_> = golden
        .data()
        .lines()
        .filter_map(|line| line.strip_prefix("$ "))
        .map(|arguments| sandbox.transcript(arguments))
        .collect();
    assert!(!transcripts.is_empty());
    golden.assert_eq(&transcripts.join("\n"));
}

#[test]
fn help_texts_are_unchanged() {
    replay(&expect_file!["help.txt"], &Sandbox::new());
}

#[test]
fn refusals_are_unchanged() {
    let sandbox = Sandbox::new();
    for folder in ["empty", "damaged", "newer"] {
        fs::create_dir(sandbox.path(folder)).unwrap();
    }
    for (name, contents) in [
        ("damaged/run.json", "{"),
        ("newer/run.json", r#"{"format": 999}"#),
        ("min-above-max.toml", "min = '2s'\nmax = '1s'"),
        ("unknown-key.toml", "repaets = 2"),
        ("ragged.csv", ",a,b\na,0,2\nb,2"),
    ] {
        fs::write(sandbox.path(name), contents).unwrap();
    }
    replay(&expect_file!["refusals.txt"], &sandbox);
}

#[test]
fn dry_runs_and_profiles_are_unchanged() {
    replay(&expect_file!["dry_runs.txt"], &Sandbox::new());
}
