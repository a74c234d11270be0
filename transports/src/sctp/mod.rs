//! SCTP by usrsctp, carried in UDP as in RFC 6951: one association for each pair of peers, with
//! one stream, and one SCTP message for each message. With TLS, the SCTP messages carry its
//! records instead, as in RFC 3436.

mod association;
mod ffi;
mod link;
mod options;
pub(crate) mod packet;
mod stack;

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use association::Association;
use bytes::Bytes;
use link::Link;
use options::Settings;
use profiles::{
    RtoProfile, Section,
    rto::{SctpSection, SctpStack},
};
pub use stack::SCTP_PORT;

use crate::{
    Config, Counters, Effective, Event, PeerId, SendError, SetupError,
    datagram::{DatagramProtocol, Output},
    queue::SendQueue,
    security::{self, session::Role},
};

/// The payload protocol identifier of a message: "TLAB".
const MESSAGE_PPID: u32 = 0x544c_4142;
/// SCTP has no empty messages, so one travels as a single byte with this identifier: "TLA0".
const EMPTY_MESSAGE_PPID: u32 = 0x544c_4130;

/// That of TLS records: "TLAS".
const TLS_PPID: u32 = 0x544c_4153;

/// usrsctp does not tell when its next timer is due, so its clock is advanced at every tick.
const TICK: Duration = Duration::from_millis(1);
/// With nothing to acknowledge or resend, only handshakes and heartbeats are timed.
const IDLE_TICK: Duration = Duration::from_millis(25);

pub(crate) fn preview(
    profile: &RtoProfile,
    secure: bool,
    datagram_bytes: usize,
) -> Result<Effective, SetupError> {
    profile.check(Section::Sctp)?;
    if profile.sctp.stack != SctpStack::Usrsctp {
        return Err(SetupError::Unavailable(
            "this version cannot use the kernel's SCTP; set sctp.stack=usrsctp".to_owned(),
        ));
    }
    if secure {
        check_for_tls(&profile.sctp)?;
    }
    Ok(options::read_back(&Settings {
        profile: profile.sctp.clone(),
        datagram_bytes,
    })?)
}

/// SCTP as a datagram protocol. It needs real time, since usrsctp reads the clock itself.
pub struct Sctp {
    settings: Settings,
    links: BTreeMap<PeerId, Link>,
    out: Output,
    scratch: Box<[u8]>,
    last_tick: Instant,
    /// When every link was last looked at.
    last_sweep: Instant,
    /// Until then a delayed acknowledgement or a retransmission may fall due.
    busy_until: Instant,
    effective: Effective,
}

impl Sctp {
    /// Starts a handshake with each peer in `config`.
    pub fn new(config: &Config) -> Result<Self, SetupError> {
        let settings = Settings {
            profile: config.profile.sctp.clone(),
            datagram_bytes: config.datagram_bytes(),
        };
        let secure = config.credentials.is_some();
        let mut effective = preview(&config.profile, secure, settings.datagram_bytes)?;
        let send_queue = config.send_queue(Section::Sctp);
        effective.windows.send_queue = Some(send_queue);
        effective.security = secure.then(|| security::TLS.to_owned());
        let now = Instant::now();
        stack::advance_clock(now);
        let mut links = BTreeMap::new();
        for &peer in config.peers.keys() {
            let tls = config
                .credentials
                .as_ref()
                .map(|keys| Role::new(keys, config.id, peer));
            let queue = SendQueue::new(peer, send_queue);
            links.insert(
                peer,
                Link::new(peer, queue, tls.transpose()?, Association::open(&settings)?),
            );
        }
        Ok(Self {
            settings,
            links,
            out: Output::default(),
            scratch: vec![0; 64 << 10].into(),
            last_tick: now,
            last_sweep: now,
            busy_until: now,
            effective,
        })
    }

    fn tick(&mut self, now: Instant) {
        self.last_tick = now;
        // usrsctp does not say whose timers have fired, but nearly every one leaves a packet.
        if stack::has_output() || self.last_sweep + IDLE_TICK <= now {
            self.last_sweep = now;
            for link in self.links.values_mut() {
                link.touched = true;
                link.reopen_if_due(&self.settings, now);
                link.read(&mut self.scratch, now, &mut self.out);
                let round_trips = self.settings.profile.min_round_trips;
                if let Some(association) = link.association().filter(|_| round_trips > 0) {
                    association.follow_round_trip(&self.effective.timers, round_trips);
                }
            }
        }
        if self.busy_until <= now && !self.links.values().all(Link::is_idle) {
            self.stay_busy(now);
        }
    }

    fn stay_busy(&mut self, now: Instant) {
        let ack_delay = self.effective.timers.ack_delay.unwrap_or_default();
        self.busy_until = now + ack_delay.0 + 2 * TICK;
    }
}

pub(crate) fn check_for_tls(settings: &SctpSection) -> Result<(), SetupError> {
    let why = "TLS needs its records in order, so it cannot run with sctp.ordered=false";
    settings
        .ordered
        .then_some(())
        .ok_or_else(|| SetupError::Invalid(why.to_owned()))
}

impl DatagramProtocol for Sctp {
    fn send(&mut self, to: PeerId, message: Bytes) -> Result<(), SendError> {
        let link = self.links.get_mut(&to).ok_or(SendError::UnknownPeer(to))?;
        link.touched = true;
        link.queue.push(message, &mut self.out.counters)
    }

    fn handle_packet(&mut self, from: PeerId, packet: &[u8], now: Instant) {
        let Some(link) = self
            .links
            .get_mut(&from)
            .filter(|_| packet::is_intact(packet))
        else {
            self.out.counters.rejected += 1;
            return;
        };
        if let Some(association) = link.association() {
            // A timer that this packet starts must count from now.
            stack::advance_clock(now);
            association.handle_packet(packet);
            link.touched = true;
            link.read(&mut self.scratch, now, &mut self.out);
            self.stay_busy(now);
        }
    }

    fn poll_transmit(&mut self, now: Instant, packets: &mut Vec<(PeerId, Bytes)>) {
        stack::advance_clock(now);
        if self.last_tick + TICK <= now {
            self.tick(now);
        }
        let before = packets.len();
        let mut has_more = false;
        for link in self.links.values_mut() {
            if link.touched {
                link.transmit(now, packets, &mut self.out);
                has_more |= link.touched;
            }
        }
        if packets.len() > before || has_more {
            self.stay_busy(now);
        }
    }

    fn poll_event(&mut self) -> Option<Event> {
        self.out.events.pop_front()
    }

    fn deadline(&self) -> Option<Instant> {
        let busy = self.last_tick < self.busy_until;
        Some(self.last_tick + if busy { TICK } else { IDLE_TICK })
    }

    fn drain(&mut self) -> bool {
        self.links.values().all(Link::is_drained)
    }

    fn abort(&mut self, packets: &mut Vec<(PeerId, Bytes)>) {
        for link in self.links.values_mut() {
            link.close(self.last_tick, &mut self.out);
            link.transmit(self.last_tick, packets, &mut self.out);
        }
    }

    fn counters(&self) -> Counters {
        self.out.counters
    }

    fn effective(&self) -> &Effective {
        &self.effective
    }
}
