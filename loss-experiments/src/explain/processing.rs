//! Why a replica was slow to act on a message that had arrived.

use consensus_shim::{View, wire::Kind};
use profiles::network::Node;

use super::{
    finding::{Cause, Finding},
    history::History,
    time::{Interval, Micros, TOLERANCE, length, ms},
    transit::{blame, off_cpu, transit},
};

/// How many of a link's latest messages are searched for a missing proposal.
const RECENT_MESSAGES: usize = 8;

/// Why `host` acted only at the end of `during`, although it had what it usually needs.
pub(super) fn processing_delay(history: &History, host: u16, during: &Interval) -> Finding {
    let finding = off_cpu(history, host, during).or_else(|| missing_input(history, host, during));
    finding.unwrap_or_else(|| {
        let name = history.name(host);
        let text = format!("{name} had a processing delay of {}", ms(length(during)));
        Finding::new(Cause::Unknown, text)
    })
}

/// A wait that is far longer than `--batch-wait` is not for the batch.
pub(super) fn batching(history: &History, leader: u16, during: &Interval) -> Finding {
    let time = length(during);
    if time > 2 * history.batch_wait + TOLERANCE {
        return processing_delay(history, leader, during);
    }
    let name = history.name(leader);
    let text = format!("{name} waited {} for its batch to fill", ms(time));
    Finding::new(Cause::Batching, text)
}

/// A finding if `host` was waiting for an earlier message, for a block or for requests.
fn missing_input(history: &History, host: u16, during: &Interval) -> Option<Finding> {
    let name = history.name(host);
    let middle = during.start + length(during) / 2;
    let second_half = middle..during.end + 1;
    let mut has_fetched = false;
    for (at, message) in history.last_read(host, second_half.clone()) {
        if message.sent < middle && at + 5 * TOLERANCE > during.end {
            let effect = format!("{name} still lacked {}", View(message.view));
            return Some(transit(history, message, at).leading_to(&effect));
        }
        has_fetched |= message.kind == Kind::Blocks;
    }
    if has_fetched {
        let effect = format!("{name} had to fetch a block");
        return Some(cause_of_fetch(history, host, during)?.leading_to(&effect));
    }
    let last = history.inputs(host, second_half).last()?;
    if last.message.is_some() {
        return None;
    }
    late_requests(history, host, last.from, &(during.start..last.at))
}

/// A replica fetches a block if its proposal, or one of its requests, has not arrived.
fn cause_of_fetch(history: &History, host: u16, during: &Interval) -> Option<Finding> {
    let peers = || 0..history.names.len() as u16;
    let recent = |peer| {
        let earlier = history.sent(peer, host, Micros::MIN..during.start);
        earlier.iter().rev().take(RECENT_MESSAGES)
    };
    let missing = peers()
        .flat_map(recent)
        .filter(|it| it.kind == Kind::Proposal && it.is_missing_at(during.end));
    if let Some(proposal) = missing.max_by_key(|it| it.sent) {
        return Some(transit(history, proposal, during.end));
    }
    let mut clients = peers().filter(|peer| matches!(history.name(*peer), Node::Client(_)));
    clients.find_map(|client| dropped_requests(history, host, client, during))
}

/// From when `host` last heard from `client`, until shortly before the end of `during`.
fn since_last_requests(history: &History, host: u16, client: u16, during: &Interval) -> Interval {
    let earlier = history.inputs(host, Micros::MIN..during.start);
    let last = earlier.iter().rfind(|input| input.from == client);
    let since = last.map_or(during.start, |input| input.at);
    since - TOLERANCE..during.end - length(during) / 8
}

fn dropped_requests(
    history: &History,
    host: u16,
    client: u16,
    during: &Interval,
) -> Option<Finding> {
    let window = since_last_requests(history, host, client, during);
    let request = history.drops(client, host, window).first()?;
    let [host, client] = [host, client].map(|it| history.name(it));
    Some(blame(request, |drop| {
        format!("{host} lacked requests, since a packet from {client} was {drop}")
    }))
}

/// Requests come late if they are dropped, or if the replies that a closed loop waits for are.
fn late_requests(history: &History, host: u16, client: u16, during: &Interval) -> Option<Finding> {
    let dropped_reply = || {
        let window = since_last_requests(history, host, client, during);
        let reply = (0..client)
            .filter_map(|replica| history.drops(replica, client, window.clone()).first())
            .max_by_key(|it| it.at)?;
        let [client, replica] = [client, reply.from].map(|it| history.name(it));
        Some(blame(reply, |drop| {
            format!(
                "{client} sent no requests while it lacked replies, since a packet from {replica} was {drop}"
            )
        }))
    };
    off_cpu(history, client, during)
        .or_else(|| dropped_requests(history, host, client, during))
        .or_else(dropped_reply)
}
