//! Names what holds a run back, from its counters. `explain` finds the same from a trace, message
//! by message.

mod advice;
mod capacity;
mod estimates;

use std::time::Duration;

use capacity::{Busiest, FULL, LinkLoad};
use estimates::Estimates;

use crate::{
    RunResult,
    floor::Floor,
    netlab::Record,
    numbers::{counted, figure, grouped},
    result::{Bottleneck, BottleneckKind as Kind, LinkResult, RunStatus},
};

/// A link that is not full is still the limit if sending takes this share of the latency. Peers share
/// it where the ideal transport serves them in turn, so the true share is higher.
const MOSTLY_SENDING: f64 = 0.45;
/// A p99 of so many medians is a matter of its own.
const LONG_TAIL: f64 = 3.0;
/// A run is at its floor within this factor and this many milliseconds.
const NEAR_FLOOR: (f64, f64) = (1.1, 0.5);
/// The same for the tail of a run that lost packets.
const NEAR_FLOOR_IN_TAIL: (f64, f64) = (1.2, 1.0);

pub(super) fn find(result: &RunResult, record: &Record, floor: Option<Floor>) -> Bottleneck {
    if result.measured_s <= 0.0 {
        return unknown("nothing was measured".to_owned());
    }
    if result.status == RunStatus::Stalled && !result.config.fault.is_empty() {
        return unknown("it stalled, which the faults may account for".to_owned());
    }
    let link = LinkLoad::fullest(record);
    if let Some(link) = link.as_ref().filter(|link| link.share >= FULL) {
        return of_link(link, "");
    }
    let cpu = Busiest::of(result);
    if let Some(cpu) = cpu.as_ref().filter(|cpu| cpu.is_full) {
        return of_cpu(result, cpu, "");
    }
    if result.config.system.name.is_some() {
        let count = grouped(result.transport.retransmissions);
        return unknown(format!(
            "no link or CPU is full, and the lab cannot see into a system; its replicas' TCP retransmitted {count} segments"
        ));
    }

    let measured = Duration::from_secs_f64(result.measured_s);
    let serialization = floor.map_or(0.0, |it| result.config.serialization_ms(it, measured));
    if let Some((link, mean)) = link.as_ref().zip(result.latency_ms.mean) {
        if serialization >= MOSTLY_SENDING * mean {
            let [sending, mean] = [serialization, mean].map(|ms| figure(Some(ms)));
            return of_link(
                link,
                &format!("sending takes at least {sending} of {mean} ms on average, and "),
            );
        }
    }
    if let Some(floor) = floor.filter(|floor| is_at(result, *floor)) {
        return at_floor(result, floor);
    }

    let above = floor
        .zip(result.latency_ms.mean)
        .map(|(floor, mean)| mean - floor.mean);
    let lead = above.map_or(String::new(), |ms| {
        format!(
            "the mean is {} ms above the floor, and ",
            figure(Some(ms.max(0.0)))
        )
    });
    let estimates = Estimates::new(result, record, floor, serialization);
    // Congestion control and recovery are how a full queue makes itself felt.
    let overflows = result.network.queue_drops > result.network.dropped;
    match (estimates.largest(), link, cpu) {
        (Kind::Uplink, Some(link), _) => of_link(&link, &lead),
        (Kind::Loss | Kind::CongestionWindow, Some(link), _) if overflows => of_link(&link, &lead),
        (Kind::Cpu, _, Some(cpu)) => of_cpu(result, &cpu, &lead),
        (Kind::Batching, ..) => of_batching(result, &estimates, &lead),
        (kind @ (Kind::CongestionWindow | Kind::FlowWindow | Kind::Loss), ..) => {
            of_transport(result, kind, &lead)
        }
        _ => {
            let why = if result.config.fault.is_empty() {
                "no counter accounts for the latency"
            } else {
                "the faults may account for that"
            };
            unknown(format!(
                "{lead}{why}; run it with --trace, and ask `explain`"
            ))
        }
    }
}

fn is_at(result: &RunResult, floor: Floor) -> bool {
    let is_near = |ms: Option<f64>, floor: f64, (factor, slack): (f64, f64)| {
        ms.is_some_and(|ms| ms <= factor * floor + slack)
    };
    let latency = &result.latency_ms;
    let tail = latency
        .p99
        .or(latency.max)
        .filter(|_| result.network.dropped > Some(0));
    let waiting = result
        .requests
        .oldest_unfinished_ms
        .filter(|ms| Some(*ms) > latency.max);
    is_near(latency.mean, floor.mean, NEAR_FLOOR)
        && [tail, waiting]
            .iter()
            .flatten()
            .all(|ms| is_near(Some(*ms), floor.max, NEAR_FLOOR_IN_TAIL))
}

fn at_floor(result: &RunResult, floor: Floor) -> Bottleneck {
    let [mean, floor] = [result.latency_ms.mean, Some(floor.mean)].map(figure);
    Bottleneck {
        kind: Kind::Delay,
        node: None,
        detail: format!(
            "the mean is {mean} ms against an ideal {floor}, so no setting of the transport gains much; only a shorter path or less work would"
        ),
        advice: None,
    }
}

