//! Loss detection and congestion control, as in RFC 9002: which packets are in flight, which are
//! acknowledged, and which are lost.

use std::{collections::VecDeque, time::Instant};

use tracing::{debug, trace};

use super::{
    cubic::Cubic,
    packet::{Ack, Packet, Segment, SegmentId, SegmentKind},
    rtt::RttEstimator,
    settings::Settings,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    Acked,
    /// Declared lost, or so far behind the largest acknowledged that no ACK covers it.
    Missing,
}

#[derive(Debug)]
struct SentPacket {
    number: u32,
    time_sent: Instant,
    bytes: usize,
    is_retransmission: bool,
    segments: Vec<SegmentId>,
}

#[derive(Debug, Default)]
pub struct Recovery {
    settings: Settings,
    pub rtt: RttEstimator,
    congestion: Option<Cubic>,
    /// The packets after the largest acknowledged one.
    in_flight: VecDeque<SentPacket>,
    bytes_in_flight: usize,
    /// The unacknowledged packets before it, each with the time at which it is declared lost.
    gaps: VecDeque<(Instant, SentPacket)>,
    last_ack: Option<Ack>,
    has_seen_reordering: bool,
    /// Tail loss probes since the last ACK.
    pto_count: u8,
    next_number: u32,
    last_sent: Option<Instant>,
}

impl Recovery {
    pub fn new(settings: Settings) -> Self {
        Self {
            settings,
            rtt: RttEstimator::new(settings),
            congestion: settings.initial_window.map(Cubic::new),
            ..Self::default()
        }
    }

    fn in_packets(&self, bytes: usize) -> f64 {
        bytes as f64 / self.settings.packet_bytes as f64
    }

    /// If `cwnd` or `max_in_flight` is reached, when the oldest packet in flight times out.
    pub fn blocked_until(&self) -> Option<Instant> {
        let is_congested = |cubic: &Cubic| self.in_packets(self.bytes_in_flight) >= cubic.cwnd();
        if self.in_flight.len() >= self.settings.max_in_flight
            || self.congestion.as_ref().is_some_and(is_congested)
        {
            return Some(self.in_flight.front()?.time_sent + self.rtt.rto());
        }
        None
    }

    fn pop_oldest(&mut self) -> Option<SentPacket> {
        let oldest = self.in_flight.pop_front()?;
        self.bytes_in_flight -= oldest.bytes;
        Some(oldest)
    }

    /// Numbers and tracks an ack-eliciting packet.
    pub fn on_packet_sent(&mut self, packet: &mut Packet, now: Instant) {
        let last_sent = self.last_sent.replace(now);
        if let Some(cubic) = &mut self.congestion {
            let was_idle = |last| now > last + self.rtt.rto();
            if self.settings.idle_restart && last_sent.is_some_and(was_idle) {
                debug!("slow start after idle");
                cubic.restart_after_idle();
            }
        }
        while self.in_flight.len() >= self.settings.max_in_flight
            || self.blocked_until().is_some_and(|until| until <= now)
        {
            self.pop_oldest();
        }
        packet.number = self.next_number;
        self.next_number = self.next_number.wrapping_add(1);
        self.bytes_in_flight += packet.bytes();
        self.in_flight.push_back(SentPacket {
            number: packet.number,
            time_sent: now,
            bytes: packet.bytes(),
            is_retransmission: packet.has(SegmentKind::Retransmission),
            segments: packet.segments.iter().filter_map(Segment::id).collect(),
        });
    }

