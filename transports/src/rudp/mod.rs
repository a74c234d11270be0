//! RUDP: reliable, unordered messages in UDP, in which the reply is the acknowledgement.
//!
//! It follows von Seck, *Robustness and Performance of Fault-Tolerant Consensus* (TUM, 2025),
//! §8.1.5, §9.4 and §10.3. Each peer has an RTO from its smoothed RTT, first estimated by a ping,
//! with Karn's rule and back-off and without bounds. A timeout, or a NACK for a damaged message,
//! resends the whole message. There is no congestion control.
//!
//! Where it departs from the thesis:
//!
//! - It knows nothing of votes. Every packet acknowledges, and says how long it held that back so
//!   that the RTT stays true. A bare ACK goes out only if nothing else does within `ack_delay`.
//! - Every message is retransmitted, not proposals alone.
//! - It segments to the MTU itself, and the receiver keeps the segments that it has, or a large
//!   message would never finish under loss.
//! - Windows bound the memory at both ends, back-off has a cap, and a peer that stays silent is
//!   resent only the oldest message.
//!
//! A profile can add what the thesis lacks. Each is an option of its own, and off by default:
//! selective retransmission (`sender`), loss detection from gaps and tail probes (`path`), copies
//! of a flight's last packets (`redundancy`), and congestion control (`cubic`).
//!
//! It has no socket, clock or random source. Without retransmission it is the `udp` transport.

mod arrivals;
mod cubic;
mod link;
mod packet;
mod path;
mod receiver;
mod redundancy;
mod round_trip;
mod sender;
mod session;

use std::{
    collections::{BTreeMap, BTreeSet},
    time::{Duration, Instant},
};

use bytes::Bytes;
use link::Link;
use profiles::{
    ByteSize, Protocol, RtoProfile, Section, Span, Timers,
    rto::{RudpCongestion, RudpSection},
};

use crate::{
    Config, Counters, Effective, Event, PeerId, SendError, SetupError,
    datagram::{DatagramProtocol, Output},
    queue::SendQueue,
};

const STOCK_INITIAL: Span = Span::from_millis(250);
/// Longer than a round of consensus on a LAN, so that the next message carries the ACK.
const STOCK_ACK_DELAY: Span = Span::from_millis(10);

/// It fits a memif ring.
const STOCK_WINDOW_PACKETS: usize = 1_000;
const STOCK_INITIAL_WINDOW: u16 = 10;

/// How much of a session's messages can be unacknowledged. The receiver refuses what is beyond its
/// own, and so bounds its memory.
#[derive(Debug, Clone, Copy)]
struct MessageWindow {
    /// The most messages from the oldest unacknowledged one on.
    messages: u64,
    /// No further message is begun while so much is unacknowledged.
    bytes: usize,
}

impl MessageWindow {
    /// What every peer has at least.
    const LEAST: Self = Self::of(4 << 20);

    const fn of(bytes: usize) -> Self {
        Self {
            messages: bytes as u64 / 1024,
            bytes,
        }
    }

    fn under(options: &RudpSection) -> Self {
        let buffer = options.windows.buffer.unwrap_or_default();
        Self::of(buffer.0.max(Self::LEAST.bytes))
    }
}

/// The most packets under way.
fn window_packets(options: &RudpSection, packet_bytes: usize) -> usize {
    let by_buffer = options.windows.buffer.map(|it| it.0.div_ceil(packet_bytes));
    let stated = options.window.map(usize::from).into_iter().chain(by_buffer);
    stated.min().unwrap_or(STOCK_WINDOW_PACKETS)
}

/// What all links of an endpoint go by.
#[derive(Debug, Clone, Copy)]
struct Settings {
    is_reliable: bool,
    group: u64,
    packet_bytes: usize,
    window_packets: usize,
    message_window: MessageWindow,
    initial_window: u16,
    idle_restart: bool,
    initial: Duration,
    min: Duration,
    max: Duration,
    ack_delay: Duration,
    is_selective: bool,
    heeds_gaps: bool,
    probes: u8,
    copies: u8,
    congestion: RudpCongestion,
}

/// Plain UDP acknowledges nothing, so it has no use for any option.
fn options(protocol: Protocol, profile: &RtoProfile) -> RudpSection {
    let mut options = profile.rudp.clone();
    if protocol == Protocol::Udp {
        options = RudpSection::default();
        options.timers = profile.rudp.timers;
        options.windows = profile.rudp.windows;
    }
    options
}

pub(crate) fn preview(
    protocol: Protocol,
    profile: &RtoProfile,
    packet_bytes: usize,
) -> Result<Effective, SetupError> {
    if protocol.section() != Section::Rudp {
        return Err(SetupError::Invalid(format!(
            "{protocol} is no kind of RUDP"
        )));
    }
    profile.check(Section::Rudp)?;
    let (asked, mut effective) = (profile.rudp.timers, Effective::default());
    if protocol != Protocol::Udp {
        let initial = STOCK_INITIAL.clamp(
            asked.min.unwrap_or(Span::ZERO),
            asked.max.unwrap_or(Span::MAX),
        );
        effective.timers = Timers {
            initial: asked.initial.or(Some(initial)),
            ack_delay: asked.ack_delay.or(Some(STOCK_ACK_DELAY)),
            ..asked
        };
    }
    effective.note_timers(protocol, &asked, |_| "nothing is retransmitted");
    let options = options(protocol, profile);
    if options != profile.rudp {
        let note = "udp: rudp's options are not applicable: nothing is acknowledged";
        effective
            .departures
            .insert("options".to_owned(), note.to_owned());
    }
    if protocol != Protocol::Udp {
        read_back(&mut effective, &options, packet_bytes);
    }
    let asked = options.windows;
    let actual = effective.windows;
    let why = match protocol {
        Protocol::Udp => "nothing is acknowledged",
        _ => "rudp.window holds fewer packets",
    };
    effective.note(protocol, "buffer", asked.buffer, actual.buffer, why);
    let why = "there is no congestion control";
    effective.note(
        protocol,
        "initial_window",
        asked.initial_window,
        actual.initial_window,
        why,
    );
    effective.note(
        protocol,
        "idle_restart",
        asked.idle_restart,
        actual.idle_restart,
        why,
    );
    Ok(effective)
}

