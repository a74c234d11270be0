//! The sysctls under `net.ipv4` that a profile concerns.

use std::fs;

pub const IDLE_RESTART: &str = "tcp_slow_start_after_idle";
pub const FRTO: &str = "tcp_frto";
pub const AUTOCORKING: &str = "tcp_autocorking";
pub const WMEM: &str = "tcp_wmem";
pub const RMEM: &str = "tcp_rmem";

/// The last number of a sysctl, in this thread's network namespace.
pub fn read(name: &str) -> Option<usize> {
    let text = fs::read_to_string(format!("/proc/sys/net/ipv4/{name}")).ok()?;
    text.split_whitespace().last()?.parse().ok()
}
