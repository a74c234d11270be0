//! The settings that a profile gives RUDP.

use std::time::Duration;

use profiles::{
    ByteSize, Protocol, Section, Span, Timers,
    rto::{RudpCongestion, RudpSection},
};

use crate::{Config, Effective, Setting};

const STOCK_INITIAL_RTO: Span = Span::from_millis(250);
/// Longer than a round of consensus on a LAN, so that the next message carries the ACK.
const STOCK_ACK_DELAY: Span = Span::from_millis(10);
/// It fits a memif ring.
const STOCK_MAX_IN_FLIGHT: usize = 1_000;
const STOCK_INITIAL_WINDOW: u16 = 10;

/// Flow control: how much of a session's messages can be unacknowledged. The receiver refuses what
/// is beyond its own window, and so bounds its memory.
#[derive(Debug, Clone, Copy, Default)]
pub struct MessageWindow {
    /// The most messages from the oldest unacknowledged one on.
    pub messages: u64,
    /// No further message is begun while this much is unacknowledged.
    pub bytes: usize,
}

impl MessageWindow {
    /// What every peer has at least.
    pub const MIN: Self = Self::of(4 << 20);

    const fn of(bytes: usize) -> Self {
        Self {
            messages: bytes as u64 / 1024,
            bytes,
        }
    }
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Settings {
    /// False for plain UDP, which neither acknowledges nor retransmits.
    pub is_reliable: bool,
    pub group: u64,
    pub packet_bytes: usize,
    /// In packets.
    pub max_in_flight: usize,
    pub message_window: MessageWindow,
    pub congestion: RudpCongestion,
    /// `None` without congestion control.
    pub initial_window: Option<u16>,
    pub idle_restart: bool,
    pub initial_rto: Duration,
    pub min_rto: Duration,
    pub max_rto: Duration,
    pub ack_delay: Duration,
    /// Whether only the missing segments of a message are retransmitted.
    pub is_selective: bool,
    /// Whether a gap in the ACKs triggers a retransmission before the RTO: `rudp.gaps`.
    pub fast_retransmit: bool,
    pub probes: u8,
    pub copies: u8,
    pub repair: bool,
    pub pacing: bool,
}

impl Settings {
    pub fn resolve(protocol: Protocol, config: &Config, packet_bytes: usize) -> (Self, Effective) {
        let asked = &config.profile.rudp;
        let is_reliable = protocol != Protocol::Udp;
        let mut effective = Effective::default();
        let mut options = asked.clone();
        if !is_reliable {
            options = RudpSection::default();
            options.timers = asked.timers;
            options.windows = asked.windows;
        }
        if options != *asked {
            let note = "udp: rudp's options are not applicable: nothing is acknowledged";
            effective.departures.insert("options".into(), note.into());
        }
        let buffer = asked.windows.buffer;
        let by_buffer = buffer.map(|buffer| buffer.0.div_ceil(packet_bytes));
        let limits = options.window.map(usize::from).into_iter().chain(by_buffer);
        let max_in_flight = limits.min().unwrap_or(STOCK_MAX_IN_FLIGHT);
        let buffer = buffer.unwrap_or(ByteSize(MessageWindow::MIN.bytes));
        if is_reliable {
            effective.windows.buffer = Some(buffer.min(ByteSize(max_in_flight * packet_bytes)));
            effective.set("window", Setting::Count(max_in_flight));
            record_options(&mut effective, asked);
        }
        effective.windows.send_queue = Some(config.send_queue(Section::Rudp));
        effective.lanes = config.lanes;
        record_departures(&mut effective, protocol, asked);

        let timers = effective.timers;
        let settings = Self {
            is_reliable,
            group: config.group,
            packet_bytes,
            max_in_flight,
            message_window: MessageWindow::of(buffer.0.max(MessageWindow::MIN.bytes)),
            initial_window: effective.windows.initial_window,
            idle_restart: effective.windows.idle_restart == Some(true),
            initial_rto: timers.initial.unwrap_or(STOCK_INITIAL_RTO).0,
            min_rto: timers.min.unwrap_or(Span::ZERO).0,
            max_rto: timers.max.unwrap_or(Span::MAX).0,
            ack_delay: timers.ack_delay.unwrap_or_default().0,
            is_selective: options.selective,
            fast_retransmit: options.gaps,
            probes: options.probes,
            copies: options.copies,
            repair: options.repair,
            pacing: options.pacing,
            congestion: options.congestion,
        };
        (settings, effective)
    }
}

fn record_options(effective: &mut Effective, asked: &RudpSection) {
    let min = asked.timers.min.unwrap_or(Span::ZERO);
    let max = asked.timers.max.unwrap_or(Span::MAX);
    let initial = STOCK_INITIAL_RTO.clamp(min, max);
    effective.timers = Timers {
        initial: asked.timers.initial.or(Some(initial)),
        ack_delay: asked.timers.ack_delay.or(Some(STOCK_ACK_DELAY)),
        ..asked.timers
    };
    if asked.congestion != RudpCongestion::None {
        let windows = asked.windows;
        effective.congestion_control = Some(asked.congestion.to_string());
        effective.windows.initial_window = windows.initial_window.or(Some(STOCK_INITIAL_WINDOW));
        effective.windows.idle_restart = windows.idle_restart.or(Some(false));
    }
    effective.set("selective", Setting::Switch(asked.selective));
    effective.set("gaps", Setting::Switch(asked.gaps));
    effective.set("probes", Setting::Count(asked.probes.into()));
    effective.set("copies", Setting::Count(asked.copies.into()));
    effective.set("repair", Setting::Switch(asked.repair));
    effective.set("pacing", Setting::Switch(asked.pacing));
}

fn record_departures(effective: &mut Effective, protocol: Protocol, asked: &RudpSection) {
    effective.note_timers(protocol, &asked.timers, |_| "nothing is retransmitted");
    let actual = effective.windows;
    let asked = asked.windows;
    let why = match protocol {
        Protocol::Udp => "nothing is acknowledged",
        _ => "rudp.window holds fewer packets",
    };
    effective.note(protocol, "buffer", asked.buffer, actual.buffer, why);
    let why = "there is no congestion control";
    let key = "initial_window";
    let window = actual.initial_window;
    effective.note(protocol, key, asked.initial_window, window, why);
    let restart = actual.idle_restart;
    effective.note(protocol, "idle_restart", asked.idle_restart, restart, why);
}
