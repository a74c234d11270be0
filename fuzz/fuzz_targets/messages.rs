//! Consensus messages, and a replica and a client that get them.
#![no_main]

use std::{sync::LazyLock, time::Instant};

use bytes::Bytes;
use consensus_shim::{
    Client, ClientId, Consensus, KeyPlan, Keys, Message, Replica, ReplicaId, Settings,
    SignatureScheme, wire::Wire,
};

static KEYS: LazyLock<Keys> = LazyLock::new(|| {
    let mut plan = KeyPlan::new(SignatureScheme::Secp256k1, 4);
    plan.difference_bits = Some(1);
    Keys::deal(plan, [1; 32]).remove(1)
});

libfuzzer_sys::fuzz_target!(|input: (u8, bool, Vec<(u8, &[u8])>)| {
    let mut settings = Settings::new(4);
    let now = Instant::now();
    settings.consensus = Consensus::ALL[usize::from(input.0) % Consensus::ALL.len()];
    if input.1 {
        settings.committee = settings.committee.with_trees(2);
    }
    let mut replica = Replica::new(ReplicaId(1), settings, KEYS.clone().into_signer().unwrap());
    let mut client = Client::new(ClientId(0), settings, now);
    client.tick(now, |_, _| true);
    for (from, bytes) in input.2 {
        let from = ReplicaId((from % 5).into());
        let bytes = Bytes::copy_from_slice(bytes);
        if let Ok(message) = Message::decode(bytes.clone()) {
            assert_eq!(Message::decode(message.encode()), Ok(message));
        }
        replica.handle_message(from, bytes.clone(), now);
        replica.handle_request(ClientId(0), bytes.clone(), now);
        replica.tick(now);
        client.handle_reply(from, bytes, now);
    }
    assert_eq!(replica.status().height, 0);
});
