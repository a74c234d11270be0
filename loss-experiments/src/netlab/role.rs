//! What a workload gives the lab: a description of each node, from which its role is built.

use std::{io, time::Instant};

use itertools::Itertools;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use transports::{Counters, Effective, Transport};
use transports_sim::Role;

use super::{
    env::NodeEnv,
    latency::Latencies,
    readings::{Readings, Usage},
    spec::Subnet,
};
use crate::LabError;

/// Why a node's measurement ends.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Ending {
    Complete,
    /// The run is cut short.
    Early,
    Crash,
    /// A crash, after which the node starts again.
    Restart,
}

pub(crate) trait NodeRole: Role {
    /// Its transport on `subnet`, whose counters the lab reads.
    fn transport(&mut self, _subnet: Subnet) -> Option<&mut dyn Transport> {
        None
    }

    /// The settings in force of the transport under test, if this node is a replica.
    fn effective(&mut self) -> Option<Effective> {
        Some(self.transport(Subnet::Replicas)?.effective().clone())
    }

    /// What it has sent and received on each [`Subnet`].
    fn counters(&mut self) -> io::Result<[Counters; 2]> {
        let counters = |subnet| self.transport(subnet).map(|it| it.counters());
        Ok(Subnet::ALL.map(counters).map(Option::unwrap_or_default))
    }

    /// What other processes use of the machine, if those do the node's work.
    fn usage(&mut self) -> Option<Usage> {
        None
    }

    /// Stops or continues such processes, for a `pause` fault.
    fn set_paused(&mut self, _is_paused: bool) {}

    /// Ends the measurement. Gives the last readings, if those are known only now.
    fn stop(&mut self, _ending: Ending) -> io::Result<Option<Readings>> {
        Ok(None)
    }

    /// Ends such processes, once no other node needs them.
    fn close(&mut self) -> io::Result<()> {
        Ok(())
    }

    /// Its totals so far.
    fn read(&mut self, now: Instant) -> io::Result<Readings>;

    /// Whether it is read every second, and not only when the measurement begins and ends.
    fn is_read_each_second(&self) -> bool {
        true
    }

    /// The positions in a replicated log since the last call, each with the hash up to it.
    fn take_commits(&mut self) -> Vec<(u64, u64)> {
        Vec::new()
    }

    /// Those of its requests, at the end.
    fn latencies(&self) -> Option<Latencies> {
        None
    }

    /// What is too large to be read every second, at the end.
    fn summary(&self) -> serde_json::Result<Option<serde_json::Value>> {
        Ok(None)
    }
}

/// One node of a workload. It travels to the node's process, if that has one.
pub(crate) trait RoleSpec: Serialize + DeserializeOwned {
    const WORKLOAD: &str;

    /// Makes the node's role, in a process or in the simulator.
    fn build(&self, env: &mut NodeEnv<'_>) -> Result<Box<dyn NodeRole>, LabError>;

    /// The tags that its roles give messages in a trace, each with its name.
    fn message_names(&self) -> Vec<(u8, String)> {
        Vec::new()
    }
}

/// The roles of a run, on their way to processes.
#[derive(Serialize, Deserialize)]
pub(crate) struct Roles {
    pub(super) workload: String,
    /// By host number, in JSON.
    pub(super) specs: Vec<String>,
}

impl Roles {
    pub fn of<S: RoleSpec>(roles: &[S]) -> io::Result<Self> {
        Ok(Self {
            workload: S::WORKLOAD.to_owned(),
            specs: roles.iter().map(serde_json::to_string).try_collect()?,
        })
    }
}

type Build = fn(&str, &mut NodeEnv<'_>) -> Result<Box<dyn NodeRole>, LabError>;

/// Builds the roles of one workload in a process, which learns its workload at run time.
pub(crate) struct RoleFactory {
    pub(super) workload: &'static str,
    pub(super) build: Build,
}

impl RoleFactory {
    pub const fn of<S: RoleSpec>() -> Self {
        Self {
            workload: S::WORKLOAD,
            build: |spec, env| {
                let spec: S = serde_json::from_str(spec).map_err(io::Error::from)?;
                spec.build(env)
            },
        }
    }
}
