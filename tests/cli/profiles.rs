//! `profiles`, and what all commands have in common.

use crate::support::{Lab, number};

#[test]
fn the_built_in_profiles_are_listed() {
    let lab = Lab::new();
    let text = lab.execute("profiles").stdout;
    let s50 = text.lines().find(|line| line.starts_with("S50")).unwrap();
    assert_eq!(s50.matches("50ms").count(), 4);
    assert_eq!(
        lab.execute("profiles --json").json(0)["rto"][0]["sctp"]["min"],
        "1s"
    );
}

#[test]
fn a_printed_profile_can_be_edited_and_run() {
    let lab = Lab::new();
    let text = lab.execute("profiles s100").stdout.replace("100ms", "70ms");
    std::fs::write(lab.path("mine.toml"), text).unwrap();
    let flags = "--proto SCTP --rto mine.toml --set min=20ms --warmup 0 --duration 1s --rate 50";
    let result = lab.execute(&format!("run --json {flags}")).json(0);
    let timers = ["initial", "min", "max", "ack_delay"];
    assert_eq!(
        timers.map(|t| number(&result["timers_ms"], t)),
        [70.0, 20.0, 70.0, 70.0]
    );
}

#[test]
fn every_help_has_examples() {
    for command in [
        "",
        "run",
        "bench",
        "bench transport",
        "profiles",
        "completions",
    ] {
        let help = Lab::new().execute(&format!("{command} --help")).stdout;
        assert!(help.contains("Examples:"), "{command}");
    }
}

#[test]
fn a_closed_pipe_is_not_an_error() {
    let lab = Lab::new();
    let mut child = lab
        .command("run --warmup 0 --duration 1s --rate 50")
        .spawn()
        .unwrap();
    child.stdout = None;
    child.stderr = None;
    assert!(child.wait().unwrap().success());
}
