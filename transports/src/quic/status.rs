//! What holds a connection back. quinn's statistics have its window and its RTT. The rest follows
//! from the packets that it sends, and from what it tells its congestion controller.

use std::time::{Duration, Instant};

use quinn_proto::Connection;

use super::congestion::Shared;
use crate::{
    PeerId,
    monitor::{Gauges, Limit, LinkMonitor, Recovery},
};

/// A packet with less room left is full.
const MIN_ROOM_BYTES: usize = 32;

#[derive(Default)]
pub struct Status {
    /// Whether quinn has data that it has yet to send. It fills every packet but the last.
    has_unsent: bool,
    last_sent: Option<Instant>,
    /// Whether a packet or a message has come since the last report, and so no timer made it send.
    has_input: bool,
    /// When a probe timeout last fired.
    probed: Option<Instant>,
}

impl Status {
    pub fn on_write(&mut self) {
        self.has_unsent = true;
        self.has_input = true;
    }

    pub fn on_received(&mut self) {
        self.has_input = true;
    }

    pub fn on_data_packet(&mut self, bytes: usize, connection: &Connection, now: Instant) {
        self.has_unsent = bytes + MIN_ROOM_BYTES > connection.current_mtu().into();
        self.last_sent = Some(now);
    }

    /// For a packet that asks for an ACK. If a timer has sent it after a round trip of silence, it is a probe.
    pub fn on_eliciting_packet(&mut self, connection: &Connection, now: Instant) {
        if !self.has_input
            && self
                .last_sent
                .is_some_and(|last| now - last > connection.rtt())
        {
            self.probed = Some(now);
        }
    }

    /// How the latest loss was found, and how long that took.
    pub fn recovery(&self, shared: &Shared, now: Instant) -> Option<(Recovery, Duration)> {
        let sent = shared.last_lost()?;
        let how = if self.probed > Some(sent) {
            Recovery::Pto
        } else {
            Recovery::FastRetransmit
        };
        Some((how, now - sent))
    }

    /// Call it once quinn has sent what it can. `buffer` is the flow-control window, if a stream
    /// has refused data.
    pub fn report(
        &mut self,
        (peer, monitor): (PeerId, &mut LinkMonitor),
        connection: &Connection,
        in_flight: u64,
        buffer: Option<u64>,
        now: Instant,
    ) {
        self.has_input = false;
        let cwnd = connection.congestion_state().window();
        self.has_unsent &= in_flight > 0
            || self
                .last_sent
                .is_none_or(|last| now - last < connection.rtt());
        let limit = match buffer {
            Some(buffer) if !self.has_unsent || cwnd >= buffer => Some(Limit::FlowWindow),
            _ if !self.has_unsent => None,
            _ if in_flight + u64::from(connection.current_mtu()) >= cwnd => {
                Some(Limit::CongestionWindow)
            }
            _ => Some(Limit::Pacing),
        };
        let gauges = || Gauges {
            cwnd: Some(cwnd),
            rtt: Some(connection.rtt()),
            in_flight,
        };
        monitor.update(peer, limit, limit.is_some() || in_flight > 0, now, gauges);
    }
}
