//! All that the processes of a run have reported.

use std::{
    collections::BTreeMap,
    sync::atomic::AtomicBool,
    time::{Duration, Instant, SystemTime},
};

use consensus_shim::Keys;
use transports::Effective;

use super::agreement::Agreement;
use crate::{
    RunConfig, WarningCode, Warnings,
    node::control::{Name, Report, Sample},
    result::{HostResult, Latencies, Second},
};

/// Why a run ended before its time.
#[derive(Debug)]
pub(crate) enum Cut {
    Interrupted,
    Failed(String),
}

#[derive(Debug, Default)]
pub(crate) struct NodeRecord {
    /// Of the samples between these two, only `seconds` are kept, for a run may last all night.
    pub first: Option<Sample>,
    pub last: Option<Sample>,
    pub seconds: Vec<Second>,
    pub crashed: bool,
    /// Whether that was because its real host was lost.
    pub is_lost: bool,
}

#[derive(Debug)]
pub(crate) struct Record {
    pub config: RunConfig,
    pub started: SystemTime,
    /// From the call to the first request.
    pub setup_s: Option<f64>,
    pub nodes: BTreeMap<Name, NodeRecord>,
    pub effective: Option<Effective>,
    pub latencies: Vec<Latencies>,
    pub agreement: Agreement,
    /// How long the dealer took; zero until it is done.
    pub dealing: Duration,
    /// Of a simulation.
    pub fingerprint: Option<String>,
    pub hosts: Vec<HostResult>,
    /// For how long the runner was stopped. The nodes wait once their pipes to it are full.
    pub runner_suspended: Duration,
    pub cut: Option<Cut>,
    pub warnings: Warnings,
}

impl Record {
    pub fn new(config: RunConfig) -> Self {
        let byzantine = config.byzantine();
        let honest = config
            .committee()
            .members()
            .filter(|id| byzantine.iter().all(|(other, _)| other != id));
        Self {
            agreement: Agreement::new(honest),
            config,
            started: SystemTime::now(),
            setup_s: None,
            nodes: BTreeMap::new(),
            effective: None,
            latencies: Vec::new(),
            dealing: Duration::ZERO,
            fingerprint: None,
            hosts: Vec::new(),
            runner_suspended: Duration::ZERO,
            cut: None,
            warnings: Warnings::default(),
        }
    }

    /// Makes the replicas' keys, and notes what that took. `None` if the user has interrupted it.
    pub fn deal(&mut self, entropy: [u8; 32], interrupt: &AtomicBool) -> Option<Vec<Keys>> {
        self.config.protocol.presignatures = self.config.presignatures();
        let start = Instant::now();
        let keys = crate::dealer::deal(self.config.key_plan(), entropy, interrupt);
        if keys.is_some() {
            self.dealing = start.elapsed();
        } else {
            self.cut = Some(Cut::Interrupted);
        }
        keys
    }

    /// Files a report of the measurement, and says whether it is the process's last.
    pub fn file(&mut self, name: Name, report: Report) -> bool {
        let node = self.nodes.entry(name).or_default();
        match (report, name) {
            (Report::Sample(sample), _) => node.push(*sample),
            (Report::Committed(commits), Name::Replica(id)) => self.agreement.record(id, &commits),
            (Report::Crashing, Name::Replica(id)) => {
                node.crashed = true;
                self.agreement.retire(id);
                return true;
            }
            (Report::Finished(latencies), _) => {
                self.latencies.extend(latencies);
                return true;
            }
            (Report::Failed(error), _) => {
                self.cut
                    .get_or_insert(Cut::Failed(format!("{name} failed: {error}")));
                return true;
            }
            _ => {}
        }
        false
    }

    /// Notes that the line to a real host broke. For a replica, that is a crash like any other.
    pub fn lose(&mut self, name: Name, account: String) {
        let node = self.nodes.entry(name).or_default();
        (node.crashed, node.is_lost) = (true, true);
        match name {
            Name::Replica(id) => self.agreement.retire(id),
            Name::Client(_) => self.cut = self.cut.take().or(Some(Cut::Failed(account.clone()))),
            Name::Switch | Name::Porter(_) => {}
        }
        self.warnings.add(WarningCode::HostLost, account);
    }

    /// Requests completed in the measured time so far.
    pub fn completed(&self) -> u64 {
        let latest = self
            .nodes
            .values()
            .filter_map(|node| node.last.as_ref()?.readings.client);
        latest.map(|client| client.completed).sum()
    }
}