fn read_back(effective: &mut Effective, options: &RudpSection, packet_bytes: usize) {
    let asked = options.windows;
    let packets = window_packets(options, packet_bytes);
    let most = asked.buffer.unwrap_or(ByteSize(MessageWindow::LEAST.bytes));
    effective.windows.buffer = Some(most.min(ByteSize(packets * packet_bytes)));
    if options.congestion != RudpCongestion::None {
        effective.congestion_control = Some(options.congestion.to_string());
        effective.windows.initial_window = asked.initial_window.or(Some(STOCK_INITIAL_WINDOW));
        effective.windows.idle_restart = asked.idle_restart.or(Some(false));
    }
    effective.set_count("window", packets);
    effective.set_switch("selective", options.selective);
    effective.set_switch("gaps", options.gaps);
    effective.set_count("probes", options.probes);
    effective.set_count("copies", options.copies);
}

/// RUDP, or plain UDP in RUDP's packets, as a datagram protocol.
pub struct Rudp {
    links: BTreeMap<PeerId, Link>,
    /// The links that may have something to do. In a large group, most have not.
    active: BTreeSet<PeerId>,
    out: Output,
    effective: Effective,
}

impl Rudp {
    /// Starts to ping each peer in `config`. [`Protocol::Udp`] turns retransmission off.
    ///
    /// `packet_bytes` is the longest packet, at least 1,000. `nonce` tells this endpoint from its
    /// earlier selves, so it must be random.
    pub fn new(
        protocol: Protocol,
        config: &Config,
        packet_bytes: usize,
        nonce: u32,
        now: Instant,
    ) -> Result<Self, SetupError> {
        if packet_bytes < 1_000 {
            let why = format!("RUDP needs packets of 1,000 bytes or more, not {packet_bytes}");
            return Err(SetupError::Invalid(why));
        }
        let mut effective = preview(protocol, &config.profile, packet_bytes)?;
        let send_queue = config.send_queue(Section::Rudp);
        effective.windows.send_queue = Some(send_queue);
        let (timers, options) = (effective.timers, options(protocol, &config.profile));
        let settings = Settings {
            is_reliable: protocol != Protocol::Udp,
            group: config.group,
            packet_bytes,
            window_packets: window_packets(&options, packet_bytes),
            message_window: MessageWindow::under(&options),
            initial_window: effective
                .windows
                .initial_window
                .unwrap_or(STOCK_INITIAL_WINDOW),
            idle_restart: effective.windows.idle_restart == Some(true),
            initial: timers.initial.unwrap_or(STOCK_INITIAL).0,
            min: timers.min.unwrap_or(Span::ZERO).0,
            max: timers.max.unwrap_or(Span::MAX).0,
            ack_delay: timers.ack_delay.unwrap_or_default().0,
            is_selective: options.selective,
            heeds_gaps: options.gaps,
            probes: options.probes,
            copies: options.copies,
            congestion: options.congestion,
        };
        let link = |&peer| {
            let queue = SendQueue::new(peer, send_queue);
            (peer, Link::new(peer, settings, queue, nonce, now))
        };
        Ok(Self {
            links: config.peers.keys().map(link).collect(),
            active: config.peers.keys().copied().collect(),
            out: Output::default(),
            effective,
        })
    }
}

impl DatagramProtocol for Rudp {
    fn send(&mut self, to: PeerId, message: Bytes) -> Result<(), SendError> {
        let link = self.links.get_mut(&to).ok_or(SendError::UnknownPeer(to))?;
        self.active.insert(to);
        link.queue.push(message, &mut self.out.counters)
    }

    fn handle_packet(&mut self, from: PeerId, packet: &[u8], now: Instant) {
        let link = self.links.get_mut(&from);
        self.active.extend(link.is_some().then_some(from));
        let is_sound = link.is_some_and(|link| link.handle(packet, now, &mut self.out));
        self.out.counters.rejected += u64::from(!is_sound);
    }

    fn poll_transmit(&mut self, now: Instant, packets: &mut Vec<(PeerId, Bytes)>) {
        self.active.retain(|peer| {
            self.links.get_mut(peer).is_some_and(|link| {
                link.transmit(now, &mut self.out, |packet| packets.push((*peer, packet)));
                link.deadline().is_some()
            })
        });
    }

    fn poll_event(&mut self) -> Option<Event> {
        self.out.events.pop_front()
    }

    fn deadline(&self) -> Option<Instant> {
        self.active
            .iter()
            .filter_map(|peer| self.links[peer].deadline())
            .min()
    }

    fn drain(&mut self) -> bool {
        self.links.values().all(Link::is_drained)
    }

    fn abort(&mut self, packets: &mut Vec<(PeerId, Bytes)>) {
        let farewells = self
            .links
            .iter_mut()
            .map(|(peer, link)| Some((*peer, link.close()?)));
        packets.extend(farewells.flatten());
        self.active.extend(self.links.keys());
    }

    fn counters(&self) -> Counters {
        self.out.counters
    }

    fn effective(&self) -> &Effective {
        &self.effective
    }
}
