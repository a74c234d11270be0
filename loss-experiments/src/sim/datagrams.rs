//! Packet I/O on the simulated network, which the real driver and protocols run on.

use std::{
    io,
    net::{Ipv4Addr, SocketAddr},
    task::{Context, Poll},
};

use bytes::Bytes;
use transports::{Clock, Counters, datagram::PacketIo};

use super::{node::Plug, post::Parcel};
use crate::recording::{Kind, Recorder, Sighting};

/// Ethernet, IPv4 and UDP.
const HEADER_BYTES: usize = 14 + 20 + 8;
const BURST: usize = 32;

/// A host is known by its port alone.
pub(super) fn address(host: u16) -> SocketAddr {
    (Ipv4Addr::LOCALHOST, host + 1).into()
}

pub(super) struct Datagrams {
    pub plug: Plug,
    pub recorder: Recorder,
    /// A node has one uplink, so only one of its sides counts what that does.
    pub counts_uplink: bool,
}

impl PacketIo for Datagrams {
    fn poll_receive(
        &mut self,
        _: &mut Context<'_>,
        deliver: &mut dyn FnMut(SocketAddr, &[u8]),
    ) -> Poll<io::Result<()>> {
        let (mut outcome, now) = (Poll::Pending, self.plug.cpu.now());
        let arrived =
            std::iter::from_fn(|| self.plug.post.receive(self.plug.side, self.plug.host, now));
        for (from, parcel) in arrived.take(BURST) {
            if let Parcel::Datagram(datagram) = parcel {
                self.plug.cpu.charge(self.plug.packet_us);
                deliver(address(from), &datagram);
                outcome = Poll::Ready(Ok(()));
            }
        }
        outcome
    }

    fn transmit(&mut self, datagrams: &[(SocketAddr, Bytes)]) {
        let Plug {
            post,
            cpu,
            side,
            host,
            packet_us,
        } = &self.plug;
        for (to, bytes) in datagrams {
            cpu.charge(*packet_us);
            let (ends, parcel) = ([*host, to.port() - 1], Parcel::Datagram(bytes.clone()));
            let fate = post.send(*side, ends, parcel, HEADER_BYTES + bytes.len(), cpu.now());
            if self.recorder.keeps(Kind::Capture) {
                let [from, to] = ends.map(|host| side.port(host));
                self.recorder.packet(Sighting {
                    at: self.recorder.now(),
                    from,
                    to,
                    fate,
                    is_bare: true,
                    bytes,
                });
            } else if let Some(fate) = fate.filter(|_| self.recorder.keeps(Kind::Trace)) {
                self.recorder
                    .crossing(self.recorder.now(), ends[0], ends[1], fate);
            }
        }
    }

    fn counters(&self) -> Counters {
        let mut counters = Counters::default();
        if self.counts_uplink {
            (counters.link, counters.buffer_drops) = self.plug.post.counters(self.plug.host);
        }
        counters
    }
}
