//! The limits of the settings, and how a value beyond one is refused.

use std::{fmt::Display, ops::RangeInclusive};

use crate::LabError;

pub(crate) const MAX_NODES_OF_A_KIND: u16 = 64;
pub(crate) const MAX_SIMULATED_REPLICAS: u16 = 1_000;

pub(crate) fn within<T: PartialOrd + Display>(
    flag: &str,
    value: T,
    range: RangeInclusive<T>,
) -> Result<(), LabError> {
    if range.contains(&value) {
        return Ok(());
    }
    let (min, max) = range.into_inner();
    refuse!("--{flag} must be from {min} to {max}, not {value}")
}
