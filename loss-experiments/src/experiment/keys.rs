//! The flags of `run`, as the keys of an experiment.

use std::{
    error::Error,
    num::{IntErrorKind, ParseIntError},
};

use clap::{
    Arg, ArgAction, Args, Command,
    error::{ContextKind, ErrorKind},
};
use profiles::names;

use super::rerun::config_from_flags;
use crate::{RunConfig, config::dimension::NotADimension};

pub(super) fn is_switch(flag: &Arg) -> bool {
    matches!(flag.get_action(), ArgAction::SetTrue)
}

pub(super) fn is_repeatable(flag: &Arg) -> bool {
    matches!(flag.get_action(), ArgAction::Append)
}

#[derive(Debug, Clone, Copy)]
pub(crate) enum PathKind {
    /// By its path, or a built-in profile by its name.
    Profile,
    File,
}

impl PathKind {
    pub fn of(flag: &Arg) -> Option<Self> {
        match flag.get_value_names()?.first()?.as_str() {
            "PROFILE" => Some(Self::Profile),
            "FILE" if flag.get::<NotADimension>().is_none() => Some(Self::File),
            "RESULT" => Some(Self::File),
            _ => None,
        }
    }
}

/// The parser of `run`.
pub(super) struct Keys(Command);

impl Keys {
    pub fn new() -> Self {
        let command = Command::new("run").no_binary_name(true);
        Self(RunConfig::augment_args(command.disable_help_flag(true)))
    }

    pub fn flags(&self) -> impl Iterator<Item = (&str, &Arg)> {
        self.0
            .get_arguments()
            .filter_map(|flag| Some((flag.get_long()?, flag)))
    }

    /// The flag that a file means by `key`.
    pub fn find(&self, key: &str) -> Option<(&str, &Arg)> {
        let key = names::fold(key);
        self.flags().find(|(name, flag)| {
            names::fold(name) == key || flag.get_short().is_some_and(|it| it.to_string() == key)
        })
    }

    /// Reads pairs of a flag and its value. An error has only the cause.
    pub fn read<'a>(
        &mut self,
        settings: impl IntoIterator<Item = (&'a str, &'a str)>,
    ) -> Result<RunConfig, String> {
        let mut words = Vec::new();
        for (key, value) in settings {
            let flag = self.flags().find(|(name, _)| *name == key);
            if !flag.is_some_and(|(_, flag)| is_switch(flag)) {
                words.push(format!("--{key}={value}"));
            } else if is_on(value)
                .ok_or_else(|| format!("expected true or false, not {value:?}"))?
            {
                words.push(format!("--{key}"));
            }
        }
        let matches = self.0.try_get_matches_from_mut(words);
        let matches = matches.map_err(|error| cause_of(&error))?;
        config_from_flags(&matches).map_err(|error| error.to_string())
    }
}

fn cause_of(error: &clap::Error) -> String {
    let Some(source) = error.source() else {
        return match (error.kind(), error.get(ContextKind::InvalidArg)) {
            (ErrorKind::InvalidValue, Some(flag)) => {
                format!("a value is required for '{flag}' but none was supplied")
            }
            (kind, _) => kind.to_string(),
        };
    };
    // The standard library's messages do not name the value, and a sweep has many.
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
