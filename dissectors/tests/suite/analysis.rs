//! `analyze` on captures from other tools: behind a loss, tunnelled, fragmented, merged, truncated.

use std::{io::Write, time::Duration};

use consensus_shim::{Outcome, Reply, wire::Wire};
use dissectors::{Analysis, Count, Flow};
use etherparse::{IpNumber, Ipv4Header, PacketBuilder, TcpHeader, TcpOptionElement};
use pcap_file::pcap::{PcapPacket, PcapWriter};

const WHOLE: usize = usize::MAX;

/// Each frame has its time in microseconds.
fn analyze(frames: &[(u64, Vec<u8>)], snap_length: usize) -> Analysis {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    let mut writer = PcapWriter::new(Vec::new()).unwrap();
    for (micros, frame) in frames {
        let captured = &frame[..frame.len().min(snap_length)];
        let packet = PcapPacket::new(Duration::from_micros(*micros), frame.len() as u32, captured);
        writer.write_packet(&packet).unwrap();
    }
    file.write_all(&writer.into_writer()).unwrap();
    dissectors::analyze(file.path()).unwrap()
}

fn flow<'a>(analysis: &'a Analysis, from: &str) -> &'a Flow {
    let found = analysis.flows.iter().find(|flow| flow.from == from);
    found.unwrap_or_else(|| panic!("{from} is not in {:?}", analysis.flows))
}

/// The header of a packet from host `from`, which is 1 or 2, to the other.
fn header(from: u8, id: u16, protocol: IpNumber) -> Ipv4Header {
    let mut ip = Ipv4Header::new(0, 64, protocol, [10, 0, 0, from], [10, 0, 0, 3 - from]).unwrap();
    ip.identification = id;
    ip
}

fn frame(mut ip: Ipv4Header, payload: &[u8]) -> Vec<u8> {
    ip.set_payload_len(payload.len()).unwrap();
    [&[2; 6][..], &[4; 6], &[8, 0], &ip.to_bytes(), payload].concat()
}

fn udp(ports: [u16; 2], payload: &[u8]) -> Vec<u8> {
    let words = [ports[0], ports[1], 8 + payload.len() as u16, 0];
    [words.map(u16::to_be_bytes).as_flattened(), payload].concat()
}

/// From host 1, whose port is `port`.
fn segment(port: u16, id: u16, sequence: u32, payload: &[u8]) -> Vec<u8> {
    let mut tcp = TcpHeader::new(port, 4_000, sequence, 9_000);
    tcp.ack = true;
    let bytes = [&tcp.to_bytes(), payload].concat();
    frame(header(1, id, IpNumber::TCP), &bytes)
}

/// The SYN from `port` of host 1 and its answer, for segments of 1,000 bytes from sequence number 0.
fn handshake(port: u16, micros: u64) -> [(u64, Vec<u8>); 2] {
    [(1, port, 4_000), (2, 4_000, port)].map(|(host, from, to)| {
        let mut tcp = TcpHeader::new(from, to, u32::MAX, 9_000);
        tcp.syn = true;
        tcp.ack = host == 2;
        let mss = TcpOptionElement::MaximumSegmentSize(1_000);
        tcp.set_options(&[mss]).unwrap();
        let frame = frame(header(host, 0, IpNumber::TCP), &tcp.to_bytes());
        (micros + u64::from(host), frame)
    })
}

/// A packet in UDP with one DATA chunk, and no IP ID.
fn sctp(tsn: u32) -> Vec<u8> {
    let common = [0x13, 0x88, 0x13, 0x88, 0, 0, 0, 7, 0, 0, 0, 0];
    let chunk = [&[0, 3, 0, 216][..], &tsn.to_be_bytes(), &[0; 208]].concat();
    let datagram = udp([5_000, 9_899], &[&common[..], &chunk].concat());
    frame(header(1, 0, IpNumber::UDP), &datagram)
}

