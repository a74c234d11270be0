//! The packets under way: how many there may be, which have arrived, and which are lost.

use std::{collections::VecDeque, time::Instant};

use profiles::rto::RudpCongestion;

use super::{
    Settings,
    cubic::Cubic,
    packet::{Ack, Packet, Piece, Reason, Segment},
    round_trip::RoundTrip,
};

/// What became of a packet.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    Arrived,
    Lost,
    /// So many came after it that no acknowledgement tells.
    Unknown,
}

#[derive(Debug)]
struct Sent {
    number: u32,
    at: Instant,
    bytes: usize,
    is_resent: bool,
    pieces: Vec<Piece>,
}

#[derive(Debug)]
pub struct Path {
    settings: Settings,
    pub round_trip: RoundTrip,
    congestion: Option<Cubic>,
    /// The packets after the newest acknowledged one.
    under_way: VecDeque<Sent>,
    bytes_under_way: usize,
    /// Those that it overtook, each with when it is given up for lost.
    overtaken: VecDeque<(Instant, Sent)>,
    newest_ack: Option<Ack>,
    has_seen_reordering: bool,
    /// Since the last acknowledgement.
    probes_sent: u8,
    next_number: u32,
    last_sent: Option<Instant>,
}

impl Path {
    pub fn new(settings: Settings) -> Self {
        Self {
            settings,
            round_trip: RoundTrip::new(settings),
            congestion: (settings.congestion == RudpCongestion::Cubic)
                .then(|| Cubic::new(settings.initial_window)),
            under_way: VecDeque::new(),
            bytes_under_way: 0,
            overtaken: VecDeque::new(),
            newest_ack: None,
            has_seen_reordering: false,
            probes_sent: 0,
            next_number: 0,
            last_sent: None,
        }
    }

    fn in_packets(&self, bytes: usize) -> f64 {
        bytes as f64 / self.settings.packet_bytes as f64
    }

    /// If a window is full, when its oldest packet is given up for lost.
    pub fn blocked_until(&self) -> Option<Instant> {
        let is_congested = |one: &Cubic| self.in_packets(self.bytes_under_way) >= one.window();
        let is_full = self.under_way.len() >= self.settings.window_packets
            || self.congestion.as_ref().is_some_and(is_congested);
        let oldest = self.under_way.front().filter(|_| is_full)?;
        Some(oldest.at + self.round_trip.timeout())
    }

    fn pop_oldest(&mut self) -> Option<Sent> {
        self.under_way
            .pop_front()
            .inspect(|oldest| self.bytes_under_way -= oldest.bytes)
    }

    /// Numbers a packet that asks for an acknowledgement.
    pub fn on_sent(&mut self, packet: &mut Packet, now: Instant) {
        let last_sent = self.last_sent.replace(now);
        if let Some(congestion) = self
            .congestion
            .as_mut()
            .filter(|_| self.settings.idle_restart)
        {
            if last_sent.is_some_and(|last| now > last + self.round_trip.timeout()) {
                congestion.restart_after_idle();
            }
        }
        while self.under_way.len() >= self.settings.window_packets
            || self.blocked_until().is_some_and(|until| until <= now)
        {
            self.pop_oldest();
        }
        packet.number = self.next_number;
        self.next_number = self.next_number.wrapping_add(1);
        self.bytes_under_way += packet.bytes();
        self.under_way.push_back(Sent {
            number: packet.number,
            at: now,
            bytes: packet.bytes(),
            is_resent: packet.has(Reason::Resent),
            pieces: packet.segments.iter().map(Segment::piece).collect(),
        });
    }

    /// Tells `judge` of each packet that `ack` settles.
    pub fn on_ack(&mut self, ack: Ack, now: Instant, mut judge: impl FnMut(Verdict, &[Piece])) {
        self.look_for_reordering(ack);
        self.overtaken.retain(|(_, late)| {
            let has_come = ack.has(late.number) == Some(true);
            if has_come {
                judge(Verdict::Arrived, &late.pieces);
            }
            !has_come
        });
        let oldest = self.next_number.wrapping_sub(self.under_way.len() as u32);
        let index = ack.packet.wrapping_sub(oldest) as usize;
        let Some(newest) = self.under_way.get(index) else {
            return;
        };
        // Karn's rule: a retransmission gives no sample, and back-off lasts until there is one.
        // Where each packet is acknowledged for itself, there is no doubt to call for it.
        if !newest.is_resent || self.settings.is_selective {
            let taken = now.saturating_duration_since(newest.at);
            self.round_trip.take_sample(taken.saturating_sub(ack.held));
        }
        (self.probes_sent, self.newest_ack) = (0, Some(ack));
        let under_way = self.in_packets(self.bytes_under_way);
        let given_up = now + self.round_trip.reordering_window(self.has_seen_reordering);
        for _ in 0..=index {
            let Some(sent) = self.pop_oldest() else { break };
            match ack.has(sent.number) {
                Some(false) => self.overtaken.push_back((given_up, sent)),
                None => judge(Verdict::Unknown, &sent.pieces),
                Some(true) => {
                    let packets = self.in_packets(sent.bytes);
                    if let Some(congestion) = &mut self.congestion {
                        congestion.on_delivered(packets, under_way, sent.at, now);
                    }
                    judge(Verdict::Arrived, &sent.pieces);
                }
            }
        }
    }

    /// A gap that closes was no loss.
    fn look_for_reordering(&mut self, ack: Ack) {
        let earlier_gaps = self.newest_ack.and_then(|earlier| {
            earlier
                .gaps
                .checked_shl(ack.packet.wrapping_sub(earlier.packet))
        });
        self.has_seen_reordering |= earlier_gaps.is_some_and(|gaps| gaps & !ack.gaps != 0);
    }

    /// The next overtaken packet that has had its time to come.
    pub fn take_lost(&mut self, now: Instant) -> Option<Vec<Piece>> {
        self.overtaken
            .front()
            .filter(|(given_up, _)| *given_up <= now)?;
        let (_, lost) = self.overtaken.pop_front()?;
        if let Some(congestion) = &mut self.congestion {
            congestion.on_lost(lost.at, now);
        }
        Some(lost.pieces)
    }

    pub fn back_off(&mut self, now: Instant) {
        self.round_trip.back_off();
        if let Some(congestion) = &mut self.congestion {
            congestion.on_timeout(now);
        }
    }

    fn probe_at(&self) -> Option<Instant> {
        let last = self
            .under_way
            .back()
            .filter(|_| self.probes_sent < self.settings.probes)?;
        Some(last.at + self.round_trip.probe_timeout())
    }

    /// If a probe is due, the newest packet that `is_needed` finds something in.
    pub fn take_probe(
        &mut self,
        now: Instant,
        is_needed: impl Fn(&Piece) -> bool,
    ) -> Option<&[Piece]> {
        self.probe_at().filter(|at| *at <= now)?;
        self.probes_sent += 1;
        let mut packets = self.under_way.iter().map(|sent| &sent.pieces[..]);
        packets.rfind(|pieces| pieces.iter().any(&is_needed))
    }

    pub fn deadline(&self) -> Option<Instant> {
        let lost_at = self.overtaken.front().map(|(given_up, _)| *given_up);
        lost_at
            .filter(|_| self.settings.heeds_gaps)
            .into_iter()
            .chain(self.probe_at())
            .min()
    }
}
