//! What the nodes of a run do. A workload is a [`RoleSpec`](crate::netlab::RoleSpec) and a line in
//! [`WORKLOADS`], except for [`exec`], which measures nothing.

pub(crate) mod consensus;
pub mod exec;
pub(crate) mod ping;
pub(crate) mod system;
pub(crate) mod traffic;

use crate::netlab::RoleFactory;

pub(crate) const WORKLOADS: &[RoleFactory] = &[
    RoleFactory::of::<consensus::ConsensusNode>(),
    RoleFactory::of::<ping::Ping>(),
    RoleFactory::of::<system::SystemSpec>(),
    RoleFactory::of::<traffic::TrafficSpec>(),
];
