//! Quantities with units, as people and tc write them: `50ms`, `0.5%`, `100mbit`, `64KiB`.

use std::{fmt, str::FromStr, time::Duration};

use serde::{Deserialize, Serialize};

use crate::{names, serde_as_text};

/// Splits `1.5 KiB` or `1e-3s` into a number that is not negative and all that follows it.
fn split_number<'a>(text: &'a str, example: &str) -> Result<(f64, &'a str), String> {
    let text = text.trim();
    if text.starts_with(['-', '−']) {
        return Err(format!("{text:?} is negative"));
    }
    if text.contains(',') {
        return Err(format!(
            "{text:?} has a comma; write one value, with a point for decimals, such as {example}"
        ));
    }
    let is_digit = |c: char| c.is_ascii_digit();
    let mut rest = text.trim_start_matches(|c| is_digit(c) || c == '.');
    if let Some(exponent) = rest.strip_prefix(['e', 'E']) {
        let digits = exponent.strip_prefix(['+', '-']).unwrap_or(exponent);
        if digits.starts_with(is_digit) {
            rest = digits.trim_start_matches(is_digit);
        }
    }
    match text[..text.len() - rest.len()].parse() {
        Ok(number) => Ok((number, rest.trim_start())),
        Err(_) => Err(format!("expected a value such as {example}, not {text:?}")),
    }
}

/// Like [`split_number`], where only a unit may follow.
fn split_unit<'a>(text: &'a str, example: &str) -> Result<(f64, &'a str), String> {
    let (number, unit) = split_number(text, example)?;
    if unit.contains(|c: char| c.is_ascii_digit()) {
        return Err(format!(
            "{text:?} has more than one number; write one value, such as {example}"
        ));
    }
    Ok((number, unit))
}

/// Whether `number` is like `1.210` or `1,210`, whose mark is for decimals in one country and for
/// thousands in the next.
pub(crate) fn could_mark_thousands(number: &str, mark: char) -> bool {
    let Some((whole, rest)) = number.split_once(mark) else {
        return false;
    };
    let mut bytes = whole.bytes().chain(rest.bytes());
    let is_digits = bytes.all(|c| c.is_ascii_digit());
    is_digits && (1..=3).contains(&whole.len()) && !whole.starts_with('0') && rest.len() == 3
}

/// `1 200 ms` as `1200 ms`. Digits that are not in groups of three stay apart.
pub(crate) fn join_thousands(text: &str) -> String {
    let digits = |text: &str| text.bytes().take_while(u8::is_ascii_digit).count();
    let (first, mut rest) = text.split_at(digits(text));
    let mut joined = first.to_owned();
    if (1..=3).contains(&first.len()) && !first.starts_with('0') {
        while let Some(group) = rest.strip_prefix(|c: char| c.is_whitespace() || "'’".contains(c))
        {
            if digits(group) != 3 {
                break;
            }
            joined += &group[..3];
            rest = &group[3..];
        }
    }
    joined + rest
}

/// The length of one `ms`, `Seconds` or `µs`.
pub(crate) fn time_unit(name: &str) -> Option<Duration> {
    let name = name.to_lowercase().replace(['µ', 'μ'], "u");
    let symbol = match name.trim_end_matches('s') {
        "millisecond" | "msec" => "ms",
        "microsecond" | "micro" | "usec" => "us",
        "nanosecond" | "nsec" => "ns",
        _ => &name,
    };
    if !symbol.chars().all(char::is_alphabetic) {
        return None;
    }
    humantime::parse_duration(&format!("1{symbol}")).ok()
}

/// A length of time, at most [`Span::MAX`].
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Span(pub Duration);

impl Span {
    /// No time at all.
    pub const ZERO: Self = Self(Duration::ZERO);
    /// Thirty days: the maximum that parses, so that sums of times cannot overflow.
    pub const MAX: Self = Self(Duration::from_secs(30 * 24 * 3600));

    /// A span of `millis` milliseconds.
    pub const fn from_millis(millis: u64) -> Self {
        Self(Duration::from_millis(millis))
    }

    /// This span in milliseconds, with fractions.
    pub fn millis(self) -> f64 {
        self.0.as_nanos() as f64 / 1e6
    }

