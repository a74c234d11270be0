//! The role of a client.

use std::{io, ops::Range, task::Context, time::Instant};

use consensus_shim::{
    Client, ClientId, Settings,
    driver::{ClientDriver, Network},
};
use serde::{Deserialize, Serialize};
use transports::Transport;
use transports_sim::{Phases, Role};

use crate::{
    LabError,
    netlab::{
        Latencies, LatencyRecorder, NodeEnv, NodeRole, Readings, RequestReadings, Subnet,
        recording::{
            Recorder,
            trace::{Event, EventKind},
        },
    },
};

/// Small, since a client keeps its requests anyway, and skips those that complete meanwhile.
const QUEUE_BYTES: usize = 256 << 10;

#[derive(Serialize, Deserialize)]
pub(super) struct ClientReadings {
    pub malformed_replies: u64,
}

pub(super) struct ClientRole {
    id: ClientId,
    host: u16,
    settings: Settings,
    driver: ClientDriver,
    measured: Range<Instant>,
    last_completion: Instant,
    latencies: LatencyRecorder,
    recorder: Recorder,
    is_waiting: bool,
}

impl ClientRole {
    pub fn new(settings: Settings, env: &mut NodeEnv<'_>) -> Result<Self, LabError> {
        let transport = env.join(Subnet::Clients, |config| config.queue_limit = QUEUE_BYTES)?;
        let clock = env.platform.clock()?;
        let now = clock.now();
        Ok(Self {
            id: ClientId(env.host - env.spec.replicas),
            host: env.host,
            settings,
            driver: ClientDriver::new(Network::new(transport), clock),
            measured: now..now,
            last_completion: now,
            latencies: LatencyRecorder::default(),
            recorder: env.recorder.clone(),
            is_waiting: false,
        })
    }
}

impl Role for ClientRole {
    fn poll(&mut self, cx: &mut Context<'_>) -> io::Result<()> {
        self.driver.poll(cx, |at, latency| {
            self.last_completion = at;
            if self.measured.contains(&at) {
                self.latencies.record(at - self.measured.start, latency);
                self.recorder.sample(self.id.0, latency);
                let micros = latency.as_micros() as u64;
                self.recorder
                    .event(Event::local(self.host, EventKind::Completed, micros));
            }
        })?;
        let is_waiting = self.driver.client.as_ref().is_some_and(Client::is_waiting);
        if is_waiting != self.is_waiting {
            self.is_waiting = is_waiting;
            let event = Event::local(self.host, EventKind::Waiting, is_waiting.into());
            self.recorder.event(event);
        }
        Ok(())
    }

    fn is_linked(&self) -> bool {
        self.driver.replicas.is_linked()
    }

    fn start(&mut self, phases: &Phases) -> io::Result<()> {
        self.driver.client = Some(Client::new(self.id, self.settings, phases.start));
        self.measured = phases.measured.clone();
        self.last_completion = phases.start;
        Ok(())
    }
}

impl NodeRole for ClientRole {
    fn transport(&mut self, subnet: Subnet) -> Option<&mut dyn Transport> {
        match subnet {
            Subnet::Replicas => None,
            Subnet::Clients => Some(&mut *self.driver.replicas.transport),
        }
    }

    fn read(&mut self, now: Instant) -> io::Result<Readings> {
        let client = self.driver.client.as_ref();
        let client = client.expect("a role is read once it has started");
        let unfinished = client.unfinished(now);
        let mut readings = Readings::of_workload(&ClientReadings {
            malformed_replies: client.malformed(),
        })?;
        readings.requests = Some(RequestReadings {
            completed: self.latencies.count(),
            unfinished: unfinished.count,
            oldest_unfinished: unfinished.oldest,
            silence: now - self.last_completion,
        });
        Ok(readings)
    }

    fn latencies(&self) -> Option<Latencies> {
        Some(self.latencies.latencies())
    }
}
