//! Keeps the replicas in one view, and moves them past a leader that fails.
//!
//! A certificate for a view leads to the next. A replica that has work and sees no certificate in
//! time gives up on its view and tells everyone. One that hears f + 1 others give up joins them,
//! and one that hears a quorum skips to the next term.

use std::time::{Duration, Instant};

use bytes::Bytes;

use super::latest::Latest;
use crate::{Committee, View};

/// Back-off ends at 2 to this power.
const MAX_DOUBLINGS: usize = 16;

/// A replica can have seen a few certificates that a quorum has missed. Older timeouts are from
/// troubles that have passed, and must not add up.
const RECENT_VIEWS: u64 = 4;

#[derive(Debug)]
pub(super) struct Pacemaker {
    committee: Committee,
    base_timeout: Duration,
    view: View,
    given_up: View,
    /// View changes since the last commit.
    failed_terms: usize,
    deadline: Option<Instant>,
    /// Each with the certified view that it reports, and its signature.
    pub timeouts: Latest<(View, Bytes)>,
}

impl Pacemaker {
    pub fn new(committee: Committee, base_timeout: Duration) -> Self {
        Self {
            committee,
            base_timeout,
            view: View(1),
            given_up: View(0),
            failed_terms: 0,
            deadline: None,
            timeouts: Latest::new(&committee),
        }
    }

    pub fn view(&self) -> View {
        self.view
    }

    pub fn has_given_up(&self) -> bool {
        self.given_up >= self.view
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.deadline
    }

    /// When half of the view's time is over, if the timer runs.
    pub fn halfway(&self) -> Option<Instant> {
        self.deadline?.checked_sub(self.timeout() / 2)
    }

    pub fn on_certified(&mut self, view: View) {
        if view >= self.view {
            self.view = view.next();
            self.deadline = None;
        }
    }

    pub fn on_commit(&mut self) {
        self.failed_terms = 0;
    }

    pub fn change_view(&mut self, view: View) {
        assert!(view > self.view);
        self.view = view;
        self.deadline = None;
        self.failed_terms += 1;
    }

    /// Runs the timer while there is work, and says whether it has expired. It then runs again,
    /// so that a timeout that was lost is repeated.
    pub fn poll_timer(&mut self, has_work: bool, now: Instant) -> bool {
        let expired = has_work && self.deadline.is_some_and(|deadline| deadline <= now);
        if expired || !has_work || self.deadline.is_none() {
            self.deadline = has_work.then(|| now + self.timeout());
        }
        expired
    }

    /// Faulty leaders explain f failures in a row; only one more shows that time was short.
    pub fn timeout(&self) -> Duration {
        let doublings = self.failed_terms / (self.committee.faults() + 1);
        self.base_timeout * (1 << doublings.min(MAX_DOUBLINGS))
    }

    /// Gives the highest view that is given up on, since none is taken back.
    pub fn give_up(&mut self, view: View) -> View {
        self.given_up = self.given_up.max(view);
        self.given_up
    }

    /// A view that is not over and that an honest replica has given up on, but this one has not.
    pub fn view_to_give_up(&self) -> Option<View> {
        let view = self.timeouts.reached_by(self.committee.faults() + 1)?;
        (view >= self.view && view > self.given_up).then_some(view)
    }

    /// The start of a later term, if a quorum has given up on the one before it.
    pub fn view_to_change_to(&self) -> Option<View> {
        let view = self.timeouts.reached_by(self.committee.quorum())?;
        let is_recent = view.0 + RECENT_VIEWS >= self.view.0;
        Some(self.committee.next_term(view)).filter(|next| is_recent && *next > self.view)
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
