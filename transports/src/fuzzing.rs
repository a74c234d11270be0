//! The entry point by which `fuzz/` reaches the private parsers.

use std::net::SocketAddrV4;

use crate::{dpdk::frames::Host, framing::Deframer, sctp::usrsctp::packet, security::dtls::record};

/// Parses `bytes` as a stream of messages, an Ethernet frame, DTLS records, and two SCTP packets.
pub fn parse(bytes: &[u8]) {
    let mut deframer = Deframer::default();
    let mut read = 0;
    for piece in bytes.chunks(7) {
        deframer.push(piece);
        while let Ok(Some(message)) = deframer.next_message() {
            read += 4 + message.len();
        }
    }
    assert_eq!(read + deframer.pending(), bytes.len());

    let mac = [2; 6];
    let address = SocketAddrV4::new([10, 0, 0, 1].into(), 1);
    Host { mac, address }.parse(bytes);

    record::is_well_formed(bytes);
    record::client_random(bytes);

    let (first, second) = bytes.split_at(bytes.len() / 2);
    // usrsctp makes no packet without a header and a chunk.
    if !packet::is_intact(bytes) && first.len() >= packet::COMMON_HEADER_BYTES + 4 {
        let packets = vec![first.to_vec(), second.to_vec()];
        packet::Bundler::new(1_472).bundle(packets, |packet| assert!(packet::is_intact(&packet)));
    }
}
