//! What a profile means to either stack.

use std::time::Duration;

use profiles::{Protocol, Section, Span, Timers, rto::SctpSection};

use crate::{
    Config, Effective, Lane, Lanes, Setting, SetupError, effective::TLS, sockopt::plain_structs,
};

/// RFC 9260 allows no more.
const MAX_ACK_DELAY_MS: u32 = 500;
/// A cookie must outlive a round trip, which the stock minute may not.
pub const COOKIE_LIFE_MS: u32 = 300_000;
/// The pause between associations, so that a peer that is always refused costs little.
pub const REOPEN_AFTER: Duration = Duration::from_millis(50);
pub const ABORT_ON_CLOSE: libc::linger = libc::linger {
    l_onoff: 1,
    l_linger: 0,
};

/// A record of TLS must not be lost.
fn lanes(config: &Config) -> Lanes {
    Lanes {
        unreliable: config.lanes.unreliable && config.credentials.is_none(),
        ..config.lanes
    }
}

/// The lane of each stream.
pub fn streams(config: &Config) -> Vec<Lane> {
    let all = [Lane::Normal, Lane::Priority, Lane::Unreliable].into_iter();
    all.filter(|lane| lanes(config).has(*lane)).collect()
}

/// It is retried each second for as long as the peer is away.
pub fn handshake(config: &Config) -> InitMsg {
    let streams = streams(config).len() as u16;
    InitMsg {
        num_ostreams: streams,
        max_instreams: streams,
        max_attempts: u16::MAX,
        max_init_timeo: 1_000,
    }
}

/// For the priority scheduler of RFC 8260, where the other streams have 0, which is the highest.
pub const FIRST_STREAM_LAST: StreamValue = StreamValue {
    assoc_id: 0,
    stream: 0,
    value: 1,
};

// RFC 6458's, which both stacks lay out alike. Times are in milliseconds.
plain_structs! {
    RtoInfo { assoc_id: u32, initial: u32, max: u32, min: u32 }
    AssocValue { assoc_id: u32, value: u32 }
    StreamValue { assoc_id: u32, stream: u16, value: u16 }
    SackInfo { assoc_id: u32, delay: u32, freq: u32 }
    InitMsg { num_ostreams: u16, max_instreams: u16, max_attempts: u16, max_init_timeo: u16 }
    Subscription { assoc_id: u32, kind: u16, on: u8 }
    SndInfo { sid: u16, flags: u16, ppid: u32, context: u32, assoc_id: u32 }
    RcvInfo {
        sid: u16, ssn: u16, flags: u16, ppid: u32, tsn: u32, cumtsn: u32, context: u32,
        assoc_id: u32,
    }
}

pub fn check(config: &Config) -> Result<(), SetupError> {
    config.profile.check(Section::Sctp)?;
    if config.credentials.is_some() && !config.profile.sctp.ordered {
        let why = "TLS needs its records in order, so it cannot run with sctp.ordered=false";
        return Err(SetupError::Invalid(why.to_owned()));
    }
    Ok(())
}

/// The stacks count whole milliseconds in 32 bits, double them, and read 0 as "unchanged".
pub fn whole_millis(span: Span) -> u32 {
    span.millis().ceil().clamp(1.0, 86_400_000.0) as u32
}

impl RtoInfo {
    /// These stock timers, changed as `asked`. A stock value yields to a stated one, so that
    /// min <= initial <= max.
    pub fn with(&self, asked: &Timers) -> Self {
        let [initial, min, max, _] = asked.by_key().map(|(_, timer)| timer.map(whole_millis));
        let min = min.unwrap_or(self.min.min(initial.or(max).unwrap_or(u32::MAX)));
        let max = max.unwrap_or(self.max.max(initial.unwrap_or(min)));
        Self {
            assoc_id: 0,
            initial: initial.unwrap_or(self.initial).clamp(min, max),
            max,
            min,
        }
    }

    /// The timers `stated`, each raised to `round_trips` × `srtt_ms`. On a steady long path,
    /// SRTT + 4 × RTTVAR is so near the RTT that the slightest queue fires the timer, which costs
    /// the whole `cwnd`.
    pub fn raised(stated: &Timers, round_trips: u8, srtt_ms: u32) -> Self {
        let floor = srtt_ms.saturating_mul(round_trips.into());
        let raised = |timer: Option<Span>| timer.map_or(0, whole_millis).max(floor);
        Self {
            assoc_id: 0,
            initial: raised(stated.initial),
            max: raised(stated.max),
            min: raised(stated.min),
        }
    }
}

impl SackInfo {
    pub fn new(asked: &SctpSection) -> Self {
        let delay = asked.timers.ack_delay.map_or(0, whole_millis);
        Self {
            assoc_id: 0,
            delay: delay.min(MAX_ACK_DELAY_MS),
            freq: asked.sack_frequency.into(),
        }
    }
}

/// What a socket says of itself.
pub struct Readings {
    pub rto: RtoInfo,
    pub sack: SackInfo,
    pub max_burst: AssocValue,
}

impl Readings {
    /// The settings in force, but for the windows. `why` explains a timer that is not as asked.
    pub fn effective(&self, config: &Config, why: impl Fn(&str) -> &'static str) -> Effective {
        let asked = &config.profile.sctp;
        let span = |millis: u32| Some(Span::from_millis(millis.into()));
        let mut effective = Effective {
            timers: Timers {
                initial: span(self.rto.initial),
                min: span(self.rto.min),
                max: span(self.rto.max),
                ack_delay: span(self.sack.delay),
            },
            congestion_control: Some("rfc4960".to_owned()),
            security: config.credentials.as_ref().map(|_| TLS.to_owned()),
            ordered: asked.ordered,
            lanes: lanes(config),
            ..Effective::default()
        };
        effective.windows.send_queue = Some(config.send_queue(Section::Sctp));
        let count = |count: u32| Setting::Count(count as usize);
        effective.set("ordered", Setting::Switch(asked.ordered));
        effective.set("sack_frequency", count(self.sack.freq));
        effective.set("max_burst", count(self.max_burst.value));
        effective.set("min_round_trips", count(asked.min_round_trips.into()));
        effective.set("stack", Setting::Name(asked.stack.to_string()));
        effective.note_timers(Protocol::Sctp, &asked.timers, why);
        effective
    }
}
