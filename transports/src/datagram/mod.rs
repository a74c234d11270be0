//! Protocols that run in this process, on any source of packets.
//!
//! A [`DatagramProtocol`] knows nothing of sockets, and a [`PacketIo`] nothing of protocols. The
//! one [`Driver`] joins any pair of them into a [`Transport`](crate::Transport).

mod driver;
mod links;
mod spinner;
mod udp_io;

use std::{
    io,
    net::SocketAddr,
    task::{Context, Poll},
    time::Instant,
};

use bytes::Bytes;
pub use driver::Driver;
pub use links::Links;
pub(crate) use links::PeerLink;
pub(crate) use spinner::Spinner;
pub use udp_io::UdpIo;

pub use crate::config::datagram_bytes;
use crate::{
    Counters, Effective, Event, Lane, PeerId, SendError, SocketBuffer, monitor::LinkMonitor,
};

/// What Ethernet, IPv4 and UDP add to a datagram.
pub const HEADER_BYTES: usize = 14 + 20 + 8;

/// The longest datagram at the largest MTU.
pub(crate) const MAX_DATAGRAM_BYTES: usize = datagram_bytes(*profiles::network::MTU_RANGE.end());

/// Packets and the time go in; packets, events and a deadline come out.
pub trait DatagramProtocol: Send {
    /// Queues a message.
    fn send(&mut self, to: PeerId, message: Bytes) -> Result<(), SendError>;

    /// As [`Transport::send_on`](crate::Transport::send_on).
    fn send_on(&mut self, lane: Lane, to: PeerId, message: Bytes) -> Result<(), SendError> {
        match lane {
            Lane::Normal => self.send(to, message),
            Lane::Priority | Lane::Unreliable => Err(SendError::NoLane(lane)),
        }
    }

    /// Handles a packet that came from a peer's address.
    fn handle_packet(&mut self, from: PeerId, packet: &[u8], now: Instant);

    /// Fires the timers that are due by `now`, and appends the packets to send.
    fn poll_transmit(&mut self, now: Instant, packets: &mut Vec<(PeerId, Bytes)>);

    /// Returns the next event.
    fn poll_event(&mut self) -> Option<Event>;

    /// When [`Self::poll_transmit`] must be called, if nothing happens before.
    fn deadline(&self) -> Option<Instant>;

    /// As [`Transport::drain`](crate::Transport::drain).
    fn drain(&mut self) -> bool;

    /// Closes every link, and appends the packets that tell the peers.
    fn abort(&mut self, packets: &mut Vec<(PeerId, Bytes)>);

    /// As [`Transport::monitor`](crate::Transport::monitor).
    fn monitor(&mut self) -> Option<&mut LinkMonitor> {
        None
    }

    /// The totals so far. Packets and bytes are left to the driver.
    fn counters(&self) -> Counters;

    /// The settings in force.
    fn effective(&self) -> &Effective;
}

/// Sends and receives UDP datagrams in bursts.
pub trait PacketIo: Send {
    /// Passes a burst of datagrams to `deliver`, or is pending if there are none.
    fn poll_receive(
        &mut self,
        cx: &mut Context<'_>,
        deliver: &mut dyn FnMut(SocketAddr, &[u8]),
    ) -> Poll<io::Result<()>>;

    /// Sends datagrams without waiting. One that finds no room is dropped and counted.
    fn transmit(&mut self, datagrams: &[(SocketAddr, Bytes)]);

    /// The buffer of its kernel socket, if it has one.
    fn socket_buffer(&self) -> Option<SocketBuffer> {
        None
    }

    /// What was lost to full buffers, in either direction, and dropped as damaged.
    fn counters(&self) -> Counters;
}
