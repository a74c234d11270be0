//! One association, from its handshake to its end.

use std::{
    io::{self, ErrorKind},
    time::{Duration, Instant},
};

use bytes::{Buf, Bytes, BytesMut};
use profiles::Timers;

use super::{
    EMPTY_MESSAGE_PPID, ffi,
    options::{self, Settings},
    packet::Finisher,
    stack::Socket,
};
use crate::MAX_MESSAGE_BYTES;

/// Filling a large buffer in one go keeps the acknowledgements unread until the timer has fired.
const WRITE_BYTES: usize = 256 << 10;

/// What an association has to report.
pub enum Report {
    /// The handshake is done: the first, or one with a peer that has started anew.
    Up,
    Message(Bytes),
    Oversized,
    Ended,
}

pub struct Association {
    socket: Socket,
    finisher: Finisher,
    ordered: bool,
    /// In bytes, if the congestion window is to shrink after idle, which usrsctp never does itself.
    restart_window: Option<u32>,
    /// When it was last seen with data to send or to be acknowledged, if that matters.
    last_busy: Option<Instant>,
    /// The rest of the message that usrsctp is taking.
    sending: Option<Bytes>,
    receiving: BytesMut,
}

impl Association {
    /// Starts the handshake. Both ends do, as SCTP allows, so that neither has to listen.
    pub fn open(settings: &Settings) -> io::Result<Self> {
        let socket = options::connect(settings)?;
        let initial_window = socket.get::<ffi::sctp_status>(ffi::SCTP_STATUS)?.cwnd;
        let restarts = settings.profile.windows.idle_restart == Some(true);
        Ok(Self {
            restart_window: restarts.then_some(initial_window),
            last_busy: None,
            socket,
            finisher: Finisher::new(settings.datagram_bytes),
            ordered: settings.profile.ordered,
            sending: None,
            receiving: BytesMut::new(),
        })
    }

    pub fn handle_packet(&self, packet: &[u8]) {
        self.socket.input(packet);
    }

    fn status(&self) -> Option<ffi::sctp_status> {
        self.socket.get(ffi::SCTP_STATUS).ok()
    }

    /// Keeps the timeout at so many `round_trips` or more. On a steady long path, SRTT + 4 × RTTVAR
    /// is so near the round trip that the least queue fires the timer, and costs the whole window.
    pub fn follow_round_trip(&self, stated: &Timers, round_trips: u8) {
        if let Some(status) = self.status() {
            let least = status.srtt.saturating_mul(round_trips.into());
            // It fails only for an association that has ended, which `read` reports.
            let _ = options::raise_timers(&self.socket, stated, least);
        }
    }

    /// RFC 9260, §7.2.1, in one step as RFC 5681 has it. `has_data` is whether any is queued.
    pub fn restart_if_idle(&mut self, has_data: bool, now: Instant) {
        let Some(window) = self.restart_window else {
            return;
        };
        let Some(status) = self.status().filter(|it| has_data || it.unackdata > 0) else {
            return;
        };
        let rto = Duration::from_millis(status.rto.into());
        let was_idle = self
            .last_busy
            .replace(now)
            .is_some_and(|last| now > last + rto);
        if was_idle && status.unackdata == 0 {
            let _ = options::lower_window(&self.socket, window);
        }
    }

    /// Moves messages from `next` into usrsctp until its buffer is full. True if it stopped short of
    /// that, at the limit for one call.
    pub fn write(&mut self, ppid: u32, mut next: impl FnMut() -> Option<Bytes>) -> bool {
        let mut budget = WRITE_BYTES;
        while let Some(mut message) = self.sending.take().or_else(&mut next) {
            let (data, ppid) = match &*message {
                [] => (&[0][..], EMPTY_MESSAGE_PPID),
                data => (data, ppid),
            };
            let part = &data[..data.len().min(WRITE_BYTES)];
            // The record ends only with the call that takes its last byte.
            let end = if part.len() == data.len() {
                ffi::SCTP_EOR
            } else {
                0
            };
            let info = ffi::sctp_sndinfo {
                flags: end | if self.ordered { 0 } else { ffi::SCTP_UNORDERED },
                ppid: ppid.to_be(),
                ..Default::default()
            };
            // An error is a full buffer, or the end of the association, which `read` reports.
            let taken = self.socket.send(part, info).unwrap_or(0);
            let is_full = taken < part.len();
            if taken < data.len() {
                message.advance(taken);
                self.sending = Some(message);
            }
            budget = budget.saturating_sub(taken);
            if is_full || budget == 0 {
                return !is_full;
            }
        }
        false
    }

    pub fn read(&mut self, scratch: &mut [u8]) -> Option<Report> {
        loop {
            let received = match self.socket.receive(scratch) {
                Ok(received) if received.length > 0 => received,
                Err(error) if error.kind() == ErrorKind::WouldBlock => return None,
                _ => return Some(Report::Ended),
            };
            let part = &scratch[..received.length];
            if received.is_notification {
                return Some(self.handle_change(part));
            }
            if self.receiving.len() + part.len() > MAX_MESSAGE_BYTES {
                return Some(Report::Oversized);
            }
            if received.ppid != EMPTY_MESSAGE_PPID {
                self.receiving.extend_from_slice(part);
            }
            if received.ends_message {
                let message = std::mem::take(&mut self.receiving);
                return Some(Report::Message(message.freeze()));
            }
        }
    }

    /// Reads a `struct sctp_assoc_change`, the only notification that is subscribed to.
    fn handle_change(&mut self, change: &[u8]) -> Report {
        let state = change.get(8..).and_then(|rest| rest.first_chunk());
        match state.copied().map(u16::from_ne_bytes) {
            Some(ffi::SCTP_COMM_UP) => Report::Up,
            // In the middle of a message usrsctp would wait for a rest that has no start.
            Some(ffi::SCTP_RESTART) if self.sending.is_none() && self.receiving.is_empty() => {
                self.finisher.start_anew();
                Report::Up
            }
            _ => Report::Ended,
        }
    }

    /// Emits the packets to send, and says how many of them are retransmissions.
    pub fn transmit(&mut self, emit: impl FnMut(Bytes)) -> u64 {
        self.finisher.finish(self.socket.take_output(), emit)
    }

    pub fn is_drained(&self) -> bool {
        self.sending.is_none() && self.status().is_none_or(|status| status.unackdata == 0)
    }

    /// Ends the association. The ABORT for the peer is left for `transmit`.
    pub fn abort(&mut self) {
        self.socket.close();
    }
}
