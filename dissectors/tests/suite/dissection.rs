//! The Lua dissectors, on cases that a run seldom produces.

use std::{fs, path::PathBuf, process::Command, time::Duration};

use consensus_shim::{
    Block, BlockRef, Claim, ClientId, ClientMessage, Digest, Message, Nack, NewView, NoCommit,
    Outcome, Proof, Proposal, QuorumCert, ReplicaId, Reply, Request, SignAgain, SignerSet, Timeout,
    View, Vote,
    wire::{Kind, Wire},
};
use dissectors::Count;
use etherparse::PacketBuilder;
use pcap_file::pcap::{PcapPacket, PcapWriter};
use tempfile::TempDir;

const LAB_PORT: u16 = 28700;
/// As an index of a message of two segments: the first shard of a code of two.
const REPAIR: u8 = 2;

struct Capture(TempDir);

impl Capture {
    fn new(frames: impl IntoIterator<Item = Vec<u8>>) -> Self {
        let capture = Self(tempfile::tempdir().unwrap());
        let mut writer = PcapWriter::new(fs::File::create(capture.path()).unwrap()).unwrap();
        for (frame, index) in frames.into_iter().zip(0..) {
            writer
                .write_packet(&PcapPacket::new(
                    Duration::from_millis(50 * index),
                    frame.len() as u32,
                    &frame,
                ))
                .unwrap();
        }
        fs::write(capture.0.path().join("lab.lua"), dissectors::script()).unwrap();
        capture
    }

    /// One direction of a connection to `port`, with `stream` cut at these offsets.
    fn from_stream(port: u16, stream: &[u8], cuts: &[usize]) -> Self {
        let segment = |(start, end): (&usize, &usize)| {
            let mut frame = Vec::new();
            let ip =
                PacketBuilder::ethernet2([2; 6], [4; 6]).ipv4([10, 0, 0, 1], [10, 0, 0, 2], 64);
            ip.tcp(50_000, port, *start as u32, 9_000)
                .ack(1)
                .write(&mut frame, &stream[*start..*end])
                .unwrap();
            frame
        };
        Self::new(
            cuts.iter()
                .zip(cuts[1..].iter().chain([&stream.len()]))
                .map(segment),
        )
    }

    fn path(&self) -> PathBuf {
        self.0.path().join("it.pcap")
    }

    /// For each frame, `fields` with spaces between them. Both passes must be free of Lua errors.
    fn fields(&self, fields: &str) -> Vec<String> {
        // As an ordinary user, since Wireshark 4.4 loads no Lua script for root.
        let mut tshark = Command::new("unshare");
        tshark.args(["--map-user=1000", "--map-group=1000", "tshark"]);
        tshark.env("HOME", self.0.path()).current_dir(&self.0);
        tshark.args([
            "-2",
            "-X",
            "lua_script:lab.lua",
            "-r",
            "it.pcap",
            "-T",
            "fields",
        ]);
        let output = tshark
            .args(
                fields
                    .split(' ')
                    .chain(["_ws.lua.error"])
                    .flat_map(|it| ["-e", it]),
            )
            .output()
            .unwrap();
        let text = String::from_utf8(output.stdout).unwrap().replace('\t', " ");
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert!(
            output.status.success() && !stderr.contains("Lua"),
            "{stderr}"
        );
        text.lines()
            .map(|line| {
                line.strip_suffix(' ')
                    .unwrap_or_else(|| panic!("{line}"))
                    .trim()
                    .to_owned()
            })
            .collect()
    }
}

fn request(sequence: u64) -> Request {
    Request {
        client: ClientId(0),
        sequence,
        payload: "hello".into(),
    }
}

fn block(view: u64) -> BlockRef {
    BlockRef {
        view: View(view),
        id: Digest([0xab; 32]),
    }
}

fn vote(view: u64) -> Vec<u8> {
    Message::Vote(Vote {
        block: block(view),
        attempt: 0,
        signature: vec![7; 64].into(),
        offer: vec![8; 4].into(),
    })
    .encode()
    .into()
}

