//! One association of usrsctp, from its handshake to its end.

use std::{
    io::{self, ErrorKind},
    time::{Duration, Instant},
};

use bytes::Bytes;
use libc::IPPROTO_SCTP;
use profiles::Timers;
use tracing::debug;

use super::{ffi, options, packet::Bundler, stack::Socket};
use crate::{
    Config, PeerId,
    monitor::{Gauges, Limit, LinkMonitor, Recovery},
    sctp::{
        association::{self, Piece, Received, SendInfo, Sent, WRITE_BYTES},
        settings::{FIRST_STREAM_LAST, RtoInfo, SndInfo},
        status::Status,
    },
};

/// SRTT is in whole milliseconds, and is not read more often than that.
const SRTT_INTERVAL: Duration = Duration::from_millis(1);

pub struct Association {
    pub socket: Socket,
    bundler: Bundler,
    /// In bytes, if the congestion window is to shrink after idle, which usrsctp never does itself.
    restart_window: Option<u32>,
    /// Since when it has had no data to send or to be acknowledged, if that matters.
    idle_since: Option<Instant>,
    /// When the RTO may next be raised.
    next_srtt_reading: Instant,
    /// As of the last retransmission.
    rtos: u32,
    /// The bytes that the stack has taken.
    written: u64,
    /// When it last sent data, new or not.
    last_sent: Instant,
}

impl Association {
    /// Starts the handshake. Both ends do, as SCTP allows, so that neither has to listen.
    /// `number` counts the link's associations.
    pub fn open(config: &Config, peer: PeerId, number: u64, now: Instant) -> io::Result<Self> {
        debug!("SCTP handshake started");
        let seed = config.own_seed().map(|seed| {
            let words = [seed, config.id.0.into(), peer.0.into(), number];
            std::array::from_fn(|index| words[index / 8].to_le_bytes()[index % 8])
        });
        let mut socket = options::connect(config, seed, now)?;
        let initial_window = socket.get::<ffi::sctp_status>(ffi::SCTP_STATUS)?.cwnd;
        let restarts = config.profile.sctp.windows.idle_restart == Some(true);
        Ok(Self {
            socket,
            bundler: Bundler::new(config.datagram_bytes()),
            restart_window: restarts.then_some(initial_window),
            idle_since: None,
            next_srtt_reading: now,
            rtos: 0,
            written: 0,
            last_sent: now,
        })
    }

    fn status(&mut self) -> Option<ffi::sctp_status> {
        self.socket.get(ffi::SCTP_STATUS).ok()
    }

    /// Keeps the RTO at `round_trips` × SRTT or more.
    pub fn raise_rto_to_srtt(&mut self, stated: &Timers, round_trips: u8, now: Instant) {
        if round_trips == 0 || now < self.next_srtt_reading {
            return;
        }
        self.next_srtt_reading = now + SRTT_INTERVAL;
        if let Some(status) = self.status() {
            let rto = RtoInfo::raised(stated, round_trips, status.srtt);
            // It fails only for an association that has ended, which `receive` reports.
            let _ = self.socket.set(IPPROTO_SCTP, ffi::SCTP_RTOINFO, rto);
        }
    }

    /// RFC 9260, §7.2.1, in one step as RFC 5681 has it. `has_data` is whether any is queued.
    pub fn restart_if_idle(&mut self, has_data: bool, now: Instant) {
        let Some(window) = self.restart_window else {
            return;
        };
        let Some(status) = self.status() else {
            return;
        };
        if !has_data && status.unackdata == 0 {
            self.idle_since.get_or_insert(now);
            return;
        }
        let rto = Duration::from_millis(status.rto.into());
        if self
            .idle_since
            .take()
            .is_some_and(|since| now > since + rto)
        {
            debug!("slow start after idle");
            let _ = options::lower_cwnd(&mut self.socket, window);
        }
    }

    /// Emits the packets to send, and returns how many of them are retransmissions.
    pub fn transmit(&mut self, emit: impl FnMut(Bytes)) -> u64 {
        self.bundler.bundle(self.socket.take_output(), emit)
    }

    /// Like [`Self::transmit`], and tells `monitor` what holds it back then. `has_backlog` is whether
    /// its buffer has refused data.
    pub fn transmit_and_report(
        &mut self,
        (peer, monitor): (PeerId, &mut LinkMonitor),
        has_backlog: bool,
        now: Instant,
        emit: impl FnMut(Bytes),
    ) -> u64 {
        let sent_before = self.bundler.new_bytes;
        let retransmissions = self.transmit(emit);
        if retransmissions > 0 {
            let (how, waited) = self.on_retransmission(retransmissions, now);
            monitor.recover(peer, how, waited, now);
        }
        let has_sent = retransmissions > 0 || self.bundler.new_bytes > sent_before;
        if has_sent {
            self.last_sent = now;
        }
        let limit = if self.written > self.bundler.new_bytes && monitor.is_on() {
            self.common_status().map(Status::limit)
        } else {
            has_backlog.then_some(Limit::FlowWindow)
        };
        monitor.update(peer, limit, has_sent || limit.is_some(), now, || {
            self.gauges()
        });
        retransmissions
    }