    /// Reads a link's delay. netem takes `1ms 500us` for a delay and its jitter, so that is
    /// refused here and not read as a sum.
    pub fn parse_delay(text: &str) -> Result<Self, String> {
        let mut words = text.split_whitespace();
        if let (Some(delay), Some(jitter)) = (words.next(), words.next()) {
            let has_unit = delay.ends_with(char::is_alphabetic);
            if has_unit && delay.parse::<Self>().is_ok() && jitter.parse::<Self>().is_ok() {
                return Err(format!(
                    "{text:?} is two times; for netem's delay and jitter, write --delay {delay} \
                     --jitter {jitter}, or those two keys in a file"
                ));
            }
        }
        text.parse()
    }
}

/// To the nearest nanosecond. The parts of `1m 30s` add up, if each unit is below the one before.
impl FromStr for Span {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let joined = join_thousands(text.trim());
        let mut rest = joined.as_str();
        let mut nanos = 0.0;
        let mut last_unit = Duration::MAX;
        loop {
            let (number, after_number) = split_number(rest, "50ms or 1.5s")?;
            let after_unit = after_number.trim_start_matches(char::is_alphabetic);
            let name = &after_number[..after_number.len() - after_unit.len()];
            let is_first = last_unit == Duration::MAX;
            if is_first && after_number.is_empty() {
                if number == 0.0 {
                    return Ok(Self::ZERO);
                }
                return Err(format!("{number} needs a unit: {number}ms or {number}s?"));
            }
            rest = after_unit.trim_start();
            let has_more = rest.starts_with(|c: char| c.is_ascii_digit());
            let unit = match time_unit(name) {
                Some(unit) if unit < last_unit && (has_more || rest.is_empty()) => unit,
                _ if !is_first || rest.contains(|c: char| c.is_ascii_digit()) => {
                    return Err(format!("{text:?} is not one time, such as 50ms or 1m30s"));
                }
                _ => {
                    return Err(format!(
                        "{text:?} is not a time; the units are ns, us, ms, s, min and h"
                    ));
                }
            };
            nanos += number * unit.as_nanos() as f64;
            last_unit = unit;
            if !has_more {
                break;
            }
        }
        let span = Self(Duration::from_nanos(nanos.round() as u64));
        if span > Self::MAX || (span == Self::ZERO && nanos > 0.0) {
            return Err(format!("{text:?} is outside the range of 1ns to 30 days"));
        }
        Ok(span)
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let nanos = self.0.as_nanos();
        let (scale, unit) = [(1_000_000_000, "s"), (1_000_000, "ms"), (1_000, "us")]
            .into_iter()
            .find(|(scale, _)| nanos % scale == 0)
            .unwrap_or((1, "ns"));
        f.pad(&format!("{}{unit}", nanos / scale))
    }
}

serde_as_text!(Span);

/// A share from 0% to 100%.
#[derive(Debug, Clone, Copy, Default, PartialEq, PartialOrd)]
pub struct Percent(f64);

impl Percent {
    /// 0%.
    pub const ZERO: Self = Self(0.0);
    /// 100%.
    pub const ALL: Self = Self(100.0);

    /// The share as a number from 0 to 100.
    pub fn percent(self) -> f64 {
        self.0
    }

    /// The share as a number from 0 to 1.
    pub fn fraction(self) -> f64 {
        self.0 / 100.0
    }
}

impl FromStr for Percent {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match split_unit(text, "0.5%")? {
            (number, "%" | "") if number > 100.0 => Err(format!("{number}% is above 100%")),
            (number, "%") => Ok(Self(number)),
            (0.0, "") => Ok(Self::ZERO),
            (number, "") if number <= 1.0 => {
                // Rounded, or 0.07 would read as 7.000000000000001%.
                let as_fraction = (number * 1e14).round() / 1e12;
                Err(format!(
                    "{number} could mean {as_fraction}% or {number}%; write the one that you mean"
                ))
            }
            (number, "") => Err(format!("{number} needs a unit: {number}%?")),
            _ => Err(format!("expected a share such as 0.5%, not {text:?}")),
        }
    }
}

impl fmt::Display for Percent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{}%", self.0))
    }
}

serde_as_text!(Percent);

