//! Loss detection and congestion control, as in RFC 9002: which packets are in flight, which are
//! acknowledged, and which are lost.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

use tracing::{debug, trace};

use super::{
    bandwidth::{Mark, Odometer},
    congestion::Congestion,
    cubic::MIN_WINDOW,
    model::{Delivery, Loss},
    pacer::{Pacer, Uplink},
    packet::{Ack, Packet, Segment, SegmentId, SegmentKind},
    path::Path,
    rtt::RttEstimator,
    settings::Settings,
};

use crate::monitor::{Gauges, Limit};

/// A sender that has waited for its window this long, and a quarter of a round trip, has paused.
const MIN_PAUSE: Duration = Duration::from_millis(2);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    Acked,
    /// Declared lost, or so far behind the largest acknowledged that no ACK covers it.
    Missing,
}

/// What is left to send behind a packet.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub enum Backlog {
    #[default]
    None,
    RestOfMessage,
    Messages,
}

#[derive(Debug)]
struct SentPacket {
    number: u32,
    time_sent: Instant,
    bytes: usize,
    is_retransmission: bool,
    segments: Vec<SegmentId>,
    odometer: Odometer,
    /// [`Recovery::delivered`] when it was sent.
    delivered: f64,
    follows_pause: bool,
}

/// An unacknowledged packet before the largest acknowledged one.
#[derive(Debug)]
struct Gap {
    packet: SentPacket,
    /// When it is declared lost.
    loss_time: Instant,
    had_queue: bool,
}

#[derive(Debug, Default)]
pub struct Recovery {
    settings: Settings,
    pub rtt: RttEstimator,
    pub path: Path,
    congestion: Congestion,
    pacer: Pacer,
    /// The full packets that have been acknowledged.
    delivered: f64,
    /// Behind the last packet.
    backlog: Backlog,
    /// The packets after the largest acknowledged one.
    in_flight: VecDeque<SentPacket>,
    bytes_in_flight: usize,
    gaps: VecDeque<Gap>,
    last_ack: Option<Ack>,
    has_seen_reordering: bool,
    /// Tail loss probes since the last ACK.
    pto_count: u8,
    next_number: u32,
    last_sent: Option<Instant>,
}

impl Recovery {
    pub fn new(settings: Settings, uplink: Uplink) -> Self {
        let initial_window = settings.initial_window.unwrap_or_default();
        Self {
            settings,
            rtt: RttEstimator::new(settings),
            congestion: Congestion::new(settings.congestion, initial_window),
            pacer: Pacer::new(uplink),
            ..Self::default()
        }
    }

    fn in_packets(&self, bytes: usize) -> f64 {
        bytes as f64 / self.settings.packet_bytes as f64
    }

    pub fn window_bytes(&self) -> f64 {
        let packets = self
            .congestion
            .cwnd()
            .min(self.settings.max_in_flight as f64);
        packets * self.settings.packet_bytes as f64
    }

    /// When the pacer lets the next packet go.
    pub fn paced_until(&self) -> Option<Instant> {
        self.pacer.release.filter(|_| self.settings.pacing)
    }

    pub fn is_flight_small(&self) -> bool {
        self.in_packets(self.bytes_in_flight) < MIN_WINDOW
    }

    /// If `cwnd` or `max_in_flight` is reached, when the oldest packet in flight times out.
    pub fn blocked_until(&self) -> Option<Instant> {
        if self.in_flight.len() >= self.settings.max_in_flight
            || self.in_packets(self.bytes_in_flight) >= self.congestion.cwnd()
        {
            return Some(self.in_flight.front()?.time_sent + self.rtt.rto());
        }
        None
    }

    /// The window that is full, if any.
    pub fn limit(&self) -> Option<Limit> {
        self.blocked_until()?;
        Some(if self.in_flight.len() >= self.settings.max_in_flight {
            Limit::FlowWindow
        } else {
            Limit::CongestionWindow
        })
    }

    pub fn gauges(&self) -> Gauges {
        let cwnd = self.congestion.cwnd() * self.settings.packet_bytes as f64;
        Gauges {
            cwnd: cwnd.is_finite().then_some(cwnd as u64),
            rtt: self.rtt.estimate.map(|it| it.smoothed_rtt),
            in_flight: self.bytes_in_flight as u64,
        }
    }

    fn pop_oldest(&mut self) -> Option<SentPacket> {
        let oldest = self.in_flight.pop_front()?;
        self.bytes_in_flight -= oldest.bytes;
        Some(oldest)
    }

