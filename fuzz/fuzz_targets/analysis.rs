//! What tshark prints of a capture.
#![no_main]

libfuzzer_sys::fuzz_target!(|lines: &str| drop(dissectors::analyze_lines(lines)));
