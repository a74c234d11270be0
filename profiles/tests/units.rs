//! Quantities read as people write them, and are refused with the cause otherwise.

use std::{fmt::Display, str::FromStr, time::Duration};

use profiles::{ByteSize, Percent, Span};
use proptest::{prelude::*, test_runner::RngSeed};

fn assert_refused<T: FromStr<Err: Display>>(cases: &[(&str, &str)]) {
    for (text, cause) in cases {
        let error = text.parse::<T>().err().map(|error| error.to_string());
        let error = error.unwrap_or_else(|| panic!("{text:?} was accepted"));
        assert!(error.contains(cause), "{text:?}: {error}");
    }
}

#[test]
fn times() {
    for (text, micros) in [
        ("50ms", 50_000),
        (" 50 MS ", 50_000),
        ("50msec", 50_000),
        ("1.5s", 1_500_000),
        (".5s", 500_000),
        ("0.25ms", 250),
        ("250µs", 250),
        ("1m30s", 90_000_000),
        ("1m 30s", 90_000_000),
        ("1s 500ms", 1_500_000),
        ("1 500 ms", 1_500_000),
        ("2 Milliseconds", 2_000),
        ("2.5e-3s", 2_500),
        ("0.0001h", 360_000),
        ("0", 0),
    ] {
        assert_eq!(text.parse(), Ok(Span(Duration::from_micros(micros))));
    }
    assert_refused::<Span>(&[
        ("50", "50ms or 50s"),
        ("-1s", "negative"),
        ("1,5s", "comma"),
        ("5 parsecs", "units are"),
        ("31days", "30 days"),
        ("99999999999999999999999s", "30 days"),
        ("", "such as 50ms"),
        ("0.1ns", "range of 1ns"),
        ("25ms 5ms", "not one time"),
        ("25ms5ms", "not one time"),
        ("500ms 1s", "not one time"),
        ("25 5ms", "not one time"),
        ("25ms 5", "not one time"),
        ("25ms±5ms", "not one time"),
        ("10-20ms", "not one time"),
    ]);
}

#[test]
fn a_time_is_rounded_to_the_nanosecond() {
    for (text, nanos) in [
        ("12.3456789ms", 12_345_679),
        ("0.30000000000000004s", 300_000_000),
        ("79.97800000000001000000001ms", 79_978_000),
    ] {
        assert_eq!(text.parse(), Ok(Span(Duration::from_nanos(nanos))));
    }
}

#[test]
fn a_delay_with_netems_jitter_is_no_sum() {
    for text in ["25ms 5ms", "1ms 500us", "100ms 10ms 25%"] {
        let error = Span::parse_delay(text).unwrap_err().to_string();
        assert!(error.contains("--jitter"), "{text}: {error}");
    }
    for text in ["1500ms", "1500 ms", "1s500ms", "1 500ms"] {
        assert_eq!(Span::parse_delay(text), Ok(Span::from_millis(1500)));
    }
}

#[test]
fn shares() {
    for (text, fraction) in [("1%", 0.01), ("0.5 %", 0.005), ("100%", 1.0), ("0", 0.0)] {
        assert_eq!(text.parse().map(Percent::fraction), Ok(fraction));
    }
    assert_refused::<Percent>(&[
        ("0.01", "1% or 0.01%"),
        ("0.07", "7% or 0.07%"),
        ("1", "100% or 1%"),
        ("5", "5%?"),
        ("101%", "above 100%"),
        ("NaN%", "such as"),
        ("1% 25%", "more than one number"),
    ]);
    assert_eq!("1e-3%".parse().map(Percent::percent), Ok(0.001));
}

#[test]
fn sizes() {
    for (text, bytes) in [
        ("512", 512),
        ("512 bytes", 512),
        ("64kib", 65_536),
        ("1.1 kB", 1_100),
        ("1.024kB", 1_024),
        ("1e6", 1_000_000),
        ("0", 0),
    ] {
        assert_eq!(text.parse(), Ok(ByteSize(bytes)));
    }
    assert_refused::<ByteSize>(&[
        ("0.5", "whole"),
        ("1k", "KiB"),
        ("1.000", "thousands or decimals"),
        ("1,024", "comma"),
        ("100 200", "more than one number"),
        ("2000GiB", "above 1024GiB"),
    ]);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn what_is_printed_reads_back(nanos in 0..1u64 << 50, bytes in 0..1usize << 31) {
        let span = Span(Duration::from_nanos(nanos));
        let size = ByteSize(bytes);
        prop_assert_eq!(span.to_string().parse(), Ok(span));
        prop_assert_eq!(size.to_string().parse(), Ok(size));
    }

    #[test]
    fn any_text_is_a_time_within_the_limit_or_an_error(text in "[0-9. a-zµ%-]{0,24}") {
        prop_assert!(text.parse::<Span>().map_or(true, |span| span <= Span::MAX));
    }
}
