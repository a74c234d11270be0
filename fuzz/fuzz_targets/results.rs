//! A stored result, and the report on it.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("run.json"), bytes).unwrap();
    let _ = loss_experiments::report::write(&[folder.path().to_owned()], &Default::default());
});
