//! Why a view got no certificate in good order.

use std::ops::Range;

use consensus_shim::wire::Kind;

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
        let drops = || {
            self.links
                .values()
                .flat_map(|link| within(&link.drops, proposal.at..stall.end, |it| it.at))
        };
        let middle = stall.start + (stall.end - stall.start) / 2;
        let is_live = |host: &u16| self.node(*host).crashed.is_none_or(|at| at > middle);
        let (live, in_reach) = (
            self.replicas().filter(is_live).count(),
            self.replicas()
                .filter(is_live)
                .filter(|it| self.are_connected(proposal.leader, *it, middle))
                .count(),
        );
        let keeps_from_quorum = in_reach < self.quorum && live >= self.quorum;
        let cut = drops()
            .filter(|it| keeps_from_quorum && it.what == What::Cut)
            .min_by_key(|it| it.at);
        let gave_up = within(&self.timeouts, stall.clone(), |at| *at).first();
        let crashed = |host: &u16| self.node(*host).crashed.filter(|at| *at < stall.end);
        let crashed: Vec<_> = self
            .replicas()
            .filter_map(|host| Some((host, crashed(&host)?)))
            .collect();
        let change = next
            .zip(gave_up)
            .filter(|(next, _)| next.view > proposal.view + 1);
        let is_cut_after = |time: Micros| drops().any(|it| it.what == What::Cut && it.at > time);
        match (cut, change) {
            // A view change that the outage did not hold up is what took the time.
            (Some(cut), _)
                if change.is_none_or(|(next, at)| {
                    next.at - at > at - stall.start && is_cut_after(*at)
                }) =>
            {
                self.blame(cut, |drop| {
                    format!("no quorum was in reach, with packets {drop} and on")
                })
            }
            (_, Some((next, gave_up))) => {
                let crashes = |only: Option<u16>| {
                    let named = crashed
                        .iter()
                        .filter(|(host, _)| only.is_none_or(|it| it == *host));
                    let all: Vec<_> = named
                        .map(|(host, at)| {
                            format!("{} crashed at {}", self.name(*host), seconds(*at))
                        })
                        .collect();
                    (!all.is_empty()).then(|| all.join(", "))
                };
                let why = crashes(Some(proposal.leader))
                    .or_else(|| Some(self.absence(proposal.leader, stall.clone())?.text))
                    .or_else(|| Some(self.blame(cut?, |drop| format!("packets were {drop}")).text))
                    .or_else(|| crashes(None))
                    .map_or(String::new(), |why| why + "; ");
                let (after, leader) = (ms(gave_up - stall.start), self.name(next.leader));
                Finding::new(
                    Cause::ViewChange,
                    format!(
                        "{why}replicas gave up after {after}, and {leader} took over in view {}",
                        next.view
                    ),
                )
            }
            _ => self.unfinished(proposal, stall, &crashed),
        }
    }

    /// A view that the run ended in, or the wait for the first.
    fn unfinished(
        &self,
        proposal: &Proposal,
        stall: Range<Micros>,
        crashed: &[(u16, Micros)],
    ) -> Finding {
        let names: Vec<_> = crashed
            .iter()
            .map(|(host, _)| self.name(*host).to_string())
            .collect();
        if self.replicas().count() - crashed.len() < self.quorum {
            return Finding::new(
                Cause::Cpu,
                format!(
                    "with {} crashed, no quorum was running",
                    names.join(" and ")
                ),
            );
        }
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
