//! The values of a run's settings, read from its stored `config`, and their labels.

use std::collections::BTreeMap;

use consensus_shim::SignatureScheme;
use itertools::Itertools;
use ordered_float::OrderedFloat;
use profiles::{Bandwidth, Percent, Protocol, RtoProfile, Span};
use serde_json::Value as Json;

use super::key::{Key, RUN, VERSION};
use crate::{
    Backend, KeyAggregation, RunConfig, RunResult,
    config::{
        default_verification,
        dimension::{Label, NoneIfUnset, Unit},
    },
    experiment::PathKind,
    files::without_folder,
};

/// A setting's value. Values sort by their order, and then by their text.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Value {
    pub order: Order,
    pub text: String,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Order {
    #[default]
    Unset,
    /// In the key's unit.
    Number(OrderedFloat<f64>),
    /// Its index among the built-in names, as the manual lists them.
    BuiltIn(usize),
    Other,
}

impl Value {
    fn new(key: Key, text: &str) -> Self {
        let number = match key.unit() {
            Some(Unit::Percent) => text.parse().ok().map(Percent::percent),
            Some(Unit::Milliseconds) => text.parse().ok().map(Span::millis),
            Some(Unit::MbitPerSecond) => {
                let bits = text.parse().ok().and_then(Bandwidth::bits_per_second);
                bits.map(|bits| bits as f64 / 1e6)
            }
            None if key.is_choice() => None,
            None | Some(Unit::Bytes | Unit::Count(_)) => {
                text.parse().ok().filter(|number: &f64| number.is_finite())
            }
        };
        let rank = match key.name() {
            "proto" => index_of(Protocol::ALL, text),
            "sig" => index_of(SignatureScheme::ALL, text),
            "rto" => index_of(RtoProfile::built_in_names(), text),
            _ => None,
        };
        let order = match (number, rank) {
            (Some(number), _) => Order::Number(number.into()),
            (None, Some(rank)) => Order::BuiltIn(rank),
            (None, None) if text.is_empty() || text == "none" => Order::Unset,
            (None, None) => Order::Other,
        };
        let text = printable(text);
        Self { order, text }
    }

    pub fn number(&self) -> Option<f64> {
        match self.order {
            Order::Number(number) => Some(number.0),
            _ => None,
        }
    }

    /// For a CSV file or an axis, whose heading gives the unit.
    pub fn without_unit(&self) -> String {
        match self.number() {
            Some(number) => number.to_string(),
            None => self.text.clone(),
        }
    }

    /// The value by itself, where even an unset one needs a name.
    pub fn tick_label(&self, key: Key) -> String {
        let is_optional = key.arg.get::<NoneIfUnset>().is_some();
        match (key.arg.get(), self.text.as_str()) {
            (Some(Label::Switch(word)), "true") => (*word).to_owned(),
            (Some(Label::Switch(word)), _) => format!("no {word}"),
            (_, "") if is_optional => format!("no {}", key.flag()),
            (_, "") => format!("default {}", key.flag()),
            _ => self.without_unit(),
        }
    }

    /// The value as part of a label. A label leaves out one that is unset or switched off.
    fn phrase(&self, key: Key) -> Option<String> {
        match (key.arg.get(), self.text.as_str()) {
            (Some(Label::Switch(word)), "true") => Some((*word).to_owned()),
            (Some(Label::Switch(_)), _) | (_, "") => None,
            (Some(Label::Value), text) => Some(text.to_owned()),
            (None, text) => Some(format!("{} {text}", key.flag())),
        }
    }
}

fn index_of(names: impl IntoIterator<Item = impl ToString>, text: &str) -> Option<usize> {
    names.into_iter().position(|name| name.to_string() == text)
}

#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Settings(pub BTreeMap<Key, Value>);

impl Settings {
    pub fn of(config: &RunConfig) -> Self {
        let json = serde_json::to_value(config).expect("every key is a string");
        let mut settings = Self::default();
        for (name, field) in json.as_object().into_iter().flatten() {
            if let Some(key) = Key::find(name) {
                settings.0.insert(key, Value::new(key, &text_of(field)));
            }
        }
        let unused = config.replacement().into_iter();
        let unused = unused.flat_map(|workload| workload.unused_flags(&RUN));
        for name in unused.filter(|name| Key::find(name).is_some()) {
            settings.set(name, "");
        }
        settings
    }

    pub fn of_run(result: &RunResult) -> Self {
        let mut settings = Self::of(&result.config);
        settings.set(VERSION, &result.machine.version);
        settings
    }

