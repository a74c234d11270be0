//! tshark's output for a capture.
#![no_main]

libfuzzer_sys::fuzz_target!(|lines: &str| {
    dissectors::analyze_lines(lines);
});
