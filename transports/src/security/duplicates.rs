//! Distinguishes a packet that the network duplicated from one that is forged or damaged. quinn
//! and OpenSSL drop both silently.

#[derive(Debug, Default)]
pub(crate) struct RecentPackets {
    checksums: [u32; 32],
    next: usize,
}

impl RecentPackets {
    pub fn insert(&mut self, packet: &[u8]) {
        self.checksums[self.next] = checksum(packet);
        self.next = (self.next + 1) % self.checksums.len();
    }

    pub fn contains(&self, packet: &[u8]) -> bool {
        self.checksums.contains(&checksum(packet))
    }
}

/// Never 0, which is an empty slot.
fn checksum(packet: &[u8]) -> u32 {
    crc32c::crc32c(packet).max(1)
}
