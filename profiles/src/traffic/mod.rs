//! Traffic patterns: who sends how much to whom, after what.

mod order;
mod tables;
mod values;

use std::{fmt, str::FromStr};

pub use order::Order;
use serde::{Deserialize, Serialize};
use tables::Table;
pub use tables::{Done, Lines, Step};
pub use values::{Coding, Count, Finishers, Leader, Priority, Receivers, Role, Round, Size};

use crate::{
    ProfileError, Result, Span,
    document::{Document, Entry, FORMAT},
    names::{UnknownName, fold},
    serde_as_text,
};

macro_rules! built_in {
    ($($name:literal,)+) => {
        &[$(($name, include_str!(concat!("../../traffic/", $name, ".toml"))),)+]
    };
}

const BUILT_IN: &[(&str, &str)] = built_in![
    "leader-block",
    "coded-broadcast",
    "all-to-all-votes",
    "dag",
    "mempool",
    "gossip",
    "raft",
];

const TOP_KEYS: [&str; 6] = ["format", "description", "every", "leader", "step", "done"];
const MAX_STEPS: usize = 64;

/// A named table of steps.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TrafficPattern {
    /// A built-in name, or the path of the file.
    pub name: String,
    /// What it stands for.
    pub description: String,
    /// A round starts so often, or at most so often if it waits for the one before. Without it, a
    /// round starts when the one before is done.
    pub every: Option<Span>,
    /// Who leads.
    pub leader: Leader,
    /// In the order of the file.
    pub steps: Vec<Step>,
    /// Where a round's latency ends.
    pub done: Done,
}

impl TrafficPattern {
    /// The names of the presets.
    pub fn built_in_names() -> impl Iterator<Item = &'static str> {
        BUILT_IN.iter().map(|(name, _)| *name)
    }

    /// Loads a preset by its name in any letter case, or else a file by its path.
    pub fn load(name_or_path: &str) -> Result<Self> {
        Self::from_document(&Document::load("traffic pattern", name_or_path, BUILT_IN)?)
    }

    /// Whether the file at `path` is meant as a pattern, valid or not.
    pub fn has_steps(path: &str) -> bool {
        let entries =
            Document::read("traffic pattern", path.as_ref()).and_then(|it| it.entries(""));
        let is_table = |entry: &Entry| ["step", "steps", "done"].contains(&entry.key.as_str());
        entries.is_ok_and(|entries| entries.iter().any(is_table))
    }

    /// Reads the text of a traffic file. `name` names the pattern and its errors.
    pub fn parse(name: &str, text: &str) -> Result<Self> {
        Self::from_document(&Document::new(name, text))
    }

    fn from_document(document: &Document) -> Result<Self> {
        let mut pattern = Self {
            name: document.name.clone(),
            description: String::new(),
            every: None,
            leader: Leader::Fixed,
            steps: Vec::new(),
            done: Done::default(),
        };
        let mut has_done = false;
        for entry in document.entries(r#"every = "400ms""#)? {
            match entry.key.as_str() {
                "step" | "steps" => {
                    for table in document.tables_of(&entry)? {
                        pattern.steps.push(read_table(document, &entry, table)?);
                    }
                }
                "done" => match document.tables_of(&entry)?[..] {
                    [table] if !has_done => {
                        pattern.done = read_table(document, &entry, table)?;
                        has_done = true;
                    }
                    _ => return Err(document.error_at(entry.line, "give one [done]")),
                },
                key => {
                    let outcome = pattern.set(key, document.text_of(&entry).unwrap_or_default());
                    outcome.map_err(|cause| document.error_at(entry.line, cause))?;
                }
            }
        }
        if !(1..=MAX_STEPS).contains(&pattern.steps.len()) {
            return Err(document.error_at(1, format!("give from 1 to {MAX_STEPS} of [[step]]")));
        }
        if !has_done {
            let cause = "there is no [done], with the `at` and `after` at which a round ends";
            return Err(document.error_at(document.text.lines().count(), cause));
        }
        pattern.order()?;
        Ok(pattern)
    }

    fn set(&mut self, key: &str, text: &str) -> Result<(), String> {
        match key {
            "description" => text.clone_into(&mut self.description),
            "every" => self.every = tables::every(text)?,
            "leader" => self.leader = tables::parse(key, text)?,
            _ => return Err(UnknownName::new("key", key, TOP_KEYS).to_string()),
        }
        Ok(())
    }

    /// Changes one value. [`Self::order`] says whether the pattern still makes sense.
    pub fn apply(&mut self, change: &TrafficOverride) -> Result<(), String> {
        let value = &change.value;
        let Some((table, key)) = change.key.rsplit_once('.') else {
            let hint = |cause| format!("{cause}; a step's key is written as in block.size");
            return match change.key.as_str() {
                key @ ("every" | "leader") => self.set(key, value),
                key => Err(hint(UnknownName::new("key", key, ["every", "leader"]))),
            };
        };
        if table == "done" {
            return self.done.set(key, value);
        }
        match self.steps.iter().position(|step| fold(&step.name) == table) {
            Some(index) => self.steps[index].set(key, value),
            None => {
                let names = self.steps.iter().map(|step| step.name.as_str());
                Err(UnknownName::new("step", table, names.chain(["done"])).to_string())
            }
        }
    }

    /// How the steps depend on each other. It fails if they do so in a circle, or contradict it.
    pub fn order(&self) -> Result<Order> {
        Order::of(&self.steps, &self.done).map_err(|(line, cause)| self.error_at(line, cause))
    }

    /// An error at `line` of the pattern's file.
    pub fn error_at(&self, line: usize, cause: impl fmt::Display) -> ProfileError {
        Document::new(&self.name, "").error_at(line, cause)
    }

    /// The pattern as a file that [`Self::parse`] reads back. A preset keeps its comments.
    pub fn to_toml(&self) -> String {
        let is_this =
            |(name, text): &&(&str, &str)| Self::parse(name, text).is_ok_and(|it| it == *self);
        if let Some((_, text)) = BUILT_IN.iter().find(is_this) {
            return (*text).to_owned();
        }
        let description = toml::Value::from(self.description.as_str());
        let mut text = format!("format = {FORMAT}\ndescription = {description}\n");
        if let Some(every) = self.every {
            text += &format!("every = \"{every}\"\n");
        }
        text += &format!("leader = \"{}\"\n", self.leader);
        for step in &self.steps {
            text += &format!("\n[[step]]\n{}", write_table(step));
        }
        text + &format!("\n[done]\n{}", write_table(&self.done))
    }
}

