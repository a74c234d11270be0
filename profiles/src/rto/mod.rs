//! RTO profiles: retransmission timers for every transport, and options for single ones.

mod sections;
mod setting;
mod values;

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use setting::shared_keys;
use toml::{Table, Value};

use crate::{
    ProfileError, Result,
    document::{Document, Entry, FORMAT},
};
pub use sections::{
    QuicCongestion, QuicSection, QuicStreams, RudpCongestion, RudpSection, SctpSection, SctpStack,
    Section, TcpSection, Timers, Windows,
};
pub use setting::Override;

const BUILT_IN: &[(&str, &str)] = &[
    ("Default", include_str!("../../rto/Default.toml")),
    ("TCPmock", include_str!("../../rto/TCPmock.toml")),
    ("S100", include_str!("../../rto/S100.toml")),
    ("S50", include_str!("../../rto/S50.toml")),
    ("Fast", include_str!("../../rto/Fast.toml")),
];

/// Timers and options for every transport, under one name. The default sets nothing.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct RtoProfile {
    /// A built-in name, or the path of the file.
    pub name: String,
    /// What the profile is for.
    pub description: String,
    /// The settings for TCP.
    pub tcp: TcpSection,
    /// The settings for SCTP.
    pub sctp: SctpSection,
    /// The settings for QUIC.
    pub quic: QuicSection,
    /// The settings for RUDP, on a socket or on DPDK.
    pub rudp: RudpSection,
}

