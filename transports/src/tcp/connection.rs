//! One established connection.

use std::{
    collections::VecDeque,
    io::ErrorKind,
    pin::{Pin, pin},
    task::{Context, Poll, ready},
};

use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite},
    net::TcpStream,
};
use tokio_rustls::TlsStream;

use crate::{
    Counters, Event, PeerId,
    counters::ethernet_and_ip_bytes,
    framing::{Deframer, Ended, Framer},
    queue::SendQueue,
    sockopt,
};

/// Offsets into the kernel's `struct tcp_info`, of which libc has only the oldest part.
mod info {
    pub const OPTIONS: usize = 5;
    pub const UNACKED: usize = 24;
    pub const SND_CWND: usize = 80;
    pub const TOTAL_RETRANS: usize = 100;
    pub const BYTES_RECEIVED: usize = 128;
    pub const SEGS_OUT: usize = 136;
    pub const SEGS_IN: usize = 140;
    pub const NOTSENT_BYTES: usize = 144;
    pub const BYTES_SENT: usize = 200;
    pub const LENGTH: usize = 208;
    pub const TIMESTAMPS_OPTION: u8 = 1;
}

fn tcp_info(socket: &TcpStream) -> [u8; info::LENGTH] {
    sockopt::get(socket, libc::IPPROTO_TCP, libc::TCP_INFO).unwrap_or([0; info::LENGTH])
}

/// In packets.
pub(super) fn congestion_window(socket: &TcpStream) -> u16 {
    let packets = u32::from_ne_bytes(sockopt::field(&tcp_info(socket), info::SND_CWND));
    packets.try_into().unwrap_or(u16::MAX)
}

/// A TCP stream, bare or under TLS.
pub(super) trait Stream: AsyncRead + AsyncWrite + Send + Unpin {
    fn socket(&self) -> &TcpStream;

    /// Whether all that was written has reached the kernel.
    fn is_flushed(&self) -> bool;
}

impl Stream for TcpStream {
    fn socket(&self) -> &TcpStream {
        self
    }

    fn is_flushed(&self) -> bool {
        true
    }
}

impl Stream for TlsStream<TcpStream> {
    fn socket(&self) -> &TcpStream {
        self.get_ref().0
    }

    fn is_flushed(&self) -> bool {
        !self.get_ref().1.wants_write()
    }
}

pub(super) struct Connection {
    stream: Box<dyn Stream>,
    framer: Framer,
    deframer: Deframer,
}

impl Connection {
    pub fn new(stream: Box<dyn Stream>) -> Self {
        Self {
            stream,
            framer: Framer::default(),
            deframer: Deframer::default(),
        }
    }

    pub fn write(&mut self, cx: &mut Context<'_>, queue: &mut SendQueue) {
        loop {
            let output = self.framer.output(|| queue.pop());
            if output.is_empty() {
                let _ = Pin::new(&mut self.stream).poll_flush(cx);
                return;
            }
            match Pin::new(&mut self.stream).poll_write(cx, output) {
                Poll::Ready(Ok(count)) => self.framer.advance(count),
                // Reading reports the error, after the messages that came before it.
                Poll::Ready(Err(_)) | Poll::Pending => return,
            }
        }
    }

    /// Reads once, and appends the messages that this completes to `events`.
    pub fn poll_read(
        &mut self,
        cx: &mut Context<'_>,
        from: PeerId,
        events: &mut VecDeque<Event>,
    ) -> Poll<Result<(), Ended>> {
        let read = ready!(pin!(self.stream.read_buf(self.deframer.input())).poll(cx));
        match read {
            Ok(1..) => {}
            // A record that TLS refuses.
            Err(error) if error.kind() == ErrorKind::InvalidData => {
                return Poll::Ready(Err(Ended::Garbage));
            }
            _ => return Poll::Ready(Err(Ended::Closed)),
        }
        while let Some(message) = self.deframer.next_message().map_err(|_| Ended::Garbage)? {
            events.push_back(Event::Message { from, message });
        }
        Poll::Ready(Ok(()))
    }

    pub fn is_drained(&self) -> bool {
        let info = tcp_info(self.stream.socket());
        let is_zero = |offset| sockopt::field(&info, offset) == [0; 4];
        self.framer.is_empty()
            && self.stream.is_flushed()
            && is_zero(info::UNACKED)
            && is_zero(info::NOTSENT_BYTES)
    }

    /// The kernel's counts of segments and payload, with the headers added.
    pub fn wire_counters(&self) -> Counters {
        let info = tcp_info(self.stream.socket());
        let narrow = |offset| u64::from(u32::from_ne_bytes(sockopt::field(&info, offset)));
        let wide = |offset| u64::from_ne_bytes(sockopt::field(&info, offset));
        let timestamps = info[info::OPTIONS] & info::TIMESTAMPS_OPTION != 0;
        let below_tcp = self
            .stream
            .socket()
            .local_addr()
            .map_or(0, ethernet_and_ip_bytes);
        let headers = below_tcp + if timestamps { 32 } else { 20 };
        Counters {
            packets_sent: narrow(info::SEGS_OUT),
            packets_received: narrow(info::SEGS_IN),
            bytes_sent: wide(info::BYTES_SENT) + headers * narrow(info::SEGS_OUT),
            bytes_received: wide(info::BYTES_RECEIVED) + headers * narrow(info::SEGS_IN),
            retransmissions: narrow(info::TOTAL_RETRANS),
            ..Counters::default()
        }
    }
}
