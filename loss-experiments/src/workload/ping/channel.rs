//! One end of a benchmark's link: a transport, or a bare blocking socket to compare it with.

use std::{
    io::{self, BufReader, ErrorKind, Read, Write},
    net::{SocketAddr, TcpListener, TcpStream, UdpSocket},
    task::{Context, Poll, ready},
    time::Duration,
};

use bytes::Bytes;
use profiles::named_enum;
use socket2::{Domain, SockRef, Socket, Type};
use transports::{Event, PeerId, Transport};

use crate::{
    LabError,
    netlab::{NodeEnv, Subnet},
};

const BLOCKING_TIMEOUT: Option<Duration> = Some(Duration::from_millis(10));

named_enum! {
    /// A blocking kernel socket with one system call for each message, and nothing on top.
    pub enum Baseline("baseline") {
        /// TCP.
        Tcp = "raw-tcp",
        /// UDP.
        Udp = "raw-udp",
    }
}

pub(super) enum Channel {
    Lab {
        transport: Box<dyn Transport>,
        peer: PeerId,
        is_linked: bool,
    },
    /// A message is as long as `buffer`. `read` and `written` are offsets in the current ones.
    RawTcp {
        stream: BufReader<TcpStream>,
        buffer: Vec<u8>,
        read: usize,
        written: usize,
    },
    RawUdp {
        socket: UdpSocket,
        buffer: Vec<u8>,
    },
}

impl Channel {
    /// Links hosts 0 and 1, for messages of `size` bytes.
    pub fn open(
        env: &mut NodeEnv<'_>,
        baseline: Option<Baseline>,
        size: usize,
    ) -> Result<Self, LabError> {
        let peer = 1 - env.host;
        let Some(baseline) = baseline else {
            return Ok(Self::Lab {
                transport: env.join(Subnet::Replicas, |_| {})?,
                peer: PeerId(peer),
                is_linked: false,
            });
        };
        let buffer = vec![0; size];
        let own = env.platform.own_address()?;
        if baseline == Baseline::Udp {
            let socket = UdpSocket::bind(own)?;
            let addresses = env.platform.exchange_addresses(socket.local_addr()?)?;
            socket.connect(addresses[usize::from(peer)])?;
            socket.set_read_timeout(BLOCKING_TIMEOUT)?;
            SockRef::from(&socket).set_recv_buffer_size(4 << 20)?;
            return Ok(Self::RawUdp { socket, buffer });
        }
        let listener = TcpListener::bind(own)?;
        set_congestion_control(&SockRef::from(&listener))?;
        let addresses = env.platform.exchange_addresses(listener.local_addr()?)?;
        let stream = if env.host == 0 {
            listener.accept()?.0
        } else {
            connect(addresses[0])?
        };
        stream.set_nodelay(true)?;
        stream.set_read_timeout(BLOCKING_TIMEOUT)?;
        stream.set_write_timeout(BLOCKING_TIMEOUT)?;
        Ok(Self::RawTcp {
            stream: BufReader::with_capacity(64 << 10, stream),
            buffer,
            read: 0,
            written: 0,
        })
    }

    /// Sends `message` once there is room. A transport only queues it.
    pub fn poll_send(&mut self, cx: &mut Context<'_>, message: &Bytes) -> Poll<io::Result<()>> {
        match self {
            Self::Lab {
                transport, peer, ..
            } => {
                while transport.send(*peer, message.clone()).is_err() {
                    ready!(transport.poll_event(cx))?;
                }
            }
            Self::RawTcp {
                stream, written, ..
            } => {
                while *written < message.len() {
                    *written += ready!(unblock(cx, stream.get_mut().write(&message[*written..])))?;
                }
                *written = 0;
            }
            // A full buffer on the way is a loss like any other.
            Self::RawUdp { socket, .. } => drop(socket.send(message)),
        }
        Poll::Ready(Ok(()))
    }

    /// Sends what is queued, and reads one message.
    pub fn poll_receive(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        match self {
            Self::Lab {
                transport,
                is_linked,
                ..
            } => loop {
                match ready!(transport.poll_event(cx))? {
                    Event::Message { .. } => break,
                    Event::LinkUp(_) => *is_linked = true,
                    _ => {}
                }
            },
            Self::RawTcp {
                stream,
                buffer,
                read,
                ..
            } => {
                while *read < buffer.len() {
                    match ready!(unblock(cx, stream.read(&mut buffer[*read..])))? {
                        0 => return Poll::Ready(Err(ErrorKind::UnexpectedEof.into())),
                        count => *read += count,
                    }
                }
                *read = 0;
            }
            Self::RawUdp { socket, buffer } => {
                ready!(unblock(cx, socket.recv(buffer)))?;
            }
        }
        Poll::Ready(Ok(()))
    }
}

/// Turns the timeout of a blocking call into a yield.
fn unblock(cx: &mut Context<'_>, outcome: io::Result<usize>) -> Poll<io::Result<usize>> {
    if matches!(&outcome, Err(error) if error.kind() == ErrorKind::WouldBlock) {
        cx.waker().wake_by_ref();
        return Poll::Pending;
    }
    Poll::Ready(outcome)
}

fn connect(peer: SocketAddr) -> io::Result<TcpStream> {
    let socket = Socket::new(Domain::for_address(peer), Type::STREAM, None)?;
    set_congestion_control(&socket)?;
    socket.connect(&peer.into())?;
    Ok(socket.into())
}

/// The lab's own choice, where that is permitted. It comes before the handshake, or the machine's
/// default would leave its pacing on the socket.
fn set_congestion_control(socket: &Socket) -> io::Result<()> {
    let set = |name: &[u8]| socket.set_tcp_congestion(name);
    set(b"cubic").or_else(|_| set(b"reno"))
}
