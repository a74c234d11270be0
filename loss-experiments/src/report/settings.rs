//! A run's settings as the dimensions of a report.
//!
//! They are read from the stored `config`, so a new flag is a new dimension. The table below only
//! says more about those that have a unit or a special part to play.

use std::{cmp::Ordering, collections::BTreeMap};

use consensus_shim::SignatureScheme;
use profiles::{Bandwidth, Percent, Protocol, RtoProfile, Span};
use serde_json::Value as Json;

use super::numbers::printable;
use crate::{
    KeyAggregation, RunConfig, RunResult, config::usual_verification, files::without_folder,
};

/// What a setting is to someone who asks "which should I use?".
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Role {
    /// Theirs to choose: these are ranked.
    Choice,
    Network,
    Workload,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Unit {
    None,
    Percent,
    Time,
    Bytes,
    Rate,
}

/// In the order in which labels name them. Any other key is of the workload, and has no unit.
const KEYS: &[(&str, Role, Unit)] = &[
    ("consensus", Role::Choice, Unit::None),
    ("proto", Role::Choice, Unit::None),
    ("tls", Role::Choice, Unit::None),
    ("rto", Role::Choice, Unit::None),
    ("set", Role::Choice, Unit::None),
    ("topology", Role::Choice, Unit::None),
    ("fanout", Role::Choice, Unit::None),
    ("tree_wait", Role::Choice, Unit::Time),
    ("sig", Role::Choice, Unit::None),
    ("verify", Role::Choice, Unit::None),
    ("key_aggregation", Role::Choice, Unit::None),
    ("vote_wait", Role::Choice, Unit::Time),
    ("io", Role::Choice, Unit::None),
    ("dpdk_device", Role::Choice, Unit::None),
    ("client_proto", Role::Choice, Unit::None),
    ("leader", Role::Choice, Unit::None),
    ("blocks", Role::Choice, Unit::None),
    (EDITION, Role::Choice, Unit::None),
    ("network", Role::Network, Unit::None),
    ("loss", Role::Network, Unit::Percent),
    ("burst", Role::Network, Unit::None),
    ("delay", Role::Network, Unit::Time),
    ("jitter", Role::Network, Unit::Time),
    ("jitter_reorders", Role::Network, Unit::None),
    ("reorder", Role::Network, Unit::Percent),
    ("duplicate", Role::Network, Unit::Percent),
    ("bandwidth", Role::Network, Unit::Rate),
    ("queue", Role::Network, Unit::Time),
    ("mtu", Role::Network, Unit::Bytes),
    ("impair", Role::Network, Unit::None),
    ("fault", Role::Network, Unit::None),
    ("backend", Role::Network, Unit::None),
    ("costs", Role::Network, Unit::None),
    (COSTS_EDITION, Role::Network, Unit::None),
    ("inventory", Role::Network, Unit::None),
    ("host_netem", Role::Network, Unit::None),
    (VERSION, Role::Network, Unit::None),
    ("replicas", Role::Workload, Unit::None),
    ("batch", Role::Workload, Unit::None),
    ("payload", Role::Workload, Unit::Bytes),
    ("clients", Role::Workload, Unit::None),
    ("in_flight", Role::Workload, Unit::None),
    ("rate", Role::Workload, Unit::None),
    ("execute", Role::Workload, Unit::Time),
    ("batch_wait", Role::Workload, Unit::Time),
    ("view_timeout", Role::Workload, Unit::Time),
    ("duration", Role::Workload, Unit::Time),
    ("warmup", Role::Workload, Unit::Time),
];

/// Tells apart runs whose profile files had one name and different contents.
pub(super) const EDITION: &str = "profile_edition";
/// The same for tables of costs.
pub(super) const COSTS_EDITION: &str = "costs_edition";
/// Of the lab. It is no setting, but it decides what the settings mean.
pub(super) const VERSION: &str = "version";
/// What may differ between the repeats of a point.
const NO_DIMENSIONS: [&str; 8] = [
    "presignatures",
    "charges",
    "seed",
    "samples",
    "capture_limit",
    "key_log",
    "profile",
    "network_profile",
];

/// The name of a setting. Keys sort as labels name them.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Key {
    place: usize,
    pub name: String,
}

