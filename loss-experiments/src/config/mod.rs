//! The settings of a run. Each is declared once, as a field that is a flag, a key of an experiment,
//! a field of the result and a column of a report. [`RunConfig::resolve`] turns them into a [`Plan`].

mod consensus;
mod cost_table;
mod costs;
pub(crate) mod dimension;
mod estimates;
mod fault;
mod forecast;
mod ideal;
mod limits;
mod network;
mod plan;
mod presignatures;
mod protocol;
mod run_config;
mod system;
mod traffic;
mod transport;
mod workload_flags;

pub(crate) use consensus::ConsensusPlan;
pub(crate) use cost_table::{COST_TABLE_FORMAT, row_name};
pub use cost_table::{Line, NodeCosts};
pub use costs::CpuCosts;
pub use fault::Fault;
pub(crate) use fault::{check_faults, compile_faults};
pub(crate) use limits::{MAX_NODES_OF_A_KIND, MAX_SIMULATED_REPLICAS, within};
pub use network::NetworkSettings;
pub use plan::Plan;
pub(crate) use plan::Workload;
pub(crate) use protocol::default_verification;
pub use protocol::{KeyAggregation, ProtocolSettings, Topology};
pub use run_config::{ClientProto, Impair, RunConfig};
pub(crate) use system::SystemPlan;
pub use system::SystemSettings;
pub use traffic::TrafficSettings;
pub use transport::TransportSettings;
pub(crate) use workload_flags::{check_workload_flags, is_given};
