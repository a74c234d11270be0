//! The consensus workload: replicas of `consensus-shim`, and the clients that load them.

mod agreement;
mod client;
mod cpu_meter;
mod dealer;
mod node;
mod replica;
mod totals;

pub(crate) use agreement::Agreement;
pub(crate) use dealer::{deal, entropy};
pub(crate) use node::{ConsensusNode, message_names};
pub(crate) use totals::{batching_time, status, totals};
