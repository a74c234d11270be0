//! Parsers for the values of an RTO profile.

use std::{fmt, ops::RangeInclusive, str::FromStr};

use crate::{ByteSize, Span};

pub(super) fn parse<T: FromStr<Err: ToString>>(text: &str) -> Result<T, String> {
    text.parse().map_err(|error: T::Err| error.to_string())
}

pub(super) fn timeout(text: &str) -> Result<Span, String> {
    match parse(text)? {
        Span::ZERO => Err("a timeout must be above zero".to_owned()),
        span => Ok(span),
    }
}

pub(super) fn boolean(text: &str) -> Result<bool, String> {
    match text {
        "true" | "yes" | "on" | "1" => Ok(true),
        "false" | "no" | "off" | "0" => Ok(false),
        _ => Err(format!("expected true or false, not {text:?}")),
    }
}

pub(super) fn number<T: FromStr + PartialOrd + fmt::Display>(
    text: &str,
    range: RangeInclusive<T>,
) -> Result<T, String> {
    let number = text.parse().ok().filter(|number| range.contains(number));
    let (min, max) = range.into_inner();
    number.ok_or_else(|| format!("expected a number from {min} to {max}, not {text:?}"))
}

pub(super) fn positive(text: &str) -> Result<u16, String> {
    number(text, 1..=u16::MAX)
}

pub(super) fn up_to_8(text: &str) -> Result<u8, String> {
    number(text, 0..=8)
}

/// From TCP's initial send buffer, to what a kernel socket's `int` holds with room for bookkeeping.
pub(super) fn size(text: &str) -> Result<ByteSize, String> {
    const MIN: ByteSize = ByteSize(16 << 10);
    const MAX: ByteSize = ByteSize(512 << 20);
    match parse(text)? {
        size if (MIN..=MAX).contains(&size) => Ok(size),
        size => Err(format!("expected {MIN} to {MAX}, not {size}")),
    }
}

pub(super) fn word(text: &str) -> Result<String, String> {
    if text.is_empty() || !text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
        return Err(format!("expected a name such as cubic, not {text:?}"));
    }
    Ok(text.to_owned())
}
