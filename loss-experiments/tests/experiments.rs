//! Experiment files, from their text to their points.
#![allow(clippy::unwrap_used)]

use std::{fs, time::Instant};

use loss_experiments::{RunConfig, experiment::Experiment};

fn configs(text: &[u8]) -> Vec<RunConfig> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("e.toml");
    fs::write(&path, text).unwrap();
    let points = Experiment::load(path.to_str().unwrap())
        .unwrap()
        .points()
        .unwrap();
    points.into_iter().map(|point| point.plan.config).collect()
}

fn labels(text: &str) -> Vec<String> {
    let points = Experiment::parse("e.toml", text).unwrap().points().unwrap();
    points.iter().map(ToString::to_string).collect()
}

#[test]
fn lists_make_a_product_and_variants_vary_together() {
    let text = "loss = [0, '1%']\n[[variant]]\nproto = 'sctp'\nrto = ['S50', 'S100']\n[[variant]]\nloss = '2%'";
    let sctp = [
        "0, proto sctp, rto S50",
        "0, proto sctp, rto S100",
        "1%, proto sctp, rto S50",
        "1%, proto sctp, rto S100",
    ];
    assert_eq!(labels(text)[..4], sctp.map(|rest| format!("loss {rest}")));
    assert_eq!(labels(text)[4..], ["loss 2%"]);
}

#[test]
fn for_a_repeatable_flag_a_list_is_one_schedule_and_a_list_of_lists_an_axis() {
    let counts = |text: &str| {
        configs(text.as_bytes())
            .iter()
            .map(|it| it.fault.len())
            .collect::<Vec<_>>()
    };
    assert_eq!(counts("fault = ['crash:r0@1s', 'slow:r1+1ms']"), [2]);
    assert_eq!(
        counts("fault = [[], ['crash:r0@1s'], ['crash:r0@1s', 'slow:r1+1ms']]"),
        [0, 1, 2]
    );
    assert_eq!(
        labels("proto = 'rudp'\nset.min = ['1ms', '2ms']"),
        ["set min=1ms", "set min=2ms"]
    );
}

#[test]
fn points_with_the_same_settings_are_run_once() {
    assert_eq!(
        labels("proto = ['tcp', 'TCP', 'quic']\ntls = [false, true]").len(),
        3
    );
}

#[test]
fn letter_case_quoting_and_encoding_do_not_matter() {
    let clean =
        configs(b"proto = ['sctp']\nin-flight = [8]\nreplicas = 7\ntls = true\nloss = ['1%']");
    let text = "# mine\r\nProto = \"SCTP\"\r\nIN_FLIGHT = \"8\"\r\nn = 7.0\r\nTLS = 'on'\r\nloss = '1 %'\r\n";
    let utf16 = [0xfeff]
        .into_iter()
        .chain(text.encode_utf16())
        .flat_map(u16::to_le_bytes);
    for saved in [format!("\u{feff}{text}").into_bytes(), utf16.collect()] {
        assert_eq!(configs(&saved), clean);
    }
}

#[test]
fn a_rate_may_be_in_thousands_or_millions() {
    let all = configs(b"rate = ['10k', '2.01 K', '1M', '500/s', 0.5, 1e3]");
    let rates: Vec<_> = all.iter().map(|config| config.rate.unwrap()).collect();
    assert_eq!(rates, [1e4, 2_010.0, 1e6, 500.0, 0.5, 1e3]);
}

#[test]
fn a_profile_is_looked_for_beside_its_experiment() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("net.toml"), "delay = '3ms'").unwrap();
    fs::write(folder.path().join("e.toml"), "network = 'net.toml'").unwrap();
    let points = Experiment::load(folder.path().join("e.toml").to_str().unwrap())
        .unwrap()
        .points();
    assert_eq!(
        points.unwrap()[0].plan.config.network.delay,
        "3ms".parse().ok()
    );
}

#[test]
fn a_bad_experiment_is_refused_with_file_line_and_cause() {
    for (text, line, cause) in [
        ("repeats = 2\nprotto = 'tcp'", 2, "did you mean proto?"),
        ("[[variant]]\nbach = 5", 2, "did you mean batch?"),
        ("[[variant]]\nrepeats = 5", 2, "above the first [[variant]]"),
        ("\nloss = ['1%', 0.01]", 2, "1% or 0.01%"),
        ("loss = []", 1, "a list of one or more"),
        ("tls = 'maybe'", 1, "true or false"),
        ("n = 4\nreplicas = 7", 2, "set twice"),
        ("set = ['min=1ms', 'min=2ms']", 1, "a list of lists"),
        (
            "batch = 0\nclients = 0\nloss = '1%'",
            2,
            "--clients must be",
        ),
        ("fault = 'crash:r9@1s'\nn = 7", 1, "are r0 to r6"),
        ("costs = ''", 1, "a value is required"),
        ("repeats = 0", 1, "repeats must be"),
        ("format = 2", 1, "this version reads 1"),
        (
            "duration = ['9s', '2s']\nfault = 'crash:r0@5s'",
            2,
            "the run ends at 2s (at duration 2s)",
        ),
        (
            "\n\nrto = ['S50', 'gone.toml']",
            3,
            "cannot read the RTO profile",
        ),
    ] {
        let error = Experiment::parse("e.toml", text)
            .and_then(|it| it.points())
            .unwrap_err()
            .to_string();
        assert!(
            error.starts_with(&format!("e.toml, line {line}: ")) && error.contains(cause),
            "{error}"
        );
    }
}

#[test]
fn too_many_runs_are_refused_before_any_point_is_made() {
    let start = Instant::now();
    let values = format!("{:?}", Vec::from_iter(1..=10_000));
    let text =
        ["batch", "payload", "seed", "in-flight", "mtu"].map(|key| format!("{key} = {values}\n"));
    let error = Experiment::parse("e.toml", &text.concat())
        .unwrap()
        .points()
        .unwrap_err();
    assert!(error.to_string().contains("to 100000 runs") && start.elapsed().as_secs() < 20);
}

#[test]
fn every_built_in_experiment_is_valid_and_those_of_the_thesis_have_its_setup() {
    for name in Experiment::built_in_names() {
        let points = Experiment::load(name).unwrap().points().unwrap();
        let is_of_chapter_11 = ["saturation-", "tls-", "transports-", "rto-", "thesis-"]
            .iter()
            .any(|start| name.starts_with(start));
        let as_in_thesis =
            |config: &RunConfig| format!("{} {}", config.impair, config.duration) == "all 60s";
        assert!(
            points.len() > 1
                && points
                    .iter()
                    .all(|it| as_in_thesis(&it.plan.config) == is_of_chapter_11),
            "{name}"
        );
    }
}
