//! What holds an association of the kernel back. Linux does not say whether it has unsent data, so
//! the chunks that it was given are compared with those that it has sent.

use std::time::Instant;

use socket2::Socket;

use super::{ffi, options};
use crate::{
    PeerId,
    monitor::{Limit, LinkMonitor, Probe, Reading, Recovery},
    sctp::status::Status,
};

/// After a fast retransmit, the window is at least so many packets. After a timeout, it is one.
const MIN_WINDOW_AFTER_SACK: u32 = 4;

#[derive(Default)]
pub(super) struct Progress {
    probe: Probe,
    /// The most data in one chunk, once that is known.
    fragmentation_point: Option<usize>,
    chunks: u64,
    bytes: u64,
    retransmitted_chunks: u64,
}

impl Progress {
    pub fn on_message(&mut self, socket: &Socket, bytes: usize) {
        let chunk_bytes = *self.fragmentation_point.get_or_insert_with(|| {
            let status = options::get::<ffi::sctp_status>(socket, ffi::SCTP_STATUS);
            status.map_or(usize::MAX, |it| it.fragmentation_point.max(1) as usize)
        });
        self.chunks += bytes.div_ceil(chunk_bytes) as u64;
        self.bytes += bytes as u64;
        self.probe.on_write();
    }

    /// Tells `monitor` what holds the association back, if that is due, and returns when it next is.
    /// `has_backlog` is whether the socket has refused data.
    pub fn probe(
        &mut self,
        socket: &Socket,
        peer: PeerId,
        has_backlog: bool,
        monitor: &mut LinkMonitor,
        now: Instant,
    ) -> Option<Instant> {
        if self.probe.is_due(now) {
            let reading = self.read(socket, has_backlog)?;
            if let Some((how, waited)) = self.probe.on_reading(&reading, now) {
                monitor.recover(peer, how, waited, now);
            }
            monitor.update(peer, reading.limit, reading.is_busy, now, || reading.gauges);
        }
        self.probe.due()
    }

    /// `None` once the association has ended.
    fn read(&mut self, socket: &Socket, has_backlog: bool) -> Option<Reading> {
        let path: ffi::sctp_status = options::get(socket, ffi::SCTP_STATUS).ok()?;
        let stats: ffi::sctp_assoc_stats = options::get(socket, ffi::SCTP_GET_ASSOC_STATS).ok()?;
        let status = Status {
            cwnd: path.cwnd,
            rwnd: path.rwnd,
            unacked_chunks: path.unackdata,
            fragmentation_point: path.fragmentation_point,
            srtt: path.srtt(),
        };
        let sent = stats.oodchunks + stats.ouodchunks;
        let limit = if self.chunks > sent {
            Some(status.limit())
        } else {
            has_backlog.then_some(Limit::FlowWindow)
        };
        let earlier = std::mem::replace(&mut self.retransmitted_chunks, stats.rtxchunks);
        let how = if path.cwnd < MIN_WINDOW_AFTER_SACK * path.mtu {
            Recovery::Rto
        } else {
            Recovery::FastRetransmit
        };
        Some(Reading {
            gauges: status.gauges(self.bytes / self.chunks.max(1)),
            limit,
            is_busy: limit.is_some() || path.unackdata > 0,
            acked: sent.saturating_sub(path.unackdata.into()),
            recovery: (stats.rtxchunks > earlier).then_some(how),
        })
    }
}
