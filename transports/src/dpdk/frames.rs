//! Ethernet, ARP, IPv4 and UDP: all of a network stack that a fixed group of peers needs.

use std::net::{Ipv4Addr, SocketAddrV4};

use etherparse::{
    ArpEthIpv4Packet, ArpOperation, IpHeaders, IpNumber, Ipv4Header, LinkSlice, NetSlice,
    PacketBuilder, SlicedPacket, TransportSlice,
};

pub type Mac = [u8; 6];

const BROADCAST: Mac = [0xff; 6];
const TIME_TO_LIVE: u8 = 64;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Host {
    pub mac: Mac,
    pub address: SocketAddrV4,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Incoming<'a> {
    Datagram {
        from: SocketAddrV4,
        payload: &'a [u8],
    },
    Arp(ArpEthIpv4Packet),
    /// For another host, port or protocol.
    Other,
    Damaged,
}

impl Host {
    pub fn datagram(&self, to: &Self, payload: &[u8]) -> Vec<u8> {
        let ip = Ipv4Header {
            source: self.address.ip().octets(),
            destination: to.address.ip().octets(),
            time_to_live: TIME_TO_LIVE,
            protocol: IpNumber::UDP,
            dont_fragment: true,
            ..Ipv4Header::default()
        };
        let builder = PacketBuilder::ethernet2(self.mac, to.mac)
            .ip(IpHeaders::Ipv4(ip, Default::default()))
            .udp(self.address.port(), to.address.port());
        let mut frame = Vec::with_capacity(builder.size(payload.len()));
        builder
            .write(&mut frame, payload)
            .expect("a datagram is far below 64 KiB");
        frame
    }

    /// A reply to the host with `mac` and `address`, or without `mac` a request for it.
    pub fn arp(&self, mac: Option<Mac>, address: Ipv4Addr) -> Vec<u8> {
        let arp = ArpEthIpv4Packet {
            operation: mac.map_or(ArpOperation::REQUEST, |_| ArpOperation::REPLY),
            sender_mac: self.mac,
            sender_ipv4: self.address.ip().octets(),
            target_mac: mac.unwrap_or_default(),
            target_ipv4: address.octets(),
        };
        let builder = PacketBuilder::ethernet2(self.mac, mac.unwrap_or(BROADCAST)).arp(arp.into());
        let mut frame = Vec::new();
        builder
            .write(&mut frame)
            .expect("writing to memory cannot fail");
        frame
    }

    pub fn parse<'a>(&self, frame: &'a [u8]) -> Incoming<'a> {
        let Ok(packet) = SlicedPacket::from_ethernet(frame) else {
            return Incoming::Damaged;
        };
        let is_for_us = matches!(&packet.link, Some(LinkSlice::Ethernet2(ethernet))
            if [self.mac, BROADCAST].contains(&ethernet.destination()));
        if !is_for_us {
            return Incoming::Other;
        }
        let own_address = self.address.ip().octets();
        match (packet.net, packet.transport) {
            (Some(NetSlice::Arp(arp)), _) => match ArpEthIpv4Packet::try_from(arp.to_packet()) {
                Ok(arp) if arp.target_ipv4 == own_address => Incoming::Arp(arp),
                _ => Incoming::Other,
            },
            (Some(NetSlice::Ipv4(ip)), Some(TransportSlice::Udp(udp))) => {
                let ip = ip.header().to_header();
                let header = udp.to_header();
                let payload = udp.payload();
                // A UDP checksum of 0 says that the sender has computed none.
                let is_intact = ip.calc_header_checksum() == ip.header_checksum
                    && (header.checksum == 0
                        || header.calc_checksum_ipv4(&ip, payload) == Ok(header.checksum));
                if !is_intact {
                    return Incoming::Damaged;
                }
                if ip.destination != own_address || header.destination_port != self.address.port() {
                    return Incoming::Other;
                }
                let from = SocketAddrV4::new(ip.source.into(), header.source_port);
                Incoming::Datagram { from, payload }
            }
            _ => Incoming::Other,
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, sample::Index, test_runner::RngSeed};

    use super::*;

    fn host(number: u8) -> Host {
        Host {
            mac: [2, 0, 0, 0, 0, number],
            address: SocketAddrV4::new([10, 0, 0, number].into(), 7),
        }
    }

    #[test]
    fn a_host_reads_what_is_addressed_to_it_and_nothing_else() {
        let from = host(1).address;
        let payload = b"hi";
        let datagram = host(1).datagram(&host(2), payload);
        assert_eq!(
            host(2).parse(&datagram),
            Incoming::Datagram { from, payload }
        );
        assert_eq!(host(3).parse(&datagram), Incoming::Other);

        let request = host(1).arp(None, *host(2).address.ip());
        let Incoming::Arp(arp) = host(2).parse(&request) else {
            panic!("the request is not parsed as ARP");
        };
        assert_eq!(arp.operation, ArpOperation::REQUEST);
        assert_eq!(arp.sender_mac, host(1).mac);
        assert_eq!(arp.sender_ipv4_addr(), *from.ip());
        assert_eq!(host(3).parse(&request), Incoming::Other);
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            cases: 4096,
            ..ProptestConfig::default()
        })]

        #[test]
        fn a_damaged_frame_never_gives_another_datagram(flip: Index, bits in 1..=255u8, cut: Option<Index>) {
            let mut frame = host(1).datagram(&host(2), b"a payload");
            *flip.get_mut(&mut frame) ^= bits;
            frame.truncate(cut.map_or(usize::MAX, |cut| cut.index(frame.len())));
            if let Incoming::Datagram { from, payload } = host(2).parse(&frame) {
                prop_assert_eq!((from, payload), (host(1).address, &b"a payload"[..]));
            }
        }
    }
}
