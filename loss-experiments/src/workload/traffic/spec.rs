//! The nodes of the traffic workload.

use profiles::TrafficPattern;
use serde::{Deserialize, Serialize};

use super::{observer::ObserverRole, sender::SenderRole};
use crate::{
    LabError,
    netlab::{NodeEnv, NodeRole, RoleSpec},
    traffic::TrafficPlan,
};

/// The same for each node, whose host number says what it does.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct TrafficSpec {
    pattern: TrafficPattern,
    message_names: Vec<(u8, String)>,
}

impl TrafficSpec {
    /// The senders, and then the observer.
    pub fn all(plan: &TrafficPlan) -> Vec<Self> {
        let spec = Self {
            pattern: plan.pattern.clone(),
            message_names: plan.message_names(),
        };
        vec![spec; usize::from(plan.nodes) + 1]
    }
}

impl RoleSpec for TrafficSpec {
    const WORKLOAD: &str = "traffic";

    fn build(&self, env: &mut NodeEnv<'_>) -> Result<Box<dyn NodeRole>, LabError> {
        let plan = TrafficPlan::new(self.pattern.clone(), env.spec.replicas)?;
        Ok(if env.host < plan.nodes {
            Box::new(SenderRole::new(plan, env)?)
        } else {
            Box::new(ObserverRole::new(&plan, env)?)
        })
    }

    fn message_names(&self) -> Vec<(u8, String)> {
        self.message_names.clone()
    }
}
