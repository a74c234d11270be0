//! A run's trace, and its explanation.
#![no_main]

const RESULT: &str =
    include_str!("../../loss-experiments/tests/samples/format-1/recorded/run.json");

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("run.json"), RESULT).unwrap();
    std::fs::write(folder.path().join("trace.csv"), bytes).unwrap();
    let _ = loss_experiments::explain::explain(folder.path(), None);
});