    /// usrsctp does not say why it retransmits, but it counts its RTOs.
    fn on_retransmission(&mut self, packets: u64, now: Instant) -> (Recovery, Duration) {
        let timeouts = self.socket.get::<ffi::sctp_timeouts>(ffi::SCTP_TIMEOUTS);
        let rtos = timeouts.map_or(0, |timeouts| timeouts.data);
        let is_rto = std::mem::replace(&mut self.rtos, rtos) < rtos;
        let cause = if is_rto { "RTO" } else { "SACK" };
        let path = self.status().unwrap_or_default();
        debug!(
            packets,
            cause, path.cwnd, path.srtt, path.rto, "retransmitting"
        );
        if is_rto {
            // The RTO has doubled since it was set, unless it is at its maximum.
            let least = Duration::from_millis(path.rto.into()) / 2;
            return (Recovery::Rto, least.max(now - self.last_sent));
        }
        (
            Recovery::FastRetransmit,
            Duration::from_millis(path.srtt.into()),
        )
    }

    fn common_status(&mut self) -> Option<Status> {
        let status = self.status()?;
        Some(Status {
            cwnd: status.cwnd,
            rwnd: status.rwnd,
            unacked_chunks: status.unackdata,
            fragmentation_point: status.fragmentation_point,
            srtt: Duration::from_millis(status.srtt.into()),
        })
    }

    fn gauges(&mut self) -> Gauges {
        let chunk_bytes = self.bundler.new_bytes / self.bundler.new_chunks.max(1);
        let status = self.common_status();
        status.map(|it| it.gauges(chunk_bytes)).unwrap_or_default()
    }

    /// Whether all that it was given is acknowledged.
    pub fn is_drained(&mut self) -> bool {
        self.status().is_none_or(|status| status.unackdata == 0)
    }
}

impl association::Association for Association {
    fn max_message_bytes(&self) -> usize {
        usize::MAX
    }

    fn put_first_stream_last(&mut self) -> Option<usize> {
        let socket = &mut self.socket;
        socket
            .set(IPPROTO_SCTP, ffi::SCTP_SS_VALUE, FIRST_STREAM_LAST)
            .ok()?;
        Some(self.status()?.fragmentation_point as usize)
    }

    fn send(&mut self, data: &[u8], info: SendInfo) -> Sent {
        let part = &data[..data.len().min(WRITE_BYTES)];
        // The record ends only with the call that takes its last byte.
        let is_last = part.len() == data.len();
        let end = if is_last { ffi::SCTP_EOR } else { 0 };
        let order = if info.is_ordered {
            0
        } else {
            ffi::SCTP_UNORDERED
        };
        // Its limit of retransmissions is left at 0.
        let policy = if info.is_reliable {
            0
        } else {
            ffi::SCTP_PR_SCTP_RTX
        };
        let info = SndInfo {
            sid: info.stream,
            flags: end | order | policy,
            ppid: info.ppid.to_be(),
            ..SndInfo::default()
        };
        let bytes = self.socket.send(part, info).unwrap_or(0);
        self.written += bytes as u64;
        Sent {
            bytes,
            is_full: bytes < part.len(),
        }
    }

    fn receive(&mut self, buffer: &mut [u8]) -> Option<Received> {
        let piece = match self.socket.receive(buffer) {
            Ok(piece) if piece.length > 0 => piece,
            Err(error) if error.kind() == ErrorKind::WouldBlock => return None,
            _ => return Some(Received::Ended),
        };
        if !piece.is_notification {
            return Some(Received::Data(Piece {
                length: piece.length,
                stream: piece.stream,
                ppid: piece.ppid,
                ends_message: piece.ends_message,
            }));
        }
        let state = association::association_state(&buffer[..piece.length]);
        if state == Some(ffi::SCTP_RESTART) {
            // If data was queued for the peer's last life, usrsctp never sends again. So the peer
            // gets an ABORT in place of the COOKIE ACK, and both ends start anew.
            self.socket.take_output();
        }
        Some(match state {
            Some(ffi::SCTP_COMM_UP) => Received::Up,
            _ => Received::Ended,
        })
    }
}
