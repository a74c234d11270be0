//! The way in for `fuzz/` to the parsers that are not public.

use crate::{dpdk::frames::Host, framing::Deframer, sctp::packet, security::dtls_link};

/// Reads `bytes` as a stream of messages, as an Ethernet frame, as DTLS records, and as two SCTP
/// packets.
pub fn parse(bytes: &[u8]) {
    let (mut deframer, mut read) = (Deframer::default(), 0);
    for piece in bytes.chunks(7) {
        deframer.push(piece);
        while let Ok(Some(message)) = deframer.next_message() {
            read += 4 + message.len();
        }
    }
    assert_eq!(read + deframer.pending(), bytes.len());

    let address = std::net::SocketAddrV4::new([10, 0, 0, 1].into(), 1);
    Host {
        mac: [2; 6],
        address,
    }
    .read(bytes);

    let _ = (
        dtls_link::is_well_formed(bytes),
        dtls_link::client_random(bytes),
    );

    let (first, second) = bytes.split_at(bytes.len() / 2);
    // usrsctp makes no packet without a header and a chunk.
    if !packet::is_intact(bytes) && first.len() >= packet::COMMON_HEADER_BYTES + 4 {
        let packets = vec![first.to_vec(), second.to_vec()];
        packet::Finisher::new(1_472).finish(packets, |packet| assert!(packet::is_intact(&packet)));
    }
}
