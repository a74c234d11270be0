//! Experiment files, and the settings of each point.
#![no_main]

use loss_experiments::experiment::Experiment;

libfuzzer_sys::fuzz_target!(|text: &str| {
    // A grid grows with its commas, and a large one is only slow.
    if let Ok(experiment) = Experiment::parse("it.toml", text) {
        let _ = (text.matches(',').count() < 12).then(|| experiment.points());
    }
});
