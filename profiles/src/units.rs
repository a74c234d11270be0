//! Quantities with units, as people and tc write them: `50ms`, `0.5%`, `100mbit`, `64KiB`.

use std::{fmt, str::FromStr, time::Duration};

use serde::{Deserialize, Serialize};

use crate::{names, serde_as_text};

/// Why some text is not the quantity that was expected.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct QuantityError(String);

fn refuse<T>(reason: String) -> Result<T, QuantityError> {
    Err(QuantityError(reason))
}

/// Splits `1.5 KiB` into a number that is not negative and its unit.
fn split_number<'a>(text: &'a str, example: &str) -> Result<(f64, &'a str), QuantityError> {
    let text = text.trim();
    if text.starts_with('-') {
        return refuse(format!("{text:?} is negative"));
    }
    if text.contains(',') {
        return refuse(format!(
            "{text:?} has a comma; write one value, with a point for decimals, such as {example}"
        ));
    }
    let unit = text.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
    match text[..text.len() - unit.len()].parse() {
        Ok(number) => Ok((number, unit.trim_start())),
        Err(_) => refuse(format!("expected a value such as {example}, not {text:?}")),
    }
}

/// A length of time, at most [`Span::MAX`].
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Span(pub Duration);

impl Span {
    /// No time at all.
    pub const ZERO: Self = Self(Duration::ZERO);
    /// Thirty days: the longest that parses, so that sums of times cannot overflow.
    pub const MAX: Self = Self(Duration::from_secs(30 * 24 * 3600));

    /// So many milliseconds.
    pub const fn from_millis(millis: u64) -> Self {
        Self(Duration::from_millis(millis))
    }

    /// This span in milliseconds, with fractions.
    pub fn millis(self) -> f64 {
        self.0.as_nanos() as f64 / 1e6
    }
}

impl FromStr for Span {
    type Err = QuantityError;

    fn from_str(text: &str) -> Result<Self, QuantityError> {
        let (number, unit) = split_number(text, "50ms or 1.5s")?;
        match unit {
            "" if number == 0.0 => return Ok(Self::ZERO),
            "" => return refuse(format!("{number} needs a unit: {number}ms or {number}s?")),
            _ => {}
        }
        let plain = format!("0{}", text.trim().to_lowercase().replace(['µ', 'μ'], "u"));
        match humantime::parse_duration(&plain).map(Self) {
            Ok(span) if span <= Self::MAX => Ok(span),
            Ok(_) | Err(humantime::DurationError::NumberOverflow) => {
                refuse(format!("{text:?} is outside the range of 1ns to 30 days"))
            }
            Err(_) => refuse(format!(
                "{text:?} is not a time; the units are ns, us, ms, s, min and h"
            )),
        }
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
    type Err = QuantityError;

    fn from_str(text: &str) -> Result<Self, QuantityError> {
        match split_number(text, "0.5%")? {
            (number, "%" | "") if number > 100.0 => refuse(format!("{number}% is above 100%")),
            (number, "%") => Ok(Self(number)),
            (0.0, "") => Ok(Self::ZERO),
            (number, "") if number <= 1.0 => {
                // Rounded, or 0.07 would read as 7.000000000000001%.
                let as_fraction = (number * 1e14).round() / 1e12;
                refuse(format!(
                    "{number} could mean {as_fraction}% or {number}%; write the one that you mean"
                ))
            }
            (number, "") => refuse(format!("{number} needs a unit: {number}%?")),
            _ => refuse(format!("expected a share such as 0.5%, not {text:?}")),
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
    type Err = QuantityError;

    fn from_str(text: &str) -> Result<Self, QuantityError> {
        let (number, unit) = split_number(text, "512 or 64KiB")?;
        let unit = if unit.is_empty() { "B" } else { unit };
        let scale = names::look_up("unit", unit, SIZE_UNITS).or_else(|e| refuse(e.to_string()))?;
        let bytes = number * scale as f64;
        if bytes > (1u64 << 40) as f64 {
            return refuse(format!("{text:?} is above 1024GiB"));
        }
        if (bytes - bytes.round()).abs() > 1e-6 {
            return refuse(format!("{text:?} is not a whole number of bytes"));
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

    /// The limit, if there is one.
    pub fn bits_per_second(self) -> Option<u64> {
        self.0
    }

    /// How long it takes to send so many bytes.
    pub fn time_for(self, bytes: usize) -> Duration {
        let nanos = |rate| (bytes as u64 * 8_000_000_000).div_ceil(rate);
        Duration::from_nanos(self.0.map_or(0, nanos))
    }
}

impl FromStr for Bandwidth {
    type Err = QuantityError;

    fn from_str(text: &str) -> Result<Self, QuantityError> {
        if names::fold(text) == "unlimited" {
            return Ok(Self::UNLIMITED);
        }
        let (number, unit) = split_number(text, "100mbit or unlimited")?;
        let unit = names::fold(unit);
        if let Some(prefix) = unit.strip_suffix("bps").or(unit.strip_suffix("b/s")) {
            return refuse(format!(
                "{text:?} could count bits, {number}{prefix}bit, or as in tc bytes, {}{prefix}bit; \
                 write the one that you mean",
                8.0 * number
            ));
        } else if unit.is_empty() {
            return refuse(format!(
                "{number} needs a unit, as in 100mbit; or write unlimited"
            ));
        }
        let unit = unit.trim_end_matches("/s").trim_end_matches('s');
        let scale = names::look_up("unit", unit, RATE_UNITS).or_else(|e| refuse(e.to_string()))?;
        match number * scale as f64 {
            rate @ 1e3..=1e12 => Ok(Self(Some(rate.round() as u64))),
            _ => refuse(format!("{text:?} is outside the range of 1kbit to 1tbit")),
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
