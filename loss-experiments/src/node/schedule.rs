//! The times of a node's reports and faults.

use std::time::{Duration, Instant};

use crate::{Fault, RunConfig};

const SECOND: Duration = Duration::from_secs(1);

/// When things happen to a node.
pub(crate) struct Schedule {
    pub measured_from: Instant,
    /// The end of the run, or the crash.
    pub end: Instant,
    pub crashes: bool,
    pauses: Vec<std::ops::Range<Instant>>,
}

impl Schedule {
    pub fn new<'a>(
        start: Instant,
        config: &RunConfig,
        faults: impl Iterator<Item = &'a Fault>,
    ) -> Self {
        let measured_from = start + config.warmup();
        let mut schedule = Self {
            measured_from,
            end: measured_from + config.duration.0,
            crashes: false,
            pauses: Vec::new(),
        };
        for fault in faults {
            match fault {
                Fault::Crash { at, .. } => {
                    schedule.end = schedule.end.min(measured_from + at.0);
                    schedule.crashes = true;
                }
                Fault::Pause { at, lasts, .. } => {
                    let from = measured_from + at.0;
                    schedule.pauses.push(from..from + lasts.0);
                }
                _ => {}
            }
        }
        schedule
    }

    /// Reports are a second apart, and one is at the end of warm-up.
    pub fn report_after(&self, last: Instant) -> Instant {
        let next_stop = if last < self.measured_from {
            self.measured_from
        } else {
            self.end
        };
        next_stop.min(last + SECOND)
    }

    /// Whether the process is paused at `now`, and when that may change.
    pub fn pause_at(&self, now: Instant) -> (bool, Option<Instant>) {
        let edges = self
            .pauses
            .iter()
            .flat_map(|pause| [pause.start, pause.end]);
        let is_paused = self.pauses.iter().any(|pause| pause.contains(&now));
        (is_paused, edges.filter(|edge| *edge > now).min())
    }
}
