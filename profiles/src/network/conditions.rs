//! The settings of a link and of a node's uplink, and a profile's changes for single ones.

use std::{fmt, ops::RangeInclusive, str::FromStr, time::Duration};

use serde::{Deserialize, Serialize};

use super::Node;
use crate::{Bandwidth, Percent, Span, serde_as_text};

/// The MTU of plain Ethernet.
pub const ETHERNET_MTU: u16 = 1500;
/// From the minimum that QUIC and IPv6 need, to jumbo frames.
pub const MTU_RANGE: RangeInclusive<u16> = 1280..=9000;
const MAX_DELAY: Span = Span::from_millis(60_000);

/// Declares a set of values, and a twin in which each is optional, to change some of them.
macro_rules! changeable {
    (
        $(#[$meta:meta])* $whole:ident, $changes:ident {
            $($(#[$field_meta:meta])* $field:ident: $type:ty = $default:expr,)+
        }
    ) => {
        $(#[$meta])*
        #[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
        #[serde(default)]
        pub struct $whole {
            $($(#[$field_meta])* pub $field: $type,)+
        }

        impl Default for $whole {
            fn default() -> Self {
                Self { $($field: $default,)+ }
            }
        }

        impl $whole {
            /// These values, with `changes` applied.
            pub fn with(self, changes: &$changes) -> Self {
                Self { $($field: changes.$field.unwrap_or(self.$field),)+ }
            }
        }

        #[doc = concat!("Some of the values of [`", stringify!($whole), "`].")]
        #[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
        pub struct $changes {
            $($(#[$field_meta])* #[serde(skip_serializing_if = "Option::is_none")]
            pub $field: Option<$type>,)+
        }

        impl $changes {
            pub(super) const KEYS: &[&str] = &[$(stringify!($field),)+];

            /// Sets the value of `key` from `text`. Any other key than [`Self::KEYS`] is ignored.
            pub(super) fn set(&mut self, key: &str, text: &str) -> Result<(), String> {
                match key {
                    $(stringify!($field) => {
                        self.$field = Some(text.parse().map_err(|e| format!("{key}: {e}"))?);
                    })+
                    _ => {}
                }
                Ok(())
            }

            /// These changes without those that only turn something off.
            pub fn without_defaults(&self) -> Self {
                Self { $($field: self.$field.filter(|value| *value != $default),)+ }
            }

            /// The keys that are set both here and in `other`.
            pub fn shared_keys(&self, other: &Self) -> Vec<&'static str> {
                let both = [$(self.$field.and(other.$field).map(|_| stringify!($field)),)+];
                both.into_iter().flatten().collect()
            }
        }
    };
}

changeable! {
    /// The conditions on one direction of a link.
    Conditions, ConditionChanges {
        /// The share of packets that is lost in the long run.
        loss: Percent = Percent::ZERO,
        /// Whether losses come in bursts, and how many packets one lasts on average.
        burst: Burst = Burst::NONE,
        /// The chance of loss within a burst.
        burst_loss: Percent = Percent::ALL,
        /// The chance of loss between bursts.
        calm_loss: Percent = Percent::ZERO,
        /// The one-way propagation delay.
        delay: Span = Span::ZERO,
        /// Each packet's delay varies by up to this much either way, uniformly.
        jitter: Span = Span::ZERO,
        /// Whether jitter lets a packet overtake the one before it. If not, it waits for that one.
        jitter_reorders: bool = false,
        /// The chance that a packet skips the delay and overtakes others.
        reorder: Percent = Percent::ZERO,
        /// The chance that a packet arrives twice.
        duplicate: Percent = Percent::ZERO,
    }
}

changeable! {
    /// A node's uplink and downlink, which its links with all peers share.
    Capacity, CapacityChanges {
        /// How fast it sends, counted from the Ethernet header on.
        bandwidth: Bandwidth = Bandwidth::UNLIMITED,
        /// How fast it receives, likewise.
        downlink: Bandwidth = Bandwidth::UNLIMITED,
        /// The maximum queueing delay of a full-sized packet. Each queue holds as many bytes as are
        /// sent in that time, and drops a packet that finds no room (tail drop).
        queue: Queue = Queue::Auto,
    }
}

impl Capacity {
    /// Whether it limits neither sending nor receiving.
    pub fn is_unlimited(&self) -> bool {
        [self.bandwidth, self.downlink] == [Bandwidth::UNLIMITED; 2]
    }
}

/// How long the queue of an uplink or a downlink may get.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Queue {
    /// The node's maximum RTT, which lets one TCP flow fill the link; at least 100 ms.
    Auto,
    /// Up to a minute.
    UpTo(Span),
}

impl Queue {
    /// The maximum queueing delay, for a node that has these `links`.
    pub fn longest_wait(self, links: impl Iterator<Item = Conditions>) -> Duration {
        match self {
            Self::Auto => links
                .map(|link| 2 * link.delay.0)
                .fold(Duration::from_millis(100), Duration::max),
            Self::UpTo(wait) => wait.0,
        }
    }
}

impl FromStr for Queue {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.parse::<Span>() {
            Ok(wait) if wait <= MAX_DELAY => Ok(Self::UpTo(wait)),
            Ok(wait) => Err(format!("{wait} is above the limit of {MAX_DELAY}")),
            Err(_) if text.trim().eq_ignore_ascii_case("auto") => Ok(Self::Auto),
            Err(error) => Err(error),
        }
    }
}

impl fmt::Display for Queue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Auto => f.pad("auto"),
            Self::UpTo(wait) => wait.fmt(f),
        }
    }
}

