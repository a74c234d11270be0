//! What the nodes of a run do. A workload is a [`RoleSpec`](crate::netlab::RoleSpec) and a line in
//! [`WORKLOADS`], except that [`exec`] runs other people's programs.

pub(crate) mod consensus;
pub mod exec;
pub(crate) mod ping;
pub(crate) mod traffic;

use crate::netlab::RoleFactory;

pub(crate) const WORKLOADS: &[RoleFactory] = &[
    RoleFactory::of::<consensus::ConsensusNode>(),
    RoleFactory::of::<ping::Ping>(),
    RoleFactory::of::<traffic::TrafficSpec>(),
];
