//! The flags of `run`, as the keys of an experiment.

use std::{
    error::Error,
    num::{IntErrorKind, ParseIntError},
};

use clap::{Arg, ArgAction, Args, Command, FromArgMatches, error::ContextKind};
use profiles::names;

use crate::RunConfig;

/// How many values a flag takes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Arity {
    /// None: it is on or off.
    Switch,
    One,
    Repeatable,
}

impl Arity {
    pub fn of(flag: &Arg) -> Self {
        match flag.get_action() {
            ArgAction::SetTrue => Self::Switch,
            ArgAction::Append => Self::Repeatable,
            _ => Self::One,
        }
    }
}

/// The parser of `run`.
pub(super) struct Keys(Command);

impl Keys {
    pub fn new() -> Self {
        Self(RunConfig::augment_args(
            Command::new("run")
                .no_binary_name(true)
                .disable_help_flag(true),
        ))
    }

    pub fn flags(&self) -> impl Iterator<Item = (&str, &Arg)> {
        self.0
            .get_arguments()
            .filter_map(|flag| Some((flag.get_long()?, flag)))
    }

    /// The flag that a file means by `key`.
    pub fn find(&self, key: &str) -> Option<(&str, Arity)> {
        let key = names::fold(key);
        let is_meant = |(name, flag): &(&str, &Arg)| {
            names::fold(name) == key
                || flag
                    .get_short()
                    .is_some_and(|short| short.to_string() == key)
        };
        self.flags()
            .find(is_meant)
            .map(|(name, flag)| (name, Arity::of(flag)))
    }

    /// Reads pairs of a flag and its value. An error names the cause alone.
    pub fn read<'a>(
        &mut self,
        settings: impl IntoIterator<Item = (&'a str, &'a str)>,
    ) -> Result<RunConfig, String> {
        let mut words = Vec::new();
        for (key, value) in settings {
            let flag = self.flags().find(|(name, _)| *name == key);
            match (flag.map(|(_, flag)| Arity::of(flag)), is_on(value)) {
                (Some(Arity::Switch), Some(on)) => words.extend(on.then(|| format!("--{key}"))),
                (Some(Arity::Switch), None) => {
                    return Err(format!("expected true or false, not {value:?}"));
                }
                _ => words.push(format!("--{key}={value}")),
            }
        }
        let matches = self.0.try_get_matches_from_mut(words);
        matches
            .and_then(|matches| RunConfig::from_arg_matches(&matches))
            .map_err(|error| cause_of(&error))
    }
}

fn cause_of(error: &clap::Error) -> String {
    let Some(source) = error.source() else {
        let whole = error.to_string();
        let first_line = whole.lines().next().unwrap_or_default();
        return first_line.replace("error: ", "");
    };
    // The standard library's words do not name the value, and a sweep has many.
    let kind = source.downcast_ref().map(ParseIntError::kind);
    match (kind, error.get(ContextKind::InvalidValue)) {
        (Some(IntErrorKind::PosOverflow), Some(value)) => format!("{value} is too large"),
        (Some(_), Some(value)) => format!("expected a whole number in digits, not \"{value}\""),
        _ => source.to_string(),
    }
}

pub(super) fn is_on(value: &str) -> Option<bool> {
    match names::fold(value).as_str() {
        "true" | "on" | "yes" => Some(true),
        "false" | "off" | "no" => Some(false),
        _ => None,
    }
}

/// Whether `value` stands for a repeatable flag that is not given at all.
pub(super) fn is_none(value: &str) -> bool {
    ["", "none"].contains(&names::fold(value).as_str())
}
