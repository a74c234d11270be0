//! The messages of a view change. When they are due is the pacemaker's decision.

use std::time::Instant;

use super::{Handled, Replica, require};
use crate::{Certificate, Message, ReplicaId, Statement, View};

impl Replica {
    /// Gives up on the view if its time is over, and votes if a view change has allowed that.
    pub(super) fn run_view_timer(&mut self, now: Instant) {
        let is_behind = self.waiting.gap(self.highest.block, &self.tree).is_some();
        if let Some(view) = self.pacemaker.poll_timer(self.has_work() || is_behind, now) {
            // Its vote in a term's last view went to the next leader, so that is who has failed.
            let is_handed_over =
                self.voted == view && self.settings.committee.starts_term(view.next());
            self.give_up(if is_handed_over { view.next() } else { view });
            self.follow_timeouts();
        }
        self.vote(now);
    }

    pub(super) fn on_timeout(&mut self, from: ReplicaId, view: View, signature: &[u8]) -> Handled {
        if self.pacemaker.timeouts.is_news(from, view) {
            self.verify(from, Statement::Timeout(view), signature)?;
            self.pacemaker.timeouts.record(from, view, ());
            self.follow_timeouts();
        }
        if view <= self.highest.block.view {
            self.send(from, &Message::Certificate(self.highest.clone()));
        }
        Ok(())
    }

    pub(super) fn on_new_view(
        &mut self,
        from: ReplicaId,
        view: View,
        certificate: Certificate,
        signature: &[u8],
        now: Instant,
    ) -> Handled {
        let (committee, certified) = (self.settings.committee, certificate.block);
        require(committee.starts_term(view) && committee.leader(view) == self.id)?;
        if view < self.pacemaker.view() || !self.leader.new_views.is_news(from, view) {
            return Ok(());
        }
        self.verify(from, Statement::NewView(view, certified), signature)?;
        self.learn_if_higher(certificate, now)?;
        self.leader.new_views.record(from, view, certified.view);
        // An honest replica is there, so a quorum has given up, though its timeouts were lost.
        let has_honest_witness = self.leader.new_views.about(view).count() > committee.faults();
        if has_honest_witness && view > self.pacemaker.view() {
            self.change_view(view);
        }
        Ok(())
    }

    fn follow_timeouts(&mut self) {
        if let Some(view) = self.pacemaker.view_to_give_up() {
            self.give_up(view);
        }
        if let Some(view) = self.pacemaker.view_to_change_to() {
            self.change_view(view);
        }
    }

    fn give_up(&mut self, view: View) {
        self.pacemaker.give_up(self.id, view);
        let signature = self.scheme.sign(&Statement::Timeout(view));
        self.broadcast(&Message::Timeout { view, signature });
    }

    fn change_view(&mut self, view: View) {
        self.pacemaker.change_view(view);
        self.tallies.view_changes += 1;
        let (leader, certificate) = (self.settings.committee.leader(view), self.highest.clone());
        if leader == self.id {
            return self
                .leader
                .new_views
                .record(leader, view, certificate.block.view);
        }
        let signature = self
            .scheme
            .sign(&Statement::NewView(view, certificate.block));
        self.send(
            leader,
            &Message::NewView {
                view,
                certificate,
                signature,
            },
        );
    }
}
