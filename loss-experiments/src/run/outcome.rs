//! All that is known of a run when it ends.

use std::time::{Duration, Instant, SystemTime};

use crate::{
    Plan, RunConfig,
    config::{ConsensusPlan, SystemPlan, Workload},
    netlab::Record,
    traffic::TrafficPlan,
    workload::consensus::Agreement,
};

pub(super) struct Outcome {
    pub config: RunConfig,
    pub record: Record,
    pub workload: WorkloadOutcome,
    /// When the set-up began, by each clock.
    pub began: Instant,
    pub began_at: SystemTime,
}

pub(super) enum WorkloadOutcome {
    Consensus(Box<ConsensusOutcome>),
    Traffic(Box<TrafficPlan>),
    System(Box<SystemPlan>),
}

pub(super) struct ConsensusOutcome {
    pub plan: ConsensusPlan,
    pub agreement: Agreement,
    /// How long the dealer took, if it finished.
    pub dealing: Option<Duration>,
}

impl Outcome {
    /// Of a run that has yet to start.
    pub fn new(plan: Plan) -> Self {
        let mut record = Record::new(plan.lab);
        record.warnings = plan.warnings;
        Self {
            config: plan.config,
            record,
            workload: match plan.workload {
                Workload::Consensus(plan) => {
                    WorkloadOutcome::Consensus(Box::new(ConsensusOutcome {
                        agreement: Agreement::of(&plan),
                        plan: *plan,
                        dealing: None,
                    }))
                }
                Workload::Traffic(plan) => WorkloadOutcome::Traffic(plan),
                Workload::System(plan) => WorkloadOutcome::System(plan),
            },
            began: Instant::now(),
            began_at: SystemTime::now(),
        }
    }

    pub fn consensus(&self) -> Option<&ConsensusOutcome> {
        match &self.workload {
            WorkloadOutcome::Consensus(consensus) => Some(consensus),
            WorkloadOutcome::Traffic(_) | WorkloadOutcome::System(_) => None,
        }
    }
}
