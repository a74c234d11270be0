//! Whether a trace has all its rows. One that is cut at a line end shows that only beside the result.

use super::history::Micros;
use crate::{RunResult, result::RunStatus};

/// What the rows of a trace add up to.
#[derive(Default)]
pub(super) struct Tally {
    pub sent: u64,
    pub waiting_clients: i64,
    pub last: Micros,
    /// When a message was first read that no row has as sent.
    pub first_orphan: Option<Micros>,
}

impl Tally {
    /// What the trace lacks of the result, as the rest of a sentence about the file.
    pub fn shortfall(&self, result: &RunResult) -> Option<String> {
        let counts = result.consensus.messages_sent.values();
        let sent = counts.fold(0_u64, |sum, count| sum.saturating_add(*count));
        if self.sent < sent {
            return Some(format!(
                "is cut short: it has {} of the run's {sent} messages",
                self.sent
            ));
        }
        // The nodes of any other run may have gone on after their last report.
        let has_ended_in_order = matches!(result.status, RunStatus::Ok | RunStatus::Stalled);
        if has_ended_in_order && self.waiting_clients > 0 && result.requests.unfinished == Some(0) {
            return Some("is cut short: it ends before the run's last request does".to_owned());
        }
        None
    }

    /// Until when a trace that lacks rows has them all. If it was sorted by node and then cut, it
    /// lacks them from the start.
    pub fn whole_until(&self) -> Micros {
        if self.sent == 0 {
            return 0;
        }
        self.first_orphan.unwrap_or(self.last).max(0)
    }
}
