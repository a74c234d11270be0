//! What a setting's declaration may say about its place in a report, as `#[arg(add = ...)]`.
//!
//! All of it is optional. Without any, a flag is a dimension and a CSV column, is labelled as
//! `flag value`, takes its [`Category`] from its help heading and its [`Unit`] from its type.

use clap::builder::ArgExt;

/// The setting may differ between the repeats of a point, so it is no dimension.
#[derive(Debug, Clone, Copy)]
pub(crate) struct NotADimension;

/// What a setting is to someone who asks "which should I use?".
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Category {
    /// The user chooses it, so its values are ranked against each other.
    Choice,
    Network,
    Workload,
}

/// The setting's place within its category, in labels and columns. Those without one come last.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Position(pub u8);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Unit {
    Percent,
    Milliseconds,
    Bytes,
    MbitPerSecond,
    /// A count of these things. An axis names them, and a column does not.
    Count(&'static str),
}

/// How a label shows the setting, in place of `flag value`.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Label {
    /// By its value alone, such as `sctp`.
    Value,
    /// By this word if the switch is on.
    Switch(&'static str),
}

/// Unset, it is labelled `no flag` and not `default flag`.
#[derive(Debug, Clone, Copy)]
pub(crate) struct NoneIfUnset;

/// More of it is more load, so a curve of latency against throughput follows it.
#[derive(Debug, Clone, Copy)]
pub(crate) struct RaisesLoad;

impl ArgExt for NotADimension {}
impl ArgExt for Category {}
impl ArgExt for Position {}
impl ArgExt for Unit {}
impl ArgExt for Label {}
impl ArgExt for NoneIfUnset {}
impl ArgExt for RaisesLoad {}
