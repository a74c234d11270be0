//! The link with one peer: one association after another, each with its own TLS session.

use std::time::{Duration, Instant};

use bytes::Bytes;

use super::{
    MESSAGE_PPID, TLS_PPID,
    association::{Association, Report},
    options::Settings,
};
use crate::{
    PeerId,
    datagram::Output,
    queue::SendQueue,
    security::session::{Role, Session},
};

/// Between associations, so that a peer that is always refused costs little.
const REOPEN_AFTER: Duration = Duration::from_millis(50);

enum State {
    Closed { until: Instant },
    Opening(Association),
    Open(Association, Option<Box<Session>>),
}

pub(super) struct Link {
    peer: PeerId,
    pub queue: SendQueue,
    tls: Option<Role>,
    state: State,
    /// Whether `LinkUp` is the last that was reported.
    is_up: bool,
    /// Whether there may be something to transmit.
    pub touched: bool,
    /// The last words of associations that have ended.
    aborts: Vec<Bytes>,
}

impl Link {
    pub fn new(peer: PeerId, queue: SendQueue, tls: Option<Role>, first: Association) -> Self {
        Self {
            peer,
            queue,
            tls,
            state: State::Opening(first),
            is_up: false,
            touched: true,
            aborts: Vec::new(),
        }
    }

    pub fn association(&mut self) -> Option<&mut Association> {
        match &mut self.state {
            State::Closed { .. } => None,
            State::Opening(association) | State::Open(association, _) => Some(association),
        }
    }

    pub fn reopen_if_due(&mut self, settings: &Settings, now: Instant) {
        if matches!(self.state, State::Closed { until } if until <= now) {
            if let Ok(association) = Association::open(settings) {
                self.state = State::Opening(association);
            }
        }
    }

    /// Turns all that the association has to report into events.
    pub fn read(&mut self, scratch: &mut [u8], now: Instant, out: &mut Output) {
        while let Some(report) = self.association().and_then(|one| one.read(scratch)) {
            let is_acceptable = match report {
                Report::Up => self.open(now, out),
                Report::Message(message) => self.receive(message, out),
                Report::Oversized => false,
                Report::Ended => return self.close(now, out),
            };
            if !is_acceptable {
                out.counters.rejected += 1;
                self.close(now, out);
            }
        }
    }

    fn open(&mut self, now: Instant, out: &mut Output) -> bool {
        let Ok(session) = self.tls.as_ref().map(Session::new).transpose() else {
            return false;
        };
        if let State::Opening(association) | State::Open(association, _) =
            std::mem::replace(&mut self.state, State::Closed { until: now })
        {
            self.state = State::Open(association, session.map(Box::new));
        }
        self.set_up(false, out);
        self.set_up(self.tls.is_none(), out);
        true
    }

    fn receive(&mut self, message: Bytes, out: &mut Output) -> bool {
        let State::Open(_, Some(session)) = &mut self.state else {
            out.deliver(self.peer, message);
            return true;
        };
        let mut messages = Vec::new();
        let is_acceptable = session.receive(&message, &mut messages).is_ok();
        let is_up = session.is_up();
        self.set_up(is_up, out);
        messages
            .into_iter()
            .for_each(|message| out.deliver(self.peer, message));
        is_acceptable
    }

    fn set_up(&mut self, is_up: bool, out: &mut Output) {
        match (std::mem::replace(&mut self.is_up, is_up), is_up) {
            (false, true) => out.link_up(self.peer),
            (true, false) => out.link_reset(self.peer),
            _ => {}
        }
    }

    pub fn close(&mut self, now: Instant, out: &mut Output) {
        if let State::Opening(association) | State::Open(association, _) = &mut self.state {
            association.abort();
            association.transmit(|packet| self.aborts.push(packet));
        }
        self.state = State::Closed {
            until: now + REOPEN_AFTER,
        };
        self.set_up(false, out);
    }

    pub fn transmit(&mut self, now: Instant, packets: &mut Vec<(PeerId, Bytes)>, out: &mut Output) {
        let (peer, queue) = (self.peer, &mut self.queue);
        if let State::Open(association, _) = &mut self.state {
            association.restart_if_idle(!queue.is_empty(), now);
        }
        self.touched = match &mut self.state {
            State::Open(association, None) => association.write(MESSAGE_PPID, || queue.pop()),
            State::Open(association, Some(tls)) => {
                association.write(TLS_PPID, || tls.next_records(queue))
            }
            _ => false,
        };
        out.note_room(queue);
        packets.extend(self.aborts.drain(..).map(|packet| (peer, packet)));
        if let Some(association) = self.association() {
            out.counters.retransmissions += association.transmit(|p| packets.push((peer, p)));
        }
    }

    pub fn is_drained(&self) -> bool {
        self.queue.is_empty() && self.is_idle()
    }

    /// Whether nothing is under way, or could be.
    pub fn is_idle(&self) -> bool {
        let State::Open(association, tls) = &self.state else {
            return true;
        };
        let has_sent_all = self.queue.is_empty() && tls.iter().all(|tls| tls.is_flushed());
        (has_sent_all || !self.is_up) && association.is_drained()
    }
}
