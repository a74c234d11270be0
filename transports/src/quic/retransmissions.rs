//! Counts the packets that carry data again, as the other transports do.
//!
//! quinn counts only the packets that it declares lost, bare acknowledgements among them. But it
//! resends lost data before any other, so the next data packets, up to the bytes lost, are the ones.

use quinn_proto::ConnectionStats;

#[derive(Debug, Default)]
pub(super) struct Retransmissions {
    pub count: u64,
    stream_frames: u64,
    lost_bytes: u64,
    /// Lost, and not sent again yet.
    owed_bytes: u64,
    /// A loss of fewer bytes than any data packet had was of a keep-alive or of credit.
    shortest_data_packet: Option<u64>,
}

impl Retransmissions {
    /// After quinn may have declared packets lost.
    pub fn on_progress(&mut self, stats: &ConnectionStats) {
        let lost = stats.path.lost_bytes - self.lost_bytes;
        self.lost_bytes = stats.path.lost_bytes;
        if self.could_be_data(lost) {
            self.owed_bytes += lost;
        }
    }

    /// After quinn has made a packet of so many `bytes`.
    pub fn on_sent(&mut self, stats: &ConnectionStats, bytes: u64) {
        if stats.frame_tx.stream == self.stream_frames {
            return;
        }
        self.stream_frames = stats.frame_tx.stream;
        let shortest = self.shortest_data_packet.get_or_insert(bytes);
        *shortest = bytes.min(*shortest);
        if self.owed_bytes > 0 {
            self.count += 1;
            self.owed_bytes = self.owed_bytes.saturating_sub(bytes);
            // Such a rest is the headers that the lost packets had more than this one.
            if !self.could_be_data(self.owed_bytes) {
                self.owed_bytes = 0;
            }
        }
    }

    fn could_be_data(&self, bytes: u64) -> bool {
        self.shortest_data_packet
            .is_some_and(|least| bytes >= least)
    }
}
