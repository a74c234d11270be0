//! A user's TOML file as keys and texts, each with its line.
//!
//! Every value is read as the text that a flag would have, so `batch = 50` and `batch = "50"` are
//! the same, and one parser serves both the flag and the file.

use std::{collections::BTreeSet, fmt::Display, path::Path, str::FromStr};

use toml::de::{DeTable, DeValue};

use crate::{
    ProfileError, Result,
    names::{self, UnknownName},
    text,
};

/// The version of every TOML format. A file without a `format` key is of version 1.
pub const FORMAT: u32 = 1;

/// A key and its value.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Entry {
    /// The line's number, from 1.
    pub line: usize,
    /// The key, after [`names::fold`].
    pub key: String,
    /// The value.
    pub value: Value,
}

impl Entry {
    /// Takes the keys out of their tables, and names each as `table.key`.
    pub fn flatten(entries: Vec<Self>) -> Vec<Self> {
        let leaves = |entry: Self| match entry.value {
            Value::Table(inner) => {
                let named = |leaf: Self| Self {
                    key: format!("{}.{}", entry.key, leaf.key),
                    ..leaf
                };
                Self::flatten(inner).into_iter().map(named).collect()
            }
            _ => vec![entry],
        };
        entries.into_iter().flat_map(leaves).collect()
    }
}

/// What a key is set to.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Value {
    /// A string, a number or a boolean.
    Text(String),
    /// An array, or the tables of one `[[name]]`.
    List(Vec<Value>),
    /// A table's entries, in the order of the file.
    Table(Vec<Entry>),
}

impl Value {
    /// The items of a list. Anything else stands for a list of one.
    pub fn items(&self) -> &[Self] {
        match self {
            Self::List(items) => items,
            single => std::slice::from_ref(single),
        }
    }
}

/// The text of a file or of a built-in, with the name that errors give it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Document {
    /// A built-in name, or the path of the file.
    pub name: String,
    /// The text, with `\n` for line ends.
    pub text: String,
}

impl Document {
    /// Finds one of `built_in` by its name in any letter case, or else reads a file by its path.
    pub fn load(kind: &'static str, name_or_path: &str, built_in: &[(&str, &str)]) -> Result<Self> {
        let wanted = names::fold(name_or_path);
        let is_wanted = |(name, _): &&(&str, &str)| names::fold(name) == wanted;
        if let Some((name, text)) = built_in.iter().find(is_wanted) {
            return Ok(Self::new(name, text));
        }
        let path = Path::new(name_or_path);
        if !path.exists() && !name_or_path.contains(['/', '.']) {
            let known = built_in.iter().map(|(name, _)| name);
            return Err(UnknownName::new(kind, name_or_path, known).into());
        }
        Self::read(kind, path)
    }

    /// Reads a file. `kind` says what it should be, such as a "network profile".
    pub fn read(kind: &'static str, path: &Path) -> Result<Self> {
        let name = path.display().to_string();
        match text::read(path) {
            Ok(text) => Ok(Self { name, text }),
            Err(cause) => Err(ProfileError::Unreadable {
                kind,
                path: name,
                cause,
            }),
        }
    }

    /// Gives `text` a name.
    pub fn new(name: &str, text: &str) -> Self {
        Self {
            name: name.to_owned(),
            text: text.to_owned(),
        }
    }

    /// An error at `line` of this document.
    pub fn error_at(&self, line: usize, cause: impl Display) -> ProfileError {
        ProfileError::Line {
            name: self.name.clone(),
            line,
            cause: cause.to_string(),
        }
    }

    /// Whether the text begins as JSON does, and TOML never.
    pub(crate) fn is_json(text: &str) -> bool {
        text.trim_start_matches(|c: char| c == '[' || c.is_whitespace())
            .starts_with('{')
    }

