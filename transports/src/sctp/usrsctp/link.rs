//! The link with one peer: one association after another.

use std::time::Instant;

use bytes::Bytes;
use profiles::Timers;

use super::association::Association;
use crate::{
    Config, Effective, PeerId, SetupError,
    output::Output,
    sctp::{
        channel::{Channel, Read},
        settings::REOPEN_AFTER,
    },
};

pub struct Link {
    peer: PeerId,
    pub channel: Channel,
    association: Option<Association>,
    associations_opened: u64,
    /// When a timer of the association fires or, without one, the next is opened.
    pub deadline: Option<Instant>,
    /// Whether there may be something to transmit.
    pub is_dirty: bool,
    /// The ABORT chunks of associations that have ended.
    aborts: Vec<Bytes>,
}

impl Link {
    pub fn new(
        config: &Config,
        effective: &Effective,
        peer: PeerId,
        now: Instant,
    ) -> Result<Self, SetupError> {
        let association = Association::open(config, peer, 0, now)?;
        Ok(Self {
            peer,
            channel: Channel::new(config, effective, peer)?,
            deadline: association.socket.deadline(),
            association: Some(association),
            associations_opened: 1,
            is_dirty: true,
            aborts: Vec::new(),
        })
    }

    pub fn handle_packet(
        &mut self,
        packet: &[u8],
        scratch: &mut [u8],
        now: Instant,
        out: &mut Output,
    ) {
        if let Some(association) = &mut self.association {
            association.socket.set_time(now);
            association.socket.input(packet);
            self.read(scratch, now, out);
        }
    }

    pub fn handle_deadline(
        &mut self,
        config: &Config,
        scratch: &mut [u8],
        now: Instant,
        out: &mut Output,
    ) {
        if let Some(association) = &mut self.association {
            association.socket.set_time(now);
            association.socket.fire_timers(now);
        } else {
            let number = self.associations_opened;
            self.association = Association::open(config, self.peer, number, now).ok();
            self.associations_opened += 1;
            self.deadline = Some(now + REOPEN_AFTER);
        }
        self.read(scratch, now, out);
    }

    /// Turns all that the association has to report into events.
    fn read(&mut self, scratch: &mut [u8], now: Instant, out: &mut Output) {
        self.is_dirty = true;
        while let Some(association) = &mut self.association {
            match self.channel.read(association, scratch, out) {
                Read::Something => {}
                Read::Closed => self.abort(now),
                Read::Nothing => {
                    self.deadline = association.socket.deadline();
                    return;
                }
            }
        }
    }

    /// Ends the association. The ABORT for the peer is left for `transmit`.
    pub fn abort(&mut self, now: Instant) {
        if let Some(mut association) = self.association.take() {
            association.socket.close();
            association.transmit(|packet| self.aborts.push(packet));
        }
        self.deadline = Some(now + REOPEN_AFTER);
    }

    /// Keeps the RTO at `round_trips` × SRTT or more.
    pub fn raise_rto_to_srtt(&mut self, stated: &Timers, round_trips: u8, now: Instant) {
        if let Some(association) = &mut self.association {
            association.raise_rto_to_srtt(stated, round_trips, now);
        }
    }

    pub fn transmit(&mut self, now: Instant, packets: &mut Vec<(PeerId, Bytes)>, out: &mut Output) {
        let peer = self.peer;
        self.is_dirty = false;
        packets.extend(self.aborts.drain(..).map(|packet| (peer, packet)));
        let Some(association) = &mut self.association else {
            return out.monitor.on_close(peer, now);
        };
        association.socket.set_time(now);
        if self.channel.is_open() {
            association.restart_if_idle(!self.channel.is_flushed(), now);
        }
        self.is_dirty = self.channel.write(association, out);
        let has_backlog = self.channel.is_open() && !self.is_dirty && !self.channel.is_flushed();
        let emit = |packet| packets.push((peer, packet));
        out.counters.retransmissions +=
            association.transmit_and_report((peer, &mut out.monitor), has_backlog, now, emit);
        self.deadline = association.socket.deadline();
    }

    pub fn is_drained(&mut self) -> bool {
        self.channel.is_flushed()
            && self
                .association
                .as_mut()
                .is_none_or(Association::is_drained)
    }
}
