//! RTO profiles: retransmission timers for every transport, and options for single ones.

mod file;
mod sections;
mod setting;

use serde::{Deserialize, Serialize};

use crate::{ByteSize, ProfileError, Span, document::Document};
pub use sections::{
    QuicCongestion, QuicSection, QuicStreams, RudpCongestion, RudpSection, SctpSection, SctpStack,
    Section, TcpSection,
};
pub use setting::{Override, SettingError};

const BUILT_IN: &[(&str, &str)] = &[
    ("Default", include_str!("../../rto/Default.toml")),
    ("TCPmock", include_str!("../../rto/TCPmock.toml")),
    ("S100", include_str!("../../rto/S100.toml")),
    ("S50", include_str!("../../rto/S50.toml")),
    ("Fast", include_str!("../../rto/Fast.toml")),
];

/// Retransmission timers. In a profile, `None` leaves the transport's stock value.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Timers {
    /// The timeout before any round trip has been measured.
    pub initial: Option<Span>,
    /// The shortest timeout.
    pub min: Option<Span>,
    /// The longest timeout, where back-off ends.
    pub max: Option<Span>,
    /// The longest that an acknowledgement waits for data to ride on.
    pub ack_delay: Option<Span>,
}

impl Timers {
    /// Each timer with the key that sets it.
    pub fn by_key(&self) -> [(&'static str, Option<Span>); 4] {
        [
            ("initial", self.initial),
            ("min", self.min),
            ("max", self.max),
            ("ack_delay", self.ack_delay),
        ]
    }

    fn contradiction(&self) -> Option<String> {
        if self.max == Some(Span::ZERO) {
            return Some("max is 0".to_owned());
        }
        let [initial, min, max, _] = self.by_key();
        [(min, max), (min, initial), (initial, max)]
            .into_iter()
            .find_map(|((low_key, low), (high_key, high))| {
                let (low, high) = (low?, high?);
                (low > high).then(|| format!("{low_key} ({low}) is above {high_key} ({high})"))
            })
    }
}

/// Buffers and windows. In a profile, `None` leaves the transport's stock value.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Windows {
    /// The most unacknowledged bytes on a link.
    pub buffer: Option<ByteSize>,
    /// The most bytes that wait for one peer.
    pub send_queue: Option<ByteSize>,
    /// The first congestion window, in packets.
    pub initial_window: Option<u16>,
    /// Whether the congestion window shrinks after an idle period.
    pub idle_restart: Option<bool>,
}

/// Timers and options for every transport, under one name. The default sets nothing.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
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
    pub fn load(name_or_path: &str) -> Result<Self, ProfileError> {
        Self::load_over(name_or_path, &[])
    }

    /// The same, with `defaults` for the keys that the profile does not set.
    pub fn load_over(name_or_path: &str, defaults: &[Override]) -> Result<Self, ProfileError> {
        Self::from_document(
            &Document::load("RTO profile", name_or_path, BUILT_IN)?,
            defaults,
        )
    }

    /// Reads the text of a profile file. `name` names the profile and its errors.
    pub fn parse(name: &str, text: &str) -> Result<Self, ProfileError> {
        Self::from_document(&Document::new(name, text), &[])
    }

    fn from_document(document: &Document, defaults: &[Override]) -> Result<Self, ProfileError> {
        let profile = file::parse(document, defaults)?;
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
            one.apply_to(self);
        }
    }

    /// Checks that a transport can work with the values in `section`.
    pub fn check(&self, section: Section) -> Result<(), ProfileError> {
        let has_no_window = section == Section::Rudp && self.rudp.window == Some(0);
        let no_window = has_no_window.then(|| "window is 0".to_owned());
        match self.timers(section).contradiction().or(no_window) {
            Some(contradiction) => Err(ProfileError::Invalid {
                name: self.name.clone(),
                cause: format!("{contradiction} for {section}"),
            }),
            None => Ok(()),
        }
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

    fn timers_mut(&mut self, section: Section) -> &mut Timers {
        match section {
            Section::Tcp => &mut self.tcp.timers,
            Section::Sctp => &mut self.sctp.timers,
            Section::Quic => &mut self.quic.timers,
            Section::Rudp => &mut self.rudp.timers,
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

    /// The same, to change them.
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
        file::write(self)
    }
}
