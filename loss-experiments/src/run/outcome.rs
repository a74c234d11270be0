//! All that is known of a run when it ends.

use std::time::{Duration, Instant, SystemTime};

use crate::{
    Plan, RunConfig, config::ConsensusPlan, netlab::Record, workload::consensus::Agreement,
};

pub(super) struct Outcome {
    pub config: RunConfig,
    pub consensus: ConsensusPlan,
    pub record: Record,
    pub agreement: Agreement,
    /// When the set-up began, by each clock.
    pub began: Instant,
    pub began_at: SystemTime,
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
            agreement: Agreement::of(&plan.consensus),
            consensus: plan.consensus,
            record,
            began: Instant::now(),
            began_at: SystemTime::now(),
            dealing: None,
        }
    }
}
