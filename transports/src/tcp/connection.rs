//! One established connection.

use std::{
    io::ErrorKind,
    pin::{Pin, pin},
    task::{Context, Poll, ready},
    time::Instant,
};

use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite},
    net::TcpStream,
};
use tracing::{Level, debug};

use super::status::Status;
use crate::{
    Config, Counters, Lane, PeerId,
    counters::ethernet_and_ip_bytes,
    framing::{Deframer, Framer, StreamEnd},
    monitor::{LinkMonitor, Probe},
    output::Output,
    queue::SendQueue,
    sockopt::{self, Plain},
};

const TCPI_OPT_TIMESTAMPS: u8 = 1;

pub fn tcp_info(socket: &TcpStream) -> libc::tcp_info {
    sockopt::get(socket, libc::IPPROTO_TCP, libc::TCP_INFO).unwrap_or(Plain::zeroed())
}

/// A TCP stream, plain or under TLS.
pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin {
    fn socket(&self) -> &TcpStream;

    /// Whether all that was written has reached the kernel.
    fn is_flushed(&self) -> bool;

    /// False if the other end has presented a certificate that is not pinned for `peer`.
    fn is_with(&self, peer: PeerId, config: &Config) -> bool;
}

impl Stream for TcpStream {
    fn socket(&self) -> &TcpStream {
        self
    }

    fn is_flushed(&self) -> bool {
        true
    }

    fn is_with(&self, _: PeerId, _: &Config) -> bool {
        true
    }
}

pub struct Connection {
    pub peer: PeerId,
    pub lane: Lane,
    /// It comes from the route, so no socket knows it before it has connected.
    pub initial_cwnd: u16,
    stream: Box<dyn Stream>,
    framer: Framer,
    deframer: Deframer,
    logged_retransmissions: u32,
    probe: Probe,
    status: Status,
}

impl Connection {
    pub fn new(peer: PeerId, lane: Lane, stream: Box<dyn Stream>, initial_cwnd: u32) -> Self {
        Self {
            peer,
            lane,
            initial_cwnd: initial_cwnd.try_into().unwrap_or(u16::MAX),
            stream,
            framer: Framer::default(),
            deframer: Deframer::default(),
            logged_retransmissions: 0,
            probe: Probe::default(),
            status: Status::default(),
        }
    }

    pub fn write(&mut self, cx: &mut Context<'_>, queue: &mut SendQueue) {
        if tracing::enabled!(Level::DEBUG) {
            self.log_retransmissions();
        }
        loop {
            let output = self.framer.output(|| queue.pop(self.lane));
            if output.is_empty() {
                let _ = Pin::new(&mut self.stream).poll_flush(cx);
                return;
            }
            match Pin::new(&mut self.stream).poll_write(cx, output) {
                Poll::Ready(Ok(count)) => {
                    self.framer.advance(count);
                    self.probe.on_write();
                }
                // Reading reports the error, after the messages that came before it.
                Poll::Ready(Err(_)) | Poll::Pending => return,
            }
        }
    }

    /// Tells `monitor` what holds the connection back, if that is due. Returns when it next is.
    pub fn probe(&mut self, monitor: &mut LinkMonitor, now: Instant) -> Option<Instant> {
        if self.probe.is_due(now) {
            let info = tcp_info(self.stream.socket());
            let has_backlog = !self.framer.is_empty();
            let reading = self.status.read(&info, has_backlog, self.probe.waited(now));
            if let Some((how, waited)) = self.probe.on_reading(&reading, now) {
                monitor.recover(self.peer, how, waited, now);
            }
            // A link has one state, and its long messages take this lane.
            if self.lane == Lane::Normal {
                monitor.update(self.peer, reading.limit, reading.is_busy, now, || {
                    reading.gauges
                });
            }
        }
        self.probe.due()
    }

    /// The kernel announces no retransmission, so they are found afterwards, in its totals.
    fn log_retransmissions(&mut self) {
        let info = tcp_info(self.stream.socket());
        let logged = std::mem::replace(&mut self.logged_retransmissions, info.tcpi_total_retrans);
        if info.tcpi_total_retrans != logged {
            debug!(
                segments = info.tcpi_total_retrans.wrapping_sub(logged),
                total_rtos = info.tcpi_total_rto,
                backoff = info.tcpi_backoff,
                cwnd = info.tcpi_snd_cwnd,
                srtt_us = info.tcpi_rtt,
                rto_us = info.tcpi_rto,
                "the kernel retransmitted"
            );
        }
    }

    /// Reads once, and delivers the messages that this completes.
    pub fn poll_read(
        &mut self,
        cx: &mut Context<'_>,
        out: &mut Output,
    ) -> Poll<Result<(), StreamEnd>> {
        match ready!(pin!(self.stream.read_buf(self.deframer.input())).poll(cx)) {
            Ok(1..) => {}
            // A record that TLS refuses.
            Err(error) if error.kind() == ErrorKind::InvalidData => {
                return Poll::Ready(Err(StreamEnd::Malformed));
            }
            _ => return Poll::Ready(Err(StreamEnd::Closed)),
        }
        while let Some(message) = self.deframer.next_message()? {
            out.deliver(self.peer, message);
        }
        Poll::Ready(Ok(()))
    }

    pub fn is_drained(&self) -> bool {
        let info = tcp_info(self.stream.socket());
        let is_acked = info.tcpi_unacked == 0 && info.tcpi_notsent_bytes == 0;
        self.framer.is_empty() && self.stream.is_flushed() && is_acked
    }

    /// The kernel's counts of segments and payload, with the headers added.
    pub fn wire_counters(&self) -> Counters {
        let socket = self.stream.socket();
        let info = tcp_info(socket);
        let has_timestamps = info.tcpi_options & TCPI_OPT_TIMESTAMPS != 0;
        let below_tcp = socket.local_addr().map_or(0, ethernet_and_ip_bytes);
        let headers = below_tcp + if has_timestamps { 32 } else { 20 };
        Counters {
            packets_sent: info.tcpi_segs_out.into(),
            packets_received: info.tcpi_segs_in.into(),
            bytes_sent: info.tcpi_bytes_sent + headers * u64::from(info.tcpi_segs_out),
            bytes_received: info.tcpi_bytes_received + headers * u64::from(info.tcpi_segs_in),
            retransmissions: info.tcpi_total_retrans.into(),
            ..Counters::default()
        }
    }
}
