//! The few fields of a DTLS record that are read outside OpenSSL (RFC 6347, §4.1).

pub const CHANGE_CIPHER_SPEC: u8 = 20;
pub const HANDSHAKE: u8 = 22;
pub const APPLICATION_DATA: u8 = 23;

const HEADER_BYTES: usize = 13;
/// The nonce and the tag of AES-GCM.
const AEAD_BYTES: usize = 8 + 16;
pub const OVERHEAD_BYTES: usize = HEADER_BYTES + AEAD_BYTES;

/// The epoch and the sequence number of the first record.
pub fn number(datagram: &[u8]) -> u64 {
    let number = datagram.get(3..).and_then(|rest| rest.first_chunk());
    number.map_or(0, |bytes| u64::from_be_bytes(*bytes))
}

/// The random value of a ClientHello, if `datagram` begins with one.
pub fn client_random(datagram: &[u8]) -> Option<&[u8; 32]> {
    // A record header in epoch 0, a handshake header of 12 bytes, and the version.
    match (datagram, datagram.get(HEADER_BYTES)) {
        ([HANDSHAKE, _, _, 0, 0, ..], Some(1)) => datagram.get(27..)?.first_chunk(),
        _ => None,
    }
}

/// Whether `datagram` is whole records, each encrypted one with room for its nonce and tag. OpenSSL
/// 3.0 ends the session on a shorter one, before it has authenticated the sender.
pub fn is_well_formed(mut datagram: &[u8]) -> bool {
    while let Some((header, rest)) = datagram.split_first_chunk::<HEADER_BYTES>() {
        let length = u16::from_be_bytes([header[11], header[12]]).into();
        let is_encrypted = header[3..5] != [0, 0];
        match rest.get(length..) {
            Some(next) if !is_encrypted || length >= AEAD_BYTES => datagram = next,
            _ => return false,
        }
    }
    datagram.is_empty()
}
