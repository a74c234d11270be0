//! Measures transports by themselves: round trips and streaming between two processes.

mod plan;

use std::{sync::atomic::AtomicBool, time::Duration};

use plan::Case;
pub use plan::{BenchConfig, Subject};
use profiles::Span;
use serde::Serialize;
use transports::Io;

pub use crate::workload::ping::Baseline;
use crate::{
    Backend, DpdkDevices, LabError, Launcher, WarningCode, Warnings,
    netlab::{LatencyRecorder, Record},
    numbers::round,
    result::{LatencyMs, Machine},
    workload::ping::PingReadings,
};

/// One transport at one message size, over all repeats.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Row {
    /// The protocol, or the baseline.
    pub proto: Subject,
    /// What carried its packets.
    pub io: Io,
    /// Which DPDK port, if that was one.
    pub dpdk_device: Option<DpdkDevices>,
    /// What secured the link.
    pub security: Option<String>,
    /// What the network was made of.
    pub backend: Backend,
    /// The bytes in a message.
    pub size: usize,
    /// How many round trips were measured. A ping that was never answered is in no percentile.
    pub round_trips: u64,
    /// Pings over `udp` that were given up for lost.
    pub lost_pings: u64,
    /// The longest that a ping had waited when a repeat ended.
    pub unfinished_us: f64,
    /// The median round trip.
    pub rtt_p50_us: Option<f64>,
    /// Its 99th percentile.
    pub rtt_p99_us: Option<f64>,
    /// Messages that arrived in a second, of a stream in one direction. `None` if none did.
    pub messages_per_s: Option<f64>,
    /// The same as a rate of payload.
    pub mbit_per_s: Option<f64>,
}

/// A benchmark's rows.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct BenchResult {
    /// For each size, the baselines and then the transports.
    pub rows: Vec<Row>,
    /// Whether the user ended it early, in which case rows may be missing.
    pub interrupted: bool,
    /// Whether the figures are from virtual time.
    pub simulated: bool,
    /// Where it took place.
    pub machine: Machine,
    /// Rows that were left out, and settings that did not take effect.
    #[serde(flatten)]
    pub warnings: Warnings,
}

#[derive(Default)]
struct Totals {
    repeats: u32,
    round_trips: LatencyRecorder,
    lost: u64,
    last_wait: Duration,
    streamed: u64,
    security: Option<String>,
}

impl Totals {
    fn add(&mut self, record: &Record) {
        self.repeats += 1;
        self.security = record.effective.as_ref().and_then(|it| it.security.clone());
        for latencies in &record.latencies {
            self.round_trips.add(latencies);
        }
        let readings = record.intervals().map(|it| &it.last.readings);
        for end in readings.filter_map(|it| it.workload::<PingReadings>()) {
            self.lost += end.lost;
            self.last_wait = self.last_wait.max(end.last_wait);
            self.streamed += end.streamed;
        }
    }

    fn doubt(&self) -> Option<String> {
        let count = self.round_trips.count();
        let waited = self.last_wait;
        let slowest = self.round_trips.max_ms().unwrap_or(0.0);
        let streamed = self.streamed;
        if count < 100 || streamed < 20 {
            Some(format!(
                "only {count} round trips and {streamed} streamed messages"
            ))
        } else if Span(waited).millis() > (1.5 * slowest).max(20.0) {
            Some(format!(
                "the percentiles leave out a ping that had waited {waited:.0?} at the end"
            ))
        } else {
            None
        }
    }
}

/// Measures every case. Their repeats are interleaved, so that drift spreads over all of them.
/// `on_progress` is told how many trials are done, and of how many.
pub fn measure(
    config: &BenchConfig,
    launcher: &Launcher,
    interrupt: &AtomicBool,
    mut on_progress: impl FnMut(usize, usize),
) -> Result<BenchResult, LabError> {
    let (mut cases, mut warnings) = config.plan()?;
    let mut totals: Vec<_> = cases.iter().map(|_| Totals::default()).collect();
    let mut interrupted = false;
    let trials = cases.len() * usize::from(config.repeats);
    for done in 0..trials {
        on_progress(done, trials);
        let index = done % cases.len();
        let case = &mut cases[index];
        let Some(record) = case.ping.run(case.spec.clone(), launcher, interrupt)? else {
            interrupted = true;
            break;
        };
        totals[index].add(&record);
        warnings.extend(record.warnings);
        // Later repeats keep its backend.
        case.spec = record.spec;
    }
    let mut rows = Vec::new();
    let measured = cases.into_iter().zip(totals);
    for (case, totals) in measured.filter(|(_, it)| it.repeats > 0) {
        let row = row(case, &totals);
        if let Some(doubt) = totals.doubt() {
            let name = format!("{} on {}, {} bytes", row.proto, row.io, row.size);
            let text = format!("{name}: {doubt}; raise --duration");
            warnings.add(WarningCode::FewSamples, text);
        }
        rows.push(row);
    }
    Ok(BenchResult {
        rows,
        interrupted,
        simulated: config.network.backend.is_simulated(),
        machine: Machine::this(),
        warnings,
    })
}

fn row(Case { spec, ping }: Case, totals: &Totals) -> Row {
    let latency = LatencyMs::of(&totals.round_trips);
    let micros = |millis: f64| round(millis * 1e3);
    let seconds = (ping.duration * totals.repeats).as_secs_f64();
    let messages_per_s = (totals.streamed > 0).then(|| totals.streamed as f64 / seconds);
    Row {
        proto: ping
            .baseline
            .map_or(Subject::Lab(spec.transport.protocol), Subject::Raw),
        io: spec.transport.io,
        dpdk_device: spec.transport.dpdk_devices,
        security: totals.security.clone(),
        backend: spec.backend,
        size: ping.size,
        round_trips: totals.round_trips.count(),
        lost_pings: totals.lost,
        unfinished_us: round(totals.last_wait.as_secs_f64() * 1e6),
        rtt_p50_us: latency.p50.map(micros),
        rtt_p99_us: latency.p99.map(micros),
        messages_per_s: messages_per_s.map(round),
        mbit_per_s: messages_per_s.map(|rate| round(rate * ping.size as f64 * 8e-6)),
    }
}
