//! The messages of a view change. When they are due is the pacemaker's decision.

use std::time::Instant;

use bytes::Bytes;

use super::{Handled, Replica, require};
use crate::{Certificate, Message, ReplicaId, Statement, View};

impl Replica {
    /// Gives up on the view if its time is over, and votes if a view change has allowed that.
    pub(super) fn run_view_timer(&mut self, now: Instant) {
        let is_behind = self.waiting.gap(self.highest.block, &self.tree).is_some();
        let is_waiting = self.has_work() || self.announcements.missing() > 0 || is_behind;
        if self.pacemaker.poll_timer(is_waiting, now) {
            let mut failed = self.pacemaker.view();
            if self.is_successor_silent(now) {
                failed = failed.next();
            }
            self.give_up(self.timeout_horizon(failed));
            self.follow_timeouts();
        }
        self.vote(now);
        self.probe_successor(now);
    }

    pub(super) fn on_timeout(
        &mut self,
        from: ReplicaId,
        view: View,
        certificate: Option<Certificate>,
        signature: Bytes,
        now: Instant,
    ) -> Handled {
        require(certificate.is_some() == self.certifies_timeouts())?;
        let certified = certificate.as_ref().map(|it| it.block.view);
        // A leader that has its certificate need not verify more.
        let next_term = self.settings.committee.next_term(view);
        let is_obsolete = self.timeout_certificate(next_term).is_some();
        if !is_obsolete && self.pacemaker.timeouts.is_news(from, view) {
            let certified = certified.unwrap_or_default();
            self.verify(from, Statement::Timeout(view, certified), &signature)?;
            certificate.map_or(Ok(()), |it| self.learn_if_higher(it, now))?;
            self.pacemaker
                .timeouts
                .record(from, view, (certified, signature));
            self.follow_timeouts();
        }
        let highest = self.highest.block.view;
        // If this replica has given up too, its own timeout brings its certificate.
        let is_behind = certified
            .is_some_and(|certified| certified < highest && !self.pacemaker.has_given_up());
        if view <= highest || is_behind {
            self.send(from, &Message::Certificate(self.highest.clone()));
        }
        Ok(())
    }

    pub(super) fn on_new_view(
        &mut self,
        from: ReplicaId,
        view: View,
        certificate: Certificate,
        signature: Bytes,
        now: Instant,
    ) -> Handled {
        let (committee, certified) = (self.settings.committee, certificate.block);
        require(
            committee.starts_term(view)
                && committee.leader(view) == self.id
                && certified.view < view,
        )?;
        if view < self.pacemaker.view() || !self.leader.new_views.is_news(from, view) {
            return Ok(());
        }
        self.verify_share(from, view, certified.view, &signature)
            .unwrap_or_else(|| {
                self.verify(from, Statement::NewView(view, certified), &signature)
            })?;
        self.learn_if_higher(certificate, now)?;
        self.leader
            .new_views
            .record(from, view, (certified.view, signature));

        // An honest replica is there, so a quorum has given up, though its timeouts were lost.
        let has_honest_witness = self.leader.new_views.about(view).count() > committee.faults();
        if has_honest_witness && view > self.pacemaker.view() {
            self.change_view(view);
        }
        Ok(())
    }

    fn follow_timeouts(&mut self) {
        if let Some(view) = self.pacemaker.view_to_give_up() {
            self.give_up(view.max(self.timeout_horizon(self.pacemaker.view())));
        }
        if let Some(view) = self.pacemaker.view_to_change_to() {
            self.change_view(view);
        }
        self.certify_timeouts();
    }

    fn give_up(&mut self, view: View) {
        let view = self.pacemaker.give_up(view);
        let timeout = self.sign_timeout(view);
        self.broadcast(&timeout);
    }

    /// Only for a `view` up to which this replica will cast no more votes.
    fn sign_timeout(&mut self, view: View) -> Message {
        let certificate = self.certifies_timeouts().then(|| self.highest.clone());
        let certified = certificate.as_ref().map_or(View(0), |it| it.block.view);
        let signature = self.scheme.sign(&Statement::Timeout(view, certified));
        self.pacemaker
            .timeouts
            .record(self.id, view, (certified, signature.clone()));
        Message::Timeout {
            view,
            certificate,
            signature,
        }
    }

    pub(super) fn enter_term(&mut self, view: View) {
        self.pacemaker.change_view(view);
        self.tallies.view_changes += 1;
    }

    /// Enters the term that `view` starts, and reports to its leader.
    fn change_view(&mut self, view: View) {
        self.enter_term(view);
        let report = if self.certifies_timeouts() {
            // The timeouts that led here need not make a certificate. A quorum of these does.
            self.sign_timeout(View(view.0 - 1))
        } else {
            self.sign_new_view(view)
        };
        let leader = self.settings.committee.leader(view);
        if leader != self.id {
            self.send(leader, &report);
        }
    }

    fn sign_new_view(&mut self, view: View) -> Message {
        let certificate = self.highest.clone();
        let signature = self.share(view).unwrap_or_else(|| {
            self.scheme
                .sign(&Statement::NewView(view, certificate.block))
        });
        if self.settings.committee.leader(view) == self.id {
            let report = (certificate.block.view, signature.clone());
            self.leader.new_views.record(self.id, view, report);
        }
        Message::NewView {
            view,
            certificate,
            signature,
        }
    }
}
