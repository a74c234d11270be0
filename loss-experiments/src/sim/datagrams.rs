//! Packet I/O on the simulated network, which the real driver and protocols run on.

use std::{
    io,
    net::{Ipv4Addr, SocketAddr},
    task::{Context, Poll},
};

use bytes::Bytes;
use transports::{
    Counters,
    datagram::{HEADER_BYTES, PacketIo},
};

use super::{plug::Plug, post::Parcel};
use crate::recording::{Kind, Recorder, Sighting};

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
        let mut outcome = Poll::Pending;
        for (from, parcel) in self.plug.receive().take(BURST) {
            if let Parcel::Datagram(datagram) = parcel {
                deliver(address(from), &datagram);
                outcome = Poll::Ready(Ok(()));
            }
        }
        outcome
    }

    fn transmit(&mut self, datagrams: &[(SocketAddr, Bytes)]) {
        for (to, bytes) in datagrams {
            let (ends, parcel) = (
                [self.plug.host, to.port() - 1],
                Parcel::Datagram(bytes.clone()),
            );
            let fate = self.plug.send(ends[1], parcel, HEADER_BYTES + bytes.len());
            if self.recorder.keeps(Kind::Capture) {
                let [from, to] = ends.map(|host| self.plug.side.port(host));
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
