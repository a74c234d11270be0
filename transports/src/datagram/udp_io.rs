//! Packet I/O on a kernel UDP socket.

use std::{
    io::{self, IoSlice, IoSliceMut},
    net::SocketAddr,
    os::fd::{AsFd, AsRawFd, BorrowedFd},
    task::{Context, Poll, ready},
};

use bytes::Bytes;
use nix::sys::socket::{MsgFlags, MultiHeaders, SockaddrStorage, recvmmsg, sendmmsg};
use socket2::SockRef;
use tokio::{io::Interest, net::UdpSocket};

use super::{MAX_DATAGRAM_BYTES, PacketIo, Spinner};
use crate::{Counters, SocketBuffer, sockopt};

const BURST: usize = 16;
/// The least that is asked for. The kernel grants at most `net.core.rmem_max` and `wmem_max`.
const SOCKET_BUFFER_BYTES: usize = 4 << 20;
const SO_MEMINFO: libc::c_int = 55;

/// One byte more than a datagram may have, so that a longer one shows as too long.
type Slot = [u8; MAX_DATAGRAM_BYTES + 1];

#[derive(Debug)]
enum Waiting {
    Asleep(UdpSocket),
    /// Out of the reactor, which would be woken for every datagram to no purpose.
    Spinning(std::net::UdpSocket, Spinner),
}

impl AsFd for Waiting {
    fn as_fd(&self) -> BorrowedFd<'_> {
        match self {
            Self::Asleep(socket) => socket.as_fd(),
            Self::Spinning(socket, _) => socket.as_fd(),
        }
    }
}

/// A UDP socket.
#[derive(Debug)]
pub struct UdpIo {
    socket: Waiting,
    slots: Box<[Slot; BURST]>,
    send_drops: u64,
    buffer: SocketBuffer,
}

impl UdpIo {
    /// Sleeps in the current tokio runtime's reactor while there is nothing to read.
    pub fn new(socket: std::net::UdpSocket) -> io::Result<Self> {
        socket.set_nonblocking(true)?;
        Self::with(Waiting::Asleep(UdpSocket::from_std(socket)?))
    }

    /// Never sleeps, as a DPDK port does not: the control that shows what polling alone gains.
    pub fn busy_polled(socket: std::net::UdpSocket) -> io::Result<Self> {
        socket.set_nonblocking(true)?;
        Self::with(Waiting::Spinning(socket, Spinner::default()))
    }

    /// Asks the kernel for room for a burst of so many `bytes`, if that is more than it has.
    pub fn with_room_for(mut self, bytes: usize) -> io::Result<Self> {
        if bytes > self.buffer.asked {
            self.buffer = set_buffers(self.socket.as_fd(), bytes)?;
        }
        Ok(self)
    }

    /// What a socket on this machine gets of the buffer that it asks for at least.
    pub fn usual_buffer() -> io::Result<SocketBuffer> {
        let socket = socket2::Socket::new(socket2::Domain::IPV4, socket2::Type::DGRAM, None)?;
        set_buffers(socket.as_fd(), SOCKET_BUFFER_BYTES)
    }

    fn with(socket: Waiting) -> io::Result<Self> {
        Ok(Self {
            buffer: set_buffers(socket.as_fd(), SOCKET_BUFFER_BYTES)?,
            socket,
            slots: Box::new([[0; size_of::<Slot>()]; BURST]),
            send_drops: 0,
        })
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

/// Delivers what the socket holds, up to a burst, and says how many datagrams that was.
fn receive_burst(
    socket: BorrowedFd<'_>,
    slots: &mut [Slot; BURST],
    deliver: &mut dyn FnMut(SocketAddr, &[u8]),
) -> io::Result<usize> {
    let mut headers = MultiHeaders::<SockaddrStorage>::preallocate(BURST, None);
    let mut slices = slots.each_mut().map(|slot| [IoSliceMut::new(slot)]);
    let (fd, flags) = (socket.as_raw_fd(), MsgFlags::MSG_DONTWAIT);
    let datagrams = match recvmmsg(fd, &mut headers, &mut slices, flags, None) {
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

/// Sends the first datagrams of `burst`, and says how many.
fn send_burst(socket: BorrowedFd<'_>, burst: &[(SocketAddr, Bytes)]) -> io::Result<usize> {
    if let [(to, datagram)] = burst {
        return SockRef::from(&socket)
            .send_to(datagram, &(*to).into())
            .map(|_| 1);
    }
    let mut headers = MultiHeaders::<SockaddrStorage>::preallocate(burst.len(), None);
    let (addresses, slices): (Vec<_>, Vec<_>) = burst
        .iter()
        .map(|(to, datagram)| (Some(SockaddrStorage::from(*to)), [IoSlice::new(datagram)]))
        .unzip();
    let (fd, flags) = (socket.as_raw_fd(), MsgFlags::MSG_DONTWAIT);
    Ok(sendmmsg(fd, &mut headers, &slices, addresses, [], flags)?.count())
}

impl PacketIo for UdpIo {
    fn poll_receive(
        &mut self,
        cx: &mut Context<'_>,
        deliver: &mut dyn FnMut(SocketAddr, &[u8]),
    ) -> Poll<io::Result<()>> {
        let socket = match &mut self.socket {
            Waiting::Asleep(socket) => socket,
            Waiting::Spinning(socket, spinner) => {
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
        if let Waiting::Spinning(_, spinner) = &mut self.socket {
            spinner.note(datagrams.len());
        }
        while !datagrams.is_empty() {
            let burst = &datagrams[..datagrams.len().min(4 * BURST)];
            // An error concerns the first datagram alone, and to the protocol it is a loss.
            let done = send_burst(self.socket.as_fd(), burst).unwrap_or_else(|_| {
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
        // The ninth of SO_MEMINFO's 32-bit values is SK_MEMINFO_DROPS.
        let info = sockopt::get::<36>(&self.socket, libc::SOL_SOCKET, SO_MEMINFO);
        let receive_drops = info.map_or(0, |info| u32::from_ne_bytes(sockopt::field(&info, 32)));
        Counters {
            buffer_drops: self.send_drops + u64::from(receive_drops),
            ..Counters::default()
        }
    }
}
