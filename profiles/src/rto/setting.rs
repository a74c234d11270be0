//! One value of a profile, whether it comes from a line of a file or from `--set`.

use std::{fmt, ops::RangeInclusive, str::FromStr};

use super::{QuicCongestion, QuicStreams, RtoProfile, RudpCongestion, SctpStack, Section};
use crate::{
    ByteSize, Span,
    names::{self, UnknownName},
    serde_as_text,
};

/// Why a key and a value do not make a setting.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum SettingError {
    /// There is no `=`.
    #[error("expected KEY=VALUE, such as min=20ms or sctp.ordered=false")]
    Shape,
    /// The key or the transport is not known.
    #[error(transparent)]
    Unknown(#[from] UnknownName),
    /// The value does not suit the key.
    #[error("{key}: {cause}")]
    Value {
        /// The key, with its transport.
        key: String,
        /// What is wrong with the value.
        cause: String,
    },
}

#[derive(Debug, Clone, PartialEq, Eq)]
enum Value {
    Initial(Span),
    Min(Span),
    Max(Span),
    AckDelay(Span),
    Buffer(ByteSize),
    SendQueue(ByteSize),
    InitialWindow(u16),
    IdleRestart(bool),
    TcpCongestion(String),
    TcpNodelay(bool),
    TcpFrto(bool),
    TcpQuickack(bool),
    TcpAutocorking(bool),
    SctpOrdered(bool),
    SctpSackFrequency(u16),
    SctpMaxBurst(u16),
    SctpMinRoundTrips(u8),
    SctpStack(SctpStack),
    QuicPacketThreshold(u16),
    QuicStreams(QuicStreams),
    QuicCongestion(QuicCongestion),
    RudpWindow(u16),
    RudpSelective(bool),
    RudpGaps(bool),
    RudpProbes(u8),
    RudpCopies(u8),
    RudpCongestion(RudpCongestion),
}

type Parser = fn(&str) -> Result<Value, String>;

/// The keys that stand alone, for every transport, or after the name of one.
const SHARED_KEYS: &[(&str, Parser)] = &[
    ("initial", |text| timeout(text).map(Value::Initial)),
    ("min", |text| timeout(text).map(Value::Min)),
    ("max", |text| timeout(text).map(Value::Max)),
    ("ack_delay", |text| parse(text).map(Value::AckDelay)),
    ("buffer", |text| size(text).map(Value::Buffer)),
    ("send_queue", |text| size(text).map(Value::SendQueue)),
    ("initial_window", |text| {
        number(text, 2..=10_000).map(Value::InitialWindow)
    }),
    ("idle_restart", |text| switch(text).map(Value::IdleRestart)),
];

const OPTION_KEYS: &[(&str, Parser)] = &[
    ("tcp.congestion", |text| {
        word(text).map(Value::TcpCongestion)
    }),
    ("tcp.nodelay", |text| switch(text).map(Value::TcpNodelay)),
    ("tcp.frto", |text| switch(text).map(Value::TcpFrto)),
    ("tcp.quickack", |text| switch(text).map(Value::TcpQuickack)),
    ("tcp.autocorking", |text| {
        switch(text).map(Value::TcpAutocorking)
    }),
    ("sctp.ordered", |text| switch(text).map(Value::SctpOrdered)),
    ("sctp.sack_frequency", |text| {
        count(text).map(Value::SctpSackFrequency)
    }),
    ("sctp.max_burst", |text| {
        number(text, 0..=u16::MAX).map(Value::SctpMaxBurst)
    }),
    ("sctp.min_round_trips", |text| {
        few(text).map(Value::SctpMinRoundTrips)
    }),
    ("sctp.stack", |text| parse(text).map(Value::SctpStack)),
    ("quic.packet_threshold", |text| {
        count(text).map(Value::QuicPacketThreshold)
    }),
    ("quic.streams", |text| parse(text).map(Value::QuicStreams)),
    ("quic.congestion", |text| {
        parse(text).map(Value::QuicCongestion)
    }),
    ("rudp.window", |text| count(text).map(Value::RudpWindow)),
    ("rudp.selective", |text| {
        switch(text).map(Value::RudpSelective)
    }),
    ("rudp.gaps", |text| switch(text).map(Value::RudpGaps)),
    ("rudp.probes", |text| few(text).map(Value::RudpProbes)),
    ("rudp.copies", |text| few(text).map(Value::RudpCopies)),
    ("rudp.congestion", |text| {
        parse(text).map(Value::RudpCongestion)
    }),
];

pub(super) fn shared_keys() -> impl Iterator<Item = &'static str> {
    SHARED_KEYS.iter().map(|(key, _)| *key)
}

fn parse<T: FromStr<Err: ToString>>(text: &str) -> Result<T, String> {
    text.parse().map_err(|error: T::Err| error.to_string())
}

fn timeout(text: &str) -> Result<Span, String> {
    match parse(text)? {
        Span::ZERO => Err("a timeout must be above zero".to_owned()),
        span => Ok(span),
    }
}

fn switch(text: &str) -> Result<bool, String> {
    match text {
        "true" | "yes" | "on" | "1" => Ok(true),
        "false" | "no" | "off" | "0" => Ok(false),
        _ => Err(format!("expected true or false, not {text:?}")),
    }
}

