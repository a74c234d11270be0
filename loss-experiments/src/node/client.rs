//! The role of a client.

use std::{io, ops::Range, task::Context, time::Instant};

use consensus_shim::{
    Client, ClientId, Settings,
    driver::{ClientDriver, Network},
};

use transports::{Clock, Transport};

use super::{
    Harness, Role,
    control::{Addresses, ClientReadings, Readings, Seat},
    endpoint::{Endpoint, OwnLinks, Side},
    real_clock,
};
use crate::{
    LabError, RunConfig,
    recording::{
        Recorder,
        trace::{Event, What},
    },
    result::{Latencies, LatencyRecorder},
};

pub(crate) struct ClientRole {
    id: ClientId,
    settings: Settings,
    driver: ClientDriver,
    own_links: OwnLinks,
    measured: Range<Instant>,
    last_completion: Instant,
    latencies: LatencyRecorder,
    recorder: Recorder,
    /// Its number as a host, and whether it was last traced as waiting.
    traced: (u16, bool),
}

pub(super) async fn join(
    harness: &mut Harness<'_>,
    config: &RunConfig,
    id: ClientId,
    seat: &Seat,
) -> Result<ClientRole, LabError> {
    let endpoint = Endpoint::bind(Side::Clients, config, seat)?;
    let directory = harness
        .exchange(Addresses {
            clients: endpoint.address(),
            ..seat.bind
        })
        .await?;
    let own_links = endpoint.own_links();
    let transport = endpoint.join(&directory, &harness.recorder)?;
    let role = ClientRole::new(
        config,
        id,
        transport,
        real_clock()?,
        harness.recorder.clone(),
    );
    Ok(ClientRole { own_links, ..role })
}

impl ClientRole {
    pub fn new(
        config: &RunConfig,
        id: ClientId,
        transport: Box<dyn Transport>,
        clock: Box<dyn Clock>,
        recorder: Recorder,
    ) -> Self {
        let now = clock.now();
        Self {
            id,
            settings: config.consensus_settings(),
            driver: ClientDriver::new(Network::new(transport), clock),
            own_links: OwnLinks::default(),
            measured: now..now,
            last_completion: now,
            latencies: LatencyRecorder::default(),
            recorder,
            traced: (config.replicas + id.0, false),
        }
    }
}

impl Role for ClientRole {
    fn turn(&mut self, cx: &mut Context<'_>) -> io::Result<()> {
        self.driver.turn(cx, |at, latency| {
            self.last_completion = at;
            if self.measured.contains(&at) {
                self.latencies.record(at - self.measured.start, latency);
                self.recorder.sample(self.id.0, latency);
            }
        })?;
        let is_waiting = self.driver.client.as_ref().is_some_and(Client::is_waiting);
        if std::mem::replace(&mut self.traced.1, is_waiting) != is_waiting {
            self.recorder
                .event(Event::of(self.traced.0, What::Waiting, is_waiting.into()));
        }
        Ok(())
    }

    fn is_linked(&self) -> bool {
        self.driver.replicas.is_linked()
    }

    fn start(&mut self, start: Instant, measured: Range<Instant>) -> Result<(), LabError> {
        self.own_links
            .impair(&mut *self.driver.replicas.transport, start)?;
        self.driver.client = Some(Client::new(self.id, self.settings, start));
        (self.measured, self.last_completion) = (measured, start);
        Ok(())
    }

    fn read(&mut self, now: Instant) -> io::Result<Readings> {
        let client = self.driver.client.as_ref().map(|client| ClientReadings {
            completed: self.latencies.count(),
            unfinished: client.unfinished(now),
            silence: now - self.last_completion,
            malformed: client.malformed(),
        });
        Ok(Readings {
            clients: self.driver.replicas.transport.counters(),
            client,
            ..Readings::default()
        })
    }

    fn latencies(&self) -> Option<Latencies> {
        Some(self.latencies.latencies())
    }
}
