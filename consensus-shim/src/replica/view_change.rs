//! The messages of a view change. When they are due is the pacemaker's decision.

use std::time::Instant;

use bytes::Bytes;

use super::{Handled, Offence, Replica, require};
use crate::{Certificate, Message, ReplicaId, SignedTimeout, Statement, View, rules::Evidence};

impl Replica {
    /// Gives up on the view if its time is over, and votes if a view change has allowed that.
    pub(super) fn run_view_timer(&mut self, now: Instant) {
        let is_behind = self.waiting.gap(self.highest.block, &self.tree).is_some();
        if let Some(view) = self.pacemaker.poll_timer(self.has_work() || is_behind, now) {
            // Its vote in a term's last view went to the next leader, so that is who has failed.
            let is_handed_over =
                self.voted.view == view && self.settings.committee.starts_term(view.next());
            self.give_up(if is_handed_over { view.next() } else { view });
            self.follow_timeouts();
        }
        self.vote(now);
    }

    pub(super) fn certifies_timeouts(&self) -> bool {
        self.rules.evidence() == Evidence::TimeoutCertificate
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
        if self.pacemaker.timeouts.is_news(from, view) {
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

    /// A quorum's timeouts for all views before `view`, if the protocol certifies them.
    pub(super) fn timeout_certificate(&self, view: View) -> Option<Vec<SignedTimeout>> {
        let quorum = self.settings.committee.quorum();
        let timeouts = self
            .pacemaker
            .timeouts
            .iter()
            .filter(|(_, until, _)| until.next() >= view);
        let signed = |(signer, view, (certified, signature)): (_, _, &(_, Bytes))| SignedTimeout {
            signer,
            view,
            certified: *certified,
            signature: signature.clone(),
        };
        let timeouts: Vec<_> = timeouts.take(quorum).map(signed).collect();
        (self.certifies_timeouts() && timeouts.len() == quorum).then_some(timeouts)
    }

    /// Verifies the timeout certificate in a proposal for `view`, if it has one, and follows it there.
    pub(super) fn on_timeout_certificate(
        &mut self,
        view: View,
        timeouts: &[SignedTimeout],
    ) -> Result<Option<View>, Offence> {
        if timeouts.is_empty() {
            return Ok(None);
        }
        let committee = self.settings.committee;
        require(
            self.certifies_timeouts()
                && committee.starts_term(view)
                && timeouts.len() == committee.quorum()
                && timeouts.is_sorted_by(|one, next| one.signer < next.signer)
                && timeouts.iter().all(|one| one.view.next() >= view),
        )?;
        for one in timeouts {
            self.verify(
                one.signer,
                Statement::Timeout(one.view, one.certified),
                &one.signature,
            )?;
        }
        if view > self.pacemaker.view() {
            self.change_view(view);
        }
        Ok(timeouts.iter().map(|one| one.certified).max())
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
        // A certificate of timeouts vouches that no more votes come before the next term.
        let (view, certificate) = match self.certifies_timeouts() {
            true => (
                self.settings.committee.end_of_term(view),
                Some(self.highest.clone()),
            ),
            false => (view, None),
        };
        let certified = certificate.as_ref().map_or(View(0), |it| it.block.view);
        let signature = self.scheme.sign(&Statement::Timeout(view, certified));
        self.pacemaker.give_up(view);
        self.pacemaker
            .timeouts
            .record(self.id, view, (certified, signature.clone()));
        self.broadcast(&Message::Timeout {
            view,
            certificate,
            signature,
        });
    }

    fn change_view(&mut self, view: View) {
        self.pacemaker.change_view(view);
        self.tallies.view_changes += 1;
        if self.certifies_timeouts() {
            return;
        }
        let (leader, certificate) = (self.settings.committee.leader(view), self.highest.clone());
        let signature = self.share(view).unwrap_or_else(|| {
            self.scheme
                .sign(&Statement::NewView(view, certificate.block))
        });
        if leader == self.id {
            self.leader
                .new_views
                .record(leader, view, (certificate.block.view, signature));
        } else {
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
}
