//! The nodes of the system workload.

use serde::{Deserialize, Serialize};

use super::{client::ClientRole, node::SystemNode, replica::ReplicaRole};

use crate::{
    LabError,
    config::SystemPlan,
    netlab::{LabSpec, NodeEnv, NodeRole, RoleSpec},
};

/// The same for each node, whose host number says what it does.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct SystemSpec {
    plan: SystemPlan,
    /// The run's folder, as an absolute path.
    folder: std::ffi::OsString,
    /// Names the nodes' folders on real hosts.
    run_id: u64,
}

impl SystemSpec {
    /// The replicas, and then the clients.
    pub fn all(plan: &SystemPlan, lab: &LabSpec) -> Result<Vec<Self>, LabError> {
        let spec = Self {
            plan: plan.clone(),
            folder: std::path::absolute(&lab.recordings.folder)?.into(),
            run_id: getrandom::u64()?,
        };
        Ok(vec![spec; lab.nodes().len()])
    }
}

impl RoleSpec for SystemSpec {
    const WORKLOAD: &str = "system";

    fn build(&self, env: &mut NodeEnv<'_>) -> Result<Box<dyn NodeRole>, LabError> {
        let node = SystemNode::new(&self.plan, self.folder.as_ref(), self.run_id, env)?;
        Ok(if env.host < env.spec.replicas {
            Box::new(ReplicaRole::start(node, &self.plan.system)?)
        } else {
            Box::new(ClientRole::new(node, &self.plan, env))
        })
    }
}
