//! The bytes of each consensus message and each kind of RUDP packet, from simulated captures.
//!
//! The packets are parsed here as docs/wire-format.md lays them out, not by the code under test.

use std::{collections::BTreeMap, fs::File};

use etherparse::{SlicedPacket, TransportSlice};
use expect_test::expect_file;
use pcap_file::pcapng::{Block, PcapNgReader};

use crate::support::{SIMULATE, Sandbox, digest};

const FIXED_HEADER_BYTES: usize = 35;
const SEGMENT_HEADER_BYTES: usize = 19;

/// The UDP payloads of a run, in order. Small batches keep each message in one segment.
fn capture(flags: &str) -> Vec<Vec<u8>> {
    let sandbox = Sandbox::new();
    sandbox.run(&format!("{SIMULATE} --capture --out it --batch 2 {flags}"));
    let file = File::open(sandbox.path("it/capture.pcapng")).unwrap();
    let mut reader = PcapNgReader::new(file).unwrap();
    let mut payloads = Vec::new();
    while let Some(block) = reader.next_block() {
        if let Block::EnhancedPacket(packet) = block.unwrap() {
            let Some(TransportSlice::Udp(udp)) =
                SlicedPacket::from_ethernet(&packet.data).unwrap().transport
            else {
                panic!("a packet is not UDP");
            };
            payloads.push(udp.payload().to_vec());
        }
    }
    payloads
}

/// The kind of an RUDP packet, and the messages that it holds whole.
fn parse(packet: &[u8]) -> (String, Vec<&[u8]>) {
    let flags = packet[5];
    let [ranges, nacks, segments] = [32, 33, 34].map(|at| usize::from(packet[at]));
    let gaps_bytes = if flags & 8 == 0 { 0 } else { 8 };
    let rest = &packet[FIXED_HEADER_BYTES + gaps_bytes + 4 * ranges + 6 * nacks..];
    let (headers, mut data) = rest.split_at(segments * SEGMENT_HEADER_BYTES);

    let mut kind = Vec::new();
    for (bit, name) in [(1, "ping"), (2, "close"), (4, "ack"), (8, "gaps")] {
        if flags & bit != 0 {
            kind.push(name);
        }
    }
    if ranges > 0 {
        kind.push("ranges");
    }
    if segments > 0 {
        kind.push(["new segment", "resent segment", "copied segment"][usize::from(headers[14])]);
    }

    let mut messages = Vec::new();
    for header in headers.chunks(SEGMENT_HEADER_BYTES) {
        let length = u32::from_be_bytes(header[6..10].try_into().unwrap());
        let segment_count = u16::from_be_bytes([header[10], header[11]]);
        if segment_count > 1 {
            break;
        }
        let (message, rest) = data.split_at(length as usize);
        messages.push(message);
        data = rest;
    }
    if kind.is_empty() {
        kind.push("no flags");
    }
    (kind.join(" + "), messages)
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

#[test]
fn packets_and_messages_are_unchanged_on_the_wire() {
    let mut text = String::new();
    let mut first_packets = BTreeMap::new();
    let mut first_messages = BTreeMap::new();
    for flags in [
        "--proto rudp --rto Fast --delay 5ms --loss 5% --client-proto same --impair all --blocks payloads --payload 8 --view-timeout 100ms --fault crash:r0@100ms --duration 500ms",
        "--proto udp --delay 5ms --loss 10% --consensus jolteon --view-timeout 50ms",
        "--proto udp --delay 1ms --sig ed25519 --fault blackout:r3@0+1400ms --duration 1500ms",
        "--proto rudp --delay 10ms --sig frost --fault crash:r1@100ms",
        "--proto rudp --delay 20ms --topology tree",
        "--proto rudp --delay 10ms --consensus wendy --view-timeout 200ms --fault hide-lock:r0 --fault slow:r3+40ms --rate 20 --duration 800ms",
    ] {
        let packets = capture(flags);
        text += &format!("{flags}\n    {}\n", digest(packets.concat()));
        for packet in &packets {
            let (kind, messages) = parse(packet);
            first_packets.entry(kind).or_insert_with(|| hex(packet));
            for message in messages {
                first_messages
                    .entry(message[1])
                    .or_insert_with(|| hex(message));
            }
        }
    }

    let types: Vec<u8> = (1..=12).chain(32..=35).collect();
    assert_eq!(first_messages.keys().copied().collect::<Vec<_>>(), types);
    for (kind, bytes) in first_packets {
        text += &format!("\npacket: {kind}\n    {bytes}\n");
    }
    for (tag, bytes) in first_messages {
        text += &format!("\nmessage of type {tag}\n    {bytes}\n");
    }
    expect_file!["wire.txt"].assert_eq(&text);
}
