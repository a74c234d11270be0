//! What a link and a node's uplink can be told.

use std::{fmt, str::FromStr, time::Duration};

use serde::{Deserialize, Serialize};

use crate::{Bandwidth, Percent, Span, serde_as_text};

/// The most time that a delay, a jitter or a queue may add.
const LONGEST: Span = Span::from_millis(60_000);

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
        #[non_exhaustive]
        pub struct $whole {
            $($(#[$field_meta])* pub $field: $type,)+
        }

        impl Default for $whole {
            fn default() -> Self {
                Self { $($field: $default,)+ }
            }
        }

        impl $whole {
            /// These values, but for those that `changes` has.
            pub fn with(self, changes: &$changes) -> Self {
                Self { $($field: changes.$field.unwrap_or(self.$field),)+ }
            }
        }

        #[doc = concat!("Some of the values of [`", stringify!($whole), "`].")]
        #[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
        #[non_exhaustive]
        pub struct $changes {
            $($(#[$field_meta])* #[serde(skip_serializing_if = "Option::is_none")]
            pub $field: Option<$type>,)+
        }

        impl $changes {
            pub(super) const KEYS: &[&str] = &[$(stringify!($field),)+];

            /// Sets the value of `key` from `text`. False if there is no such key.
            pub(super) fn set(&mut self, key: &str, text: &str) -> Result<bool, String> {
                match key {
                    $(stringify!($field) => {
                        self.$field = Some(text.parse().map_err(|e| format!("{key}: {e}"))?);
                    })+
                    _ => return Ok(false),
                }
                Ok(true)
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
        /// The time that a packet takes.
        delay: Span = Span::ZERO,
        /// Each packet takes up to so much more or less, evenly spread.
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
    /// A node's way into the network, which its links to all peers share.
    Capacity, CapacityChanges {
        /// How fast it sends, counted from the Ethernet header on.
        bandwidth: Bandwidth = Bandwidth::UNLIMITED,
        /// The longest that a full-sized packet waits for its turn. A packet that finds no room in
        /// a queue of that many bytes is dropped.
        queue: Queue = Queue::Auto,
    }
}

/// How long an uplink's queue may get.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Queue {
    /// The node's longest round trip, which lets one TCP flow fill the link; at least 100 ms.
    Auto,
    /// Up to a minute.
    UpTo(Span),
}

impl Queue {
    /// The longest wait, for a node that has these `links`.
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
            Ok(wait) if wait <= LONGEST => Ok(Self::UpTo(wait)),
            Ok(wait) => Err(format!("{wait} is above the limit of {LONGEST}")),
            Err(_) if text.trim().eq_ignore_ascii_case("auto") => Ok(Self::Auto),
            Err(error) => Err(error.to_string()),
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
    /// Each packet is lost or not whatever became of the one before.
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
        f.pad(
            &self
                .0
                .map_or("none".to_owned(), |packets| packets.to_string()),
        )
    }
}

serde_as_text!(Burst);

/// The two-state chain of Gilbert and Elliott. Each field is a chance for one packet.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct GilbertElliott {
    /// That a burst begins.
    pub enter: f64,
    /// That it ends.
    pub leave: f64,
    /// Of loss within a burst.
    pub burst_loss: f64,
    /// Of loss between bursts.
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

    /// What holds until the links are up: the delay, and nothing that loses, reorders or doubles
    /// a packet. Transports keep the least round trip that they ever saw, a handshake's included.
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
        let leave = 1.0 / self.burst.0.filter(|_| self.loss != Percent::ZERO)?;
        let [loss, burst_loss, calm_loss] =
            [self.loss, self.burst_loss, self.calm_loss].map(Percent::fraction);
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
            let (share, memory) = (chain.share_in_bursts(), 1.0 - chain.enter - chain.leave);
            let contrast = chain.burst_loss - chain.calm_loss;
            2.0 * share * (1.0 - share) * contrast.powi(2) * memory / (1.0 - memory)
        });
        self.loss.fraction() * (1.0 - self.loss.fraction()) + from_bursts
    }

    /// Why no link can have these conditions, if none can.
    pub(super) fn contradiction(&self) -> Option<String> {
        let Self {
            loss,
            burst,
            burst_loss,
            calm_loss,
            ..
        } = *self;
        if self.delay.max(self.jitter) > LONGEST {
            Some(format!("delay and jitter can be at most {LONGEST}"))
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
