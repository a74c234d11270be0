//! One value of a profile, whether it comes from a line of a file or from `--set`.

use std::{fmt, str::FromStr};

use super::{
    sections::{QuicSection, RudpSection, SctpSection, Section, TcpSection, Timers, Windows},
    values::{parse, size},
};
use crate::{
    names::{self, UnknownName},
    serde_as_text,
};

/// One value of a profile, such as `min=20ms` or `sctp.ordered=false`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Override {
    section: Option<Section>,
    /// Without the section.
    pub(super) key: String,
    pub(super) text: String,
}

impl Override {
    pub(super) fn new(full_key: &str, text: &str) -> Result<Self, String> {
        let full_key = names::fold(full_key);
        let text = text.trim().to_lowercase();
        let (section, key) = match full_key.split_once('.') {
            Some((section, key)) => (Some(parse(section)?), key.trim()),
            None => (None, full_key.as_str()),
        };
        let is_option = section.is_some_and(|section| option_keys(section).contains(&key));
        if !is_option && !shared_keys().contains(&key) {
            return Err(UnknownName::new("key", &full_key, known_keys(section)).to_string());
        }
        // A shared key takes the same values in every section.
        let outcome = match section {
            Some(Section::Tcp) | None => TcpSection::default().set(key, &text),
            Some(Section::Sctp) => SctpSection::default().set(key, &text),
            Some(Section::Quic) => QuicSection::default().set(key, &text),
            Some(Section::Rudp) => RudpSection::default().set(key, &text),
        };
        outcome.map_err(|cause| format!("{full_key}: {cause}"))?;
        // Sizes are read in any case, and shown in their own.
        let text = match key {
            "buffer" | "send_queue" => size(&text)?.to_string(),
            _ => text,
        };
        let key = key.to_owned();
        Ok(Self { section, key, text })
    }

    /// Its key, without the section.
    pub fn key(&self) -> &str {
        &self.key
    }

    /// The one transport that this value is for, or `None` if it is for all.
    pub fn section(&self) -> Option<Section> {
        self.section
    }
}

/// The keys that stand alone, for every transport, or after the name of one.
pub(super) fn shared_keys() -> Vec<&'static str> {
    [Timers::KEYS, Windows::KEYS].concat()
}

fn option_keys(section: Section) -> &'static [&'static str] {
    match section {
        Section::Tcp => TcpSection::KEYS,
        Section::Sctp => SctpSection::KEYS,
        Section::Quic => QuicSection::KEYS,
        Section::Rudp => RudpSection::KEYS,
    }
}

/// The keys to suggest: those of the section `only`, or else all.
fn known_keys(only: Option<Section>) -> Vec<String> {
    let prefix = only.map_or(String::new(), |section| format!("{section}."));
    let mut known = Vec::from_iter(shared_keys().iter().map(|key| format!("{prefix}{key}")));
    for section in only.as_ref().map_or(Section::ALL, std::slice::from_ref) {
        for key in option_keys(*section) {
            known.push(format!("{section}.{key}"));
        }
    }
    known
}

impl FromStr for Override {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let expected = "expected KEY=VALUE, such as min=20ms or sctp.ordered=false";
        let (key, value) = text.split_once('=').ok_or(expected)?;
        Self::new(key, value)
    }
}

impl fmt::Display for Override {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.section {
            Some(section) => write!(f, "{section}.{}={}", self.key, self.text),
            None => write!(f, "{}={}", self.key, self.text),
        }
    }
}

serde_as_text!(Override);
