//! Systems: the commands that run someone's own replicas and client.

use serde::{Deserialize, Serialize};

use crate::{
    Result, Span,
    document::{Document, Entry, FORMAT},
    names::UnknownName,
};

const BUILT_IN: &[(&str, &str)] = &[
    ("etcd", include_str!("../system/etcd.toml")),
    ("nats", include_str!("../system/nats.toml")),
];

const KEYS: [&str; 10] = [
    "format",
    "description",
    "replica",
    "ready",
    "ready_timeout",
    "client",
    "rate",
    "ports",
    "needs",
    "package",
];
const READY_TIMEOUT: Span = Span::from_millis(30_000);
const MAX_READY_TIMEOUT: Span = Span::from_millis(3_600_000);
/// Linux refuses an argument of 128 KiB.
const MAX_COMMAND_BYTES: usize = 64 << 10;
const MAX_PORTS: usize = 16;

/// A named set of shell commands.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct System {
    /// A built-in name, or the path of the file.
    pub name: String,
    /// What it stands for.
    pub description: String,
    /// Runs on each replica's host, until it is ended.
    pub replica: String,
    /// Tried on the first client's host, until it exits 0.
    pub ready: Option<String>,
    /// For how long that is tried.
    pub ready_timeout: Span,
    /// Runs on each client's host, and writes its samples.
    pub client: String,
    /// Requests a second, unless a run asks for another rate.
    pub rate: Option<f64>,
    /// The ports that the replicas listen on, which tell their packets from others on a real host.
    pub ports: Vec<u16>,
    /// The programs that a replica's host must have.
    pub needs: Vec<String>,
    /// The Debian package that has those.
    pub package: Option<String>,
}

impl System {
    /// The names of the presets.
    pub fn built_in_names() -> impl Iterator<Item = &'static str> {
        BUILT_IN.iter().map(|(name, _)| *name)
    }

    /// Loads a preset by its name in any letter case, or else a file by its path.
    pub fn load(name_or_path: &str) -> Result<Self> {
        Self::from_document(&Document::load("system", name_or_path, BUILT_IN)?)
    }

    /// Whether the file at `path` is meant as a system, valid or not.
    pub fn has_commands(path: &str) -> bool {
        let entries = Document::read("system", path.as_ref()).and_then(|it| it.entries(""));
        let is_command = |entry: &Entry| ["replica", "client"].contains(&entry.key.as_str());
        entries.is_ok_and(|entries| entries.iter().any(is_command))
    }

    /// Reads the text of a system file. `name` names the system and its errors.
    pub fn parse(name: &str, text: &str) -> Result<Self> {
        Self::from_document(&Document::new(name, text))
    }

    fn from_document(document: &Document) -> Result<Self> {
        let mut system = Self {
            name: document.name.clone(),
            description: String::new(),
            replica: String::new(),
            ready: None,
            ready_timeout: READY_TIMEOUT,
            client: String::new(),
            rate: None,
            ports: Vec::new(),
            needs: Vec::new(),
            package: None,
        };
        for entry in document.entries(r#"replica = "my-node --listen $LAB_ADDR:7000""#)? {
            match entry.key.as_str() {
                "description" => system.description = document.parse(&entry)?,
                "replica" => system.replica = command(document, &entry)?,
                "ready" => system.ready = Some(command(document, &entry)?),
                "ready_timeout" => system.ready_timeout = ready_timeout(document, &entry)?,
                "client" => system.client = command(document, &entry)?,
                "rate" => system.rate = Some(rate(document, &entry)?),
                "ports" => system.ports = ports(document, &entry)?,
                "needs" => {
                    let programs = document.texts_of(&entry)?;
                    system.needs = programs.into_iter().map(str::to_owned).collect();
                }
                "package" => system.package = Some(document.parse(&entry)?),
                key => {
                    return Err(document.error_at(entry.line, UnknownName::new("key", key, KEYS)));
                }
            }
        }
        for (key, command) in [("replica", &system.replica), ("client", &system.client)] {
            if command.is_empty() {
                return Err(document.error_at(1, format!("this system lacks `{key}`")));
            }
        }
        Ok(system)
    }

    /// The system as a file that [`Self::parse`] reads back. A preset keeps its comments.
    pub fn to_toml(&self) -> String {
        let is_this =
            |(name, text): &&(&str, &str)| Self::parse(name, text).is_ok_and(|it| it == *self);
        if let Some((_, text)) = BUILT_IN.iter().find(is_this) {
            return (*text).to_owned();
        }
        let mut file = toml::Table::try_from(self).expect("TOML can hold strings and numbers");
        file.retain(|key, value| key != "name" && !value.as_array().is_some_and(Vec::is_empty));
        format!("format = {FORMAT}\n{file}")
    }
}

fn command(document: &Document, entry: &Entry) -> Result<String> {
    let text = document.text_of(entry)?;
    let flaw = if text.trim().is_empty() {
        "is empty"
    } else if text.contains('\0') {
        "holds a NUL"
    } else if text.len() > MAX_COMMAND_BYTES {
        "is longer than the limit of 64KiB; put it in a script"
    } else {
        return Ok(text.to_owned());
    };
    Err(document.error_at(entry.line, format!("the command `{}` {flaw}", entry.key)))
}

fn ready_timeout(document: &Document, entry: &Entry) -> Result<Span> {
    let timeout = document.parse(entry)?;
    if timeout == Span::ZERO || timeout > MAX_READY_TIMEOUT {
        let cause = format!("ready_timeout must be above 0 and at most {MAX_READY_TIMEOUT}");
        return Err(document.error_at(entry.line, cause));
    }
    Ok(timeout)
}

fn rate(document: &Document, entry: &Entry) -> Result<f64> {
    let text = document.text_of(entry)?;
    let rate = text.trim().parse().ok();
    rate.filter(|rate| (0.001..=1e8).contains(rate))
        .ok_or_else(|| {
            let cause = format!("rate is requests a second, from 0.001 to 1e8, not {text:?}");
            document.error_at(entry.line, cause)
        })
}

fn ports(document: &Document, entry: &Entry) -> Result<Vec<u16>> {
    let texts = document.texts_of(entry)?;
    let port = |text: &&str| text.trim().parse().ok().filter(|port| *port > 0);
    let ports: Option<Vec<u16>> = texts.iter().map(port).collect();
    ports.filter(|it| it.len() <= MAX_PORTS).ok_or_else(|| {
        let cause = format!("ports takes up to {MAX_PORTS} numbers from 1 to 65535");
        document.error_at(entry.line, cause)
    })
}
