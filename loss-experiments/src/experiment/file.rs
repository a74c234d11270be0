//! The TOML form of an experiment.

use std::{collections::BTreeSet, path::Path};

use profiles::{
    NetworkProfile, ProfileError, RtoProfile,
    document::{Document, Entry, Value},
    names::{self, UnknownName},
};

use super::{
    Axis, Experiment, MAX_RUNS,
    keys::{self, Arity, Keys},
};

const OWN_KEYS: [&str; 4] = ["format", "title", "repeats", "variant"];

struct Reader<'a> {
    document: &'a Document,
    keys: Keys,
}

pub(super) fn parse(document: &Document) -> Result<Experiment, ProfileError> {
    let reader = Reader {
        document,
        keys: Keys::new(),
    };
    let mut experiment = Experiment {
        name: document.name.clone(),
        ..Experiment::default()
    };
    let mut settings = Vec::new();
    for entry in document.entries(r#"loss = ["0%", "1%"]"#)? {
        match entry.key.as_str() {
            "title" => experiment.title = Some(document.text_of(&entry)?.to_owned()),
            "repeats" => experiment.repeats = reader.repeats(&entry)?,
            "variant" | "variants" => {
                for table in document.tables_of(&entry)? {
                    experiment.variants.push(reader.axes(table, &[])?);
                }
            }
            _ => settings.push(entry),
        }
    }
    experiment.axes = reader.axes(&settings, &OWN_KEYS)?;
    Ok(experiment)
}

impl Reader<'_> {
    fn repeats(&self, entry: &Entry) -> Result<u32, ProfileError> {
        let text = self.document.text_of(entry)?;
        let count = whole(text)
            .parse()
            .ok()
            .filter(|count| (1..=MAX_RUNS as u32).contains(count));
        let cause = || format!("repeats must be from 1 to {MAX_RUNS}, not {text}");
        count.ok_or_else(|| self.document.error_at(entry.line, cause()))
    }

    fn axes(&self, entries: &[Entry], other_keys: &[&str]) -> Result<Vec<Axis>, ProfileError> {
        let mut axes: Vec<Axis> = Vec::new();
        for entry in entries {
            let Some((key, arity)) = self.keys.find(&entry.key) else {
                return Err(self
                    .document
                    .error_at(entry.line, self.unknown(&entry.key, other_keys)));
            };
            if arity != Arity::Repeatable && axes.iter().any(|axis| axis.key == key) {
                return Err(self
                    .document
                    .error_at(entry.line, format!("{key} is set twice")));
            }
            let axis = |line, choices| Axis {
                key: key.to_owned(),
                choices,
                line: Some(line),
            };
            match (&entry.value, arity) {
                (Value::Table(values), _) if key == "set" => {
                    for one in Entry::flatten(values.clone()) {
                        let texts = self.document.texts_of(&one)?.into_iter();
                        axes.push(axis(
                            one.line,
                            texts.map(|v| vec![format!("{}={v}", one.key)]).collect(),
                        ));
                    }
                }
                (_, Arity::Repeatable) => axes.push(axis(entry.line, self.schedules(entry)?)),
                _ => {
                    let texts = self.document.texts_of(entry)?.into_iter();
                    axes.push(axis(
                        entry.line,
                        texts.map(|text| vec![self.value(key, text)]).collect(),
                    ));
                }
            }
        }
        Ok(axes)
    }

    fn unknown(&self, key: &str, other_keys: &[&str]) -> String {
        match key {
            "out" | "shard" | "dry_run" | "json" => {
                format!("give --{} on the command line", key.replace('_', "-"))
            }
            _ if OWN_KEYS.contains(&key) => format!("{key} belongs above the first [[variant]]"),
            _ => {
                let known = self
                    .keys
                    .flags()
                    .map(|(name, _)| name)
                    .chain(other_keys.iter().copied());
                UnknownName::new("key", key, known).to_string()
            }
        }
    }

    /// A list is one schedule, and a list of lists an axis.
    fn schedules(&self, entry: &Entry) -> Result<Vec<Vec<String>>, ProfileError> {
        let items = entry.value.items();
        let is_axis = items.iter().any(|item| matches!(item, Value::List(_)));
        let schedule = |value: &Value| {
            let text = |item: &Value| match item {
                Value::Text(text) => Ok(text.clone()),
                _ => Err(format!("{} takes a list, or a list of lists", entry.key)),
            };
            let texts: Result<Vec<_>, _> = value.items().iter().map(text).collect();
            let mut texts = texts.map_err(|cause| self.document.error_at(entry.line, cause))?;
            texts.retain(|text| !keys::is_none(text));
            let keys: BTreeSet<_> = texts.iter().map(|text| super::key_set_by(text)).collect();
            let cause = "this sets one key twice; for an axis, write a list of lists";
            let is_doubled = entry.key == "set" && keys.len() < texts.len();
            if is_doubled {
                Err(self.document.error_at(entry.line, cause))
            } else {
                Ok(texts)
            }
        };
        if is_axis {
            items
        } else {
            std::slice::from_ref(&entry.value)
        }
        .iter()
        .map(schedule)
        .collect()
    }

    /// A profile's path counts from the experiment's folder, if there is such a file there.
    fn value(&self, key: &str, text: &str) -> String {
        let mut built_in = RtoProfile::built_in_names().chain(NetworkProfile::built_in_names());
        let beside = Path::new(&self.document.name).with_file_name(text);
        let is_file = ["rto", "network", "costs", "inventory"].contains(&key)
            && !built_in.any(|name| names::fold(name) == names::fold(text))
            && beside.exists();
        if is_file {
            beside.display().to_string()
        } else {
            whole(text).to_owned()
        }
    }
}

/// Some programs write every number with decimals.
fn whole(text: &str) -> &str {
    let digits = text
        .trim()
        .strip_suffix(".0")
        .filter(|digits| digits.parse::<u64>().is_ok());
    digits.unwrap_or(text.trim())
}