serde_as_text!(Queue);

/// The mean length of a burst of loss, in packets.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Burst(Option<f64>);

impl Burst {
    /// Losses are independent.
    pub const NONE: Self = Self(None);
}

impl FromStr for Burst {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.trim().parse() {
            Ok(packets @ 1.0..=1e6) => Ok(Self(Some(packets))),
            _ if text.trim().eq_ignore_ascii_case("none") => Ok(Self::NONE),
            _ => Err(format!(
                "expected from 1 to 1000000 packets, or none, not {text:?}"
            )),
        }
    }
}

impl fmt::Display for Burst {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Some(packets) => f.pad(&packets.to_string()),
            None => f.pad("none"),
        }
    }
}

serde_as_text!(Burst);

/// The Gilbert-Elliott two-state Markov chain. Each field is a probability for one packet.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct GilbertElliott {
    /// The probability that a burst begins: netem's p.
    pub enter: f64,
    /// The probability that a burst ends: netem's r.
    pub leave: f64,
    /// The probability of loss within a burst: netem's 1-h.
    pub burst_loss: f64,
    /// The probability of loss between bursts: netem's 1-k.
    pub calm_loss: f64,
}

impl GilbertElliott {
    /// The share of packets that falls into bursts.
    pub fn share_in_bursts(&self) -> f64 {
        self.enter / (self.enter + self.leave)
    }
}

impl Conditions {
    /// Whether packets pass untouched.
    pub fn is_perfect(&self) -> bool {
        [self.loss, self.reorder, self.duplicate] == [Percent::ZERO; 3]
            && [self.delay, self.jitter] == [Span::ZERO; 2]
    }

    /// Whether there is jitter, and packets keep their order in spite of it.
    pub fn has_ordered_jitter(&self) -> bool {
        self.jitter != Span::ZERO && !self.jitter_reorders
    }

    /// Whether a packet's fate depends on those before it on its link.
    pub fn has_memory(&self) -> bool {
        self.bursts().is_some() || self.has_ordered_jitter()
    }

    /// What holds until the links are up: the delay, and nothing that loses, reorders or duplicates
    /// a packet. The delay is needed, since transports keep the minimum RTT, a handshake's included.
    pub fn while_linking(&self) -> Self {
        let mut linking = Self {
            delay: self.delay,
            ..Self::default()
        };
        if self.has_ordered_jitter() {
            linking.jitter = self.jitter;
        }
        linking
    }

