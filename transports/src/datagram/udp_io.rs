//! Packet I/O on a kernel UDP socket.

use std::{
    io::{self, IoSlice, IoSliceMut},
    net::SocketAddr,
    os::fd::{AsFd, AsRawFd, BorrowedFd},
    task::{Context, Poll, ready},
};

use bytes::Bytes;
use libc::{SK_MEMINFO_DROPS, SO_MEMINFO, SOL_SOCKET};
use nix::sys::socket::{MsgFlags, MultiHeaders, SockaddrStorage, recvmmsg, sendmmsg};
use profiles::ByteSize;
use socket2::SockRef;
use tokio::{io::Interest, net::UdpSocket};
use tracing::debug;

use super::{MAX_DATAGRAM_BYTES, PacketIo, Spinner};
use crate::{Counters, SocketBuffer, sockopt};

const BURST: usize = 16;
const NONBLOCKING: MsgFlags = MsgFlags::MSG_DONTWAIT;
/// The kernel grants at most `net.core.rmem_max` and `wmem_max`.
const DEFAULT_BUFFER_BYTES: usize = 4 << 20;

/// One byte more than a datagram may have, so that a longer one shows as too long.
type Slot = [u8; MAX_DATAGRAM_BYTES + 1];

#[derive(Debug)]
enum Mode {
    Reactor(UdpSocket),
    /// Not registered with the reactor, which every datagram would wake needlessly.
    Polled(std::net::UdpSocket, Spinner),
}

impl AsFd for Mode {
    fn as_fd(&self) -> BorrowedFd<'_> {
        match self {
            Self::Reactor(socket) => socket.as_fd(),
            Self::Polled(socket, _) => socket.as_fd(),
        }
    }
}

/// A UDP socket.
#[derive(Debug)]
pub struct UdpIo {
    socket: Mode,
    slots: Box<[Slot; BURST]>,
    send_drops: u64,
    buffer: SocketBuffer,
}

impl UdpIo {
    /// If `is_polled`, it never sleeps, like a DPDK port: the control that shows what polling alone
    /// gains. It asks for `buffer`, if that is above the default.
    pub fn new(socket: std::net::UdpSocket, is_polled: bool, buffer: ByteSize) -> io::Result<Self> {
        socket.set_nonblocking(true)?;
        let buffer = set_buffers(socket.as_fd(), buffer.0.max(DEFAULT_BUFFER_BYTES))?;
        let socket = if is_polled {
            Mode::Polled(socket, Spinner::default())
        } else {
            Mode::Reactor(UdpSocket::from_std(socket)?)
        };
        Ok(Self {
            socket,
            slots: Box::new([[0; size_of::<Slot>()]; BURST]),
            send_drops: 0,
            buffer,
        })
    }

    /// How much of the default buffer a socket on this machine is granted.
    pub fn default_buffer() -> io::Result<SocketBuffer> {
        let socket = socket2::Socket::new(socket2::Domain::IPV4, socket2::Type::DGRAM, None)?;
        set_buffers(socket.as_fd(), DEFAULT_BUFFER_BYTES)
    }
}

fn set_buffers(socket: BorrowedFd<'_>, asked: usize) -> io::Result<SocketBuffer> {
    let socket = SockRef::from(&socket);
    socket.set_recv_buffer_size(asked)?;
    socket.set_send_buffer_size(asked)?;
    // The kernel doubles each, for its bookkeeping.
    let granted = socket.recv_buffer_size()?.min(socket.send_buffer_size()?) / 2;
    Ok(SocketBuffer { asked, granted })
}

