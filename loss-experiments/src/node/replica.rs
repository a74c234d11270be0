//! The role of a replica.

use std::{io, ops::Range, task::Context, time::Instant};

use consensus_shim::{
    Keys, Replica, ReplicaId,
    byzantine::{Adversary, Misbehaviour, Plot},
    driver::{Network, Observation, Observer, ReplicaDriver},
    signature::Signer,
};
use transports::{Effective, Transport};

use super::{
    Clocks, Harness, Role,
    control::{Addresses, Readings, Seat},
    endpoint::{Endpoint, OwnLinks, Side},
    real_clock,
    slow::slowed,
};
use crate::{
    Fault, LabError, RunConfig,
    recording::{
        Recorder,
        trace::{Event, What},
    },
};

pub(crate) struct ReplicaRole {
    driver: ReplicaDriver,
    /// For the consensus network and the client network.
    own_links: [OwnLinks; 2],
    commits: Vec<(u64, u64)>,
    /// Of a Byzantine replica, until the time is known at which it turns.
    plot: Option<(Misbehaviour, Plot)>,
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

    let own_links = [consensus.own_links(), clients.own_links()];
    let transports = [
        consensus.join(&directory, &harness.recorder)?,
        clients.join(&directory, &harness.recorder)?,
    ];
    let roster = keys.roster().map_err(io::Error::other)?;
    let signer = || roster.signer(keys.clone()).map_err(io::Error::other);
    let role = ReplicaRole::new(
        config,
        id,
        transports,
        signer,
        &real_clock,
        harness.recorder.clone(),
    )?;
    Ok(ReplicaRole { own_links, ..role })
}

impl ReplicaRole {
    /// `transports` are for the consensus network and the client network.
    pub fn new(
        config: &RunConfig,
        id: ReplicaId,
        transports: [Box<dyn Transport>; 2],
        signer: impl Fn() -> io::Result<Signer>,
        clocks: Clocks<'_>,
        recorder: Recorder,
    ) -> io::Result<Self> {
        let lateness = config.fault.iter().filter_map(|fault| match fault {
            Fault::Slow { replica, by } if *replica == id => Some(by.0),
            _ => None,
        });
        let lateness = lateness.sum();
        let [consensus, clients] =
            transports.map(|one| slowed(one, lateness, clocks).map(Network::new));
        let replica = Replica::new(id, config.consensus_settings(), signer()?);
        let mut driver = ReplicaDriver::new(replica, consensus?, clients?, clocks()?);
        driver.observer = config
            .trace
            .then(|| tracer(recorder, id.0, config.replicas));

        let (committee, byzantine) = (config.committee(), config.byzantine());
        let mut plot = None;
        if let Some((_, misbehaviour)) = byzantine.iter().find(|(replica, _)| *replica == id) {
            let coalition = byzantine.iter().map(|(replica, _)| *replica).collect();
            let slow = config.fault.iter().filter_map(|fault| match fault {
                Fault::Slow { replica, .. } => Some(*replica),
                _ => None,
            });
            plot = Some((
                *misbehaviour,
                Plot {
                    id,
                    committee,
                    coalition,
                    slow: slow.collect(),
                    signer: signer()?,
                },
            ));
        }
        Ok(Self {
            driver,
            own_links: Default::default(),
            commits: Vec::new(),
            plot,
        })
    }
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
        })?;
        match self.driver.replica.is_exhausted() {
            true => Err(io::Error::other(
                "its presignatures ran out, and none may be used twice; raise --presignatures",
            )),
            false => Ok(()),
        }
    }

    fn is_linked(&self) -> bool {
        self.driver.consensus.is_linked() && self.driver.clients.is_linked()
    }

    fn effective(&self) -> Option<Effective> {
        Some(self.driver.consensus.transport.effective().clone())
    }

    fn start(&mut self, start: Instant, measured: Range<Instant>) -> Result<(), LabError> {
        let turn = |(misbehaviour, plot)| Adversary::new(misbehaviour, plot, measured.start);
        self.driver.adversary = self.plot.take().map(turn);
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
