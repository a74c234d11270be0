//! Wendy's way out of a hidden lock: shares at a view change, a NACK, and the proof.

use std::{collections::BTreeSet, time::Instant};

use bytes::Bytes;

use super::{Handled, Offence, Replica, require};
use crate::{Certificate, Claim, Message, ReplicaId, View, signature::DifferenceScheme};

/// A new leader's proof for its first view. It is put together only if someone asks.
#[derive(Debug)]
pub(super) struct NoCommit {
    view: View,
    parent: View,
    claims: Vec<Claim>,
    shares: Vec<Bytes>,
    sum: Option<Bytes>,
    answered: BTreeSet<ReplicaId>,
}

fn claim(scheme: &dyn DifferenceScheme, signer: ReplicaId, view: View, certified: View) -> Claim {
    Claim {
        signer,
        difference: scheme.limit().min(view.0.saturating_sub(certified.0)),
    }
}

impl Replica {
    /// For a replica that enters `view`, which it does once, and so signs one difference for it.
    pub(super) fn share(&self, view: View) -> Option<Bytes> {
        let scheme = self.differences.as_deref()?;
        Some(scheme.share(
            view,
            claim(scheme, self.id, view, self.highest.block.view).difference,
        ))
    }

    /// `None` if the protocol has no shares.
    pub(super) fn verify_share(
        &self,
        from: ReplicaId,
        view: View,
        certified: View,
        share: &[u8],
    ) -> Option<Handled> {
        let scheme = self.differences.as_deref()?;
        let is_valid = scheme.verify(view, &[claim(scheme, from, view, certified)], share);
        Some(is_valid.then_some(()).ok_or(Offence::BadSignature))
    }

    /// Shares that are all out of range would unlock nobody. So the leader gives every honest
    /// replica the time to report its lock instead.
    pub(super) fn must_hear_everyone(&self) -> bool {
        let (view, certified) = (self.pacemaker.view(), self.highest.block.view);
        self.differences
            .as_ref()
            .is_some_and(|scheme| view.0 - certified.0 > scheme.limit())
            && self.leader.new_views.about(view).count() < self.settings.committee.size()
    }

    /// Keeps the shares that a first proposal rests on. Later ones may report more than it extends.
    pub(super) fn keep_shares(&mut self, view: View, parent: View) {
        let Some(scheme) = self.differences.as_deref() else {
            return;
        };
        let reports = self
            .leader
            .new_views
            .about(view)
            .take(self.settings.committee.quorum());
        let part = |(from, (certified, share)): (_, &(_, Bytes))| {
            (claim(scheme, from, view, *certified), share.clone())
        };
        let (claims, shares) = reports.map(part).unzip();
        self.leader.no_commit = Some(NoCommit {
            view,
            parent,
            claims,
            shares,
            sum: None,
            answered: BTreeSet::new(),
        });
    }

    pub(super) fn ask_for_proof(&mut self, view: View) {
        let leader = self.settings.committee.leader(view);
        let round = self
            .rounds
            .in_view(view)
            .filter(|_| self.differences.is_some() && leader != self.id);
        if round.is_some_and(|round| !std::mem::replace(&mut round.has_asked_for_proof, true)) {
            self.send(
                leader,
                &Message::Nack {
                    view,
                    certificate: self.highest.clone(),
                },
            );
        }
    }

    pub(super) fn on_nack(
        &mut self,
        from: ReplicaId,
        view: View,
        lock: Certificate,
        now: Instant,
    ) -> Handled {
        let scheme = self.differences.as_deref().ok_or(Offence::Malformed)?;
        require(self.settings.committee.leader(view) == self.id)?;
        let is_open = |proof: &&mut NoCommit| proof.view == view && lock.block.view > proof.parent;
        let Some(proof) = self.leader.no_commit.as_mut().filter(is_open) else {
            return Ok(());
        };
        if !proof.answered.insert(from) {
            return Ok(());
        }
        proof.sum = proof.sum.take().or_else(|| scheme.aggregate(&proof.shares));
        let (claims, signature) = (proof.claims.clone(), proof.sum.clone().unwrap_or_default());
        self.learn_if_higher(lock, now)?;
        self.send(
            from,
            &Message::NoCommit {
                view,
                claims,
                signature,
            },
        );
        Ok(())
    }

    pub(super) fn on_no_commit(
        &mut self,
        from: ReplicaId,
        view: View,
        claims: &[Claim],
        signature: &[u8],
        now: Instant,
    ) -> Handled {
        let committee = self.settings.committee;
        let scheme = self.differences.as_deref().ok_or(Offence::Malformed)?;
        require(
            from == committee.leader(view)
                && (committee.quorum()..=committee.size()).contains(&claims.len()),
        )?;
        let Some(round) = self
            .rounds
            .in_view(view)
            .filter(|it| it.has_asked_for_proof && it.reported.is_none())
        else {
            return Ok(());
        };
        if !scheme.verify(view, claims, signature) {
            return Err(Offence::BadSignature);
        }
        round.reported = claims
            .iter()
            .map(|claim| View(view.0.saturating_sub(claim.difference)))
            .max();
        self.vote(now);
        Ok(())
    }
}
