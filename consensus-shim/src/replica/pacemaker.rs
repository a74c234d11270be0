//! The pacemaker keeps the replicas in one view, and moves them past a leader that fails.
//!
//! A QC for a view leads to the next. A replica that has work and sees no QC in time broadcasts a
//! timeout. One that receives f + 1 timeouts joins them, and one that receives a quorum skips to
//! the next term.

use std::time::{Duration, Instant};

use bytes::Bytes;
use tracing::debug;

use super::latest::Latest;
use crate::{Committee, ReplicaId, View, Vote};

/// The view timeout backs off to at most 2 to this power times its base.
const MAX_BACKOFF: usize = 16;

/// A replica may have seen a few QCs that a quorum has missed. Timeouts for views older than that
/// are stale, and must not add up to a view change.
const RECENT_VIEWS: u64 = 4;

#[derive(Debug)]
pub(super) struct Pacemaker {
    committee: Committee,
    base_timeout: Duration,
    view: View,
    /// This replica votes in no view up to this one.
    timed_out: View,
    /// View changes since the last commit.
    failed_terms: usize,
    deadline: Option<Instant>,
    probe: Option<Probe>,
    /// Each with the view of the QC that it reports, and its signature.
    pub timeouts: Latest<(View, Bytes)>,
    /// The same for the new-view messages that this replica has received as a leader.
    pub new_views: Latest<(View, Bytes)>,
}

/// Finds out which leader has failed when the last view of a term gets no QC.
///
/// That view's votes go to the next leader. If it has crashed, timing out of its first view at once
/// saves a second timeout. But the old leader may instead have sent its block to too few replicas.
/// So a voter repeats its vote halfway through the view, and a live next leader answers.
#[derive(Debug)]
struct Probe {
    next_leader: ReplicaId,
    vote: Vote,
    sent_at: Option<Instant>,
    is_answered: bool,
}

impl Pacemaker {
    pub fn new(committee: Committee, base_timeout: Duration) -> Self {
        Self {
            committee,
            base_timeout,
            view: View(1),
            timed_out: View(0),
            failed_terms: 0,
            deadline: None,
            probe: None,
            timeouts: Latest::new(&committee),
            new_views: Latest::new(&committee),
        }
    }

    pub fn view(&self) -> View {
        self.view
    }

    pub fn has_timed_out(&self) -> bool {
        self.timed_out >= self.view
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.probe_deadline().or(self.deadline)
    }

    /// Faulty leaders explain f failures in a row. Only one more shows that the timeout is too short.
    pub fn timeout(&self) -> Duration {
        let backoff = self.failed_terms / (self.committee.faults() + 1);
        self.base_timeout * (1 << backoff.min(MAX_BACKOFF))
    }

    fn enter(&mut self, view: View) {
        self.view = view;
        self.deadline = None;
        self.probe = None;
    }

    pub fn on_qc(&mut self, view: View) {
        if view >= self.view {
            self.enter(view.next());
        }
    }

    pub fn on_commit(&mut self) {
        self.failed_terms = 0;
    }

    pub fn change_view(&mut self, view: View) {
        assert!(view > self.view, "views only rise");
        self.enter(view);
        self.failed_terms += 1;
    }

    /// Runs the view timer while there is work, and returns the view that has failed if it expires.
    /// The timer then restarts, so that a timeout that was lost is repeated.
    pub fn poll_timer(&mut self, has_work: bool, now: Instant) -> Option<View> {
        if !has_work {
            self.deadline = None;
            return None;
        }
        let timeout = self.timeout();
        let Some(deadline) = self.deadline else {
            self.deadline = Some(now + timeout);
            return None;
        };
        if now < deadline {
            return None;
        }
        debug!(view = self.view.0, ?timeout, "the view timer expired");
        self.deadline = Some(now + timeout);
        if let Some(probe) = &self.probe {
            // If the block came late, the next leader may have had no time to answer.
            let is_overdue = probe.sent_at.is_some_and(|at| at + timeout / 4 <= now);
            if is_overdue && !probe.is_answered {
                debug!(leader = %probe.next_leader, "the next leader did not answer");
                return Some(self.view.next());
            }
        }
        Some(self.view)
    }

    /// Times out of `view`, and returns the highest view timed out of, since none is taken back.
    pub fn time_out(&mut self, view: View) -> View {
        self.timed_out = self.timed_out.max(view);
        self.timed_out
    }

    /// A view that is not over, and that an honest replica has timed out of while this one has not.
    pub fn timeout_to_join(&self) -> Option<View> {
        let view = self.timeouts.reached_by(self.committee.faults() + 1)?;
        (view >= self.view && view > self.timed_out).then_some(view)
    }

    /// The first view of a later term, if a quorum has timed out of the term before it.
    pub fn term_to_enter(&self) -> Option<View> {
        let view = self.timeouts.reached_by(self.committee.quorum())?;
        let is_recent = view.0 + RECENT_VIEWS >= self.view.0;
        let next_term = self.committee.next_term(view);
        (is_recent && next_term > self.view).then_some(next_term)
    }

    pub fn on_vote_sent(&mut self, next_leader: ReplicaId, vote: &Vote) {
        if self.committee.starts_term(vote.block.view.next()) {
            self.probe = Some(Probe {
                next_leader,
                vote: vote.clone(),
                sent_at: None,
                is_answered: false,
            });
        }
    }

    pub fn on_message(&mut self, from: ReplicaId) {
        if let Some(probe) = &mut self.probe {
            probe.is_answered |= from == probe.next_leader && probe.sent_at.is_some();
        }
    }

    fn probe_deadline(&self) -> Option<Instant> {
        if self.probe.as_ref()?.sent_at.is_some() {
            return None;
        }
        self.deadline?.checked_sub(self.timeout() / 2)
    }

    /// The next leader and the vote to send it again, if it is time for the probe.
    pub fn poll_probe(&mut self, now: Instant) -> Option<(ReplicaId, Vote)> {
        if now < self.probe_deadline()? {
            return None;
        }
        let probe = self.probe.as_mut()?;
        debug!(leader = %probe.next_leader, "probed the next leader");
        probe.sent_at = Some(now);
        Some((probe.next_leader, probe.vote.clone()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::LeaderPolicy;

    #[test]
    fn the_timeout_doubles_after_f_plus_one_failures_and_resets_on_commit() {
        let committee = Committee::new(4, LeaderPolicy::Fixed);
        let mut pacemaker = Pacemaker::new(committee, Duration::from_secs(1));
        let mut seconds = Vec::new();
        for _ in 0..5 {
            seconds.push(pacemaker.timeout().as_secs());
            pacemaker.change_view(committee.next_term(pacemaker.view()));
        }
        assert_eq!(seconds, [1, 1, 2, 2, 4]);
        pacemaker.on_commit();
        assert_eq!(pacemaker.timeout().as_secs(), 1);
    }
}
