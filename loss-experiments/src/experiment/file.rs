//! The TOML form of an experiment.

use std::{path::Path, slice};

use clap::Arg;
use itertools::Itertools;
use profiles::{
    NetworkProfile, RtoProfile, System, TrafficPattern,
    document::{Document, Entry, Value},
    names::{self, UnknownName},
};

use super::{
    Experiment, MAX_RUNS,
    axis::{Axis, profile_key},
    keys::{self, Keys, PathKind},
};
use crate::LabError;

/// The keys that are not flags of `run`.
const OWN_KEYS: [&str; 4] = ["format", "title", "repeats", "variant"];

macro_rules! built_in {
    ($($name:literal,)+) => {
        &[$(($name, include_str!(concat!("../../experiments/", $name, ".toml"))),)+]
    };
}

const BUILT_IN: &[(&str, &str)] = built_in![
    "quick",
    "fast-tuning",
    "fast-blocks",
    "saturation-batch",
    "saturation-payload",
    "tls-batch",
    "tls-replicas",
    "transports-loss",
    "transports-replicas",
    "rto-loss",
    "rto-replicas",
    "thesis-loss",
    "thesis-lossless",
    "signatures-batch",
    "signatures-replicas",
    "signatures-payload",
    "signatures-bandwidth",
    "eddsa-bls",
    "wendy-hotstuff",
    "view-changes",
    "tree-star",
    "slow-start-after-idle",
    "small-buffers",
    "cubic-bbr",
    "quic-tcp",
    "votes-as-datagrams",
    "snapshot-heartbeats",
];

impl Experiment {
    /// The names of the built-in experiments.
    pub fn built_in_names() -> impl Iterator<Item = &'static str> {
        BUILT_IN.iter().map(|(name, _)| *name)
    }

    /// Loads a built-in experiment by its name in any letter case, or else a file by its path.
    pub fn load(name_or_path: &str) -> Result<Self, LabError> {
        let document = Document::load("experiment", name_or_path, BUILT_IN)?;
        Ok(read(&document)?)
    }

    /// Reads the text of an experiment file. Errors call it `name`.
    pub fn parse(name: &str, text: &str) -> Result<Self, LabError> {
        Ok(read(&Document::new(name, text))?)
    }
}

fn read(document: &Document) -> profiles::Result<Experiment> {
    let mut experiment = Experiment {
        name: document.name.clone(),
        ..Experiment::default()
    };
    let mut settings = Vec::new();
    for entry in document.entries(r#"loss = ["0%", "1%"]"#)? {
        match entry.key.as_str() {
            "title" => experiment.title = Some(document.text_of(&entry)?.to_owned()),
            "repeats" => experiment.repeats = repeats(document, &entry)?,
            "variant" | "variants" => {
                for table in document.tables_of(&entry)? {
                    experiment.variants.push(axes(document, table, &[])?);
                }
            }
            _ => settings.push(entry),
        }
    }
    experiment.axes = axes(document, &settings, &OWN_KEYS)?;
    Ok(experiment)
}

fn repeats(document: &Document, entry: &Entry) -> profiles::Result<u32> {
    let text = document.text_of(entry)?;
    if let Ok(count @ 1..=MAX_RUNS) = without_decimals(text).parse() {
        return Ok(count);
    }
    let cause = format!("repeats must be from 1 to {MAX_RUNS}, not {text}");
    Err(document.error_at(entry.line, cause))
}

/// `other_keys` are suggested for a key that is unknown.
fn axes(
    document: &Document,
    entries: &[Entry],
    other_keys: &[&str],
) -> profiles::Result<Vec<Axis>> {
    let keys = Keys::new();
    let mut axes: Vec<Axis> = Vec::new();
    for entry in entries {
        let Some((key, flag)) = keys.find(&entry.key) else {
            let cause = why_unknown(&entry.key, &keys, other_keys);
            return Err(document.error_at(entry.line, cause));
        };
        let axis = |line, choices| Axis {
            key: key.to_owned(),
            choices,
            line: Some(line),
        };
        if let (true, Value::Table(table)) = (Axis::is_keyed(key), &entry.value) {
            for change in Entry::flatten(table.clone()) {
                let texts = document.texts_of(&change)?.into_iter();
                let choices = texts.map(|text| vec![format!("{}={text}", change.key)]);
                axes.push(axis(change.line, choices.collect()));
            }
        } else if keys::is_repeatable(flag) {
            let choices = repeatable_choices(entry);
            let choices = choices.map_err(|cause| document.error_at(entry.line, cause))?;
            axes.push(axis(entry.line, choices));
        } else if axes.iter().any(|axis| axis.key == key) {
            return Err(document.error_at(entry.line, format!("{key} is set twice")));
        } else {
            let texts = document.texts_of(entry)?.into_iter();
            let choices = texts.map(|text| vec![value(document, flag, text)]);
            axes.push(axis(entry.line, choices.collect()));
        }
    }
    Ok(axes)
}

fn why_unknown(key: &str, keys: &Keys, other_keys: &[&str]) -> String {
    if ["out", "shard", "dry_run", "json"].contains(&key) {
        format!("give --{} on the command line", key.replace('_', "-"))
    } else if OWN_KEYS.contains(&key) {
        format!("{key} belongs above the first [[variant]]")
    } else {
        let flags = keys.flags().map(|(name, _)| name);
        UnknownName::new("key", key, flags.chain(other_keys.iter().copied())).to_string()
    }
}

/// For a repeatable flag, a list is one choice, and a list of lists is an axis.
fn repeatable_choices(entry: &Entry) -> Result<Vec<Vec<String>>, String> {
    let items = entry.value.items();
    let lists = if items.iter().any(|item| matches!(item, Value::List(_))) {
        items
    } else {
        slice::from_ref(&entry.value)
    };
    let mut choices = Vec::new();
    for list in lists {
        let mut texts = Vec::new();
        for item in list.items() {
            let Value::Text(text) = item else {
                return Err(format!("{} takes a list, or a list of lists", entry.key));
            };
            if !keys::is_none(text) {
                texts.push(text.clone());
            }
        }
        let is_keyed = Axis::is_keyed(&entry.key.replace('_', "-"));
        if is_keyed && !texts.iter().map(|text| profile_key(text)).all_unique() {
            return Err("this sets one key twice; for an axis, write a list of lists".to_owned());
        }
        choices.push(texts);
    }
    Ok(choices)
}

/// A path is relative to the experiment's folder, if there is such a file there.
fn value(document: &Document, flag: &Arg, text: &str) -> String {
    let mut built_in = RtoProfile::built_in_names()
        .chain(NetworkProfile::built_in_names())
        .chain(TrafficPattern::built_in_names())
        .chain(System::built_in_names());
    let beside = Path::new(&document.name).with_file_name(text);
    let is_file = PathKind::of(flag).is_some()
        && !built_in.any(|name| names::fold(name) == names::fold(text))
        && beside.exists();
    if is_file {
        beside.display().to_string()
    } else if flag.get_id() == "label" {
        text.to_owned()
    } else {
        without_decimals(text).to_owned()
    }
}

/// Some programs write every whole number as `7.0`.
fn without_decimals(text: &str) -> &str {
    match text.trim().strip_suffix(".0") {
        Some(digits) if digits.parse::<u64>().is_ok() => digits,
        _ => text.trim(),
    }
}
