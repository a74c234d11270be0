//! The role of a replica.

use std::{io, ops::Range, task::Context, time::Instant};

use consensus_shim::{
    Keys, Replica, ReplicaId,
    driver::{Network, Observation, Observer, ReplicaDriver},
};
use transports::Effective;

use super::{
    Harness, Role,
    control::{Addresses, Readings, Seat},
    endpoint::{Endpoint, OwnLinks, Side},
    slow::slowed,
};
use crate::{
    Fault, LabError, RunConfig,
    recording::{
        Recorder,
        trace::{Event, What},
    },
};

pub(super) struct ReplicaRole {
    driver: ReplicaDriver,
    /// For the consensus network and the client network.
    own_links: [OwnLinks; 2],
    commits: Vec<(u64, u64)>,
}

pub(super) async fn join(
    harness: &mut Harness<'_>,
    config: &RunConfig,
    id: ReplicaId,
    keys: Keys,
    seat: &Seat,
) -> Result<ReplicaRole, LabError> {
    let consensus = Endpoint::bind(Side::Consensus, config, seat)?;
    let clients = Endpoint::bind(Side::Clients, config, seat)?;
    let own = Addresses {
        consensus: consensus.address(),
        clients: clients.address(),
    };
    let directory = harness.exchange(own).await?;

    let (settings, replicas) = (config.consensus_settings(), config.replicas);
    let own_links = [consensus.own_links(), clients.own_links()];
    let consensus = consensus.join(&directory, &harness.recorder, 0..replicas, |_| {})?;
    let clients = clients.join(
        &directory,
        &harness.recorder,
        replicas..replicas + config.clients,
        |config| {
            // A reply that the queue refused would cost its request half a view timeout.
            config.queue_limit += settings.reply_queue_bytes();
        },
    )?;
    let lateness = config.fault.iter().filter_map(|fault| match fault {
        Fault::Slow { replica, by } if *replica == id => Some(by.0),
        _ => None,
    });
    let lateness = lateness.sum();
    let consensus = Network::new(slowed(consensus, lateness)?);
    let clients = Network::new(slowed(clients, lateness)?);
    let replica = Replica::new(id, settings, keys.into_scheme().map_err(io::Error::other)?);
    let mut driver = ReplicaDriver::new(replica, consensus, clients)?;
    driver.observer = config
        .trace
        .then(|| tracer(harness.recorder.clone(), id.0, replicas));
    Ok(ReplicaRole {
        driver,
        own_links,
        commits: Vec::new(),
    })
}

fn tracer(recorder: Recorder, node: u16, replicas: u16) -> Observer {
    Box::new(move |observation| {
        let (what, peer, message, number) = match observation {
            Observation::Sent(to, kind, view) => (What::Sent, to.0, Some(kind), view.0),
            Observation::Received(from, kind, view) => (What::Received, from.0, Some(kind), view.0),
            Observation::Requests(client) => (What::Requests, replicas + client.0, None, 0),
            Observation::Certified(view) => (What::Certified, node, None, view.0),
            Observation::Batching => (What::Batching, node, None, 0),
            _ => return,
        };
        recorder.event(Event {
            node,
            peer,
            what,
            message,
            number,
        });
    })
}

impl Role for ReplicaRole {
    fn turn(&mut self, cx: &mut Context<'_>) -> io::Result<()> {
        self.driver.turn(cx, |height, chain| {
            self.commits.push((height, chain.fingerprint()))
        })
    }

    fn is_linked(&self) -> bool {
        self.driver.consensus.is_linked() && self.driver.clients.is_linked()
    }

    fn effective(&self) -> Option<Effective> {
        Some(self.driver.consensus.transport.effective().clone())
    }

    fn start(&mut self, start: Instant, _: Range<Instant>) -> Result<(), LabError> {
        let networks = [&mut self.driver.consensus, &mut self.driver.clients];
        for (network, links) in networks.into_iter().zip(&self.own_links) {
            links.impair(&mut *network.transport, start)?;
        }
        Ok(())
    }

    fn read(&mut self, _: Instant) -> io::Result<Readings> {
        Ok(Readings {
            consensus: self.driver.consensus.transport.counters(),
            clients: self.driver.clients.transport.counters(),
            messages_sent: self
                .driver
                .sent
                .iter()
                .map(|(kind, count)| (kind.name().to_owned(), *count))
                .collect(),
            replica: Some(self.driver.replica.status()),
            ..Readings::default()
        })
    }

    fn take_commits(&mut self) -> Vec<(u64, u64)> {
        std::mem::take(&mut self.commits)
    }
}
