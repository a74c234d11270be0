//! All that the processes of a run have reported.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use profiles::network::Node;
use serde::{Deserialize, Serialize};
use transports::Effective;

use super::{
    control::{ProcessId, Report},
    latency::{Latencies, LatencyRecorder},
    readings::{Interval, IntervalSummary, RequestReadings, Sample},
    spec::{Backend, LabSpec},
    testbed::HostFacts,
};
use crate::{WarningCode, Warnings};

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum AbortReason {
    Interrupted,
    Failed(String),
}

/// The guest in which a run took place.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct GuestFacts {
    /// The release of its Linux.
    pub kernel: String,
    /// What carried the packets: `netem` or `switch`.
    pub forwarder: Backend,
    /// The memory that it had.
    pub memory_mib: f64,
    /// The part of it that it touched, and so took from this machine.
    pub used_memory_mib: Option<f64>,
}

#[derive(Debug, Default)]
pub(crate) struct ProcessRecord {
    /// Of the samples between these two, only `seconds` are kept, since a run may last all night.
    pub first: Option<Sample>,
    pub last: Option<Sample>,
    pub seconds: Vec<IntervalSummary>,
    pub crashed: bool,
    /// Whether that was because its real host was lost.
    pub is_lost: bool,
}

impl ProcessRecord {
    /// All of the measured time that the process reported on.
    pub fn measured(&self) -> Option<Interval<'_>> {
        Some(Interval {
            first: self.first.as_ref()?,
            last: self.last.as_ref()?,
        })
    }

    fn push(&mut self, sample: Sample) {
        let last = &sample;
        match &self.last {
            Some(first) => self.seconds.push(Interval { first, last }.summary()),
            None => self.first = Some(sample.clone()),
        }
        self.last = Some(sample);
    }
}

#[derive(Debug)]
pub(crate) struct Record {
    /// With the backend and the seed that were used.
    pub spec: LabSpec,
    /// The real time at which warm-up began, if it did.
    pub started: Option<Instant>,
    pub processes: BTreeMap<ProcessId, ProcessRecord>,
    pub effective: Option<Effective>,
    pub latencies: Vec<Latencies>,
    /// Those that the caller has yet to take.
    pub commits: Vec<(Node, Vec<(u64, u64)>)>,
    /// Of a simulation.
    pub fingerprint: Option<String>,
    /// The real host of each node.
    pub hosts: Vec<HostFacts>,
    pub guest: Option<GuestFacts>,
    /// In a guest: the reports that the host has yet to get.
    pub(super) to_relay: Option<Vec<(ProcessId, Report)>>,
    /// For how long the runner was stopped. The nodes wait once their pipes to it are full.
    pub runner_suspended: Duration,
    pub aborted: Option<AbortReason>,
    pub warnings: Warnings,
}

impl Record {
    pub fn new(spec: LabSpec) -> Self {
        Self {
            spec,
            started: None,
            processes: BTreeMap::new(),
            effective: None,
            latencies: Vec::new(),
            commits: Vec::new(),
            fingerprint: None,
            hosts: Vec::new(),
            guest: None,
            to_relay: None,
            runner_suspended: Duration::ZERO,
            aborted: None,
            warnings: Warnings::default(),
        }
    }

    pub fn replica(&self, index: u16) -> Option<&ProcessRecord> {
        self.processes.get(&ProcessId::Node(Node::Replica(index)))
    }

    /// Ends the run early. The first reason is kept.
    pub fn abort(&mut self, reason: AbortReason) {
        self.aborted.get_or_insert(reason);
    }

    /// Adds a report of the measurement. True if it is the process's last.
    pub(super) fn add(&mut self, id: ProcessId, report: Report) -> bool {
        if let Some(to_relay) = &mut self.to_relay {
            to_relay.push((id, report.clone()));
        }
        let process = self.processes.entry(id).or_default();
        match (report, id) {
            (Report::Sample(sample), _) => {
                process.push(*sample);
                return false;
            }
            (Report::Committed(commits), ProcessId::Node(node)) => {
                self.commits.push((node, commits));
                return false;
            }
            (Report::Crashing, _) => process.crashed = true,
            (Report::Finished(latencies), _) => self.latencies.extend(latencies),
            (Report::Failed(error), _) => {
                self.abort(AbortReason::Failed(format!("{id} failed: {error}")));
            }
            // The run goes on without a replica, as after a crash.
            (Report::Lost(account), _) => {
                process.crashed = true;
                process.is_lost = true;
                if matches!(id, ProcessId::Node(Node::Client(_))) {
                    self.abort(AbortReason::Failed(account.clone()));
                }
                self.warnings.add(WarningCode::HostLost, account);
            }
            _ => return false,
        }
        true
    }

    /// Notes the settings in force of the transport under test, and warns of those that differ.
    pub(super) fn set_effective(&mut self, effective: Option<Effective>) {
        for departure in effective.iter().flat_map(|it| it.departures.values()) {
            self.warnings.add(WarningCode::SettingChanged, departure);
        }
        self.effective = effective;
    }

    pub fn all_latencies(&self) -> LatencyRecorder {
        let mut all = LatencyRecorder::default();
        for latencies in &self.latencies {
            all.add(latencies);
        }
        all
    }

    pub fn nodes(&self) -> impl Iterator<Item = (Node, &ProcessRecord)> {
        self.processes.iter().filter_map(|(id, process)| match id {
            ProcessId::Node(node) => Some((*node, process)),
            ProcessId::Switch | ProcessId::HostAgent(_) => None,
        })
    }

    /// The measured time of each process.
    pub fn intervals(&self) -> impl Iterator<Item = Interval<'_>> {
        self.processes.values().filter_map(ProcessRecord::measured)
    }

    /// The latest readings of each node that offers load.
    pub fn requests(&self) -> impl Iterator<Item = RequestReadings> {
        self.intervals().filter_map(|it| it.last.readings.requests)
    }
}
