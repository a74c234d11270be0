//! From a process's samples to its part of the result.

use std::time::Duration;

use profiles::network::Node;
use transports::Counters;

use super::{NodeResult, NodeSeries, ProcessUsage, round};
use crate::{
    Impair, RunConfig,
    node::control::{Name, Readings, Sample},
    run::record::NodeRecord,
};

/// The time between two samples of one process.
#[derive(Clone, Copy)]
pub(super) struct Interval<'a> {
    pub first: &'a Sample,
    pub last: &'a Sample,
}

impl Interval<'_> {
    fn seconds(&self) -> f64 {
        (self.last.at - self.first.at).as_secs_f64()
    }

    /// By how much a count grew.
    pub fn growth(&self, count: impl Fn(&Readings) -> Option<u64>) -> u64 {
        let [first, last] = [self.first, self.last].map(|s| count(&s.readings).unwrap_or(0));
        last.saturating_sub(first)
    }

    pub fn consensus(&self) -> Counters {
        self.last.readings.consensus - self.first.readings.consensus
    }

    pub fn clients(&self) -> Counters {
        self.last.readings.clients - self.first.readings.clients
    }

    fn traffic(&self) -> Counters {
        self.consensus() + self.clients()
    }

    fn percent(&self, time: impl Fn(&Sample) -> Option<Duration>) -> Option<f64> {
        let spent = time(self.last)?.saturating_sub(time(self.first)?);
        (self.seconds() > 0.0).then(|| round(100.0 * spent.as_secs_f64() / self.seconds()))
    }

    fn cpu_percent(&self) -> Option<f64> {
        self.percent(|sample| Some(sample.usage.cpu))
    }

    fn digest(&self) -> Second {
        let traffic = self.traffic();
        Second {
            lasts_s: self.seconds(),
            cpu_percent: self.cpu_percent().unwrap_or(0.0),
            rss_mib: mib(self.last.usage.rss_kib),
            tx_bytes: traffic.bytes_sent,
            consensus_tx_bytes: self.consensus().bytes_sent,
            rx_bytes: traffic.bytes_received,
        }
    }
}

/// What a result keeps of the time from one sample to the next.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Second {
    lasts_s: f64,
    cpu_percent: f64,
    rss_mib: Option<f64>,
    tx_bytes: u64,
    consensus_tx_bytes: u64,
    rx_bytes: u64,
}

fn mib(kib: Option<u64>) -> Option<f64> {
    kib.map(|kib| round(kib as f64 / 1024.0))
}

impl NodeRecord {
    /// All of the measured time that the process reported on.
    pub(super) fn whole(&self) -> Option<Interval<'_>> {
        Some(Interval {
            first: self.first.as_ref()?,
            last: self.last.as_ref()?,
        })
    }

    pub(crate) fn push(&mut self, sample: Sample) {
        match &self.last {
            Some(first) => self.seconds.push(
                Interval {
                    first,
                    last: &sample,
                }
                .digest(),
            ),
            None => self.first = Some(sample.clone()),
        }
        self.last = Some(sample);
    }

    pub(crate) fn usage(&self) -> ProcessUsage {
        self.whole()
            .map_or_else(ProcessUsage::default, |whole| ProcessUsage {
                cpu_percent: whole.cpu_percent(),
                cpu_wait_percent: whole.percent(|sample| sample.usage.cpu_wait),
                max_rss_mib: mib(whole.last.usage.max_rss_kib),
            })
    }

    /// A sliver of a second at the end could show any rate, so it does not count.
    fn peak_mbit_per_s(&self, bytes: fn(&Second) -> u64) -> Option<f64> {
        let long_enough = self.seconds.iter().filter(|second| second.lasts_s >= 0.5);
        let whole = self
            .whole()
            .map(|whole| whole.digest())
            .filter(|whole| whole.lasts_s > 0.0);
        let rates = long_enough
            .chain(&whole)
            .map(|one| bytes(one) as f64 * 8e-6 / one.lasts_s);
        rates.reduce(f64::max).map(round)
    }

    /// A limited uplink sends all that it is given up to its rate, and queues or drops the rest.
    /// The clients' links pass it by unless they are impaired.
    fn peak_tx_mbit_per_s(&self, name: Name, config: &RunConfig) -> Option<f64> {
        let is_all = config.impair == Impair::All;
        let node = match name {
            Name::Replica(id) => Some(Node::Replica(id.0)),
            Name::Client(id) if is_all => Some(Node::Client(id.0)),
            _ => None,
        };
        let uplink = node
            .zip(config.network.network_profile.as_ref())
            .map(|(node, profile)| profile.uplink(node));
        let limit = uplink.and_then(|uplink| uplink.bandwidth.bits_per_second());
        let offered = if limit.is_none() || is_all {
            self.peak_mbit_per_s(|second| second.tx_bytes)?
        } else {
            self.peak_mbit_per_s(|second| second.consensus_tx_bytes)?
        };
        Some(limit.map_or(offered, |bits| offered.min(bits as f64 / 1e6)))
    }

    /// The most by which one of its reports, which are a second apart, came late.
    pub(super) fn longest_overrun(&self) -> Duration {
        let longest = self
            .seconds
            .iter()
            .map(|second| second.lasts_s)
            .fold(1.0, f64::max);
        Duration::from_secs_f64(longest - 1.0)
    }

    pub(super) fn result(&self, name: Name, config: &RunConfig) -> NodeResult {
        let whole = self.whole();
        let status = whole.and_then(|whole| whole.last.readings.replica.as_ref());
        NodeResult {
            name: name.to_string(),
            usage: self.usage(),
            tx_bytes: whole.map(|whole| whole.traffic().bytes_sent),
            rx_bytes: whole.map(|whole| whole.traffic().bytes_received),
            peak_tx_mbit_per_s: self.peak_tx_mbit_per_s(name, config),
            peak_rx_mbit_per_s: self.peak_mbit_per_s(|second| second.rx_bytes),
            height: status.map(|status| status.height),
            crashed: self.crashed,
            lost: self.is_lost,
            per_second: NodeSeries {
                cpu_percent: self
                    .seconds
                    .iter()
                    .map(|second| second.cpu_percent)
                    .collect(),
                rss_mib: self.seconds.iter().map(|second| second.rss_mib).collect(),
                tx_bytes: self.seconds.iter().map(|second| second.tx_bytes).collect(),
                rx_bytes: self.seconds.iter().map(|second| second.rx_bytes).collect(),
            },
        }
    }
}
