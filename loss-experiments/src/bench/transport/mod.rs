//! Measures transports by themselves: round trips and streaming between two processes.

mod plan;

use std::{
    ops::Range,
    sync::atomic::AtomicBool,
    time::{Duration, Instant},
};

use consensus_shim::ReplicaId;
use plan::Case;
pub use plan::{Baseline, BenchConfig, Subject};
use profiles::Span;
use serde::{Deserialize, Serialize};
use transports::Io;

use crate::{
    Backend, DpdkDevices, LabError, Launcher, Warning, WarningCode, Warnings,
    lab::{Halt, Lab},
    node::control::{Name, Part, Report},
    result::{LatencyRecorder, Machine, round},
};

/// What the two ends are to do.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Trial {
    /// `None` is the transport of the settings.
    pub baseline: Option<Baseline>,
    pub size: usize,
    pub duration: Duration,
    pub longest_round_trip: Duration,
}

impl Trial {
    /// The measured times of pinging and of streaming. Each follows a warm-up, in which links fill
    /// and congestion windows open.
    pub fn phases(&self, start: Instant) -> [Range<Instant>; 2] {
        let after = |from: Instant, round_trips: u32| {
            let begin = from + self.duration / 4 + round_trips * self.longest_round_trip;
            begin..begin + self.duration
        };
        let pings = after(start, 12);
        // Slow start overfills the queue, and a stream takes as long again to recover from that.
        let stream = after(pings.end, 40);
        [pings, stream]
    }
}

/// One transport at one message size, over all repeats.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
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
#[non_exhaustive]
pub struct BenchResult {
    /// For each size, the baselines and then the transports.
    pub rows: Vec<Row>,
    /// Whether the user ended it early, in which case rows may be missing.
    pub interrupted: bool,
    /// Where it took place.
    pub machine: Machine,
    /// Rows that were left out, and settings that did not take effect.
    #[serde(flatten)]
    pub warnings: Warnings,
}

/// All that the repeats of one case have measured.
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
    /// Why the figures of the row `name` cannot be taken at face value, if they cannot.
    fn doubt(&self, name: &str) -> Option<Warning> {
        let (count, waited) = (self.round_trips.count(), self.last_wait);
        let slowest = self.round_trips.summary().max.unwrap_or(0.0);
        let doubt = if count < 100 || self.streamed < 20 {
            format!(
                "only {count} round trips and {} streamed messages",
                self.streamed
            )
        } else if Span(waited).millis() > (1.5 * slowest).max(20.0) {
            format!("the percentiles leave out a ping that had waited {waited:.0?} at the end")
        } else {
            return None;
        };
        let text = format!("{name}: {doubt}; raise --duration");
        Some(Warning::new(WarningCode::FewSamples, text))
    }
}

/// Measures every case. They take turns, so that drift spreads over all of them. `on_progress` is
/// told how many trials are done, and of how many.
pub fn measure(
    config: &BenchConfig,
    launcher: &Launcher,
    interrupt: &AtomicBool,
    mut on_progress: impl FnMut(usize, usize),
) -> Result<BenchResult, LabError> {
    let (cases, mut warnings) = config.plan()?;
    let mut cases: Vec<_> = cases
        .into_iter()
        .map(|case| (case, Totals::default()))
        .collect();
    let (count, mut interrupted) = (cases.len(), false);
    let trials = count * usize::from(config.repeats);
    for done in 0..trials {
        on_progress(done, trials);
        let ((case, totals), mut lab) = (&mut cases[done % count], Lab::new(launcher, interrupt));
        match run_trial(&mut lab, case, totals) {
            Ok(()) => {}
            Err(Halt::Error(error)) => return Err(error),
            Err(Halt::Interrupted) => {
                interrupted = true;
                break;
            }
        }
        warnings.extend(lab.warnings);
    }
    let measured = cases.into_iter().filter(|(_, totals)| totals.repeats > 0);
    let mut rows = Vec::new();
    for (case, totals) in measured {
        let row = row(case, &totals);
        warnings.extend(totals.doubt(&format!("{} on {}, {} bytes", row.proto, row.io, row.size)));
        rows.push(row);
    }
    Ok(BenchResult {
        rows,
        interrupted,
        machine: Machine::this(),
        warnings,
    })
}

fn run_trial(lab: &mut Lab<'_>, case: &mut Case, totals: &mut Totals) -> Result<(), Halt> {
    let ends = [0, 1].map(|id| Name::Replica(ReplicaId(id)));
    let parts = ends.map(|name| (name, Part::Bench(case.trial)));
    let effective = lab
        .bring_up(&mut case.config, parts.into())?
        .unwrap_or_default();
    for departure in effective.departures.into_values() {
        lab.warnings.add(WarningCode::SettingChanged, departure);
    }
    let now = Instant::now();
    lab.patience += case.trial.phases(now)[1].end - now;
    lab.start()?;
    for report in lab.gather(&ends, "finish", Some)? {
        match report {
            Report::RoundTrips {
                answered,
                lost,
                last_wait,
            } => {
                totals.round_trips.add(&answered);
                totals.lost += lost;
                totals.last_wait = totals.last_wait.max(last_wait);
            }
            Report::Streamed(count) => totals.streamed += count,
            _ => {}
        }
    }
    totals.repeats += 1;
    totals.security = effective.security;
    Ok(())
}

fn row(Case { config, trial }: Case, totals: &Totals) -> Row {
    let (latency, micros) = (totals.round_trips.summary(), |millis: f64| {
        round(millis * 1e3)
    });
    let seconds = (trial.duration * totals.repeats).as_secs_f64();
    let messages_per_s = (totals.streamed > 0).then(|| totals.streamed as f64 / seconds);
    Row {
        proto: trial
            .baseline
            .map_or(Subject::Lab(config.proto), Subject::Raw),
        io: config.stack(0).io,
        dpdk_device: config.transport.dpdk_device,
        security: totals.security.clone(),
        backend: config.network.backend,
        size: trial.size,
        round_trips: totals.round_trips.count(),
        lost_pings: totals.lost,
        unfinished_us: round(totals.last_wait.as_secs_f64() * 1e6),
        rtt_p50_us: latency.p50.map(micros),
        rtt_p99_us: latency.p99.map(micros),
        messages_per_s: messages_per_s.map(round),
        mbit_per_s: messages_per_s.map(|rate| round(rate * trial.size as f64 * 8e-6)),
    }
}