impl Key {
    pub fn new(name: &str) -> Self {
        let place = KEYS.iter().position(|(known, ..)| *known == name);
        Self {
            place: place.unwrap_or(KEYS.len()),
            name: name.to_owned(),
        }
    }

    pub fn role(&self) -> Role {
        KEYS.get(self.place)
            .map_or(Role::Workload, |(_, role, _)| *role)
    }

    fn unit(&self) -> Unit {
        KEYS.get(self.place).map_or(Unit::None, |(.., unit)| *unit)
    }

    /// The heading of its column in a CSV file.
    pub fn column(&self) -> String {
        let suffix = match self.unit() {
            Unit::None => "",
            Unit::Percent => "_percent",
            Unit::Time => "_ms",
            Unit::Bytes => "_bytes",
            Unit::Rate => "_mbit_per_s",
        };
        format!("{}{suffix}", self.name)
    }

    /// As its flag has it.
    pub fn flag(&self) -> String {
        self.name.replace('_', "-")
    }

    /// The label of an axis.
    pub fn with_unit(&self) -> String {
        let unit = match (self.unit(), self.name.as_str()) {
            (_, "batch" | "in_flight") => " (requests)",
            (_, "rate") => " (requests/s)",
            (_, "burst") => " (packets)",
            (Unit::None, _) => "",
            (Unit::Percent, _) => " (%)",
            (Unit::Time, _) => " (ms)",
            (Unit::Bytes, _) => " (bytes)",
            (Unit::Rate, _) => " (Mbit/s)",
        };
        format!("{}{unit}", self.flag())
    }

    /// Whether more of it is more load.
    pub fn is_load(&self) -> bool {
        ["rate", "in_flight", "clients", "batch"].contains(&self.name.as_str())
    }

    /// This setting in a label. Empty if it goes without saying.
    fn phrase(&self, value: &Value) -> String {
        match (self.name.as_str(), value.text.as_str()) {
            ("tls", "true") => "TLS".to_owned(),
            ("tls", _) | (_, "") => String::new(),
            (
                "consensus" | "topology" | "proto" | "rto" | "set" | "sig" | "dpdk_device"
                | "network" | "fault",
                text,
            ) => text.to_owned(),
            (_, text) => format!("{} {text}", self.flag()),
        }
    }
}

/// A setting's value. Numbers sort as numbers, and built-in names as the manual lists them.
#[derive(Debug, Clone, Default)]
pub(super) struct Value {
    pub text: String,
    /// In the key's unit.
    pub number: Option<f64>,
    /// Its place among the built-in names.
    pub rank: Option<usize>,
}

impl Value {
    pub fn new(key: &Key, text: &str) -> Self {
        let number = match key.unit() {
            Unit::Percent => text.parse().ok().map(Percent::percent),
            Unit::Time => text.parse().ok().map(Span::millis),
            Unit::Rate => text
                .parse()
                .ok()
                .and_then(Bandwidth::bits_per_second)
                .map(|bits| bits as f64 / 1e6),
            Unit::None if key.role() == Role::Choice => None,
            Unit::None | Unit::Bytes => text.parse().ok().filter(|number: &f64| number.is_finite()),
        };
        let rank = match key.name.as_str() {
            "proto" => Protocol::ALL.iter().position(|one| one.to_string() == text),
            "sig" => SignatureScheme::ALL
                .iter()
                .position(|one| one.to_string() == text),
            "rto" => RtoProfile::built_in_names().position(|name| name == text),
            _ => None,
        };
        Self {
            text: printable(text),
            number,
            rank,
        }
    }

    /// As a CSV file or an axis has it, whose heading gives the unit.
    pub fn bare(&self) -> String {
        self.number
            .map_or_else(|| self.text.clone(), |number| number.to_string())
    }
}

impl Ord for Value {
    fn cmp(&self, other: &Self) -> Ordering {
        let place = |value: &Self| match value.text.as_str() {
            "" | "none" => f64::MIN,
            _ => value
                .number
                .or(value.rank.map(|rank| rank as f64))
                .unwrap_or(f64::MAX),
        };
        place(self)
            .total_cmp(&place(other))
            .then_with(|| self.text.cmp(&other.text))
    }
}

