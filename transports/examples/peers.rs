//! A tokio application with one task for each peer: `cargo run -p transports --example peers quic`.
//!
//! A transport works only while it is polled, so one task owns it and does nothing else. Each
//! peer's task reaches it through a [`Connection`], whose `send` waits while that peer's queue is
//! full. A slow peer therefore holds up only its own task. Here three endpoints run in one process.
#![allow(clippy::print_stdout)]

use std::{collections::BTreeMap, error::Error, time::Duration};

use bytes::Bytes;
use tokio::{
    sync::{mpsc, oneshot},
    task::JoinSet,
};
use transports::{
    Config, Counters, Credentials, Event, PeerId, Protocol, SendError, Socket, Transport,
};

type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

/// How many messages each endpoint sends to each peer.
pub const MESSAGES: u64 = 100;

/// A message on its way to the transport's task, which says when it has been queued.
struct Outgoing {
    to: PeerId,
    message: Bytes,
    queued: oneshot::Sender<()>,
}

/// One peer, as its task sees it.
struct Connection {
    peer: PeerId,
    outgoing: mpsc::Sender<Outgoing>,
    /// Unbounded, since a transport that waited for one reader would acknowledge no peer. The
    /// application's own protocol must limit what a peer sends unanswered.
    incoming: mpsc::UnboundedReceiver<Bytes>,
}

impl Connection {
    /// Waits until the peer's queue has taken the message.
    async fn send(&mut self, message: Bytes) -> Result<()> {
        let (queued, is_queued) = oneshot::channel();
        let to = self.peer;
        self.outgoing
            .send(Outgoing {
                to,
                message,
                queued,
            })
            .await?;
        Ok(is_queued.await?)
    }

    async fn recv(&mut self) -> Result<Bytes> {
        Ok(self.incoming.recv().await.ok_or("the link was reset")?)
    }
}

/// The task of one peer. This is where an application's own protocol goes.
async fn talk(mut connection: Connection) -> Result<()> {
    let block = Bytes::from(vec![0; 16 << 10]);
    for _ in 0..MESSAGES {
        connection.send(block.clone()).await?;
    }
    for _ in 0..MESSAGES {
        connection.recv().await?;
    }
    Ok(())
}

/// The task that owns the transport. It closes it once every [`Connection`] has been dropped.
async fn drive(
    mut transport: Box<dyn Transport>,
    mut outgoing: mpsc::Receiver<Outgoing>,
    mut incoming: BTreeMap<PeerId, mpsc::UnboundedSender<Bytes>>,
) -> Result<Counters> {
    // Messages that found their queue full: at most one for each peer, whose task is waiting.
    let mut blocked = BTreeMap::new();
    loop {
        let next = tokio::select! {
            next = outgoing.recv() => match next {
                Some(next) => next,
                None => break,
            },
            event = transport.recv() => match event? {
                Event::Writable(peer) => match blocked.remove(&peer) {
                    Some(retry) => retry,
                    None => continue,
                },
                Event::Message { from, message } => {
                    if let Some(task) = incoming.get(&from) {
                        // It fails only if that task has finished.
                        let _ = task.send(message);
                    }
                    continue;
                }
                // Messages may have been lost, so that peer's task must not wait for them.
                Event::LinkReset(peer) => {
                    incoming.remove(&peer);
                    continue;
                }
                _ => continue,
            },
        };
        match transport.send(next.to, next.message.clone()) {
            Ok(()) => _ = next.queued.send(()),
            Err(SendError::QueueFull(peer)) => _ = blocked.insert(peer, next),
            Err(error) => return Err(error.into()),
        }
    }
    let counters = transport.counters();
    // Dropping the transport would discard what is still queued or unacknowledged.
    transport.close(Duration::from_secs(5)).await?;
    Ok(counters)
}

/// Runs one endpoint until it has finished with every peer.
async fn endpoint(transport: Box<dyn Transport>) -> Result<Counters> {
    let (to_transport, outgoing) = mpsc::channel(16);
    let mut inboxes = BTreeMap::new();
    let mut tasks = JoinSet::new();
    for peer in transport.peers() {
        let (inbox, incoming) = mpsc::unbounded_channel();
        inboxes.insert(peer, inbox);
        let outgoing = to_transport.clone();
        tasks.spawn(talk(Connection {
            peer,
            outgoing,
            incoming,
        }));
    }
    drop(to_transport);
    let counters = drive(transport, outgoing, inboxes).await?;
    while let Some(outcome) = tasks.join_next().await {
        outcome??;
    }
    Ok(counters)
}

/// Runs a group of three on loopback, and returns what each endpoint counted.
pub async fn run_group(protocol: Protocol) -> Result<Vec<Counters>> {
    let ids = [0, 1, 2].map(PeerId);
    let mut sockets = Vec::new();
    for _ in ids {
        sockets.push(Socket::bind(protocol, ([127, 0, 0, 1], 0).into())?);
    }
    let addresses = sockets.iter().map(Socket::address);
    let group: Vec<_> = ids.into_iter().zip(addresses).collect();
    let mut credentials = Vec::new();
    if protocol == Protocol::Quic {
        credentials = Credentials::deal(ids)?;
    }

    let mut endpoints = JoinSet::new();
    for (id, socket) in ids.into_iter().zip(sockets) {
        let mut config = Config::new(id, group.clone());
        config.credentials = credentials.get(usize::from(id.0)).cloned();
        // Small, so that the queues fill.
        config.queue_limit = 64 << 10;
        endpoints.spawn(endpoint(socket.join(config)?));
    }
    endpoints.join_all().await.into_iter().collect()
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let name = std::env::args().nth(1).unwrap_or("rudp".to_owned());
    let group = run_group(name.parse()?);
    // `udp` never retransmits, so a task could wait forever.
    for counters in tokio::time::timeout(Duration::from_secs(30), group).await?? {
        println!(
            "sent {}, received {}, waited {} times for a full queue",
            counters.messages_sent, counters.messages_received, counters.queue_full
        );
    }
    Ok(())
}