    /// Clears the values that only follow from others, and so set no run apart.
    pub fn without_derived(mut self, config: &RunConfig) -> Self {
        if config.proto == Protocol::Quic {
            self.set("tls", "false");
        }
        let protocol = &config.protocol;
        let default_io = transports::Stack::from(config.proto).io;
        let default_device = config.network.backend.default_dpdk_device().into();
        let default_verify = default_verification(protocol.scheme());
        let default_wait = config.default_tree_wait();
        let device = config.transport.dpdk_device.as_ref();
        let caches_keys = protocol.key_aggregation == KeyAggregation::Cached;
        for (name, is_derived) in [
            ("io", config.io == Some(default_io)),
            ("dpdk_device", device.is_none_or(|it| *it == default_device)),
            ("verify", protocol.verify == Some(default_verify)),
            ("tree_wait", protocol.tree_wait == default_wait),
            ("key_aggregation", caches_keys),
        ] {
            if is_derived {
                self.set(name, "");
            }
        }
        self
    }

    /// Removes what differs between two ways to write a file's path. A profile's folder can go,
    /// since a result also has the profile's contents.
    pub fn with_normalized_paths(mut self) -> Self {
        for (key, value) in &mut self.0 {
            let path = match PathKind::of(key.arg) {
                Some(PathKind::Profile) => without_folder(&value.text),
                Some(PathKind::File) => value.text.trim_start_matches("./"),
                None => continue,
            };
            *value = Value::new(*key, path);
        }
        self
    }

    /// With `sim` and `uml` as the one backend `virtual`.
    pub fn in_virtual_time(mut self) -> Self {
        let backend = self.value(Key::new("backend")).text.parse();
        if backend.is_ok_and(Backend::is_simulated) {
            self.set("backend", &Backend::Virtual.to_string());
        }
        self
    }

    pub fn set(&mut self, name: &str, text: &str) {
        let key = Key::new(name);
        self.0.insert(key, Value::new(key, text));
    }

    pub fn value(&self, key: Key) -> Value {
        self.0.get(&key).cloned().unwrap_or_default()
    }

    pub fn only(&self, keys: &[Key]) -> Self {
        Self(keys.iter().map(|key| (*key, self.value(*key))).collect())
    }

    /// Such as `sctp TLS S50, loss 1%`.
    pub fn label(&self) -> String {
        let mut label = String::new();
        for (key, value) in &self.0 {
            let Some(phrase) = value.phrase(*key) else {
                continue;
            };
            if !label.is_empty() {
                let is_one_word = key.is_choice() && !phrase.contains(' ');
                label += if is_one_word { " " } else { ", " };
            }
            label += &phrase;
        }
        match self.0.first_key_value() {
            Some((key, value)) if label.is_empty() => value.tick_label(*key),
            _ => label,
        }
    }
}

fn text_of(json: &Json) -> String {
    match json {
        Json::Null => String::new(),
        Json::String(text) => text.clone(),
        Json::Array(items) => items.iter().map(text_of).join(" "),
        other => match other.as_f64() {
            Some(number) => number.to_string(),
            None => other.to_string(),
        },
    }
}

/// Replaces control characters with spaces, since XML cannot hold them even when escaped.
pub(super) fn printable(text: &str) -> String {
    let is_forbidden = |c: char| c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}');
    text.replace(is_forbidden, " ")
}

#[cfg(test)]
mod tests {
    use clap::{Args, Command};

    use super::*;
    use crate::{
        config::dimension::NotADimension,
        experiment::{Experiment, SweepFlags},
    };

    #[test]
    fn every_flag_of_run_is_a_key_an_axis_and_a_labelled_column() {
        let run = RunConfig::augment_args(Command::new("run"));
        let sweep = SweepFlags::augment_args(Command::new("sweep"));
        let columns = Settings::of(&RunConfig::default());
        for arg in run.get_arguments() {
            let flag = arg.get_long().unwrap();
            Experiment::parse("e.toml", &format!("{flag} = 'x'")).unwrap();
            let axis = ["sweep", &format!("--{flag}=x,y")];
            sweep.clone().try_get_matches_from(axis).unwrap();

            let key = columns.0.keys().find(|key| key.flag() == flag);
            let is_dimension = arg.get::<NotADimension>().is_none();
            assert_eq!(key.is_some(), is_dimension, "--{flag}");
            if let Some(&key) = key {
                assert!(key.column().starts_with(&flag.replace('-', "_")));
                assert!(key.axis_label().starts_with(flag));
                assert_ne!(columns.only(&[key]).label(), "", "--{flag}");
            }
        }
    }
}
