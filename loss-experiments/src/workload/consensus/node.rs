//! The nodes of the consensus workload.

use std::rc::Rc;

use consensus_shim::{Keys, Settings, wire::Kind};
use serde::{Deserialize, Serialize};

use super::{
    client::ClientRole,
    replica::{ReplicaRole, ReplicaSpec},
};
use crate::{
    LabError,
    config::ConsensusPlan,
    netlab::{NodeEnv, NodeRole, RoleSpec},
};

#[derive(Serialize, Deserialize)]
pub(crate) enum ConsensusNode {
    Replica(Box<ReplicaSpec>),
    Client(Settings),
}

impl ConsensusNode {
    /// A replica for each of `keys`, and then the clients.
    pub fn all(plan: &ConsensusPlan, keys: Vec<Keys>) -> Vec<Self> {
        let shared = Rc::default();
        let replicas = keys.into_iter().map(|keys| {
            Self::Replica(Box::new(ReplicaSpec {
                plan: plan.clone(),
                keys,
                shared: Rc::clone(&shared),
            }))
        });
        let clients = (0..plan.settings.clients).map(|_| Self::Client(plan.settings));
        replicas.chain(clients).collect()
    }
}

impl RoleSpec for ConsensusNode {
    const WORKLOAD: &str = "consensus";

    fn build(&self, env: &mut NodeEnv<'_>) -> Result<Box<dyn NodeRole>, LabError> {
        Ok(match self {
            Self::Replica(spec) => Box::new(ReplicaRole::new(spec, env)?),
            Self::Client(settings) => Box::new(ClientRole::new(*settings, env)?),
        })
    }

    fn message_names(&self) -> Vec<(u8, String)> {
        message_names()
    }
}

pub(crate) fn message_names() -> Vec<(u8, String)> {
    let with_name = |kind: &Kind| (*kind as u8, kind.name().to_owned());
    Kind::ALL.iter().map(with_name).collect()
}
