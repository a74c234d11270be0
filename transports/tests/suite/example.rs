//! The example with one task for each peer, on loopback.

use std::time::Duration;

use transports::Protocol;

#[allow(dead_code, reason = "its `main` is not called")]
#[path = "../../examples/peers.rs"]
mod peers;

#[tokio::test]
async fn every_task_gets_its_messages_through_full_queues_and_all_shut_down() {
    for protocol in [
        Protocol::Tcp,
        Protocol::Sctp,
        Protocol::Quic,
        Protocol::Rudp,
    ] {
        let group = tokio::time::timeout(Duration::from_secs(60), peers::run_group(protocol));
        let endpoints = group.await.unwrap().unwrap();
        assert_eq!(endpoints.len(), 3);
        for counters in &endpoints {
            assert_eq!(
                counters.messages_received,
                2 * peers::MESSAGES,
                "{protocol}"
            );
        }
        assert!(endpoints.iter().any(|it| it.queue_full > 0), "{protocol}");
    }
}
