//! Tells a packet that the network doubled from one that is forged or damaged. quinn and OpenSSL
//! drop both in silence.

/// The checksums of the last packets that were accepted.
#[derive(Debug, Default)]
pub(crate) struct RecentPackets {
    checksums: [u32; 32],
    next: usize,
}

impl RecentPackets {
    pub fn note(&mut self, packet: &[u8]) {
        self.checksums[self.next] = checksum(packet);
        self.next = (self.next + 1) % self.checksums.len();
    }

    pub fn has(&self, packet: &[u8]) -> bool {
        self.checksums.contains(&checksum(packet))
    }
}

/// Never 0, which is an empty slot.
fn checksum(packet: &[u8]) -> u32 {
    crc32c::crc32c(packet).max(1)
}
