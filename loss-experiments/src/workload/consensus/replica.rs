//! The role of a replica.

use std::{
    cell::OnceCell,
    collections::BTreeMap,
    io,
    rc::Rc,
    task::Context,
    time::{Duration, Instant},
};

use consensus_shim::{
    Keys, Replica, ReplicaId, Status,
    byzantine::{Adversary, AdversaryContext, Misbehaviour},
    driver::{Network, Observation, Observer, ReplicaDriver},
    signature::{CommitteeKeys, Signer},
};
use serde::{Deserialize, Serialize};
use transports::Transport;
use transports_sim::{Phases, Role};

use super::cpu_meter::{CpuMeter, VerifyCache};
use crate::{
    LabError,
    config::ConsensusPlan,
    netlab::{
        NodeEnv, NodeRole, Readings, Subnet,
        recording::{
            Kind, Recorder,
            trace::{Event, EventKind},
        },
    },
};

#[derive(Serialize, Deserialize)]
pub(crate) struct ReplicaSpec {
    pub(super) plan: ConsensusPlan,
    pub(super) keys: Keys,
    #[serde(skip)]
    pub(super) shared: Rc<Shared>,
}

#[derive(Default)]
pub(super) struct Shared {
    committee_keys: OnceCell<Result<CommitteeKeys, String>>,
    verify_cache: VerifyCache,
}

impl ReplicaSpec {
    fn signer(&self, meter: Option<&CpuMeter>) -> io::Result<Signer> {
        let parse = || self.keys.committee_keys().map_err(|e| e.to_string());
        let committee_keys = self.shared.committee_keys.get_or_init(parse).as_ref();
        let committee_keys = committee_keys.map_err(|error| io::Error::other(error.clone()))?;
        let signer = committee_keys
            .signer(self.keys.clone())
            .map_err(io::Error::other)?;
        Ok(match meter {
            Some(meter) => meter.signer(signer),
            None => signer,
        })
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct ReplicaReadings {
    pub status: Status,
    /// By type.
    pub messages_sent: BTreeMap<String, u64>,
    pub batching_time: Duration,
}

pub(super) struct ReplicaRole {
    driver: ReplicaDriver,
    commits: Vec<(u64, u64)>,
    /// Of a Byzantine replica, until it is known when warm-up ends.
    adversary: Option<(Misbehaviour, AdversaryContext)>,
}

impl ReplicaRole {
    pub fn new(spec: &ReplicaSpec, env: &mut NodeEnv<'_>) -> Result<Self, LabError> {
        let id = ReplicaId(env.host);
        let settings = &spec.plan.settings;
        let byzantine = &spec.plan.byzantine;
        let meter = env.platform.cpu().map(|cpu| CpuMeter {
            cpu,
            costs: spec.plan.costs,
            quorum: settings.committee.quorum(),
            verify_cache: spec.shared.verify_cache.clone(),
        });
        let mut join = |subnet, queue_bytes| {
            let mut transport = env.join(subnet, |config| config.queue_limit += queue_bytes)?;
            if let Some(meter) = &meter {
                transport = meter.transport(transport);
            }
            Ok::<_, LabError>(Network::new(transport))
        };
        let replicas = join(Subnet::Replicas, settings.block_queue_bytes())?;
        // A reply that the queue refused would cost its request half a view timeout.
        let clients = join(Subnet::Clients, settings.reply_queue_bytes())?;

        let replica = Replica::new(id, *settings, spec.signer(meter.as_ref())?);
        let mut driver = ReplicaDriver::new(replica, replicas, clients, env.platform.clock()?);
        if env.recorder.records(Kind::Trace) {
            driver.observer = Some(tracer(env.recorder.clone(), env.host, env.spec.replicas));
        }
        let mut adversary = None;
        if let Some((_, misbehaviour)) = byzantine.iter().find(|(replica, _)| *replica == id) {
            let slow = env.spec.faults.send_delays.keys();
            let context = AdversaryContext {
                id,
                committee: settings.committee,
                coalition: byzantine.iter().map(|(replica, _)| *replica).collect(),
                slow: slow.copied().map(ReplicaId).collect(),
                signer: spec.signer(meter.as_ref())?,
            };
            adversary = Some((*misbehaviour, context));
        }
        Ok(Self {
            driver,
            commits: Vec::new(),
            adversary,
        })
    }
}

fn tracer(recorder: Recorder, node: u16, replicas: u16) -> Observer {
    Box::new(move |observation| {
        let (kind, peer, message, number) = match observation {
            Observation::Sent(to, kind, view) => (EventKind::Sent, to.0, Some(kind as u8), view.0),
            Observation::Received(from, kind, view) => {
                (EventKind::Received, from.0, Some(kind as u8), view.0)
            }
            Observation::Requests(client) => (EventKind::Requests, replicas + client.0, None, 0),
            Observation::Certified(view) => (EventKind::Certified, node, None, view.0),
            Observation::Batching => (EventKind::Batching, node, None, 0),
        };
        recorder.event(Event {
            node,
            peer,
            kind,
            message,
            number,
        });
    })
}

impl Role for ReplicaRole {
    fn poll(&mut self, cx: &mut Context<'_>) -> io::Result<()> {
        self.driver.poll(cx, |height, chain| {
            self.commits.push((height, chain.fingerprint()));
        })?;
        if self.driver.replica.is_exhausted() {
            let why =
                "its presignatures ran out, and none may be used twice; raise --presignatures";
            return Err(io::Error::other(why));
        }
        Ok(())
    }

    fn is_linked(&self) -> bool {
        self.driver.consensus.is_linked() && self.driver.clients.is_linked()
    }

    fn start(&mut self, phases: &Phases) -> io::Result<()> {
        if let Some((misbehaviour, context)) = self.adversary.take() {
            self.driver.adversary =
                Some(Adversary::new(misbehaviour, context, phases.measured.start));
        }
        Ok(())
    }
}

impl NodeRole for ReplicaRole {
    fn transport(&mut self, subnet: Subnet) -> Option<&mut dyn Transport> {
        Some(match subnet {
            Subnet::Replicas => &mut *self.driver.consensus.transport,
            Subnet::Clients => &mut *self.driver.clients.transport,
        })
    }

    fn read(&mut self, _: Instant) -> io::Result<Readings> {
        let sent = self.driver.sent.iter();
        Ok(Readings::of_workload(&ReplicaReadings {
            status: self.driver.replica.status(),
            batching_time: self.driver.batching_time,
            messages_sent: sent
                .map(|(kind, count)| (kind.name().to_owned(), *count))
                .collect(),
        })?)
    }

    fn take_commits(&mut self) -> Vec<(u64, u64)> {
        std::mem::take(&mut self.commits)
    }
}
