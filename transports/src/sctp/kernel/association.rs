//! One association of the kernel, from its handshake to its end.

use std::{
    cell::Cell,
    io,
    net::SocketAddr,
    task::{Context, Poll},
    time::{Duration, Instant},
};

use profiles::{Span, Timers};
use socket2::Socket;
use tokio::io::{Interest, unix::AsyncFd};

use super::{ffi, options, progress::Progress};
use crate::{
    Counters, PeerId,
    counters::ethernet_and_ip_bytes,
    monitor::LinkMonitor,
    sctp::{
        association::{self, Piece, Received, SendInfo, Sent},
        settings::{AssocValue, FIRST_STREAM_LAST, RtoInfo, SndInfo, whole_millis},
    },
    sockopt,
};

const COMMON_HEADER_BYTES: u64 = 12;
/// Of a DATA chunk, and all of a SACK without gaps.
const CHUNK_HEADER_BYTES: u64 = 16;
/// No less than what Linux charges the buffer for a message, beyond twice its length.
const MESSAGE_OVERHEAD_BYTES: usize = 2_048;
/// The index of `SK_MEMINFO_WMEM_QUEUED`.
const QUEUED_BYTES: usize = 5;
/// Each reading takes two system calls.
const SRTT_INTERVAL: Duration = Duration::from_millis(25);

pub fn register(socket: Socket, interest: Interest) -> io::Result<AsyncFd<Socket>> {
    #[allow(unsafe_code)]
    // SAFETY: a `Socket` stays open and the same for as long as the `AsyncFd` owns it.
    Ok(unsafe { AsyncFd::register_with_interest(socket, interest)? })
}

/// Gives the associations of `socket` the timers `stated`, raised to `round_trips` × `rtt`.
pub fn raise_rto(socket: &Socket, stated: &Timers, round_trips: u8, rtt: Duration) {
    let rto = RtoInfo::raised(stated, round_trips, whole_millis(Span(rtt)));
    // It fails only for an association that has ended, which `receive` reports.
    let _ = options::set(socket, ffi::SCTP_RTOINFO, rto);
}

pub struct Association {
    socket: AsyncFd<Socket>,
    peer: SocketAddr,
    /// Linux takes no longer message.
    send_buffer: usize,
    /// What the messages that wait for the next one to share a packet have taken of the buffer.
    corked: usize,
    payload_sent: u64,
    payload_received: u64,
    /// The kernel forgets its counts when the association ends.
    last_counted: Cell<Counters>,
    next_srtt_reading: Option<Instant>,
    progress: Progress,
}

impl Association {
    /// Takes a socket that was accepted, or has started its handshake.
    pub fn new(socket: Socket, peer: SocketAddr) -> io::Result<Self> {
        Ok(Self {
            send_buffer: socket.send_buffer_size()?,
            socket: register(socket, Interest::READABLE | Interest::WRITABLE)?,
            peer,
            corked: 0,
            payload_sent: 0,
            payload_received: 0,
            last_counted: Cell::default(),
            next_srtt_reading: None,
            progress: Progress::default(),
        })
    }

    pub fn socket(&self) -> &Socket {
        self.socket.get_ref()
    }

    /// For a channel to read and write. `cx` is woken when that can go on.
    pub fn polled<'a, 'b>(&'a mut self, cx: &'a mut Context<'b>) -> Polled<'a, 'b> {
        Polled {
            association: self,
            cx,
        }
    }

    /// Keeps the RTO at `round_trips` × SRTT or more.
    pub fn raise_rto_to_srtt(&mut self, stated: &Timers, round_trips: u8, now: Instant) {
        if self.next_srtt_reading.is_some_and(|next| now < next) {
            return;
        }
        self.next_srtt_reading = Some(now + SRTT_INTERVAL);
        let status = options::get::<ffi::sctp_status>(self.socket(), ffi::SCTP_STATUS);
        if let Some(srtt) = status.ok().map(|it| it.srtt()).filter(|it| !it.is_zero()) {
            raise_rto(self.socket(), stated, round_trips, srtt);
        }
    }

    /// As [`Progress::probe`].
    pub fn probe(
        &mut self,
        peer: PeerId,
        has_backlog: bool,
        monitor: &mut LinkMonitor,
        now: Instant,
    ) -> Option<Instant> {
        self.progress
            .probe(self.socket.get_ref(), peer, has_backlog, monitor, now)
    }

    /// Whether all that it was given is acknowledged.
    pub fn is_drained(&self) -> bool {
        let memory = sockopt::get::<[u32; 9]>(self.socket(), libc::SOL_SOCKET, libc::SO_MEMINFO);
        memory.is_ok_and(|memory| memory[QUEUED_BYTES] == 0)
    }

