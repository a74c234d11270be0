//! The workload of `bench transport`: host 0 pings and then streams, and host 1 echoes and then counts.

mod channel;
mod role;

pub use channel::Baseline;
pub(crate) use role::{Ping, PingReadings};