    /// Passes the outcome of each packet that `ack` settles to `report`.
    pub fn on_ack(
        &mut self,
        ack: Ack,
        now: Instant,
        mut report: impl FnMut(Outcome, &[SegmentId]),
    ) {
        self.detect_reordering(ack);
        self.gaps.retain(|(_, late)| {
            let is_acked = ack.covers(late.number) == Some(true);
            if is_acked {
                report(Outcome::Acked, &late.segments);
            }
            !is_acked
        });
        let oldest = self.next_number.wrapping_sub(self.in_flight.len() as u32);
        let index = ack.largest.wrapping_sub(oldest) as usize;
        let Some(largest) = self.in_flight.get(index) else {
            return;
        };
        // Karn's rule: a retransmission gives no sample, and the backoff lasts until there is one.
        // Selective retransmission acknowledges each packet for itself, so no sample is ambiguous.
        if !largest.is_retransmission || self.settings.is_selective {
            let elapsed = now.saturating_duration_since(largest.time_sent);
            self.rtt.update(elapsed.saturating_sub(ack.delay));
            trace!(rtt = ?self.rtt.estimate, "RTT updated");
        }
        self.pto_count = 0;
        self.last_ack = Some(ack);
        let in_flight = self.in_packets(self.bytes_in_flight);
        let loss_time = now + self.rtt.reordering_window(self.has_seen_reordering);
        for _ in 0..=index {
            let Some(sent) = self.pop_oldest() else { break };
            match ack.covers(sent.number) {
                Some(false) => self.gaps.push_back((loss_time, sent)),
                None => report(Outcome::Missing, &sent.segments),
                Some(true) => {
                    let acked = self.in_packets(sent.bytes);
                    if let Some(cubic) = &mut self.congestion {
                        cubic.on_ack(acked, in_flight, sent.time_sent, now);
                    }
                    report(Outcome::Acked, &sent.segments);
                }
            }
        }
    }

    /// A gap that closes was reordering, not loss.
    fn detect_reordering(&mut self, ack: Ack) {
        if let Some(last) = self.last_ack {
            let advance = ack.largest.wrapping_sub(last.largest);
            let earlier_gaps = last.gaps.checked_shl(advance).unwrap_or(0);
            self.has_seen_reordering |= earlier_gaps & !ack.gaps != 0;
        }
    }

    fn loss_time(&self) -> Option<Instant> {
        self.gaps.front().map(|(loss_time, _)| *loss_time)
    }

    /// Declares the next packet lost whose reordering window has passed, and returns its segments.
    pub fn detect_loss(&mut self, now: Instant) -> Option<Vec<SegmentId>> {
        if self.loss_time()? > now {
            return None;
        }
        let (_, lost) = self.gaps.pop_front()?;
        debug!(packet = lost.number, "packet declared lost");
        if let Some(cubic) = &mut self.congestion {
            if cubic.on_loss(lost.time_sent, now) {
                debug!(cwnd = cubic.cwnd(), cubic.ssthresh, "congestion event");
            }
        }
        Some(lost.segments)
    }

    pub fn on_rto(&mut self, now: Instant) {
        self.rtt.back_off();
        if let Some(cubic) = &mut self.congestion {
            cubic.on_timeout(now);
        }
        debug!(backoff = self.rtt.backoff, rto = ?self.rtt.rto(), "RTO backed off");
    }

    fn probe_time(&self) -> Option<Instant> {
        if self.pto_count >= self.settings.probes {
            return None;
        }
        Some(self.in_flight.back()?.time_sent + self.rtt.pto())
    }

    /// If a tail loss probe is due, the segments of the newest packet that has a needed one.
    pub fn take_probe(
        &mut self,
        now: Instant,
        is_needed: impl Fn(&SegmentId) -> bool,
    ) -> Option<&[SegmentId]> {
        if self.probe_time()? > now {
            return None;
        }
        self.pto_count += 1;
        let mut packets = self.in_flight.iter().map(|sent| &sent.segments[..]);
        packets.rfind(|segments| segments.iter().any(&is_needed))
    }

    pub fn deadline(&self) -> Option<Instant> {
        if self.settings.fast_retransmit {
            return self.loss_time().into_iter().chain(self.probe_time()).min();
        }
        self.probe_time()
    }
}