fn read_table<T: Table>(document: &Document, heading: &Entry, entries: &[Entry]) -> Result<T> {
    let mut table = T::default();
    for entry in entries {
        let outcome = table.set(&entry.key, document.text_of(entry)?);
        outcome.map_err(|cause| document.error_at(entry.line, cause))?;
        table.lines().0.insert(entry.key.clone(), entry.line);
    }
    let is_missing = |key: &&&str| entries.iter().all(|entry| entry.key != **key);
    match T::REQUIRED.iter().find(is_missing) {
        Some(key) => {
            let line = entries.first().map_or(heading.line, |entry| entry.line);
            Err(document.error_at(line, format!("this {} lacks `{key}`", heading.key)))
        }
        None => Ok(table),
    }
}

fn write_table<T: Table + Serialize>(table: &T) -> String {
    let values = toml::Table::try_from(table).expect("TOML can hold strings and switches");
    let line = |key: &&str| Some(format!("{key} = {}\n", values.get(*key)?));
    T::KEYS.iter().filter_map(line).collect()
}

/// A change to one value of a pattern, such as `block.size=4MB`, `done.count=all` or `every=1s`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TrafficOverride {
    key: String,
    value: String,
}

impl FromStr for TrafficOverride {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let Some((key, value)) = text.split_once('=') else {
            return Err(format!(
                "expected KEY=VALUE, as in block.size=4MB, not {text:?}"
            ));
        };
        Ok(Self {
            key: fold(key),
            value: value.trim().to_owned(),
        })
    }
}

impl fmt::Display for TrafficOverride {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}={}", self.key, self.value)
    }
}

serde_as_text!(TrafficOverride);
