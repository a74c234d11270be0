//! The little that is done to SCTP packets outside usrsctp: checksums, bundling and counting.

use bytes::Bytes;

pub const COMMON_HEADER_BYTES: usize = 12;
/// The ports and the verification tag come before it.
const CHECKSUM_OFFSET: usize = 8;
const DATA: u8 = 0;
const SACK: u8 = 3;
const DATA_HEADER_BYTES: u16 = 16;

fn checksum(packet: &[u8]) -> [u8; 4] {
    let crc = crc32c::crc32c(&packet[..CHECKSUM_OFFSET]);
    let crc = crc32c::crc32c_append(crc, &[0; 4]);
    crc32c::crc32c_append(crc, &packet[COMMON_HEADER_BYTES..]).to_le_bytes()
}

/// Whether `packet` has a header, room for a chunk and the right checksum.
pub fn is_intact(packet: &[u8]) -> bool {
    packet.len() >= COMMON_HEADER_BYTES + 4
        && packet[CHECKSUM_OFFSET..COMMON_HEADER_BYTES] == checksum(packet)
}

/// Each chunk of a packet, from its type byte on.
fn chunks(packet: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut rest = packet.get(COMMON_HEADER_BYTES..).unwrap_or_default();
    std::iter::from_fn(move || {
        let [_, _, high, low] = *rest.first_chunk()?;
        let padded = usize::from(u16::from_be_bytes([high, low])).next_multiple_of(4);
        let (chunk, after) = rest.split_at_checked(padded.max(4))?;
        rest = after;
        Some(chunk)
    })
}

/// Prepares the packets of one association for the wire.
#[derive(Debug)]
pub struct Bundler {
    datagram_bytes: usize,
    highest_tsn: Option<u32>,
    /// The DATA chunks that were sent for the first time, and their bytes of data.
    pub new_chunks: u64,
    pub new_bytes: u64,
}

impl Bundler {
    pub fn new(datagram_bytes: usize) -> Self {
        Self {
            datagram_bytes,
            highest_tsn: None,
            new_chunks: 0,
            new_bytes: 0,
        }
    }

    /// Bundles `packets`, fills in their checksums, and counts those that retransmit data.
    ///
    /// With `SCTP_NODELAY`, usrsctp makes a packet of every message; without it, a message waits
    /// for an acknowledgement. Bundling what is ready anyway (RFC 9260, 6.10) avoids both.
    pub fn bundle(&mut self, packets: Vec<Vec<u8>>, mut emit: impl FnMut(Bytes)) -> u64 {
        let mut retransmissions = 0;
        let mut packets = packets.into_iter().peekable();
        while let Some(mut packet) = packets.next() {
            if chunks(&packet).all(|chunk| matches!(chunk[0], DATA | SACK)) {
                while let Some(next) =
                    packets.next_if(|next| can_follow(&packet, next, self.datagram_bytes))
                {
                    packet.extend_from_slice(&next[COMMON_HEADER_BYTES..]);
                }
            }
            retransmissions += u64::from(self.has_retransmission(&packet));
            let checksum = checksum(&packet);
            packet[CHECKSUM_OFFSET..COMMON_HEADER_BYTES].copy_from_slice(&checksum);
            emit(packet.into());
        }
        retransmissions
    }

    fn has_retransmission(&mut self, packet: &[u8]) -> bool {
        let mut is_retransmission = false;
        for chunk in chunks(packet).filter(|chunk| chunk[0] == DATA) {
            let Some(&[_, _, high, low, a, b, c, d]) = chunk.first_chunk() else {
                continue;
            };
            let tsn = u32::from_be_bytes([a, b, c, d]);
            match self.highest_tsn {
                Some(highest) if tsn.wrapping_sub(highest) as i32 <= 0 => is_retransmission = true,
                _ => {
                    self.highest_tsn = Some(tsn);
                    self.new_chunks += 1;
                    let length = u16::from_be_bytes([high, low]);
                    self.new_bytes += u64::from(length.saturating_sub(DATA_HEADER_BYTES));
                }
            }
        }
        is_retransmission
    }
}

/// Control chunks must come before data, so only data is appended.
fn can_follow(packet: &[u8], next: &[u8], datagram_bytes: usize) -> bool {
    packet.len() + next.len() - COMMON_HEADER_BYTES <= datagram_bytes
        && packet[..CHECKSUM_OFFSET] == next[..CHECKSUM_OFFSET]
        && chunks(next).all(|chunk| chunk[0] == DATA)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn packet(kind: u8, tsn: u32, length: u16) -> Vec<u8> {
        let mut packet = vec![0; COMMON_HEADER_BYTES];
        packet.extend([kind, 0]);
        packet.extend(length.to_be_bytes());
        packet.extend(tsn.to_be_bytes());
        packet.resize(COMMON_HEADER_BYTES + usize::from(length), 0);
        packet
    }

    fn bundle(packets: Vec<Vec<u8>>) -> (Vec<Vec<u8>>, u64) {
        let mut kinds = Vec::new();
        let retransmissions = Bundler::new(1_472).bundle(packets, |packet| {
            assert!(is_intact(&packet));
            kinds.push(chunks(&packet).map(|chunk| chunk[0]).collect());
        });
        (kinds, retransmissions)
    }

    #[test]
    fn the_checksum_is_that_of_rfc_3720() {
        // Appendix B.4: 32 bytes of zeroes.
        assert_eq!(checksum(&[0; 32]), [0xaa, 0x36, 0x91, 0x8a]);
    }

    #[test]
    fn data_joins_the_packet_before_it_while_there_is_room() {
        const INIT: u8 = 1;
        let (kinds, _) = bundle(vec![
            packet(INIT, 0, 20),
            packet(DATA, 1, 20),
            packet(SACK, 0, 16),
            packet(DATA, 2, 700),
            packet(DATA, 3, 700),
            packet(DATA, 4, 700),
        ]);
        assert_eq!(kinds, [&[INIT][..], &[DATA], &[SACK, DATA, DATA], &[DATA]]);
    }

    #[test]
    fn a_repeated_tsn_is_a_retransmission_even_across_the_wrap() {
        let tsns = [u32::MAX, 0, u32::MAX, 1];
        let (_, retransmissions) = bundle(tsns.map(|tsn| packet(DATA, tsn, 1000)).into());
        assert_eq!(retransmissions, 1);
    }
}