impl RtoProfile {
    /// The names of the profiles that the binary carries.
    pub fn built_in_names() -> impl Iterator<Item = &'static str> {
        BUILT_IN.iter().map(|(name, _)| *name)
    }

    /// Loads a built-in profile by its name in any letter case, or else a file by its path.
    pub fn load(name_or_path: &str) -> Result<Self> {
        Self::load_over(name_or_path, &[])
    }

    /// Like [`Self::load`], with `defaults` for the keys that the profile does not set.
    pub fn load_over(name_or_path: &str, defaults: &[Override]) -> Result<Self> {
        let document = Document::load("RTO profile", name_or_path, BUILT_IN)?;
        Self::from_document(&document, defaults)
    }

    /// Reads the text of a profile file. `name` names the profile and its errors.
    pub fn parse(name: &str, text: &str) -> Result<Self> {
        Self::from_document(&Document::new(name, text), &[])
    }

    fn from_document(document: &Document, defaults: &[Override]) -> Result<Self> {
        let mut profile = Self {
            name: document.name.clone(),
            ..Self::default()
        };
        let mut seen = BTreeSet::new();
        let mut settings = Vec::new();
        for entry in Entry::flatten(document.entries(r#"min = "50ms""#)?) {
            let Entry { key, line, .. } = &entry;
            let text = document.text_of(&entry)?;
            if !seen.insert(key.clone()) {
                return Err(document.error_at(*line, format!("{key} is set twice")));
            }
            if key == "description" {
                profile.description = text.to_owned();
            } else {
                settings.push(Override::new(key, text).map_err(|e| document.error_at(*line, e))?);
            }
        }
        profile.apply(defaults);
        profile.apply(&settings);
        for section in Section::ALL {
            profile.check(*section)?;
        }
        Ok(profile)
    }

    /// Changes single values. One for a single transport wins over one for all.
    pub fn apply(&mut self, overrides: &[Override]) {
        let (shared, single): (Vec<_>, Vec<_>) =
            overrides.iter().partition(|one| one.section().is_none());
        for one in shared.into_iter().chain(single) {
            let only = one.section();
            for section in only.as_ref().map_or(Section::ALL, std::slice::from_ref) {
                self.set(*section, one);
            }
        }
    }

    fn set(&mut self, section: Section, setting: &Override) {
        let Override { key, text, .. } = setting;
        let outcome = match section {
            Section::Tcp => self.tcp.set(key, text),
            Section::Sctp => self.sctp.set(key, text),
            Section::Quic => self.quic.set(key, text),
            Section::Rudp => self.rudp.set(key, text),
        };
        outcome.expect("`Override::new` checked the value");
    }

    /// Checks that a transport can work with the values in `section`.
    pub fn check(&self, section: Section) -> Result<()> {
        let cause = match self.timers(section).contradiction() {
            Some(contradiction) => contradiction,
            None if section == Section::Rudp && self.rudp.window == Some(0) => "window is 0".into(),
            None => return Ok(()),
        };
        Err(ProfileError::Invalid {
            name: self.name.clone(),
            cause: format!("{cause} for {section}"),
        })
    }

    /// The timers in `section`.
    pub fn timers(&self, section: Section) -> Timers {
        match section {
            Section::Tcp => self.tcp.timers,
            Section::Sctp => self.sctp.timers,
            Section::Quic => self.quic.timers,
            Section::Rudp => self.rudp.timers,
        }
    }

    /// The buffers and windows in `section`.
    pub fn windows(&self, section: Section) -> Windows {
        match section {
            Section::Tcp => self.tcp.windows,
            Section::Sctp => self.sctp.windows,
            Section::Quic => self.quic.windows,
            Section::Rudp => self.rudp.windows,
        }
    }

    /// The buffers and windows in `section`, to change them.
    pub fn windows_mut(&mut self, section: Section) -> &mut Windows {
        match section {
            Section::Tcp => &mut self.tcp.windows,
            Section::Sctp => &mut self.sctp.windows,
            Section::Quic => &mut self.quic.windows,
            Section::Rudp => &mut self.rudp.windows,
        }
    }

    /// The profile as a file that [`RtoProfile::parse`] reads back.
    pub fn to_toml(&self) -> String {
        let mut file = self.to_table();
        file.remove("name");
        // Written out, it would turn off the congestion control that RUDP has on real hosts.
        if self.rudp.congestion == RudpCongestion::None {
            if let Some(rudp) = file["rudp"].as_table_mut() {
                rudp.remove("congestion");
            }
        }
        let mut top = format!("format = {FORMAT}\n");
        if let Some(text) = file.remove("description") {
            top += &format!("description = {text}\n\n");
        }
        // A value that all sections share goes to the top, where editing it changes them all.
        for key in shared_keys() {
            let mut values = file.values().map(|section| section.get(key));
            let Some(first) = values.next().flatten() else {
                continue;
            };
            if values.all(|other| other == Some(first)) {
                top += &format!("{key} = {first}\n");
                for section in file.iter_mut().filter_map(|(_, it)| it.as_table_mut()) {
                    section.remove(key);
                }
            }
        }
        format!("{}\n\n{file}", top.trim_end())
    }

    /// A file with nothing but what it sets for one transport, and the keys of `stated` in any case.
    pub fn section_to_toml(&self, section: Section, stated: &[Override]) -> String {
        let description = Value::from(&*self.description);
        let values = self.set_in(section, stated);
        format!("format = {FORMAT}\ndescription = {description}\n\n[{section}]\n{values}")
    }

    /// What it sets for one transport.
    pub fn overrides(&self, section: Section) -> Vec<Override> {
        let parse = |(key, value): (String, Value)| {
            let text = value.as_str().map_or(value.to_string(), str::to_owned);
            Override::new(&format!("{section}.{key}"), &text).expect("a profile reads back")
        };
        self.set_in(section, &[]).into_iter().map(parse).collect()
    }

    /// The values in `section` that differ from those of an empty profile, or are `stated`.
    fn set_in(&self, section: Section, stated: &[Override]) -> Table {
        let [mut own, empty] = [self, &Self::default()].map(|profile| {
            let values = profile.to_table().remove(section.as_str());
            values
                .and_then(|it| it.as_table().cloned())
                .unwrap_or_default()
        });
        own.retain(|key, value| {
            empty.get(key) != Some(value) || stated.iter().any(|it| it.key() == key)
        });
        own
    }

    fn to_table(&self) -> Table {
        let mut file = Table::try_from(self).expect("TOML can hold strings, numbers and booleans");
        for section in Section::ALL {
            let sizes = self.windows(*section);
            for (key, size) in [("buffer", sizes.buffer), ("send_queue", sizes.send_queue)] {
                if let Some(size) = size {
                    file[section.as_str()][key] = size.to_string().into();
                }
            }
        }
        file
    }
}