/// Delivers what the socket holds, up to a burst, and returns the number of datagrams.
fn receive_burst(
    socket: BorrowedFd<'_>,
    slots: &mut [Slot; BURST],
    deliver: &mut dyn FnMut(SocketAddr, &[u8]),
) -> io::Result<usize> {
    let mut headers = MultiHeaders::<SockaddrStorage>::preallocate(BURST, None);
    let mut slices = slots.each_mut().map(|slot| [IoSliceMut::new(slot)]);
    let fd = socket.as_raw_fd();
    let datagrams = match recvmmsg(fd, &mut headers, &mut slices, NONBLOCKING, None) {
        Err(nix::Error::EAGAIN) => return Ok(0),
        received => received?,
    };
    let mut count = 0;
    for datagram in datagrams {
        count += 1;
        if let Some(from) = datagram.address.as_ref().and_then(ip_address) {
            deliver(from, datagram.iovs().next().unwrap_or_default());
        }
    }
    Ok(count)
}

fn ip_address(address: &SockaddrStorage) -> Option<SocketAddr> {
    let v4 = address.as_sockaddr_in().map(|v4| SocketAddr::from(*v4));
    v4.or_else(|| address.as_sockaddr_in6().map(|v6| SocketAddr::from(*v6)))
}

/// Sends the first datagrams of `burst`, and returns how many.
fn send_burst(socket: BorrowedFd<'_>, burst: &[(SocketAddr, Bytes)]) -> io::Result<usize> {
    if let [(to, datagram)] = burst {
        SockRef::from(&socket).send_to(datagram, &(*to).into())?;
        return Ok(1);
    }
    let mut headers = MultiHeaders::<SockaddrStorage>::preallocate(burst.len(), None);
    let (addresses, slices): (Vec<_>, Vec<_>) = burst
        .iter()
        .map(|(to, datagram)| (Some(SockaddrStorage::from(*to)), [IoSlice::new(datagram)]))
        .unzip();
    let fd = socket.as_raw_fd();
    Ok(sendmmsg(fd, &mut headers, &slices, addresses, [], NONBLOCKING)?.count())
}

impl PacketIo for UdpIo {
    fn poll_receive(
        &mut self,
        cx: &mut Context<'_>,
        deliver: &mut dyn FnMut(SocketAddr, &[u8]),
    ) -> Poll<io::Result<()>> {
        let socket = match &mut self.socket {
            Mode::Reactor(socket) => socket,
            Mode::Polled(socket, spinner) => {
                return spinner.poll(cx, || {
                    receive_burst(socket.as_fd(), &mut self.slots, deliver)
                });
            }
        };
        ready!(socket.poll_recv_ready(cx))?;
        let burst = socket.try_io(Interest::READABLE, || {
            match receive_burst(socket.as_fd(), &mut self.slots, deliver)? {
                BURST => Ok(()),
                // The socket is empty now; saying so spares the call that would find that out.
                _ => Err(io::ErrorKind::WouldBlock.into()),
            }
        });
        match burst {
            Err(error) if error.kind() != io::ErrorKind::WouldBlock => Poll::Ready(Err(error)),
            _ => Poll::Ready(Ok(())),
        }
    }

    fn transmit(&mut self, mut datagrams: &[(SocketAddr, Bytes)]) {
        if let Mode::Polled(_, spinner) = &mut self.socket {
            spinner.on_sent(datagrams.len());
        }
        while !datagrams.is_empty() {
            let burst = &datagrams[..datagrams.len().min(4 * BURST)];
            // An error concerns only the first datagram, and to the protocol it is a loss.
            let done = send_burst(self.socket.as_fd(), burst).unwrap_or_else(|error| {
                debug!(to = %burst[0].0, %error, "packet dropped by the socket");
                self.send_drops += 1;
                1
            });
            datagrams = &datagrams[done..];
        }
    }

    fn socket_buffer(&self) -> Option<SocketBuffer> {
        Some(self.buffer)
    }

    fn counters(&self) -> Counters {
        let info = sockopt::get::<[u32; 9]>(&self.socket, SOL_SOCKET, SO_MEMINFO);
        let receive_drops = info.map_or(0, |info| info[SK_MEMINFO_DROPS as usize]);
        Counters {
            buffer_drops: self.send_drops + u64::from(receive_drops),
            ..Counters::default()
        }
    }
}
