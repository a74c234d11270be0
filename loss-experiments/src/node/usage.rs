//! What this process has used of the machine.

use std::{fs, time::Duration};

use rustix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};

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
        let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
        let kib = |key| number(status.lines().find(|line| line.starts_with(key))?, 1);
        let scheduler = fs::read_to_string("/proc/self/schedstat").unwrap_or_default();
        Self {
            cpu: clock_gettime(ClockId::ProcessCPUTime)
                .try_into()
                .unwrap_or_default(),
            cpu_wait: number(&scheduler, 1).map(Duration::from_nanos),
            rss_kib: kib("VmRSS:"),
            max_rss_kib: kib("VmHWM:"),
        }
    }
}

fn number(line: &str, column: usize) -> Option<u64> {
    line.split_whitespace().nth(column)?.parse().ok()
}
