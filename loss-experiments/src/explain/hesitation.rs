//! Why a replica did not go on, when a message had come that should have let it.

use std::ops::Range;

use consensus_shim::{View, wire::Kind};
use profiles::network::Node;

use super::{
    Cause, Finding, History,
    history::{Message, Micros, within},
    transit::{MOMENT, ms},
};

impl History {
    /// Why `host` acted only at the end of `during`, when it had all that it usually needs.
    pub(super) fn hesitation(&self, host: u16, during: Range<Micros>) -> Finding {
        if let Some(absence) = self.absence(host, during.clone()) {
            return absence;
        }
        let (name, middle) = (
            self.name(host),
            during.start + (during.end - during.start) / 2,
        );
        let unknown = || {
            Finding::new(
                Cause::Unknown,
                format!(
                    "{name} went on only after {}",
                    ms(during.end - during.start)
                ),
            )
        };
        let inputs = within(&self.node(host).inputs, middle..during.end + 1, |it| it.0);
        let mut awaited = inputs.iter().rev().filter_map(|(at, from, place)| {
            Some((*at, self.link(*from, host).messages[(*place)?]))
        });
        if let Some((at, message)) =
            awaited.find(|(at, message)| message.sent < middle && *at + 5 * MOMENT > during.end)
        {
            let finding = self.transit(&message, at);
            return Finding {
                text: format!(
                    "{name} still lacked {}: {}",
                    View(message.view),
                    finding.text
                ),
                ..finding
            };
        }
        let is_fetched =
            |from, place: usize| self.link(from, host).messages[place].kind == Kind::Blocks;
        let has_fetched = inputs
            .iter()
            .any(|(_, from, place)| place.is_some_and(|place| is_fetched(*from, place)));
        let finding = match inputs.last() {
            _ if has_fetched => self.cause_of_fetch(host, during.clone()),
            Some(&(at, client, None)) => self.late_requests(host, client, during.start..at),
            _ => None,
        };
        finding.unwrap_or_else(unknown)
    }

    /// A replica fetches a block whose proposal, or one of whose requests, has not come.
    fn cause_of_fetch(&self, host: u16, during: Range<Micros>) -> Option<Finding> {
        const RECENT: usize = 8;
        let links = || self.links.iter().filter(|((_, to), _)| *to == host);
        let earlier = |link| {
            within(link, Micros::MIN..during.start, |it: &Message| it.sent)
                .iter()
                .rev()
                .take(RECENT)
        };
        let is_missing = |it: &&Message| {
            it.kind == Kind::Proposal && it.received.is_none_or(|at| at > during.end)
        };
        let missing = links()
            .flat_map(|(_, link)| earlier(&link.messages))
            .filter(is_missing)
            .max_by_key(|it| it.sent);
        let finding = match missing {
            Some(proposal) => self.transit(proposal, during.end),
            None => {
                let mut clients = links()
                    .map(|((from, _), _)| *from)
                    .filter(|from| matches!(self.name(*from), Node::Client(_)));
                clients.find_map(|client| {
                    self.dropped_requests(
                        host,
                        client,
                        &self.since_last_requests(host, client, &during),
                    )
                })?
            }
        };
        Some(Finding {
            text: format!("{} had to fetch a block: {}", self.name(host), finding.text),
            ..finding
        })
    }

    /// From when `host` last heard from `client`, until shortly before the end of `during`.
    fn since_last_requests(&self, host: u16, client: u16, during: &Range<Micros>) -> Range<Micros> {
        let mut earlier = within(&self.node(host).inputs, Micros::MIN..during.start, |it| {
            it.0
        })
        .iter();
        let since = earlier
            .rfind(|(_, from, _)| *from == client)
            .map_or(during.start, |it| it.0);
        since - MOMENT..during.end - (during.end - during.start) / 8
    }

    fn dropped_requests(&self, host: u16, client: u16, window: &Range<Micros>) -> Option<Finding> {
        let (name, client_name) = (self.name(host), self.name(client));
        let request = within(&self.link(client, host).drops, window.clone(), |it| it.at).first()?;
        Some(self.blame(request, |drop| {
            format!("{name} lacked requests, since a packet from {client_name} was {drop}")
        }))
    }

    /// Requests come late if they are dropped, or if the replies are that a closed loop waits for.
    fn late_requests(&self, host: u16, client: u16, during: Range<Micros>) -> Option<Finding> {
        let window = self.since_last_requests(host, client, &during);
        if let Some(finding) = self
            .absence(client, during)
            .or_else(|| self.dropped_requests(host, client, &window))
        {
            return Some(finding);
        }
        let first_drop =
            |from, to| within(&self.link(from, to).drops, window.clone(), |it| it.at).first();
        let reply = (0..client)
            .filter_map(|replica| first_drop(replica, client))
            .max_by_key(|it| it.at)?;
        Some(self.blame(reply, |drop| {
            format!(
                "{} sent no requests while it lacked replies, since a packet from {} was {drop}",
                self.name(client),
                self.name(reply.from)
            )
        }))
    }
}
