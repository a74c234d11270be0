//! Notices a guest whose clock is held back. Computing takes no virtual time, so a program that
//! never waits is never preempted either. Nor does paging, so a guest can thrash for ever.

use std::{fs, time::Duration};

use procfs_core::{
    FromRead,
    process::{Io, Stat},
};

use super::protocol::TICK;

/// The virtual time that must pass within the limit. Reading the clock moves it a little, so even a
/// program that polls it makes some progress.
const MIN_PROGRESS: Duration = Duration::from_millis(500);

/// What a guest may read from the host's files once its memory is full. One that drops the pages of
/// its programs and reads them again takes a few seconds for it.
const MAX_READ_WHEN_FULL: u64 = 1 << 30;

/// It counts CPU time, so neither a busy machine nor a slow reader of the output sets it off.
pub(super) struct Watchdog {
    kernel: u32,
    limit: Duration,
    progress: Duration,
    /// The CPU time at the first check since the guest last made enough progress.
    since: Option<Duration>,
    /// The bytes that it had read at the first such check at which its memory was full.
    read_until_full: Option<u64>,
}

impl Watchdog {
    pub fn new(kernel: u32, limit: Duration) -> Self {
        Self {
            kernel,
            limit,
            progress: Duration::ZERO,
            since: None,
            read_until_full: None,
        }
    }

    pub fn on_tick(&mut self) {
        self.progress += TICK;
        if self.progress >= MIN_PROGRESS {
            self.progress = Duration::ZERO;
            self.since = None;
            self.read_until_full = None;
        }
    }

    /// To be asked once the guest has touched most of its memory.
    pub fn is_thrashing(&mut self) -> bool {
        let Ok(io) = Io::from_file(format!("/proc/{}/io", self.kernel)) else {
            return false;
        };
        io.rchar - *self.read_until_full.get_or_insert(io.rchar) > MAX_READ_WHEN_FULL
    }

    pub fn has_expired(&mut self) -> bool {
        let used = cpu_time(self.kernel);
        used.saturating_sub(*self.since.get_or_insert(used)) > self.limit
    }
}

/// Of the kernel, and of its children, which are the guest's processes.
fn cpu_time(kernel: u32) -> Duration {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    let stats = entries.filter_map(|entry| Stat::from_file(entry.path().join("stat")).ok());
    let ticks: u64 = stats
        .filter(|stat| stat.pgrp == kernel as i32)
        .map(|stat| stat.utime + stat.stime + (stat.cutime + stat.cstime) as u64)
        .sum();
    Duration::from_secs_f64(ticks as f64 / rustix::param::clock_ticks_per_second() as f64)
}
