//! What `SCTP_STATUS` says holds an association back, in either stack.

use std::time::Duration;

use crate::monitor::{Gauges, Limit};

/// The fields that both stacks have.
#[derive(Clone, Copy)]
pub struct Status {
    pub cwnd: u32,
    /// What is left of the peer's window.
    pub rwnd: u32,
    pub unacked_chunks: u16,
    /// The most data in one chunk.
    pub fragmentation_point: u32,
    /// Zero before the first sample.
    pub srtt: Duration,
}

impl Status {
    /// The stacks count chunks in flight, and not bytes, so each is taken to be of `chunk_bytes`.
    pub fn gauges(self, chunk_bytes: u64) -> Gauges {
        Gauges {
            cwnd: Some(self.cwnd.into()),
            rtt: Some(self.srtt).filter(|it| !it.is_zero()),
            in_flight: u64::from(self.unacked_chunks) * chunk_bytes,
        }
    }

    /// For an association that holds data which it has not sent.
    pub fn limit(self) -> Limit {
        // Linux charges the window for its bookkeeping too.
        if self.rwnd < 2 * self.fragmentation_point {
            Limit::FlowWindow
        } else {
            Limit::CongestionWindow
        }
    }
}