    /// The top-level entries except `format`, which is checked. Errors show `example` as a valid line.
    pub fn entries(&self, example: &str) -> Result<Vec<Entry>> {
        if Self::is_json(&self.text) {
            let cause = format!("the file is JSON, not TOML; a line looks like {example}");
            return Err(self.error_at(1, cause));
        }
        let line_ends: Vec<_> = self.text.match_indices('\n').map(|(at, _)| at).collect();
        let line_of = |offset| 1 + line_ends.partition_point(|end| *end < offset);
        let table = DeTable::parse(&self.text).map_err(|error| {
            let line = line_of(error.span().map_or(0, |span| span.start));
            let cause = format!("{}; a line looks like {example}", error.message());
            self.error_at(line, cause)
        })?;
        let mut entries = self.table(table.get_ref(), &line_of)?;
        if entries.is_empty() {
            return Err(self.error_at(1, "the file sets nothing"));
        }
        // The version first: a newer file is refused for that, not for a key that is new in it.
        if let Some(index) = entries.iter().position(|entry| entry.key == "format") {
            let entry = entries.remove(index);
            let format = self.text_of(&entry)?;
            if format.trim().parse() != Ok(f64::from(FORMAT)) {
                let cause = format!("format {format}: this version reads {FORMAT}");
                return Err(self.error_at(entry.line, cause));
            }
        }
        Ok(entries)
    }

    /// The one value of `entry`.
    pub fn text_of<'a>(&self, entry: &'a Entry) -> Result<&'a str> {
        match &entry.value {
            Value::Text(text) => Ok(text),
            _ => Err(self.error_at(entry.line, format!("{} takes a single value", entry.key))),
        }
    }

    /// The one value of `entry`, as a `T`.
    pub fn parse<T: FromStr<Err: Display>>(&self, entry: &Entry) -> Result<T> {
        let value = self.text_of(entry)?.parse();
        value.map_err(|cause| self.error_at(entry.line, format!("{}: {cause}", entry.key)))
    }

    /// The one or more values of `entry`.
    pub fn texts_of<'a>(&self, entry: &'a Entry) -> Result<Vec<&'a str>> {
        let text = |value: &'a Value| match value {
            Value::Text(text) => Some(text.as_str()),
            _ => None,
        };
        let texts: Option<Vec<_>> = entry.value.items().iter().map(text).collect();
        let cause = || format!("{} takes one value, or a list of one or more", entry.key);
        texts
            .filter(|texts| !texts.is_empty())
            .ok_or_else(|| self.error_at(entry.line, cause()))
    }

    /// The one or more tables of `entry`.
    pub fn tables_of<'a>(&self, entry: &'a Entry) -> Result<Vec<&'a [Entry]>> {
        let table = |value: &'a Value| match value {
            Value::Table(entries) => Ok(&entries[..]),
            _ => Err(self.error_at(entry.line, format!("write each as [[{}]]", entry.key))),
        };
        entry.value.items().iter().map(table).collect()
    }

    fn table(&self, table: &DeTable<'_>, line_of: &dyn Fn(usize) -> usize) -> Result<Vec<Entry>> {
        let mut pairs: Vec<_> = table.iter().collect();
        pairs.sort_by_key(|(key, _)| key.span().start);
        let mut entries = Vec::new();
        let mut seen = BTreeSet::new();
        for (key, value) in pairs {
            let line = line_of(key.span().start);
            let key = names::fold(key.get_ref());
            let value = self.value(value.get_ref(), line_of)?;
            // Tables may repeat, as `[tcp]` and `[TCP]` do.
            let is_table = matches!(value.items(), [Value::Table(_), ..]);
            if !is_table && !seen.insert(key.clone()) {
                return Err(self.error_at(line, format!("{key} is set twice")));
            }
            entries.push(Entry { line, key, value });
        }
        Ok(entries)
    }

    fn value(&self, value: &DeValue<'_>, line_of: &dyn Fn(usize) -> usize) -> Result<Value> {
        Ok(match value {
            DeValue::Table(table) => Value::Table(self.table(table, line_of)?),
            DeValue::Array(items) => {
                let items = items.iter().map(|item| self.value(item.get_ref(), line_of));
                Value::List(items.collect::<Result<_, _>>()?)
            }
            DeValue::String(text) => Value::Text(text.to_string()),
            DeValue::Integer(number) => Value::Text(number.to_string()),
            DeValue::Float(number) => Value::Text(number.to_string()),
            DeValue::Boolean(on) => Value::Text(on.to_string()),
            DeValue::Datetime(time) => Value::Text(time.to_string()),
        })
    }
}