fn proposal(view: u64, requests: u64) -> Vec<u8> {
    let block = Block::new(
        View(view),
        block(view - 1),
        (0..requests).map(request).collect(),
    );
    Message::Proposal(Proposal {
        block,
        justify: certificate().proof,
        context: Default::default(),
        timeouts: Vec::new(),
        signature: vec![7; 64].into(),
    })
    .encode()
    .into()
}

fn certificate() -> QuorumCert {
    let proof = Proof {
        signers: SignerSet::Signers([0, 2, 9].into_iter().map(ReplicaId).collect()),
        signatures: vec![7; 192].into(),
    };
    QuorumCert {
        block: block(4),
        proof,
    }
}

fn framed(messages: impl IntoIterator<Item = Vec<u8>>) -> Vec<u8> {
    messages
        .into_iter()
        .flat_map(|message| [&(message.len() as u32).to_be_bytes()[..], &message].concat())
        .collect()
}

fn sample(kind: Kind) -> Vec<u8> {
    let view = View(5);
    let signature = vec![7; 64].into();
    let certificate = certificate();

    let hashes = Block::from_digests(view, block(4), vec![Digest([1; 32]); 2]);
    let message = match kind {
        Kind::Proposal => return proposal(5, 2),
        Kind::Vote => return vote(5),
        Kind::Timeout => Message::Timeout(Timeout {
            view,
            high_qc: None,
            signature,
        }),
        Kind::SignAgain => Message::SignAgain(SignAgain {
            block: block(5),
            attempt: 2,
            context: signature,
        }),
        Kind::Aggregate => {
            let proof = Proof {
                signers: SignerSet::Absent([ReplicaId(1)].into_iter().collect()),
                signatures: signature,
            };
            Message::Aggregate(QuorumCert {
                block: block(5),
                proof,
            })
        }
        Kind::Nack => Message::Nack(Nack {
            view,
            high_qc: certificate,
        }),
        Kind::NoCommit => Message::NoCommit(NoCommit {
            view,
            claims: vec![Claim {
                signer: ReplicaId(1),
                difference: 2,
            }],
            signature,
        }),
        Kind::NewView => Message::NewView(NewView {
            view,
            high_qc: certificate,
            signature,
        }),
        Kind::Certificate => Message::Certificate(certificate),
        Kind::Fetch => Message::Fetch {
            tip: block(5),
            above: View(2),
        },
        Kind::Blocks => Message::Blocks(vec![hashes]),
        Kind::Checkpoints => {
            // One checkpoint, with one client that has one range; and no signature.
            let one = [0, 0, 0, 1];
            let range = [3u64, 5].map(u64::to_be_bytes).concat();
            let bytes = [
                &[1, 8][..],
                &one,
                &[0; 80],
                &one,
                &[0; 8],
                &one,
                &range,
                &[0; 4],
            ]
            .concat();
            Message::decode(bytes.into()).unwrap()
        }
        Kind::Request => return ClientMessage::Request(request(8)).encode().into(),
        Kind::Reminder => return ClientMessage::Reminder(request(8)).encode().into(),
        Kind::Want => return consensus_shim::Want { sequence: 8 }.encode().into(),
        Kind::Reply => {
            return Reply {
                sequence: 8,
                outcome: Outcome(1),
                payload: "".into(),
            }
            .encode()
            .into();
        }
    };
    message.encode().into()
}

