//! The lab network and the nodes on it. It knows nothing of what the nodes send, or of flags.
//!
//! A [`LabSpec`] describes the network, and a [`RoleSpec`] each node. [`run()`] carries both out on
//! one backend, and fills a [`Record`] with what the nodes report.

mod addressing;
pub(crate) mod backend;
mod control;
mod dpdk_devices;
mod env;
mod faults;
mod guest_run;
mod latency;
pub mod network;
mod node;
pub(crate) mod programs;
mod readings;
mod record;
mod recorded;
pub(crate) mod recording;
mod reporter;
mod role;
mod run;
pub(crate) mod runner;
mod sim;
mod slow;
mod spec;
pub(crate) mod testbed;
pub(crate) mod uml;

pub(crate) use control::ProcessId;
pub use dpdk_devices::DpdkDevices;
pub(crate) use env::NodeEnv;
pub(crate) use faults::Faults;
pub(crate) use guest_run::GuestRun;
pub(crate) use latency::{Latencies, LatencyRecorder};
pub(crate) use node::serve;
pub(crate) use readings::{Interval, IntervalSummary, Readings, RequestReadings, Sample, Usage};
pub use record::GuestFacts;
pub(crate) use record::{AbortReason, ProcessRecord, Record};
pub(crate) use role::{Ending, NodeRole, RoleFactory, RoleSpec};
pub(crate) use run::run;
pub use runner::Launcher;
pub use spec::Backend;
pub(crate) use spec::{LabSpec, Programs, Subnet, TransportSpec};