fn number<T: FromStr + PartialOrd + fmt::Display>(
    text: &str,
    range: RangeInclusive<T>,
) -> Result<T, String> {
    let number = text.parse().ok().filter(|number| range.contains(number));
    let (least, most) = range.into_inner();
    number.ok_or_else(|| format!("expected a number from {least} to {most}, not {text:?}"))
}

fn count(text: &str) -> Result<u16, String> {
    number(text, 1..=u16::MAX)
}

fn few(text: &str) -> Result<u8, String> {
    number(text, 0..=8)
}

/// From TCP's first send buffer, to what a kernel socket's `int` holds with room for bookkeeping.
fn size(text: &str) -> Result<ByteSize, String> {
    let (least, most) = (ByteSize(16 << 10), ByteSize(512 << 20));
    match parse(text)? {
        size if (least..=most).contains(&size) => Ok(size),
        size => Err(format!("expected {least} to {most}, not {size}")),
    }
}

fn word(text: &str) -> Result<String, String> {
    if text.is_empty() || !text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
        return Err(format!("expected a name such as cubic, not {text:?}"));
    }
    Ok(text.to_owned())
}

/// One value of a profile, such as `min=20ms` or `sctp.ordered=false`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Override {
    section: Option<Section>,
    key: String,
    text: String,
    value: Value,
}

impl Override {
    pub(super) fn new(key: &str, text: &str) -> Result<Self, SettingError> {
        let key = names::fold(key);
        let text = text.trim().to_lowercase();
        let (section, bare_key) = match key.split_once('.') {
            Some((section, bare_key)) => (Some(section.parse()?), bare_key),
            None => (None, key.as_str()),
        };
        let parse = names::look_up("key", bare_key, SHARED_KEYS)
            .or_else(|_| names::look_up("key", &key, OPTION_KEYS))
            .map_err(|_| unknown_key(&key, section))?;
        match parse(&text) {
            Ok(value) => Ok(Self {
                section,
                key,
                text,
                value,
            }),
            Err(cause) => Err(SettingError::Value { key, cause }),
        }
    }

    /// The one transport that this value is for, or `None` if it is for all.
    pub fn section(&self) -> Option<Section> {
        self.section
    }

    pub(super) fn apply_to(&self, profile: &mut RtoProfile) {
        let only = self.section.as_ref();
        for &section in only.map_or(Section::ALL, std::slice::from_ref) {
            match self.value.clone() {
                Value::Initial(span) => profile.timers_mut(section).initial = Some(span),
                Value::Min(span) => profile.timers_mut(section).min = Some(span),
                Value::Max(span) => profile.timers_mut(section).max = Some(span),
                Value::AckDelay(span) => profile.timers_mut(section).ack_delay = Some(span),
                Value::Buffer(size) => profile.windows_mut(section).buffer = Some(size),
                Value::SendQueue(size) => profile.windows_mut(section).send_queue = Some(size),
                Value::InitialWindow(packets) => {
                    profile.windows_mut(section).initial_window = Some(packets)
                }
                Value::IdleRestart(on) => profile.windows_mut(section).idle_restart = Some(on),
                Value::TcpCongestion(name) => profile.tcp.congestion = Some(name),
                Value::TcpNodelay(on) => profile.tcp.nodelay = on,
                Value::TcpFrto(on) => profile.tcp.frto = Some(on),
                Value::TcpQuickack(on) => profile.tcp.quickack = on,
                Value::TcpAutocorking(on) => profile.tcp.autocorking = Some(on),
                Value::SctpOrdered(on) => profile.sctp.ordered = on,
                Value::SctpSackFrequency(packets) => profile.sctp.sack_frequency = packets,
                Value::SctpMaxBurst(packets) => profile.sctp.max_burst = packets,
                Value::SctpMinRoundTrips(count) => profile.sctp.min_round_trips = count,
                Value::SctpStack(stack) => profile.sctp.stack = stack,
                Value::QuicPacketThreshold(packets) => profile.quic.packet_threshold = packets,
                Value::QuicStreams(streams) => profile.quic.streams = streams,
                Value::QuicCongestion(controller) => profile.quic.congestion = controller,
                Value::RudpWindow(packets) => profile.rudp.window = Some(packets),
                Value::RudpSelective(on) => profile.rudp.selective = on,
                Value::RudpGaps(on) => profile.rudp.gaps = on,
                Value::RudpProbes(count) => profile.rudp.probes = count,
                Value::RudpCopies(count) => profile.rudp.copies = count,
                Value::RudpCongestion(controller) => profile.rudp.congestion = controller,
            }
        }
    }
}

fn unknown_key(key: &str, section: Option<Section>) -> UnknownName {
    let prefix = section.map_or(String::new(), |section| format!("{section}."));
    let shared = shared_keys().map(|key| format!("{prefix}{key}"));
    let options = OPTION_KEYS.iter().map(|(key, _)| key.to_string());
    let known = shared.chain(options.filter(|key| key.starts_with(&prefix)));
    UnknownName::new("key", key, known)
}

impl FromStr for Override {
    type Err = SettingError;

    fn from_str(text: &str) -> Result<Self, SettingError> {
        let (key, value) = text.split_once('=').ok_or(SettingError::Shape)?;
        Self::new(key, value)
    }
}

impl fmt::Display for Override {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}={}", self.key, self.text)
    }
}

serde_as_text!(Override);