#[test]
fn retransmissions_and_their_gaps_match_the_senders_at_any_snap_length() {
    let data = [b'x'; 1_000];
    let mut frames = vec![
        // Sent again so soon that tshark calls it out of order.
        (0, segment(1_001, 1, 0, &data)),
        (100, segment(1_001, 2, 1_000, &data)),
        (500, segment(1_001, 3, 0, &data)),
        // Lost before the capture point: what fills the hole has a later IP ID.
        (1_000, segment(1_002, 1, 0, &data)),
        (1_100, segment(1_002, 3, 2_000, &data)),
        (1_900, segment(1_002, 4, 1_000, &data)),
        // Only reordered: what fills the hole has an earlier IP ID.
        (2_000, segment(1_003, 1, 0, &data)),
        (2_100, segment(1_003, 3, 2_000, &data)),
        (9_000, segment(1_003, 2, 1_000, &data)),
        // SCTP resends the very same bytes.
        (10_000, sctp(1)),
        (10_100, sctp(2)),
        (12_000, sctp(1)),
    ];
    // Segmentation offload will cut each of these into three segments.
    frames.extend(handshake(1_004, 20_000));
    frames.push((21_000, segment(1_004, 1, 0, &[b'x'; 3_000])));
    frames.push((31_000, segment(1_004, 4, 0, &[b'x'; 3_000])));

    for snap_length in [WHOLE, 96] {
        let analysis = analyze(&frames, snap_length);
        for (port, resent, gap_ms) in [
            (1_001, 1, 0.5),
            (1_002, 1, 0.8),
            (1_003, 0, 0.0),
            (1_004, 3, 10.0),
            (5_000, 1, 2.0),
        ] {
            let flow = flow(&analysis, &format!("10.0.0.1:{port}"));
            let gaps = flow.retransmission_gap_ms;
            assert_eq!(flow.retransmissions, resent, "{flow:?}");
            assert_eq!(gaps.map_or(0, |it| it.count), resent);
            assert!((gaps.map_or(0.0, |it| it.p50) - gap_ms).abs() <= 0.01 * gap_ms);
            assert_eq!(flow.dropped, Count(None));
        }
        // Data counts once, wherever the capture first has it: 2,000 and 3,000 of 3 × 1,078 bytes.
        let efficiency = |from| flow(&analysis, from).payload_efficiency;
        assert_eq!(efficiency("10.0.0.1:1001"), Some(0.6184));
        assert_eq!(efficiency("10.0.0.1:1002"), Some(0.9276));
        let is_whole = snap_length == WHOLE;
        assert_eq!(analysis.messages["vote"].0, is_whole.then_some(0));
        assert_eq!(analysis.warning_codes == ["snap-length"], !is_whole);
    }
}

#[test]
fn messages_behind_a_loss_are_counted_if_the_capture_has_all_their_bytes() {
    let reply = |sequence| {
        let payload = "".into();
        let message = Reply {
            sequence,
            outcome: Outcome(1),
            payload,
        }
        .encode();
        [&(message.len() as u32).to_be_bytes()[..], &message].concat()
    };
    let stream: Vec<_> = (0..40).flat_map(reply).collect();
    let piece = |id: u16, index: usize| {
        let bytes = stream.chunks(300).nth(index).unwrap();
        let frame = segment(28_701, id, 300 * index as u32, bytes);
        (1_000 * u64::from(id), frame)
    };
    let mut frames = handshake(28_701, 0).to_vec();
    frames.extend([piece(1, 0), piece(3, 2), piece(4, 3)]);
    let mut ack = TcpHeader::new(4_000, 28_701, 0, 9_000);
    ack.ack = true;
    ack.acknowledgment_number = stream.len() as u32;
    let ack = (9_000, frame(header(2, 1, IpNumber::TCP), &ack.to_bytes()));

    let missed = analyze(&[&frames[..], std::slice::from_ref(&ack)].concat(), WHOLE);
    assert_eq!(missed.messages["reply"], Count(None));
    assert_eq!(missed.warning_codes, ["capture-partial"]);
    frames.extend([piece(5, 1), ack]);
    assert_eq!(analyze(&frames, WHOLE).messages["reply"], 40);
}

