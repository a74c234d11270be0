//! When a client sends, and when it is done.

use std::time::{Duration, Instant};

use consensus_shim::{
    Client, ClientId, ClientMessage, Load, Outcome, ReplicaId, Reply, Settings, wire::Wire,
};

use crate::{cluster::Cluster, transcript::MS};

fn client(load: Load, start: Instant) -> Client {
    let mut settings = Settings::new(4);
    settings.load = load;
    Client::new(ClientId(0), settings, start)
}

fn reply(client: &mut Client, from: u16, outcome: u64, now: Instant) -> Option<Duration> {
    let reply = Reply {
        sequence: 0,
        outcome: Outcome(outcome),
        payload: "".into(),
    };
    client.handle_reply(ReplicaId(from), reply.encode(), now)
}

/// Ticks, and returns what r0 is sent.
fn tick(client: &mut Client, now: Instant, r0_has_room: bool) -> Vec<ClientMessage> {
    let mut sent = Vec::new();
    client.tick(now, |to, message| {
        if to == ReplicaId(0) && r0_has_room {
            sent.push(ClientMessage::decode(message).unwrap());
        }
        to != ReplicaId(0) || r0_has_room
    });
    sent
}

#[test]
fn a_request_completes_at_f_plus_one_matching_replies_from_distinct_replicas() {
    let start = Instant::now();
    let mut client = client(Load::Closed { in_flight: 1 }, start);
    tick(&mut client, start, true);
    assert_eq!(reply(&mut client, 0, 7, start + MS), None);
    assert_eq!(reply(&mut client, 0, 7, start + 2 * MS), None);
    assert_eq!(reply(&mut client, 1, 8, start + 3 * MS), None);
    assert_eq!(reply(&mut client, 2, 7, start + 4 * MS), Some(4 * MS));
    assert_eq!(reply(&mut client, 3, 7, start + 5 * MS), None);
}

#[test]
fn the_answer_to_a_reminder_leaves_a_replicas_first_reply_standing() {
    let now = Instant::now();
    let mut client = client(Load::Closed { in_flight: 1 }, now);
    tick(&mut client, now, true);
    assert_eq!(reply(&mut client, 0, 7, now), None);
    assert_eq!(reply(&mut client, 0, Outcome::EARLIER.0, now), None);
    assert_eq!(reply(&mut client, 1, 7, now + MS), Some(MS));
}

#[test]
fn what_a_full_queue_or_a_reset_kept_from_a_replica_is_sent_later() {
    let now = Instant::now();
    let mut client = client(Load::Closed { in_flight: 3 }, now);
    tick(&mut client, now, false);
    assert_eq!(tick(&mut client, now, true).len(), 3);
    assert_eq!(tick(&mut client, now, true).len(), 0);
    client.handle_reset(ReplicaId(0));
    assert_eq!(tick(&mut client, now, true).len(), 3);
    let overdue = client.deadline().unwrap();
    assert!(matches!(
        tick(&mut client, overdue, true)[..],
        [ClientMessage::Reminder(_), _, _]
    ));
}

#[test]
fn open_loop_latency_counts_from_the_intended_time() {
    let start = Instant::now();
    let mut client = client(Load::Open { rate: 100.0 }, start);
    let late = start + 55 * MS;
    let unfinished = client.unfinished(late);
    assert_eq!((unfinished.count, unfinished.oldest), (6, 55 * MS));
    assert_eq!(tick(&mut client, late, true).len(), 6);
    reply(&mut client, 0, 7, late + MS);
    assert_eq!(reply(&mut client, 1, 7, late + MS), Some(56 * MS));
}

#[test]
fn open_loop_clients_share_the_rate() {
    let mut settings = Settings::new(4);
    settings.clients = 3;
    settings.load = Load::Open { rate: 2_000.0 };
    let mut cluster = Cluster::new(settings);
    cluster.run(100 * MS);
    assert!((1_990..=2_010).contains(&cluster.run(1_000 * MS)));
}
