//! Results of every released format open whole.
#![allow(clippy::unwrap_used)]

use std::path::Path;

use loss_experiments::{
    RunResult,
    bench::signatures::SignatureBench,
    experiment::Experiment,
    report::{self, ReportOptions},
    sweep::{Shard, Sweep},
};
use serde_json::Value;

const SAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/samples");

/// Later versions may add fields, but must keep each one that was stored.
fn assert_kept(stored: &Value, now: &Value, path: &str) {
    match stored {
        Value::Object(fields) => {
            for (key, value) in fields {
                assert_kept(value, &now[key], &format!("{path}.{key}"));
            }
        }
        Value::Array(items) => {
            assert_eq!(Some(items.len()), now.as_array().map(Vec::len), "{path}");
            for (index, item) in items.iter().enumerate() {
                assert_kept(item, &now[index], &format!("{path}[{index}]"));
            }
        }
        _ => assert_eq!(stored, now, "{path}"),
    }
}

#[test]
fn format_1_opens_whole() {
    let folder = Path::new(SAMPLES).join("format-1/sweep/point-1-repeat-1");
    let stored = serde_json::from_slice(&std::fs::read(folder.join("run.json")).unwrap()).unwrap();
    let result = RunResult::load(&folder).unwrap();
    assert_kept(&stored, &serde_json::to_value(result).unwrap(), "");
}

#[test]
fn a_newer_format_is_refused_by_its_version() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("run.json"), r#"{"format": 2}"#).unwrap();
    let error = RunResult::load(folder.path()).unwrap_err().to_string();
    assert!(error.ends_with("format 2: this version reads 1"), "{error}");
}

#[test]
fn a_sweep_of_version_0_1_is_reported_on_and_not_completed_with_other_runs() {
    let experiment = Experiment::load(&format!("{SAMPLES}/format-1/experiment.toml")).unwrap();
    let folder = Path::new(SAMPLES).join("format-1/sweep");
    let refusal = Sweep::plan(&experiment, Some(&folder), Shard::ALL).unwrap_err();
    assert!(
        refusal
            .to_string()
            .contains("a sweep of transport-lab 0.1.0")
    );

    let out = tempfile::tempdir().unwrap();
    let options = ReportOptions {
        out: Some(out.path().to_owned()),
        ..ReportOptions::default()
    };
    let report = report::write(&[folder], &options).unwrap();
    assert_eq!(report.warnings, ["only 1 of the sweep's 8 runs are here"]);
}

#[test]
fn a_trace_and_a_capture_of_format_1_open_whole() {
    let folder = Path::new(SAMPLES).join("format-1/recorded");
    let explanation = loss_experiments::explain::explain(&folder, None).unwrap();
    let [lack] = &explanation.warnings[..] else {
        panic!("{:?}", explanation.warnings);
    };
    assert!(lack.text.contains("window"), "{lack}");
    assert_eq!(explanation.excess[0].cause.as_str(), "loss");
    assert!(
        explanation
            .stalls
            .iter()
            .any(|it| it.link.as_deref() == Some("r0->r1") && it.frame.is_some())
    );
    let analysis = loss_experiments::analyze(&folder).unwrap();
    let result = RunResult::load(&folder).unwrap();
    assert_eq!(
        analysis.messages["vote"],
        result.consensus.as_ref().unwrap().messages_sent["vote"]
    );
}

#[test]
fn a_table_of_costs_of_format_1_opens_whole() {
    let text = std::fs::read(format!("{SAMPLES}/format-1/signatures.json")).unwrap();
    let table: SignatureBench = serde_json::from_slice(&text).unwrap();
    let stored = serde_json::from_slice(&text).unwrap();
    assert_kept(&stored, &serde_json::to_value(table).unwrap(), "");
}

#[test]
fn the_jitter_of_a_result_without_jitter_reorders_did_reorder() {
    let path = format!("{SAMPLES}/format-1/recorded/run.json");
    let text = std::fs::read_to_string(path).unwrap();
    for (jitter, reorders) in [("0s", false), ("1ms", true)] {
        let folder = tempfile::tempdir().unwrap();
        let stored = text.replace(r#""jitter": "0s""#, &format!(r#""jitter": "{jitter}""#));
        std::fs::write(folder.path().join("run.json"), stored).unwrap();
        let network = RunResult::load(folder.path()).unwrap().config.network;
        assert_eq!(network.jitter_reorders, Some(reorders));
        let profile = network.network_profile.unwrap();
        assert_eq!(profile.conditions.jitter_reorders, reorders);
    }
}
