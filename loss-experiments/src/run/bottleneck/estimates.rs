//! About how many milliseconds each cause adds to a request. Only their order matters.

use crate::{
    RunResult,
    floor::{Floor, views_per_request},
    netlab::{Record, Subnet},
    result::{BlockedMs, BottleneckKind as Kind, LinkResult, Recoveries},
    traffic::TrafficPlan,
    workload::consensus,
};

/// A cause that explains less of the time above the floor is not named.
const MIN_SHARE: f64 = 0.2;
/// The same where faults, which no counter shows, may explain the rest.
const MIN_SHARE_WITH_FAULTS: f64 = 0.5;

pub(super) struct Estimates {
    by_kind: [(Kind, f64); 6],
    /// What a cause must add to be named.
    min_ms: f64,
    /// If none does.
    otherwise: Kind,
    /// If requests wait longer for room in a block than for one to fill: the batch that has room.
    pub larger_batch: Option<usize>,
}

/// How the requests pass through the replicas.
struct Shape {
    /// The views or rounds in the measured time.
    units: f64,
    /// Those that one request takes.
    units_per_request: f64,
    /// The messages in a row that one of them takes.
    hops: f64,
}

impl Shape {
    fn of(result: &RunResult) -> Self {
        let config = &result.config;
        match (&result.consensus, config.traffic_plan()) {
            (_, Some(plan)) => Self {
                units: result.requests.completed.max(1) as f64,
                units_per_request: 1.0,
                hops: steps_in_a_row(&plan) as f64,
            },
            (totals, None) => Self {
                units: totals.as_ref().map_or(0, |it| it.blocks).max(1) as f64,
                units_per_request: views_per_request(config.protocol.consensus) as f64,
                hops: 2.0,
            },
        }
    }
}

/// An open loop goes on during a long recovery, and each request that comes then waits for half of
/// it on average. This is that wait on the worst link.
fn arriving_in_recovery(result: &RunResult) -> f64 {
    if result.config.offered_rate().is_none() {
        return 0.0;
    }
    let wait = |link: &LinkResult| {
        let Recoveries {
            rto,
            pto,
            fast_retransmit,
            ..
        } = link.recoveries;
        let each_ms = link.blocked_ms.recovery / (rto + pto + fast_retransmit).max(1) as f64;
        let share_of_time = link.blocked_ms.recovery / (1e3 * result.measured_s);
        share_of_time * each_ms / 2.0
    };
    result.live_links().map(wait).fold(0.0, f64::max)
}

fn steps_in_a_row(plan: &TrafficPlan) -> usize {
    let before = |step: &usize| plan.order.after[*step];
    let chain = std::iter::successors(Some(plan.order.done), before);
    chain.take(plan.steps().len()).count()
}

impl Estimates {
    /// `serialization` is the part of the floor in which links carry bytes.
    pub fn new(
        result: &RunResult,
        record: &Record,
        floor: Option<Floor>,
        serialization: f64,
    ) -> Self {
        let config = &result.config;
        let shape = Shape::of(result);
        let measured_ms = 1e3 * result.measured_s;
        let mean = result.latency_ms.mean.unwrap_or(measured_ms);
        let above = mean - floor.map_or(0.0, |it| it.mean);

        let (of_replicas, of_clients): (Vec<_>, Vec<_>) =
            result.live_links().partition(|it| it.joins_replicas());
        let sent: u64 = record
            .intervals()
            .map(|it| it.traffic(Subnet::Replicas).messages_sent)
            .sum();
        // Messages that a link gets together wait together.
        let waits = (sent as f64)
            .min(of_replicas.len() as f64 * shape.units)
            .max(1.0);
        let on_links = |time: fn(&BlockedMs) -> f64| {
            let sum =
                |links: &[&LinkResult]| links.iter().map(|it| time(&it.blocked_ms)).sum::<f64>();
            let share_of_time = sum(&of_clients) / of_clients.len().max(1) as f64 / measured_ms;
            sum(&of_replicas) / waits * shape.hops * shape.units_per_request
                + 2.0 * share_of_time * mean
        };
        // Peers share a link where the ideal transport serves them in turn. A window that is full
        // while the link is costs nothing.
        let sharing = serialization / 2.0;
        let windows = on_links(|it| it.by_controller() + it.flow_window);
        let idle_share =
            (1.0 - (serialization + sharing) / windows.max(f64::MIN_POSITIVE)).max(0.0);
        let window = |time| on_links(time) * idle_share;
        let has_drops = result.network.dropped > Some(0)
            || result.network.unintended_drops > Some(0)
            || !result.hosts.is_empty();
        // A quorum does without many a link that recovers, so loss is at most what the windows leave.
        let recovering = on_links(|it| it.recovery) + arriving_in_recovery(result);
        let left_by_windows = above - windows * idle_share;
        let loss = if has_drops {
            recovering.min(left_by_windows)
        } else {
            0.0
        };

        let per_request = |ms: f64| ms / shape.units * shape.units_per_request;
        let replicas = result.nodes.iter().take(config.replicas.into());
        let busy = replicas
            .filter_map(|node| node.usage.cpu_percent)
            .fold(0.0, f64::max);
        // Half a block is executed before the median request.
        let block = result.requests.completed as f64 / shape.units;
        let executing = config.execute.millis() * (block - 1.0).max(0.0) / 2.0;
        let filling = per_request(consensus::batching_time(record).as_secs_f64() * 1e3);
        let larger_batch = floor.and_then(|floor| config.larger_batch(floor));
        let has_backlog =
            result.has_full_blocks() && config.fault.is_empty() && 2.0 * filling < above;
        let room = larger_batch.map_or(0.0, |batch| match config.rate {
            Some(_) => above,
            None => mean * (1.0 - config.batch as f64 / batch as f64),
        });
        Self {
            by_kind: [
                (Kind::Uplink, sharing),
                (Kind::CongestionWindow, window(BlockedMs::by_controller)),
                (Kind::FlowWindow, window(|it| it.flow_window)),
                (Kind::Loss, loss),
                (Kind::Batching, filling + room),
                (
                    Kind::Cpu,
                    per_request(busy / 100.0 * measured_ms) + executing,
                ),
            ],
            // A backlog adds more than the counters of any one view show.
            min_ms: match config.fault[..] {
                [] => MIN_SHARE * above.min(per_request(measured_ms)),
                _ => MIN_SHARE_WITH_FAULTS * above,
            },
            larger_batch: larger_batch
                .filter(|_| room > filling)
                .or(has_backlog.then_some(config.batch)),
            otherwise: if has_backlog {
                Kind::Batching
            } else {
                Kind::Unknown
            },
        }
    }

    /// `Uplink` stands for a downlink too.
    pub fn largest(&self) -> Kind {
        let largest = self.by_kind.iter().max_by(|a, b| a.1.total_cmp(&b.1));
        match largest {
            Some(&(kind, ms)) if ms > 0.0 && ms >= self.min_ms => kind,
            _ => self.otherwise,
        }
    }
}