    /// Numbers and tracks an ack-eliciting packet.
    pub fn on_packet_sent(&mut self, packet: &mut Packet, backlog: Backlog, now: Instant) {
        let last_sent = self.last_sent.replace(now);
        let was_idle = |last| now > last + self.rtt.rto();
        if self.settings.idle_restart && last_sent.is_some_and(was_idle) {
            debug!("slow start after idle");
            self.congestion.restart_after_idle();
        }
        let pause = MIN_PAUSE.max(self.path.min_rtt / 4);
        let could_send = last_sent.max(self.paced_until());
        let was_app_limited = std::mem::replace(&mut self.backlog, backlog) == Backlog::None;
        let follows_pause = was_app_limited || could_send.is_none_or(|at| now > at + pause);
        while self.in_flight.len() >= self.settings.max_in_flight
            || self.blocked_until().is_some_and(|until| until <= now)
        {
            self.pop_oldest();
        }
        packet.number = self.next_number;
        self.next_number = self.next_number.wrapping_add(1);
        let bytes = packet.bytes();
        self.bytes_in_flight += bytes;
        // A lone message gains nothing from a longer queue, while a stream must contest its share.
        let is_competing = matches!(&self.congestion, Congestion::Model(it) if it.is_competing());
        let may_probe = backlog == Backlog::Messages || is_competing || !self.path.has_queue();
        let odometer =
            self.pacer
                .on_sent(self.in_packets(bytes), &self.path.bandwidth, may_probe, now);
        self.in_flight.push_back(SentPacket {
            odometer,
            delivered: self.delivered,
            follows_pause,
            number: packet.number,
            time_sent: now,
            bytes,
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
        self.gaps.retain(|Gap { packet: late, .. }| {
            let is_acked = ack.covers(late.number) == Some(true);
            if is_acked {
                self.delivered += late.bytes as f64 / self.settings.packet_bytes as f64;
                report(Outcome::Acked, &late.segments);
            }
            !is_acked
        });
        let oldest = self.next_number.wrapping_sub(self.in_flight.len() as u32);
        let index = ack.largest.wrapping_sub(oldest) as usize;
        let Some(largest) = self.in_flight.get(index) else {
            return;
        };
        let &SentPacket {
            time_sent,
            odometer,
            delivered,
            ..
        } = largest;
        // Karn's rule: a retransmission gives no sample, and the backoff lasts until there is one.
        // Selective retransmission acknowledges each packet for itself, so no sample is ambiguous.
        if !largest.is_retransmission || self.settings.is_selective {
            let rtt = now.saturating_duration_since(time_sent + ack.delay);
            self.rtt.update(rtt);
            let begins_flight = self.in_flight.range(..=index).any(|it| it.follows_pause);
            let is_lone = begins_flight && self.delivered - delivered < MIN_WINDOW;
            self.path.on_rtt(rtt, is_lone, now);
            trace!(rtt = ?self.rtt.estimate, "RTT updated");
        }
        self.pto_count = 0;
        self.last_ack = Some(ack);
        let in_flight = self.in_packets(self.bytes_in_flight);
        let acked = self.settle(index + 1, ack, now, report);
        self.delivered += acked;
        let mark = Mark {
            sent: time_sent,
            acked: now.checked_sub(ack.delay).unwrap_or(time_sent),
            odometer,
            delivered: self.delivered,
        };
        self.path.extend_train(mark, &self.pacer, now);
        if self.in_flight.front().is_none_or(|next| next.follows_pause) {
            self.path.end_train(&self.pacer, now);
        }
        if let Congestion::Model(model) = &mut self.congestion {
            let delivery = Delivery {
                acked,
                in_flight,
                ahead: self.delivered - delivered,
                sent: time_sent,
                is_streaming: self.backlog == Backlog::Messages,
            };
            model.on_ack(delivery, &mut self.path, now);
        }
    }

    /// Takes the oldest `count` packets out of flight. Returns how much has arrived, in full packets.
    fn settle(
        &mut self,
        count: usize,
        ack: Ack,
        now: Instant,
        mut report: impl FnMut(Outcome, &[SegmentId]),
    ) -> f64 {
        let in_flight = self.in_packets(self.bytes_in_flight);
        let loss_time = now + self.rtt.reordering_window(self.has_seen_reordering);
        let mut total = 0.0;
        for _ in 0..count {
            let Some(packet) = self.pop_oldest() else {
                break;
            };
            if packet.follows_pause {
                self.path.end_train(&self.pacer, now);
            }
            let had_queue = self.path.has_had_queue(packet.time_sent);
            match ack.covers(packet.number) {
                Some(false) => {
                    self.path.random_loss.on_gap();
                    self.gaps.push_back(Gap {
                        packet,
                        loss_time,
                        had_queue,
                    });
                }
                None => report(Outcome::Missing, &packet.segments),
                Some(true) => {
                    let acked = self.in_packets(packet.bytes);
                    if let Congestion::Cubic(cubic) = &mut self.congestion {
                        cubic.on_ack(acked, in_flight, packet.time_sent, now);
                    }
                    self.path.random_loss.on_arrival(had_queue);
                    total += acked;
                    report(Outcome::Acked, &packet.segments);
                }
            }
        }
        total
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
        self.gaps.front().map(|gap| gap.loss_time)
    }

    /// Declares the next packet lost whose reordering window has passed, and returns its segments.
    pub fn detect_loss(&mut self, now: Instant) -> Option<Vec<SegmentId>> {
        if self.loss_time()? > now {
            return None;
        }
        let Gap {
            packet: lost,
            had_queue,
            ..
        } = self.gaps.pop_front()?;
        debug!(packet = lost.number, "packet declared lost");
        self.path.random_loss.on_loss(lost.number, had_queue);
        let loss = Loss {
            number: lost.number,
            sent: lost.time_sent,
            had_queue,
        };
        if self.congestion.on_loss(loss, &mut self.path, now) {
            debug!(cwnd = self.congestion.cwnd(), had_queue, "congestion event");
            if had_queue {
                self.pacer.on_overflow(lost.time_sent, now);
            }
        }
        Some(lost.segments)
    }

    pub fn on_rto(&mut self, now: Instant) {
        self.rtt.back_off();
        self.congestion.on_timeout(now);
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
