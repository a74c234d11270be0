//! The settings in force, and how they depart from those that were asked for.

use std::{collections::BTreeMap, fmt::Display};

use profiles::{ByteSize, Protocol, Timers, Windows};
use serde::{Deserialize, Serialize};

use crate::Lanes;

/// The value of [`Effective::security`] under rustls.
pub(crate) const TLS: &str = "TLS 1.3";

/// The settings in force, as read back from the protocol's implementation.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Effective {
    /// The timers. `None` is one that the protocol does not have.
    pub timers: Timers,
    /// The buffers and windows, likewise.
    pub windows: Windows,
    /// The protocol's own options, by their keys in its section of a profile.
    pub options: BTreeMap<String, Setting>,
    /// The congestion control, if there is any.
    pub congestion_control: Option<String>,
    /// What secures the links, such as `TLS 1.3`.
    pub security: Option<String>,
    /// Whether a peer's messages arrive in the order sent. If so, a lost packet delays all later
    /// messages: head-of-line blocking.
    pub ordered: bool,
    /// Those of [`Config::lanes`](crate::Config::lanes) that the protocol has. TCP has no unreliable
    /// one, nor has SCTP under TLS.
    pub lanes: Lanes,
    /// The buffer of the kernel's UDP socket, if there is one.
    pub socket_buffer: Option<SocketBuffer>,
    /// For each key that did not take effect as asked, a sentence with the value that did.
    pub departures: BTreeMap<String, String>,
}

/// The value of one key.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Setting {
    /// On or off.
    Switch(bool),
    /// A number of bytes or packets.
    Count(usize),
    /// One of a few choices.
    Name(String),
}

/// The buffer of a UDP socket, in the bytes that `net.core.rmem_max` counts.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct SocketBuffer {
    /// What the kernel was asked for.
    pub asked: usize,
    /// What it granted.
    pub granted: usize,
}

impl SocketBuffer {
    /// What to do, if the kernel gave less than was asked.
    pub fn remedy(self) -> Option<String> {
        let Self { asked, granted } = self;
        (granted < asked).then(|| {
            format!(
                "a UDP socket gets a buffer of {granted} bytes where {asked} are asked for; as \
                 root, run: sysctl -w net.core.rmem_max={asked} net.core.wmem_max={asked}"
            )
        })
    }
}

impl Effective {
    /// All but the timers, by key. `None` is a key that the protocol does not have.
    pub fn settings(&self) -> BTreeMap<String, Option<Setting>> {
        let windows = self.windows;
        let bytes = |size: ByteSize| Setting::Count(size.0);
        let packets = |count: u16| Setting::Count(count.into());
        let granted = |buffer: SocketBuffer| Setting::Count(buffer.granted);
        let congestion = self.congestion_control.clone();
        let shared = [
            ("buffer", windows.buffer.map(bytes)),
            ("send_queue", windows.send_queue.map(bytes)),
            ("initial_window", windows.initial_window.map(packets)),
            ("idle_restart", windows.idle_restart.map(Setting::Switch)),
            ("congestion", congestion.map(Setting::Name)),
            ("socket_buffer", self.socket_buffer.map(granted)),
        ];
        let mut settings = BTreeMap::from(shared.map(|(key, value)| (key.to_owned(), value)));
        for (key, value) in &self.options {
            settings.insert(key.clone(), Some(value.clone()));
        }
        settings
    }

    pub(crate) fn set(&mut self, key: &str, value: Setting) {
        self.options.insert(key.to_owned(), value);
    }

    /// Records a departure if `key` is not as `asked`, and removes any earlier one.
    pub(crate) fn note<T: PartialEq + Display>(
        &mut self,
        protocol: Protocol,
        key: &str,
        asked: Option<T>,
        actual: Option<T>,
        why: &str,
    ) {
        self.departures.remove(key);
        let how = match (asked, actual) {
            (Some(asked), Some(actual)) if asked != actual => format!("is {actual}, not {asked}"),
            (Some(asked), None) => format!("({asked}) is not applicable"),
            _ => return,
        };
        let sentence = format!("{protocol}: {key} {how}: {why}");
        self.departures.insert(key.to_owned(), sentence);
    }

    /// Records a departure for each timer that is not as `asked`; `why` explains a key.
    pub(crate) fn note_timers(
        &mut self,
        protocol: Protocol,
        asked: &Timers,
        why: impl Fn(&str) -> &'static str,
    ) {
        for ((key, asked), (_, actual)) in asked.by_key().into_iter().zip(self.timers.by_key()) {
            self.note(protocol, key, asked, actual, why(key));
        }
    }
}
