//! What a process has counted at one time, and between two.

use std::time::Duration;

use procfs_core::{
    FromRead,
    process::{Schedstat, Status},
};
use rustix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;
use transports::{Counters, monitor::LinkTotals};

use super::{
    network::ForwarderCounters,
    recording::{Kind, StopReason},
    spec::Subnet,
};

/// A process's totals at one time.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Sample {
    /// Since the end of warm-up.
    pub at: Duration,
    pub usage: Usage,
    /// Of its transport on each [`Subnet`].
    pub transports: [Counters; 2],
    /// The sum over its links with replicas.
    pub windows: LinkTotals,
    /// In its last sample: each of its impaired links that has carried data, by the peer's host.
    pub links: Vec<(u16, LinkTotals)>,
    pub readings: Readings,
    /// Each recording that it has stopped, with the reason.
    pub stopped: Vec<(Kind, StopReason)>,
}

/// What a role counts. It leaves the rest empty.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Readings {
    /// Of a node that offers load.
    pub requests: Option<RequestReadings>,
    pub forwarder: Option<ForwarderCounters>,
    /// Packets that came faster than a host agent could capture them.
    pub uncaptured: u64,
    /// Only the workload knows what this holds.
    pub workload: Value,
}

impl Readings {
    pub fn of_workload(readings: &impl Serialize) -> serde_json::Result<Self> {
        Ok(Self {
            workload: serde_json::to_value(readings)?,
            ..Self::default()
        })
    }

    /// The workload's readings, if they are a `T`.
    pub fn workload<T: DeserializeOwned>(&self) -> Option<T> {
        T::deserialize(&self.workload).ok()
    }
}

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct RequestReadings {
    /// In the measured time.
    pub completed: u64,
    /// Due, and not complete.
    pub unfinished: u64,
    /// The age of the oldest of those.
    pub oldest_unfinished: Duration,
    /// Since the last completion, or the start.
    pub silence: Duration,
}

/// The time between two samples of one process.
#[derive(Clone, Copy)]
pub(crate) struct Interval<'a> {
    pub first: &'a Sample,
    pub last: &'a Sample,
}

impl Interval<'_> {
    pub fn seconds(&self) -> f64 {
        (self.last.at - self.first.at).as_secs_f64()
    }

    pub fn traffic(&self, subnet: Subnet) -> Counters {
        self.last.transports[subnet as usize] - self.first.transports[subnet as usize]
    }

    /// The share of `intervals` by which `time` grew, where 100 is all of them.
    pub fn percent(intervals: &[Self], time: impl Fn(&Usage) -> Option<Duration>) -> Option<f64> {
        let spent = |it: &Self| Some(time(&it.last.usage)?.saturating_sub(time(&it.first.usage)?));
        let spent: Duration = intervals.iter().map(spent).sum::<Option<_>>()?;
        let seconds: f64 = intervals.iter().map(Self::seconds).sum();
        (seconds > 0.0).then(|| 100.0 * spent.as_secs_f64() / seconds)
    }

    pub fn summary(&self) -> IntervalSummary {
        let replicas = self.traffic(Subnet::Replicas);
        let both = replicas + self.traffic(Subnet::Clients);
        IntervalSummary {
            seconds: self.seconds(),
            cpu_percent: Self::percent(&[*self], |usage| Some(usage.cpu)).unwrap_or(0.0),
            rss_kib: self.last.usage.rss_kib,
            tx_bytes: both.bytes_sent,
            replica_tx_bytes: replicas.bytes_sent,
            rx_bytes: both.bytes_received,
            cwnd_bytes: self.last.windows.cwnd.since(self.first.windows.cwnd).get(),
            rtt_s: self.last.windows.rtt.since(self.first.windows.rtt).get(),
        }
    }
}

/// What is kept of each second of a process.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct IntervalSummary {
    pub seconds: f64,
    pub cpu_percent: f64,
    pub rss_kib: Option<u64>,
    pub tx_bytes: u64,
    /// The part of those that went to replicas from a replica.
    pub replica_tx_bytes: u64,
    pub rx_bytes: u64,
    /// The means over its links with replicas.
    pub cwnd_bytes: Option<f64>,
    pub rtt_s: Option<f64>,
}

impl IntervalSummary {
    /// This interval and a `later` one as one.
    pub fn followed_by(self, later: Self) -> Self {
        let seconds = self.seconds + later.seconds;
        let cpu = self.cpu_percent * self.seconds + later.cpu_percent * later.seconds;
        Self {
            seconds,
            cpu_percent: cpu / seconds.max(f64::MIN_POSITIVE),
            rss_kib: later.rss_kib,
            tx_bytes: self.tx_bytes + later.tx_bytes,
            replica_tx_bytes: self.replica_tx_bytes + later.replica_tx_bytes,
            rx_bytes: self.rx_bytes + later.rx_bytes,
            cwnd_bytes: later.cwnd_bytes,
            rtt_s: later.rtt_s,
        }
    }
}

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Usage {
    /// User and system time.
    pub cpu: Duration,
    /// The time that the main thread was ready to run, and no core was free.
    pub cpu_wait: Option<Duration>,
    pub rss_kib: Option<u64>,
    pub max_rss_kib: Option<u64>,
}

impl Usage {
    pub fn now() -> Self {
        let cpu = clock_gettime(ClockId::ProcessCPUTime);
        let status = Status::from_file("/proc/self/status").ok();
        let scheduler = Schedstat::from_file("/proc/self/schedstat").ok();
        Self {
            cpu: cpu.try_into().unwrap_or_default(),
            cpu_wait: scheduler.map(|it| Duration::from_nanos(it.run_delay)),
            rss_kib: status.as_ref().and_then(|it| it.vmrss),
            max_rss_kib: status.and_then(|it| it.vmhwm),
        }
    }
}