    /// The kernel's counts of packets and chunks. It counts no bytes, so they are worked out, with
    /// a chunk that is sent again taken to be of the mean size.
    pub fn wire_counters(&self) -> Counters {
        let stats = options::get::<ffi::sctp_assoc_stats>(self.socket(), ffi::SCTP_GET_ASSOC_STATS);
        let Ok(stats) = stats else {
            return self.last_counted.get();
        };
        let headers = ethernet_and_ip_bytes(self.peer) + COMMON_HEADER_BYTES;
        let bytes = |packets: u64, control: u64, data: u64, repeated: u64, payload: u64| {
            let chunks = control + data + repeated;
            let repeated_payload = repeated * (payload / data.max(1));
            packets * headers + chunks * CHUNK_HEADER_BYTES + payload + repeated_payload
        };
        let counters = Counters {
            packets_sent: stats.opackets,
            packets_received: stats.ipackets,
            bytes_sent: bytes(
                stats.opackets,
                stats.octrlchunks,
                stats.oodchunks + stats.ouodchunks,
                stats.rtxchunks,
                self.payload_sent,
            ),
            bytes_received: bytes(
                stats.ipackets,
                stats.ictrlchunks,
                stats.iodchunks + stats.iuodchunks,
                stats.idupchunks,
                self.payload_received,
            ),
            retransmissions: stats.rtxchunks,
            ..Counters::default()
        };
        self.last_counted.set(counters);
        counters
    }
}

pub struct Polled<'a, 'b> {
    association: &'a mut Association,
    cx: &'a mut Context<'b>,
}

impl Polled<'_, '_> {
    /// Runs `call` unless it would block.
    fn when_ready<T>(
        &mut self,
        interest: Interest,
        mut call: impl FnMut(&Socket) -> io::Result<T>,
    ) -> Poll<io::Result<T>> {
        let socket = &self.association.socket;
        loop {
            let ready = if interest.is_readable() {
                socket.poll_read_ready(self.cx)
            } else {
                socket.poll_write_ready(self.cx)
            };
            if let Ok(result) = std::task::ready!(ready)?.try_io(|it| call(it.get_ref())) {
                return Poll::Ready(result);
            }
        }
    }
}

impl association::Association for Polled<'_, '_> {
    fn max_message_bytes(&self) -> usize {
        self.association.send_buffer
    }

    fn put_first_stream_last(&mut self) -> Option<usize> {
        let socket = self.association.socket();
        let scheduler = AssocValue {
            assoc_id: 0,
            value: ffi::SCTP_SS_PRIO,
        };
        options::set(socket, ffi::SCTP_STREAM_SCHEDULER, scheduler).ok()?;
        options::set(socket, ffi::SCTP_STREAM_SCHEDULER_VALUE, FIRST_STREAM_LAST).ok()?;
        let status: ffi::sctp_status = options::get(socket, ffi::SCTP_STATUS).ok()?;
        Some(status.fragmentation_point as usize)
    }

    fn send(&mut self, data: &[u8], info: SendInfo) -> Sent {
        let buffer = self.association.send_buffer;
        // Messages that wait for the next must leave it room, or none would ever be sent.
        let corked = self.association.corked + 2 * data.len() + MESSAGE_OVERHEAD_BYTES;
        let corks = info.has_more && corked < buffer;
        let sent = self.when_ready(Interest::WRITABLE, |socket| {
            let header = SndInfo {
                sid: info.stream,
                flags: if info.is_ordered {
                    0
                } else {
                    ffi::SCTP_UNORDERED
                },
                ppid: info.ppid.to_be(),
                ..SndInfo::default()
            };
            let flags = if corks { libc::MSG_MORE } else { 0 };
            ffi::send(socket, data, header, info.is_reliable, flags)
        });
        let Poll::Ready(Ok(bytes)) = sent else {
            return Sent {
                bytes: 0,
                is_full: true,
            };
        };
        self.association.corked = if corks { corked } else { 0 };
        self.association.payload_sent += bytes as u64;
        let Association {
            socket, progress, ..
        } = &mut *self.association;
        progress.on_message(socket.get_ref(), bytes);
        Sent {
            bytes,
            is_full: false,
        }
    }

    fn receive(&mut self, buffer: &mut [u8]) -> Option<Received> {
        let received = self.when_ready(Interest::READABLE, |it| ffi::receive(it, buffer));
        let (length, info, flags) = match received {
            Poll::Pending => return None,
            Poll::Ready(Ok((0, ..)) | Err(_)) => return Some(Received::Ended),
            Poll::Ready(Ok(piece)) => piece,
        };
        if flags & ffi::MSG_NOTIFICATION == 0 {
            self.association.payload_received += length as u64;
            return Some(Received::Data(Piece {
                length,
                stream: info.sid,
                ppid: u32::from_be(info.ppid),
                ends_message: flags & libc::MSG_EOR != 0,
            }));
        }
        Some(match association::association_state(&buffer[..length]) {
            Some(ffi::SCTP_COMM_UP) => Received::Up,
            Some(ffi::SCTP_RESTART) => Received::Restarted,
            _ => Received::Ended,
        })
    }
}
