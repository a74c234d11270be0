//! The wire format reads back what it writes, and survives anything else.

use bytes::Bytes;
use consensus_shim::{
    Block, BlockRef, Checkpoint, Checkpoints, Claim, ClientId, ClientMessage, Digest, Executed,
    Message, Nack, NewView, NoCommit, Outcome, Proof, Proposal, QuorumCert, ReplicaId, Reply,
    Request, SignAgain, SignedTimeout, SignerSet, Timeout, View, Vote, Want,
    wire::{Wire, WireError},
};
use proptest::{collection::vec, prelude::*, sample::select, test_runner::RngSeed};

fn request() -> Request {
    Request {
        client: ClientId(1),
        sequence: 2,
        payload: "ab".into(),
    }
}

fn samples() -> Vec<Message> {
    let view = View(9);
    let signature = Bytes::from("signature");
    let tip = BlockRef {
        view: View(8),
        id: Digest([3; 32]),
    };
    let proof = Proof {
        signers: SignerSet::Signers([0, 9].map(ReplicaId).into_iter().collect()),
        signatures: "votes".into(),
    };
    let certificate = QuorumCert {
        block: tip,
        proof: proof.clone(),
    };
    let executed = vec![Executed::default(); 2];
    let checkpoints = vec![Checkpoint {
        height: 5,
        block: tip,
        chain: tip.id,
        executed,
    }];
    let block = Block::from_digests(view, tip, vec![request().digest()]);
    let timeout = SignedTimeout {
        signer: ReplicaId(1),
        view,
        high_qc_view: View(8),
        signature: signature.clone(),
    };
    vec![
        Message::Proposal(Proposal {
            block,
            justify: proof,
            context: "context".into(),
            timeouts: vec![timeout],
            signature: signature.clone(),
        }),
        Message::SignAgain(SignAgain {
            block: tip,
            attempt: 1,
            context: "context".into(),
        }),
        Message::Aggregate(QuorumCert {
            block: tip,
            proof: Proof {
                signers: SignerSet::Absent(Default::default()),
                signatures: "sum".into(),
            },
        }),
        Message::Nack(Nack {
            view,
            high_qc: QuorumCert::genesis(),
        }),
        Message::NoCommit(NoCommit {
            view,
            claims: vec![Claim {
                signer: ReplicaId(1),
                difference: 2,
            }],
            signature: signature.clone(),
        }),
        Message::Vote(Vote {
            block: tip,
            attempt: 0,
            signature: signature.clone(),
            offer: "offer".into(),
        }),
        Message::Timeout(Timeout {
            view,
            high_qc: Some(certificate.clone()),
            signature: signature.clone(),
        }),
        Message::Certificate(certificate.clone()),
        Message::NewView(NewView {
            view,
            high_qc: certificate,
            signature: signature.clone(),
        }),
        Message::Fetch {
            tip,
            above: View(2),
        },
        Message::Blocks(vec![Block::new(view, tip, vec![request()])]),
        Message::Checkpoints(Checkpoints {
            checkpoints,
            signature,
        }),
    ]
}

#[test]
fn every_message_reads_back_and_no_part_or_excess_of_it_does() {
    for message in samples() {
        let bytes = message.encode();
        assert_eq!(Message::decode(bytes.clone()), Ok(message));
        for length in 0..bytes.len() {
            assert_eq!(
                Message::decode(bytes.slice(..length)),
                Err(WireError::Truncated)
            );
        }
        let longer = [&bytes[..], &[0]].concat();
        assert_eq!(Message::decode(longer.into()), Err(WireError::Trailing));
    }
}

#[test]
fn version_1_is_laid_out_as_documented() {
    let request = ClientMessage::Request(request()).encode();
    assert_eq!(request, b"\x01\x20\0\x01\0\0\0\0\0\0\0\x02\0\0\0\x02ab"[..]);
    let reply = Reply {
        sequence: 2,
        outcome: Outcome(3),
        payload: Bytes::new(),
    };
    assert_eq!(
        reply.encode(),
        b"\x01\x22\0\0\0\0\0\0\0\x02\0\0\0\0\0\0\0\x03\0\0\0\0"[..]
    );
    assert_eq!(
        Want { sequence: 2 }.encode(),
        b"\x01\x23\0\0\0\0\0\0\0\x02"[..]
    );
    let heads: Vec<_> = samples()
        .iter()
        .map(|m| (m.encode()[1], m.encode().len()))
        .collect();
    assert_eq!(
        heads,
        [
            (1, 162),
            (9, 54),
            (10, 54),
            (11, 55),
            (12, 37),
            (2, 65),
            (3, 80),
            (5, 58),
            (4, 79),
            (6, 50),
            (7, 75),
            (8, 127)
        ]
    );
}

#[test]
fn a_block_has_one_hash_in_both_its_forms() {
    let whole = Block::new(View(1), BlockRef::GENESIS, vec![request()]);
    let hashes = Block::from_digests(View(1), BlockRef::GENESIS, vec![request().digest()]);
    assert_eq!(whole.reference(), hashes.reference());
    // As Python's hashlib makes it of the documented layout.
    assert_eq!(whole.reference().id.fingerprint(), 0xa3d7_784f_7c7f_7bd9);
}

#[test]
fn settings_survive_the_trip_to_another_process() {
    let mut settings = consensus_shim::Settings::new(7);
    settings.committee = settings.committee.with_trees(2);
    settings.load = consensus_shim::Load::Open { rate: 0.1 };
    let json = serde_json::to_string(&settings).unwrap();
    assert_eq!(serde_json::from_str(&json).ok(), Some(settings));
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        cases: 4096,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_damaged_message_is_refused_or_is_another_message(
        message in select(samples()),
        damage in vec((any::<prop::sample::Index>(), any::<u8>()), 1..4),
    ) {
        let mut bytes = message.encode().to_vec();
        for (index, value) in damage {
            *index.get_mut(&mut bytes) = value;
        }
        if let Ok(other) = Message::decode(bytes.clone().into()) {
            prop_assert_eq!(other.encode(), bytes);
        }
    }
}