#[test]
fn a_tunnelled_packet_belongs_to_its_inner_flow_and_a_quoted_one_to_none() {
    let tunnel = |id, port, head: [u8; 8], inner: &[u8]| {
        let mut ip = header(1, id, IpNumber::UDP);
        ip.source = [192, 0, 2, 1];
        frame(ip, &udp([50_000, port], &[&head, inner].concat()))
    };
    let geneve = [0, 0, 0x65, 0x58, 0, 0, 1, 0];
    let vxlan = [8, 0, 0, 0, 0, 0, 1, 0];
    let mut ipv6 = Vec::new();
    let address = |last| {
        [0xfd00, 0, 0, 0, 0, 0, 0, last]
            .map(u16::to_be_bytes)
            .concat()
    };
    PacketBuilder::ethernet2([2; 6], [4; 6])
        .ipv6(
            address(1).try_into().unwrap(),
            address(2).try_into().unwrap(),
            64,
        )
        .udp(1_002, 4_000)
        .write(&mut ipv6, &[b'x'; 100])
        .unwrap();
    let tcp = segment(1_001, 1, 0, b"hello");
    let unreachable = [&[3, 3, 0, 0, 0, 0, 0, 0][..], &tcp[14..]].concat();
    let frames = [
        (0, tunnel(1, 6_081, geneve, &tcp)),
        (10, tunnel(2, 4_789, vxlan, &ipv6)),
        // The same packet, on the tunnel's own interface.
        (20, tcp),
        (30, frame(header(2, 1, IpNumber::ICMP), &unreachable)),
    ];
    let analysis = analyze(&frames, WHOLE);
    let describe = |it: &Flow| format!("{} {} {} {}", it.protocol, it.from, it.to, it.packets);
    assert_eq!(
        analysis.flows.iter().map(describe).collect::<Vec<_>>(),
        [
            "icmp 10.0.0.2 10.0.0.1 1",
            "tcp 10.0.0.1:1001 10.0.0.2:4000 1",
            "udp [fd00::1]:1002 [fd00::2]:4000 1"
        ]
    );
}

#[test]
fn fragments_belong_to_their_datagrams_flow() {
    let datagram = udp([1_001, 4_000], &[b'x'; 4_000]);
    let mut frames = Vec::new();
    for id in 1..=10 {
        for (part, index) in datagram.chunks(1_480).zip(0..) {
            let mut ip = header(1, id, IpNumber::UDP);
            ip.dont_fragment = false;
            ip.more_fragments = index < 2;
            ip.fragment_offset = (185 * index).try_into().unwrap();
            frames.push((frames.len() as u64, frame(ip, part)));
        }
    }
    for snap_length in [WHOLE, 96] {
        let flows = analyze(&frames, snap_length).flows;
        assert_eq!((flows.len(), flows[0].packets), (1, 30));
        assert_eq!(flows[0].payload_efficiency, Some(0.9565));
    }
    frames.remove(4);
    let flows = analyze(&frames, WHOLE).flows;
    assert_eq!((flows.len(), flows[0].packets), (1, 29));
}

#[test]
fn a_packet_counts_once_however_often_it_was_captured() {
    let data = [b'x'; 1_000];
    let beacon = frame(header(1, 0, IpNumber::UDP), &udp([1_002, 4_000], b"same"));
    let sent = [
        (0, segment(1_001, 1, 0, &data)),
        (10_000, segment(1_001, 2, 1_000, &data)),
        (20_000, segment(1_001, 3, 0, &data)),
        (30_000, sctp(1)),
        (50_000, sctp(1)),
        (70_000, beacon.clone()),
        (90_000, beacon),
    ];
    let once = analyze(&sent, WHOLE);
    assert_eq!((once.packets, once.duplicates), (7, 0));

    const TTL: usize = 14 + 8;
    let routed = sent.clone().map(|(micros, mut frame)| {
        frame[TTL] -= 1;
        (micros + 15_000, frame)
    });
    let at_the_receiver = sent.clone().map(|(micros, frame)| (micros + 15_000, frame));
    for again in [sent.clone(), routed, at_the_receiver] {
        let mut frames = [sent.clone(), again].concat();
        frames.sort();
        let twice = analyze(&frames, WHOLE);
        assert_eq!((twice.duplicates, &twice.flows), (7, &once.flows));
    }
}

#[test]
fn a_packet_that_the_network_duplicated_was_on_the_wire_and_was_not_resent() {
    let send = |id: u16| segment(1_001, id, 100 * u32::from(id), &[b'x'; 100]);
    let frames: Vec<_> = (0..).zip((1..=20).chain([20]).map(send)).collect();
    let analysis = analyze(&frames, WHOLE);
    assert_eq!((analysis.packets, analysis.duplicates), (21, 0));
    assert_eq!(analysis.flows[0].retransmissions, 0);
}

#[test]
fn a_segment_split_by_an_offload_is_not_a_retransmission() {
    let mut frames = vec![(0, segment(1_001, 1, 0, &[b'x'; 2_000]))];
    for index in 0..2 {
        let mut frame = segment(1_001, 1 + index, 1_000 * u32::from(index), &[b'x'; 1_000]);
        frame[..6].fill(6);
        frames.push((10 + u64::from(index), frame));
    }
    let analysis = analyze(&frames, WHOLE);
    assert_eq!((analysis.packets, analysis.duplicates), (1, 2));
    assert_eq!(analysis.flows[0].retransmissions, 0);
}