#[test]
fn every_type_of_message_is_dissected_to_its_last_byte() {
    let messages: Vec<_> = Kind::ALL
        .iter()
        .map(|kind| framed([sample(*kind)]))
        .collect();
    let starts = messages
        .iter()
        .scan(0, |at, it| Some(std::mem::replace(at, *at + it.len())));
    let capture = Capture::from_stream(LAB_PORT, &messages.concat(), &starts.collect::<Vec<_>>());
    let found = capture.fields("hotstuff.version hotstuff.type hotstuff.malformed _ws.col.Info");
    assert_eq!(found.len(), Kind::ALL.len());
    for (kind, line) in Kind::ALL.iter().zip(found) {
        assert!(
            line.starts_with(&format!("1 {}  {}", *kind as u8, kind.name())),
            "{line}"
        );
    }
    let details = capture.fields(
        "hotstuff.view hotstuff.certificate.view hotstuff.certificate.signer hotstuff.view_change",
    );
    assert_eq!(
        details[..5],
        ["5 4 0,2,9", "5", "5   1", "5 4 0,2,9 1", "4 4 0,2,9"]
    );
    let newer = capture.fields("hotstuff.attempt hotstuff.certificate.absent hotstuff.certificate.view hotstuff.claim.difference");
    assert_eq!(newer[8..12], ["2", "1", "4", "2"]);
    assert_eq!(
        capture.fields("hotstuff.block")[1].replace(':', ""),
        "ab".repeat(32)
    );
}

#[test]
fn messages_are_found_however_segments_cut_them() {
    let stream = framed([vote(1), vote(2), proposal(3, 300), vote(3), vote(4)]);
    let last = stream.len() - framed([vote(4)]).len();
    // Two and a half; the middle of a long one, three times; up to half of a length; the rest.
    let capture = Capture::from_stream(LAB_PORT, &stream, &[0, 300, 1_700, 3_100, 4_500, last + 2]);
    assert_eq!(
        capture.fields("hotstuff.view"),
        ["1,2", "", "", "", "3,3", "4"]
    );
    let info = capture.fields("_ws.col.Info");
    assert!(
        info[0].starts_with("vote view 1, vote view 2")
            && info[4].starts_with("proposal view 3 (300 requests), vote view 3")
    );

    let short = framed([vote(1), vote(2)]);
    let bytewise = Capture::from_stream(
        LAB_PORT,
        &short,
        &(0..short.len()).step_by(3).collect::<Vec<_>>(),
    );
    assert_eq!(bytewise.fields("hotstuff.view").concat(), "12");
}

#[test]
fn a_capture_that_begins_in_mid_stream_resynchronises_on_any_port() {
    let stream = framed([proposal(3, 100), vote(3), proposal(4, 100), vote(4)]);
    for (port, start) in [(LAB_PORT, 1), (LAB_PORT, 777), (41_234, 1_001)] {
        let capture = Capture::from_stream(port, &stream, &[start, 1_500, 2_900, 4_000]);
        assert_eq!(
            capture.fields("hotstuff.view hotstuff.malformed"),
            ["", "3", "", "4,4"],
            "{start}"
        );
    }
}

#[test]
fn a_malformed_message_is_flagged_and_the_next_is_still_read() {
    let mut unknown = vote(1);
    let mut long = proposal(2, 1);
    unknown[1] = 99;
    long.push(0);
    for bad in [unknown, long, vote(1)[..60].to_vec()] {
        let capture = Capture::from_stream(LAB_PORT, &framed([bad, vote(7)]), &[0]);
        let line = capture.fields("hotstuff.malformed _ws.col.Info").remove(0);
        assert!(line.starts_with("1 malformed, vote view 7"), "{line}");
    }
}