fn unknown(detail: String) -> Bottleneck {
    Bottleneck {
        kind: Kind::Unknown,
        node: None,
        detail,
        advice: None,
    }
}

fn advising(kind: Kind, node: String, finding: &str, advice: Option<String>) -> Bottleneck {
    Bottleneck {
        kind,
        node: Some(node),
        detail: match &advice {
            Some(flags) => format!("{finding}; try {flags}"),
            None if kind == Kind::Cpu => {
                format!("{finding}; less work or a faster machine would help")
            }
            None => format!("{finding}; `tune` searches for better settings"),
        },
        advice,
    }
}

fn of_link(link: &LinkLoad, lead: &str) -> Bottleneck {
    let LinkLoad {
        kind,
        node,
        capacity,
        ..
    } = link;
    let percent = 100.0 * link.share.min(1.0);
    let finding = format!("{lead}the {kind} of {node}, of {capacity}, is {percent:.0}% full");
    advising(
        *kind,
        node.to_string(),
        &finding,
        Some(advice::for_link(link)),
    )
}

/// The CPU may set the mean while retransmission timeouts set the tail.
fn timeouts_in_tail(result: &RunResult) -> Option<String> {
    let latency = &result.latency_ms;
    let p99 = latency
        .p99
        .filter(|p99| Some(p99 / LONG_TAIL) > latency.p50)?;
    let timeouts: u64 = result
        .live_links()
        .map(|it| it.recoveries.rto + it.recoveries.pto)
        .sum();
    (timeouts > 1 && result.network.dropped > Some(0)).then(|| {
        format!(
            "{} stretch the p99 to {} ms, but most time goes to the CPU: ",
            counted(timeouts, "timeout"),
            figure(Some(p99))
        )
    })
}

fn of_cpu(result: &RunResult, cpu: &Busiest, lead: &str) -> Bottleneck {
    let Busiest { node, work, .. } = cpu;
    let lead = timeouts_in_tail(result).unwrap_or_else(|| lead.to_owned());
    let finding = format!(
        "{lead}{node} {work} for {:.0}% of the time",
        100.0 * cpu.share
    );
    advising(
        Kind::Cpu,
        node.clone(),
        &finding,
        advice::for_cpu(&result.config, cpu),
    )
}

fn of_batching(result: &RunResult, estimates: &Estimates, lead: &str) -> Bottleneck {
    let config = &result.config;
    let (finding, advice) = match estimates.larger_batch {
        Some(batch) => (
            format!("{lead}requests wait for room in blocks of {}", config.batch),
            format!("--batch {}", (2 * batch).min(100_000)),
        ),
        None => (
            format!(
                "{lead}leaders wait up to {} in each view for a batch to fill",
                config.batch_wait
            ),
            "--batch-wait 0".to_owned(),
        ),
    };
    advising(Kind::Batching, "r0".to_owned(), &finding, Some(advice))
}

/// By the link that `kind` held back for longest.
fn of_transport(result: &RunResult, kind: Kind, lead: &str) -> Bottleneck {
    let time = |link: &LinkResult| match kind {
        Kind::CongestionWindow => link.blocked_ms.by_controller(),
        Kind::FlowWindow => link.blocked_ms.flow_window,
        _ => link.blocked_ms.recovery,
    };
    let Some(link) = result
        .live_links()
        .max_by(|a, b| time(a).total_cmp(&time(b)))
    else {
        return unknown(format!("{lead}no link was held back"));
    };
    let size = |bytes: Option<f64>| format!("{} kB", figure(bytes.map(|it| it / 1e3)));
    let counts = &link.recoveries;
    let (what, advice) = match kind {
        Kind::CongestionWindow if link.blocked_ms.pacing > link.blocked_ms.congestion_window => (
            "its congestion controller's pacer".to_owned(),
            advice::for_congestion_window(result, link),
        ),
        Kind::CongestionWindow => (
            format!(
                "its congestion window, of {} on average",
                size(link.cwnd_bytes)
            ),
            advice::for_congestion_window(result, link),
        ),
        Kind::FlowWindow => (
            format!(
                "its buffer, with up to {} in flight",
                size(link.max_in_flight_bytes.map(|it| it as f64))
            ),
            advice::for_flow_window(result),
        ),
        _ => (
            format!(
                "lost packets, of which timers found {} and acknowledgements {}",
                counts.rto + counts.pto,
                counts.fast_retransmit
            ),
            advice::for_loss(result, link),
        ),
    };
    let percent = figure(Some(time(link) / 10.0 / result.measured_s));
    let LinkResult { from, to, .. } = link;
    let mut finding = format!("{lead}for {percent}% of the time, {from}->{to} waits for {what}");
    if advice
        .as_ref()
        .is_some_and(|it| advice::drops_encryption(&result.config, it))
    {
        finding += "; RUDP would need --tls to encrypt as QUIC does";
    }
    advising(kind, from.clone(), &finding, advice)
}