/// A number of bytes. `kB` and `MB` are powers of 1,000, `KiB` and `MiB` of 1,024.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ByteSize(pub usize);

const SIZE_UNITS: &[(&str, usize)] = &[
    ("GiB", 1 << 30),
    ("GB", 1_000_000_000),
    ("MiB", 1 << 20),
    ("MB", 1_000_000),
    ("KiB", 1 << 10),
    ("kB", 1_000),
    ("B", 1),
];

impl FromStr for ByteSize {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (number, unit) = split_unit(text, "512 or 64KiB")?;
        let digits = text.trim().trim_end_matches(unit).trim_end();
        let unit = match names::fold(unit).as_str() {
            "" | "byte" | "bytes" => "B",
            _ => unit,
        };
        let scale = names::look_up("unit", unit, SIZE_UNITS).map_err(|e| e.to_string())?;
        if scale == 1 && could_mark_thousands(digits, '.') {
            return Err(format!(
                "{text:?} could have thousands or decimals; write the bytes without a point"
            ));
        }
        let bytes = number * scale as f64;
        if bytes > (1u64 << 40) as f64 {
            return Err(format!("{text:?} is above 1024GiB"));
        }
        if (bytes - bytes.round()).abs() > 1e-6 {
            return Err(format!("{text:?} is not a whole number of bytes"));
        }
        Ok(Self(bytes.round() as usize))
    }
}

impl fmt::Display for ByteSize {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (unit, scale) = SIZE_UNITS
            .iter()
            .find(|(_, scale)| self.0 >= *scale && self.0 % scale == 0)
            .unwrap_or(&("B", 1));
        f.pad(&format!("{}{unit}", self.0 / scale))
    }
}

/// Bits a second, from `1kbit` to `1tbit`, or `unlimited`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Bandwidth(Option<u64>);

const RATE_UNITS: &[(&str, u64)] = &[
    ("tbit", 1_000_000_000_000),
    ("gbit", 1_000_000_000),
    ("mbit", 1_000_000),
    ("kbit", 1_000),
    ("bit", 1),
];

impl Bandwidth {
    /// No limit.
    pub const UNLIMITED: Self = Self(None);

    /// At least one bit a second.
    pub fn from_bits_per_second(bits: u64) -> Self {
        Self(Some(bits.max(1)))
    }

    /// The limit, if there is one.
    pub fn bits_per_second(self) -> Option<u64> {
        self.0
    }

    /// The serialization delay of `bytes`.
    pub fn time_for(self, bytes: usize) -> Duration {
        let nanos = |rate: u64| {
            let exact = (bytes as u128 * 8_000_000_000).div_ceil(u128::from(rate));
            u64::try_from(exact).unwrap_or(u64::MAX)
        };
        Duration::from_nanos(self.0.map_or(0, nanos))
    }
}

impl FromStr for Bandwidth {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if names::fold(text) == "unlimited" {
            return Ok(Self::UNLIMITED);
        }
        let (number, unit) = split_unit(text, "100mbit or unlimited")?;
        let unit = names::fold(unit);
        if let Some(prefix) = unit.strip_suffix("bps").or(unit.strip_suffix("b/s")) {
            return Err(format!(
                "{text:?} could count bits, {number}{prefix}bit, or as in tc bytes, {}{prefix}bit; \
                 write the one that you mean",
                8.0 * number
            ));
        } else if unit.is_empty() {
            return Err(format!(
                "{number} needs a unit, as in 100mbit; or write unlimited"
            ));
        }
        let unit = unit.trim_end_matches("/s").trim_end_matches('s');
        let scale = names::look_up("unit", unit, RATE_UNITS).map_err(|e| e.to_string())?;
        match number * scale as f64 {
            rate @ 1e3..=1e12 => Ok(Self(Some(rate.round() as u64))),
            _ => Err(format!("{text:?} is outside the range of 1kbit to 1tbit")),
        }
    }
}

impl fmt::Display for Bandwidth {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(rate) = self.0 else {
            return f.pad("unlimited");
        };
        let whole = RATE_UNITS.iter().find(|(_, scale)| rate % scale == 0);
        let (unit, scale) = whole.unwrap_or(&("bit", 1));
        f.pad(&format!("{}{unit}", rate / scale))
    }
}

serde_as_text!(Bandwidth);
