//! Experiment files, and the settings of each point.
#![no_main]

use loss_experiments::experiment::Experiment;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let Ok(experiment) = Experiment::parse("it.toml", text) else {
        return;
    };
    // A grid grows with its commas, and a large one only slows the fuzzer down.
    if text.matches(',').count() < 12 {
        let _ = experiment.points();
    }
});
