//! The tables of a traffic file, `[[step]]` and `[done]`, and how each of their keys is set.

use std::{collections::BTreeMap, fmt::Display, str::FromStr, time::Duration};

use serde::{Deserialize, Serialize};

use super::values::{Coding, Count, Finishers, Priority, Receivers, Role, Round, Size};
use crate::{
    ByteSize, Span,
    names::{self, UnknownName},
};

/// A node could not keep a shorter period.
const MIN_EVERY: Span = Span(Duration::from_micros(100));

/// The line of each key that a table has in its file. They are no part of what the table says.
#[derive(Debug, Clone, Default)]
pub struct Lines(pub(super) BTreeMap<String, usize>);

impl Lines {
    /// That of `key`, or else of the table's first.
    pub fn of(&self, key: &str) -> usize {
        let first = self.0.values().min();
        self.0.get(key).or(first).copied().unwrap_or(1)
    }
}

impl PartialEq for Lines {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

/// Who sends how much to whom, after what.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Step {
    /// By which other steps, results and `--traffic-set` know it.
    pub name: String,
    /// Who sends.
    pub from: Role,
    /// To whom.
    pub to: Receivers,
    /// How much.
    pub size: Size,
    /// The step that each sender waits for.
    pub after: Option<String>,
    /// From how many distinct nodes.
    pub count: Count,
    /// In which round.
    pub round: Round,
    /// The CPU time before sending.
    pub work: Span,
    /// Whether it waits behind the sender's other messages.
    pub priority: Priority,
    /// If not, it is sent once.
    pub reliable: bool,
    /// Cuts it into pieces, one share for each receiver, who passes that on to the others.
    pub coded: Option<Coding>,
    /// Whether a node that gets it for the first time passes it on to its own receivers.
    pub forward: bool,
    /// Makes it background traffic of this period, which no round waits for.
    pub every: Option<Span>,
    /// Where its file has it.
    #[serde(skip)]
    pub lines: Lines,
}

/// Where a round's latency ends.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Done {
    /// The nodes that must have the step.
    pub at: Finishers,
    /// The step.
    pub after: String,
    /// From how many distinct nodes.
    pub count: Count,
    /// Where its file has it.
    #[serde(skip)]
    pub lines: Lines,
}

/// A table whose keys are set one at a time, by a file or a flag.
pub(super) trait Table: Default {
    const KEYS: &[&str];
    const REQUIRED: &[&str];

    fn set(&mut self, key: &str, text: &str) -> Result<(), String>;

    fn lines(&mut self) -> &mut Lines;
}

pub(super) fn parse<T: FromStr<Err: Display>>(key: &str, text: &str) -> Result<T, String> {
    text.parse().map_err(|cause| format!("{key}: {cause}"))
}

fn optional<T: FromStr<Err: Display>>(key: &str, text: &str) -> Result<Option<T>, String> {
    if names::fold(text) == "none" {
        return Ok(None);
    }
    parse(key, text).map(Some)
}

pub(super) fn every(text: &str) -> Result<Option<Span>, String> {
    match optional("every", text)? {
        Some(period) if period < MIN_EVERY => Err(format!("every must be at least {MIN_EVERY}")),
        period => Ok(period),
    }
}

fn switch(key: &str, text: &str) -> Result<bool, String> {
    match names::fold(text).as_str() {
        "true" | "yes" | "on" => Ok(true),
        "false" | "no" | "off" => Ok(false),
        _ => Err(format!("{key}: expected true or false, not {text:?}")),
    }
}

fn step_name(text: &str) -> Result<String, String> {
    let name = text.trim();
    let is_word = name.starts_with(char::is_alphabetic)
        && name
            .chars()
            .all(|c| c.is_alphanumeric() || "-_ ".contains(c));
    if !is_word || name.len() > 64 || ["done", "none"].contains(&names::fold(name).as_str()) {
        return Err(format!(
            "a step's name begins with a letter, has up to 64 letters, digits, spaces, - and _, and \
             is not done or none; {text:?} will not do"
        ));
    }
    Ok(name.to_owned())
}

impl Default for Step {
    fn default() -> Self {
        Self {
            name: String::new(),
            from: Role::Leader,
            to: Receivers::Role(Role::All),
            size: Size {
                min: ByteSize(0),
                max: ByteSize(0),
            },
            after: None,
            count: Count::Number(1),
            round: Round::Same,
            work: Span::ZERO,
            priority: Priority::Normal,
            reliable: true,
            coded: None,
            forward: false,
            every: None,
            lines: Lines::default(),
        }
    }
}

impl Table for Step {
    const KEYS: &[&str] = &[
        "name", "from", "to", "size", "after", "count", "round", "work", "priority", "reliable",
        "coded", "forward", "every",
    ];
    const REQUIRED: &[&str] = &["name", "from", "to", "size"];

    fn set(&mut self, key: &str, text: &str) -> Result<(), String> {
        match key {
            "name" => self.name = step_name(text)?,
            "from" => self.from = parse(key, text)?,
            "to" => self.to = parse(key, text)?,
            "size" => self.size = parse(key, text)?,
            "after" => self.after = optional(key, text.trim())?,
            "count" => self.count = parse(key, text)?,
            "round" => self.round = parse(key, text)?,
            "work" => self.work = parse(key, text)?,
            "priority" => self.priority = parse(key, text)?,
            "reliable" => self.reliable = switch(key, text)?,
            "coded" => self.coded = optional(key, text)?,
            "forward" => self.forward = switch(key, text)?,
            "every" => self.every = every(text)?,
            _ => return Err(UnknownName::new("key", key, Self::KEYS).to_string()),
        }
        Ok(())
    }

    fn lines(&mut self) -> &mut Lines {
        &mut self.lines
    }
}

impl Default for Done {
    fn default() -> Self {
        Self {
            at: Finishers::Role(Role::Leader),
            after: String::new(),
            count: Count::Number(1),
            lines: Lines::default(),
        }
    }
}

impl Table for Done {
    const KEYS: &[&str] = &["at", "after", "count"];
    const REQUIRED: &[&str] = &["at", "after"];

    fn set(&mut self, key: &str, text: &str) -> Result<(), String> {
        match key {
            "at" => self.at = parse(key, text)?,
            "after" => text.trim().clone_into(&mut self.after),
            "count" => self.count = parse(key, text)?,
            _ => return Err(UnknownName::new("key", key, Self::KEYS).to_string()),
        }
        Ok(())
    }

    fn lines(&mut self) -> &mut Lines {
        &mut self.lines
    }
}
