//! Divides the time above the floor, over all requests, among its causes.
//!
//! Each moment of a request lies on the critical path of a view or a round, and has a cause there.

mod division;
mod of_consensus;
mod of_traffic;

use std::time::Duration;

use division::{Division, Overdue};
use serde::Serialize;

use super::{finding::Cause, history::History, ledger::Ledger, rounds::Round};
use crate::{RunResult, WarningCode, floor::Floor, numbers::round};

/// A part of the time above the floor.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Excess {
    /// What this time is attributed to.
    pub cause: Cause,
    /// Its fraction of that time, from 0 to 1.
    pub share: f64,
    /// What it adds to the mean latency.
    pub ms: f64,
}

pub(super) struct AboveFloor {
    pub floor_ms: Option<f64>,
    pub excess_ms: Option<f64>,
    pub excess: Vec<Excess>,
}

/// `rounds` are those of traffic.
pub(super) fn divide(
    history: &History,
    result: &RunResult,
    rounds: Option<&[Round]>,
) -> AboveFloor {
    let floor = result
        .config
        .floor(Duration::from_secs_f64(result.measured_s));
    let overdue = Overdue::new(history);
    let division = match rounds {
        Some(rounds) => of_traffic::divide(history, rounds, &overdue),
        None => of_consensus::divide(history, result, &overdue),
    };
    let mut above = AboveFloor {
        floor_ms: floor.map(|it| round(it.median)),
        excess_ms: None,
        excess: Vec::new(),
    };
    let (Some(division), Some(mean)) = (division, result.latency_ms.mean) else {
        return above;
    };
    let floor_ms = floor.map_or(division.on_path.fixed / 1e3, |it| it.mean);
    let excess_ms = (mean - floor_ms).max(0.0);
    let ledger = beyond_floor(division, result, floor);
    above.excess_ms = Some(round(excess_ms));
    for (cause, time) in ledger.causes() {
        let share = time / ledger.excess();
        if round(share) > 0.0 {
            above.excess.push(Excess {
                cause,
                share: round(share),
                ms: round(share * excess_ms),
            });
        }
    }
    above.excess.sort_by(|a, b| b.share.total_cmp(&a.share));
    above
}

/// Takes the floor out of the path, and finds causes for the fixed time that is left.
fn beyond_floor(division: Division, result: &RunResult, floor: Option<Floor>) -> Ledger {
    let mut ledger = division.on_path;
    let Some(floor) = floor else {
        return ledger;
    };
    let extra = ledger.fixed - 1e3 * floor.mean;
    if extra <= 0.0 {
        // The ideal transport needs the bandwidth too.
        let bandwidth = ledger.of(Cause::Bandwidth);
        *bandwidth = (*bandwidth + extra).max(0.0);
        return ledger;
    }
    if result.config.larger_batch(floor).is_some() {
        *ledger.of(Cause::Batching) += extra;
        return ledger;
    }
    // A request took more views or a longer path than it had to: it was in the backlog that slow
    // views left, or the quorum did without a nearer node. That is no longer than what led to it.
    let mut reasons = ledger;
    reasons += division.overdue;
    let is_overloaded = result.warnings.has(WarningCode::Overloaded);
    let explained = if is_overloaded && reasons.excess() > 0.0 {
        extra
    } else {
        extra.min(reasons.excess())
    };
    if explained > 0.0 {
        ledger += reasons.times(explained / reasons.excess());
    }
    let rest = if result.has_full_blocks() {
        Cause::Batching
    } else {
        Cause::Unknown
    };
    *ledger.of(rest) += extra - explained;
    ledger
}
