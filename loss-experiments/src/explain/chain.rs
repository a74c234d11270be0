//! The critical path of a view with more hops than a proposal and a vote: in a tree, with another
//! attempt to sign, or with a no-commit proof.

use std::ops::Range;

use consensus_shim::wire::Kind;

use super::{
    Cause, Finding, History,
    history::{Message, Micros, Proposal, within},
    transit::{MOMENT, ms},
    views::Step,
};

fn is_extra_hop(kind: Kind) -> bool {
    matches!(
        kind,
        Kind::Aggregate | Kind::SignAgain | Kind::Nack | Kind::NoCommit
    )
}

fn is_hop(message: &Message, proposal: &Proposal) -> bool {
    message.view == proposal.view
        && (is_extra_hop(message.kind) || matches!(message.kind, Kind::Proposal | Kind::Vote))
}

impl History {
    /// Goes back from the certificate, each time to the last message that the sender had read.
    /// `None` if the view had no extra hop.
    pub(super) fn chain<'a>(
        &'a self,
        proposal: &'a Proposal,
        collector: u16,
        certified: Micros,
    ) -> Option<Vec<Step<'a>>> {
        let (mut steps, mut host, mut until, mut has_extra_hop) =
            (Vec::<Step<'a>>::new(), collector, certified, false);
        loop {
            let inputs = within(&self.node(host).inputs, proposal.at..until + 1, |it| it.0)
                .iter()
                .rev();
            let mut inputs = inputs.filter_map(|(at, from, place)| {
                Some((*at, &self.link(*from, host).messages[(*place)?]))
            });
            let input =
                inputs.find(|(_, message)| is_hop(message, proposal) && message.sent < until);
            let since = input.map_or(proposal.at, |(at, _)| at);
            steps.push((
                since..until,
                Box::new(move |during| self.wait(host, proposal, during)),
            ));
            let Some((read, message)) = input else {
                steps.reverse();
                return has_extra_hop.then_some(steps);
            };
            has_extra_hop |= is_extra_hop(message.kind);
            steps.push((
                message.sent..read,
                Box::new(move |_| self.transit(message, read)),
            ));
            (host, until) = (message.from, message.sent);
        }
    }

    /// Why `host` did nothing for a while: it may have let a timer run for someone who did not answer.
    fn wait(&self, host: u16, proposal: &Proposal, during: Range<Micros>) -> Finding {
        let hops = |from, to| {
            let messages = within(
                &self.link(from, to).messages,
                proposal.at..during.end - MOMENT,
                |it| it.sent,
            );
            messages.iter().filter(|message| is_hop(message, proposal))
        };
        let unanswered = self.replicas().filter_map(|peer| {
            let late = hops(host, peer)
                .chain(hops(peer, host))
                .find(|it| it.received.is_none_or(|at| at > during.end))?;
            let (name, time) = (self.name(peer), ms(during.end - during.start));
            let finding = match self.node(peer).crashed.filter(|at| *at < during.end) {
                Some(_) => Finding::new(Cause::Cpu, "it no longer ran".to_owned()),
                None => self.transit(late, during.end),
            };
            Some(Finding {
                text: format!(
                    "{} waited {time} for {name}: {}",
                    self.name(host),
                    finding.text
                ),
                ..finding
            })
        });
        self.absence(host, during.clone())
            .or_else(|| unanswered.min_by_key(|finding| finding.cause))
            .unwrap_or_else(|| self.hesitation(host, during.clone()))
    }
}
