//! Why a view got no certificate in good order.

use std::ops::Range;

use consensus_shim::{View, wire::Kind};

use super::{
    Cause, Finding, History,
    history::{Micros, Proposal, within},
    transit::{ms, seconds},
};
use crate::recording::trace::What;

impl History {
    pub(super) fn breakdown(
        &self,
        proposal: &Proposal,
        next: Option<&Proposal>,
        stall: Range<Micros>,
    ) -> Finding {
        let cuts = || {
            let drops = self
                .links
                .values()
                .flat_map(|link| within(&link.drops, proposal.at..stall.end, |it| it.at));
            drops.filter(|it| it.what == What::Cut)
        };
        let is_cut_off =
            self.is_cut_off(proposal.leader, stall.start + (stall.end - stall.start) / 2);
        let cut = cuts().filter(|_| is_cut_off).min_by_key(|it| it.at);
        let gave_up = within(&self.timeouts, stall.clone(), |at| *at)
            .first()
            .copied();
        let change = next
            .filter(|next| next.view > proposal.view + 1)
            .zip(gave_up);
        // A view change that the outage did not hold up is what took the time.
        let was_held_up = |(next, at): (&Proposal, Micros)| {
            next.at - at > at - stall.start && cuts().any(|it| it.at > at)
        };
        match (cut, change) {
            (Some(cut), _) if change.is_none_or(was_held_up) => self.blame(cut, |drop| {
                format!("no quorum was in reach, with packets {drop} and on")
            }),
            (_, Some((next, gave_up))) => {
                let crashed = self.crashed_before(stall.end);
                let why = self
                    .crashes(crashed.iter().filter(|(host, _)| *host == proposal.leader))
                    .or_else(|| Some(self.absence(proposal.leader, stall.clone())?.text))
                    .or_else(|| Some(self.blame(cut?, |drop| format!("packets were {drop}")).text))
                    .or_else(|| self.crashes(crashed.iter()))
                    .map_or(String::new(), |why| why + "; ");
                let (after, leader, view) = (
                    ms(gave_up - stall.start),
                    self.name(next.leader),
                    View(next.view),
                );
                let text = format!(
                    "{why}replicas gave up after {after}, and {leader} took over in {view}"
                );
                Finding::new(Cause::ViewChange, text)
            }
            _ => self.unfinished(proposal, stall),
        }
    }

    /// Whether a quorum lives at `time`, and `leader` cannot reach it.
    fn is_cut_off(&self, leader: u16, time: Micros) -> bool {
        let live = || {
            self.replicas()
                .filter(|host| self.node(*host).crashed.is_none_or(|at| at > time))
        };
        let in_reach = live().filter(|host| self.are_connected(leader, *host, time));
        in_reach.count() < self.quorum && live().count() >= self.quorum
    }

    fn crashed_before(&self, time: Micros) -> Vec<(u16, Micros)> {
        let crash = |host| Some((host, self.node(host).crashed.filter(|at| *at < time)?));
        self.replicas().filter_map(crash).collect()
    }

    /// In words, if there are any.
    fn crashes<'a>(&self, crashed: impl Iterator<Item = &'a (u16, Micros)>) -> Option<String> {
        let words = |(host, at): &(u16, Micros)| {
            format!("{} crashed at {}", self.name(*host), seconds(*at))
        };
        let all: Vec<_> = crashed.map(words).collect();
        (!all.is_empty()).then(|| all.join(", "))
    }

    /// If too many replicas had crashed before `time`.
    pub(super) fn lack_of_quorum(&self, time: Micros) -> Option<Finding> {
        let crashed = self.crashed_before(time);
        if self.replicas().count() - crashed.len() >= self.quorum {
            return None;
        }
        let names: Vec<_> = crashed
            .iter()
            .map(|(host, _)| self.name(*host).to_string())
            .collect();
        let text = format!(
            "with {} crashed, no quorum was running",
            names.join(" and ")
        );
        Some(Finding::new(Cause::Cpu, text))
    }

    /// A view that the run ended in, or the wait for the first.
    fn unfinished(&self, proposal: &Proposal, stall: Range<Micros>) -> Finding {
        if let Some(finding) = self.lack_of_quorum(stall.end) {
            return finding;
        }
        let crashed = self.crashed_before(stall.end);
        if crashed.iter().any(|(host, _)| *host == proposal.leader) {
            return Finding::new(
                Cause::ViewChange,
                format!(
                    "{} had crashed, and was not replaced yet",
                    self.name(proposal.leader)
                ),
            );
        }
        let on_their_way = self
            .replicas()
            .filter(|host| self.node(*host).crashed.is_none())
            .flat_map(|host| {
                let offer = self.message(proposal.leader, host, Kind::Proposal, proposal);
                offer.into_iter().chain(
                    self.replicas()
                        .flat_map(move |to| {
                            [Kind::Vote, Kind::Aggregate]
                                .map(|kind| self.message(host, to, kind, proposal))
                        })
                        .flatten(),
                )
            });
        let is_certified = self
            .replicas()
            .any(|host| self.node(host).certified.contains_key(&proposal.view));
        let missing =
            on_their_way.filter(|it| !is_certified && it.received.is_none_or(|at| at > stall.end));
        let findings = missing.map(|message| self.transit(message, stall.end));
        let otherwise = match within(
            &self.node(proposal.leader).batching,
            proposal.at..stall.end,
            |at| *at,
        )
        .last()
        {
            Some(since) if 2 * (stall.end - since) > stall.end - stall.start => {
                self.batching(proposal.leader, *since..stall.end)
            }
            _ => Finding::new(Cause::Unknown, "no proposal followed".to_owned()),
        };
        self.absence(proposal.leader, stall.clone())
            .or(findings.min_by_key(|it| it.cause))
            .unwrap_or(otherwise)
    }
}
