//! Counts the packets that carry data again, as the other transports do.
//!
//! quinn counts only the packets that it declares lost, bare acknowledgements among them. But it
//! retransmits lost data first, so the next data packets, up to the bytes lost, are the ones.

use quinn_proto::ConnectionStats;
use tracing::debug;

#[derive(Debug, Default)]
pub(super) struct Retransmissions {
    stream_frames: u64,
    lost_bytes: u64,
    /// Lost, and not sent again yet.
    pending_bytes: u64,
    /// A loss of fewer bytes than any data packet had was of a keep-alive or of flow-control credit.
    shortest_data_packet: Option<u64>,
}

impl Retransmissions {
    /// Call it whenever quinn may have declared packets lost. Returns whether data was.
    pub fn on_stats(&mut self, stats: &ConnectionStats) -> bool {
        let lost = stats.path.lost_bytes - self.lost_bytes;
        self.lost_bytes = stats.path.lost_bytes;
        let is_data = self.could_be_data(lost);
        if is_data {
            self.pending_bytes += lost;
        }
        is_data
    }

    /// Call it for each packet that quinn makes. Returns whether that is a retransmission.
    pub fn on_sent(&mut self, stats: &ConnectionStats, bytes: u64) -> bool {
        if stats.frame_tx.stream == self.stream_frames {
            return false;
        }
        self.stream_frames = stats.frame_tx.stream;
        let shortest = self.shortest_data_packet.get_or_insert(bytes);
        *shortest = bytes.min(*shortest);
        if self.pending_bytes == 0 {
            return false;
        }
        debug!(bytes, rtt = ?stats.path.rtt, "retransmitting lost data");
        self.pending_bytes = self.pending_bytes.saturating_sub(bytes);
        // Such a remainder is the extra header bytes of the lost packets.
        if !self.could_be_data(self.pending_bytes) {
            self.pending_bytes = 0;
        }
        true
    }

    fn could_be_data(&self, bytes: u64) -> bool {
        self.shortest_data_packet.is_some_and(|min| bytes >= min)
    }
}