impl PartialOrd for Value {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Value {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl Eq for Value {}

/// Some or all of a run's settings.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Settings(pub BTreeMap<Key, Value>);

impl Settings {
    pub fn of(config: &RunConfig) -> Self {
        fn text(json: &Json) -> String {
            match json {
                Json::Null => String::new(),
                Json::String(text) => text.clone(),
                Json::Array(items) => items.iter().map(text).collect::<Vec<_>>().join(" "),
                other => other
                    .as_f64()
                    .map_or_else(|| other.to_string(), |number| number.to_string()),
            }
        }
        let json = serde_json::to_value(config).expect("every key is a string");
        let fields = json.as_object().into_iter().flatten();
        let fields = fields.filter(|(name, _)| !NO_DIMENSIONS.contains(&name.as_str()));
        let mut settings = Self::default();
        fields.for_each(|(name, json)| settings.set(name, &text(json)));
        settings
    }

    pub fn of_run(result: &RunResult) -> Self {
        let mut settings = Self::of(&result.config);
        settings.set(VERSION, &result.machine.version);
        settings
    }

    /// These without the values that only follow from others, and so set no run apart.
    pub fn as_chosen(&self, config: &RunConfig) -> Self {
        let (mut chosen, usual) = (self.clone(), transports::Stack::from(config.proto));
        let protocol = &config.protocol;
        if config.proto == Protocol::Quic {
            chosen.set("tls", "false");
        }
        for (name, follows) in [
            ("io", config.io == Some(usual.io)),
            ("dpdk_device", config.has_usual_device()),
            (
                "verify",
                protocol.verify == Some(usual_verification(protocol.scheme())),
            ),
            ("tree_wait", protocol.tree_wait == config.usual_tree_wait()),
            (
                "key_aggregation",
                protocol.key_aggregation == KeyAggregation::Cached,
            ),
        ] {
            if follows {
                chosen.set(name, "");
            }
        }
        chosen
    }

    /// These without what differs between two ways to write a file's path. A profile's folder can
    /// go, since a result also has its contents.
    pub fn without_spelling(&self) -> Self {
        let mut plain = self.clone();
        for name in ["rto", "network"] {
            let path = self.value(&Key::new(name)).text;
            plain.set(name, without_folder(&path));
        }
        for name in ["inventory", "costs"] {
            let path = self.value(&Key::new(name)).text;
            plain.set(name, path.trim_start_matches("./"));
        }
        plain
    }

    pub fn set(&mut self, name: &str, text: &str) {
        let key = Key::new(name);
        let value = Value::new(&key, text);
        self.0.insert(key, value);
    }

    pub fn value(&self, key: &Key) -> Value {
        self.0.get(key).cloned().unwrap_or_default()
    }

    pub fn only<'a>(&self, keys: impl IntoIterator<Item = &'a Key>) -> Self {
        Self(
            keys.into_iter()
                .map(|key| (key.clone(), self.value(key)))
                .collect(),
        )
    }

    /// Such as `sctp TLS S50, loss 1%`.
    pub fn label(&self) -> String {
        let mut label = String::new();
        for (key, value) in &self.0 {
            let phrase = key.phrase(value);
            let is_a_word = key.role() == Role::Choice && !phrase.contains(' ');
            if !label.is_empty() && !phrase.is_empty() {
                label += if is_a_word { " " } else { ", " };
            }
            label += &phrase;
        }
        match self.0.keys().next() {
            Some(key) if label.is_empty() => self.value(key).or_none(key),
            _ => label,
        }
    }
}

impl Value {
    /// The value by itself, where even one that goes without saying has to be named.
    pub fn or_none(&self, key: &Key) -> String {
        match (key.name.as_str(), self.text.as_str()) {
            ("tls", text) => if text == "true" { "TLS" } else { "no TLS" }.to_owned(),
            ("fault" | "rate" | "in_flight", "") => format!("no {}", key.flag()),
            (_, "") => format!("default {}", key.flag()),
            _ => self.bare(),
        }
    }
}