/// An RUDP packet from host `from` to the other. `halves` are the segments of message 0: each is an
/// index, and whether it is a retransmission.
fn rudp(from: u8, cumulative_ack: u8, nacks: &[u8], halves: &[(u8, bool)]) -> Vec<u8> {
    let message = proposal(3, 20);
    let to = 3 - from;
    let segments = halves.len() as u8;
    // The version, checksum and flags; the nonces and the packet number; the unused ACK fields.
    let mut packet = vec![0x71, 0, 0, 0, 0, 0];
    packet.extend([0, 0, 0, from, 0, 0, 0, to, 0, 0, 0, segments]);
    packet.extend([0; 8]);
    packet.extend([0, 0, 0, 0, 0, cumulative_ack]);
    packet.extend([0, nacks.len() as u8, segments]);
    for &nack in nacks {
        packet.extend([0, 0, 0, 0, 0, nack]);
    }
    for &(index, is_resent) in halves {
        packet.extend([0; 6]);
        packet.extend((message.len() as u32).to_be_bytes());
        let kind = if index == REPAIR { 4 } else { is_resent.into() };
        packet.extend([0, 2, 0, index, kind, 0, 0, 0, 0]);
    }
    let mut data: Vec<_> = message.chunks(message.len().div_ceil(2)).collect();
    let shard_and_checksum = vec![0; data[0].len().next_multiple_of(2) + 4];
    data.push(&shard_and_checksum);
    for &(index, _) in halves {
        packet.extend(data[usize::from(index)]);
    }
    let mut frame = Vec::new();
    PacketBuilder::ethernet2([2; 6], [4; 6])
        .ipv4([10, 0, 0, from], [10, 0, 0, to], 64)
        .udp(LAB_PORT, LAB_PORT)
        .write(&mut frame, &packet)
        .unwrap();
    frame
}

#[test]
fn rudp_is_reassembled_once_and_linked_to_its_acknowledgement() {
    let capture = Capture::new([
        rudp(1, 0, &[], &[(1, false)]),
        rudp(1, 0, &[], &[(0, false)]),
        rudp(2, 0, &[0], &[]),
        rudp(1, 0, &[], &[(1, true)]),
        rudp(2, 1, &[], &[]),
    ]);
    assert_eq!(capture.fields("hotstuff.view"), ["", "3", "", "", ""]);
    assert_eq!(
        capture.fields("rudp.reassembled_in rudp.acked_in"),
        ["2 5", "5", "", "2 5", ""]
    );
    assert_eq!(
        capture.fields("rudp.nack rudp.acks"),
        ["", "", "0", "", "2"]
    );

    let flow = dissectors::analyze(&capture.path())
        .unwrap()
        .flows
        .remove(0);
    assert_eq!(
        (
            &*flow.protocol,
            &*flow.from,
            flow.packets,
            flow.retransmissions
        ),
        ("rudp", "10.0.0.1:28700", 3, Count(Some(1)))
    );
    assert!((149.0..152.0).contains(&flow.retransmission_gap_ms.unwrap().p50));
}

#[test]
fn repair_packets_are_counted_and_a_message_that_needs_them_is_not_taken_for_absent() {
    let packets =
        |indices: &[u8]| Capture::new(indices.iter().map(|it| rudp(1, 0, &[], &[(*it, false)])));
    let before_the_loss = packets(&[0, 1, REPAIR]);
    assert_eq!(
        before_the_loss.fields("hotstuff.view rudp.code_size rudp.shard rudp.repairable"),
        ["", "3", "2 0"]
    );
    let analysis = dissectors::analyze(&before_the_loss.path()).unwrap();
    let flow = &analysis.flows[0];
    assert_eq!(
        [flow.repairs, flow.retransmissions],
        [Count(Some(1)), Count(Some(0))]
    );
    assert!(analysis.warnings.is_empty());

    let analysis = dissectors::analyze(&packets(&[1, REPAIR]).path()).unwrap();
    assert_eq!(analysis.warning_codes, ["capture-partial"]);
}

#[test]
fn a_capture_without_hotstuff_has_its_flows_and_their_efficiency() {
    let analysis =
        dissectors::analyze(&Capture::from_stream(4_000, &[b'x'; 2_920], &[0, 1_460]).path())
            .unwrap();
    assert!(analysis.packets == 2 && analysis.bytes == 3_028 && analysis.messages["vote"] == 0);
    // 1,460 of 1,538 bytes on an Ethernet.
    assert_eq!(analysis.flows[0].payload_efficiency, Some(0.9493));
}
