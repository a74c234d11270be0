//! The system workload: someone's own programs. Each node's role starts its command, carries out its
//! faults, and reads what the kernel counts of it.

mod client;
mod node;
mod node_folder;
mod replica;
mod samples;
mod spec;
mod summary;

pub(crate) use node_folder::remove_scratch;
pub(crate) use spec::SystemSpec;
pub(crate) use summary::{Summary, store_remote_logs};