    /// The chain that loses `loss` in bursts of `burst`. `None` if losses are independent.
    pub fn bursts(&self) -> Option<GilbertElliott> {
        if self.loss == Percent::ZERO {
            return None;
        }
        let leave = 1.0 / self.burst.0?;
        let loss = self.loss.fraction();
        let burst_loss = self.burst_loss.fraction();
        let calm_loss = self.calm_loss.fraction();
        let enter = leave * (loss - calm_loss) / (burst_loss - loss);
        Some(GilbertElliott {
            enter,
            leave,
            burst_loss,
            calm_loss,
        })
    }

    /// What one packet adds, in the long run, to the variance of the number of losses.
    pub fn loss_variance(&self) -> f64 {
        let from_bursts = self.bursts().map_or(0.0, |chain| {
            let share = chain.share_in_bursts();
            let memory = 1.0 - chain.enter - chain.leave;
            let contrast = chain.burst_loss - chain.calm_loss;
            2.0 * share * (1.0 - share) * contrast.powi(2) * memory / (1.0 - memory)
        });
        self.loss.fraction() * (1.0 - self.loss.fraction()) + from_bursts
    }

    pub(super) fn contradiction(&self) -> Option<String> {
        let Self { loss, burst, .. } = *self;
        let burst_loss = self.burst_loss;
        let calm_loss = self.calm_loss;
        if self.delay.max(self.jitter) > MAX_DELAY {
            Some(format!("delay and jitter can be at most {MAX_DELAY}"))
        } else if self.reorder != Percent::ZERO && self.delay == Span::ZERO {
            Some("reorder needs a delay, which the reordered packets skip".to_owned())
        } else if burst == Burst::NONE && (burst_loss, calm_loss) != (Percent::ALL, Percent::ZERO) {
            Some("burst_loss and calm_loss need a burst".to_owned())
        } else if self.bursts().is_some() && !(calm_loss..burst_loss).contains(&loss) {
            Some(format!(
                "with bursts, loss ({loss}) must be at least calm_loss ({calm_loss}) and below \
                 burst_loss ({burst_loss})"
            ))
        } else {
            let is_too_short = self.bursts()?.enter > 1.0;
            is_too_short.then(|| format!("bursts of {burst} packets are too short to lose {loss}"))
        }
    }
}

/// Changes for the links from some nodes to some others.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct LinkOverride {
    /// The line of the file at which it begins.
    pub line: usize,
    /// The senders. Empty for all nodes.
    pub from: Vec<Node>,
    /// The receivers. Empty for all nodes.
    pub to: Vec<Node>,
    /// The values that it changes.
    #[serde(flatten)]
    pub changes: ConditionChanges,
}

/// Changes for the capacity of some nodes.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct NodeOverride {
    /// The line of the file at which it begins.
    pub line: usize,
    /// The nodes that it changes. Empty for all.
    pub name: Vec<Node>,
    /// The values that it changes.
    #[serde(flatten)]
    pub changes: CapacityChanges,
}

impl LinkOverride {
    /// Why these keys of a file name no links, if they do not.
    pub(super) fn flaw(from: &[Node], to: &[Node], between: &[Node]) -> Option<&'static str> {
        match (from, to, between) {
            ([from], [to], []) | ([], [], [from, to]) if from == to => {
                Some("a node has no link to itself")
            }
            ([], [], _) | (_, _, []) => None,
            _ => Some("give between, or from and to, not both"),
        }
    }

    /// This for both directions of the links among `between`, or of all links of a single node.
    pub(super) fn with_between(self, between: &[Node]) -> Vec<Self> {
        let directed = |from: &[Node], to: &[Node]| Self {
            from: from.to_vec(),
            to: to.to_vec(),
            ..self
        };
        match between {
            [] => vec![self],
            [_] => vec![directed(between, &[]), directed(&[], between)],
            _ => vec![directed(between, between)],
        }
    }

    pub(super) fn covers(&self, from: Node, to: Node) -> bool {
        let has = |nodes: &[Node], node| nodes.is_empty() || nodes.contains(&node);
        has(&self.from, from) && has(&self.to, to)
    }
}
