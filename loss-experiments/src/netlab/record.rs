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
    /// The same two of each earlier process of a node that has restarted.
    pub earlier: Vec<(Sample, Sample)>,
    pub seconds: Vec<IntervalSummary>,
    pub crashed: bool,
    /// Whether that was because its real host was lost.
    pub is_lost: bool,
    /// Whether the next sample completes the last of `seconds`, in which the node has restarted.
    is_mid_second: bool,
}

impl ProcessRecord {
    /// All of the measured time that was reported on: an interval for each of the node's processes.
    pub fn measured(&self) -> Vec<Interval<'_>> {
        let earlier = self.earlier.iter().map(|(first, last)| (first, last));
        let all = earlier.chain(self.first.as_ref().zip(self.last.as_ref()));
        all.map(|(first, last)| Interval { first, last }).collect()
    }

    pub fn total(&self) -> Option<IntervalSummary> {
        let summaries = self.measured().into_iter().map(|it| it.summary());
        summaries.reduce(IntervalSummary::followed_by)
    }

    fn push(&mut self, sample: Sample) {
        let Some(first) = &self.last else {
            if !self.earlier.is_empty() {
                // It did nothing in the seconds for which it was down.
                let seconds = self.seconds.len().max(sample.at.as_secs() as usize + 1);
                self.seconds.resize(seconds, IntervalSummary::default());
                self.is_mid_second = true;
            }
            self.first = Some(sample.clone());
            self.last = Some(sample);
            return;
        };
        let last = &sample;
        let mut second = Interval { first, last }.summary();
        if std::mem::take(&mut self.is_mid_second) {
            second = self.seconds.pop().unwrap_or_default().followed_by(second);
        }
        self.seconds.push(second);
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
    /// What each role has given as its summary.
    pub summaries: Vec<serde_json::Value>,
    /// Those that the caller has yet to take.
    pub commits: Vec<(Node, Vec<(u64, u64)>)>,
    /// Of a simulation.
    pub fingerprint: Option<String>,
    /// The real host of each node.
    pub hosts: Vec<HostFacts>,
    /// The most by which the clock of such a host may be misjudged.
    pub clock_error: Duration,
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
            summaries: Vec::new(),
            commits: Vec::new(),
            fingerprint: None,
            hosts: Vec::new(),
            clock_error: Duration::ZERO,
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

    /// Adds a report of the measurement. True if it is the node's last.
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
            (Report::Summary(summary), _) => {
                self.summaries.push(summary);
                return false;
            }
            (Report::Restarting, _) => {
                let samples = process.first.take().zip(process.last.take());
                process.earlier.extend(samples);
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
        self.processes.values().flat_map(ProcessRecord::measured)
    }

    /// The latest readings of each node that offers load.
    pub fn requests(&self) -> impl Iterator<Item = RequestReadings> {
        self.intervals().filter_map(|it| it.last.readings.requests)
    }
}
