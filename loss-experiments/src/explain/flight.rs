//! Divides the time for which a message was on its way. Each moment goes to the first cause that
//! the trace shows for it.

use std::slice::from_ref;

use transports::monitor::{Limit, Recovery};

use super::{
    finding::Cause,
    history::{History, MAX_SEARCH, Message},
    ledger::Ledger,
    spans::Spans,
    time::{Interval, Micros, TOLERANCE},
};

/// For `message`, until it `arrived` or was no longer waited for.
pub(super) fn divide(history: &History, message: &Message, arrived: Micros) -> Ledger {
    let Message { from, to, sent, .. } = *message;
    let link = history.link(from, to);
    let [sender, receiver] = [from, to].map(|host| history.node(host));
    let path = link.path_at(sent);
    let delay = path.delay.min(arrived - sent).max(0);
    let mut ledger = Ledger::default();
    ledger.fixed = delay as f64;
    // By the sender's time. The receiver sees each moment `delay` later.
    let window = sent..arrived - delay;
    let mut rest = Spans::from(window.clone());
    let mut take = |cause, spans: &[Interval], later| ledger.add(cause, rest.take(spans, later));

    take(Cause::Cpu, from_ref(&(sent..sent + sender.send_delay)), 0);
    for (node, later) in [(sender, 0), (receiver, delay)] {
        take(Cause::Cpu, &node.paused, later);
        take(Cause::Cpu, &node.down, later);
    }
    // After a timeout, the window is full of lost packets, and is not to blame.
    let losses = link.losses_during(&window);
    for loss in losses
        .iter()
        .filter(|it| it.how != Recovery::FastRetransmit)
    {
        take(loss.cause, from_ref(&loss.during), 0);
    }
    if let Some(until) = behind_background(history, message) {
        take(Cause::HeadOfLine, from_ref(&(sent..until - delay)), 0);
    }
    take(Cause::Bandwidth, sender.uplink_busy.as_slice(), 0);
    take(Cause::Bandwidth, receiver.downlink_busy.as_slice(), delay);
    take(Cause::Cpu, &sender.busy, 0);
    take(Cause::Cpu, &receiver.busy, delay);
    for (limit, cause) in [
        (Limit::FlowWindow, Cause::FlowWindow),
        (Limit::CongestionWindow, Cause::CongestionWindow),
        (Limit::Pacing, Cause::CongestionWindow),
    ] {
        take(cause, link.limited[limit as usize].as_slice(), 0);
    }
    for loss in losses {
        take(loss.cause, from_ref(&loss.during), 0);
    }
    let backlog_since = ahead_of(history, message)
        .map(|it| it.sent)
        .min()
        .unwrap_or(sent);
    // No packet can be sent again sooner than its loss can be known.
    let drops = history.drops(
        from,
        to,
        backlog_since - 2 * delay - TOLERANCE..window.end - 2 * delay,
    );
    if let Some(drop) = drops.first().filter(|_| window.end - sent > TOLERANCE) {
        take(drop.cause(), from_ref(&(drop.at..window.end)), 0);
    }
    take(Cause::Cpu, sender.active.as_slice(), 0);
    take(Cause::Cpu, receiver.active.as_slice(), delay);

    let jitter = rest.length().min(path.jitter);
    ledger.fixed += jitter as f64;
    let rest = rest.length() - jitter;
    // What is left after the last packet was due went by until it was read.
    let packets = history.packets(from, to, sent..arrived);
    let last_due = packets.iter().map(|it| it.due).rfind(|due| *due <= arrived);
    let unread = last_due
        .map_or(0, |due| arrived - due)
        .max(TOLERANCE)
        .min(rest);
    ledger.add(Cause::Cpu, unread);
    ledger.add(Cause::Unknown, rest - unread);
    ledger
}

/// When the last background message arrived that was ahead of `message`, unless that overtook it.
fn behind_background(history: &History, message: &Message) -> Option<Micros> {
    history.traffic.as_ref()?;
    let arrivals = ahead_of(history, message)
        .filter(|it| history.is_background(it))
        .filter_map(|it| it.received);
    arrivals.filter(|at| message.is_missing_at(at - 1)).max()
}

/// The messages that were still on their way on its link when `message` was sent.
fn ahead_of<'a>(history: &'a History, message: &Message) -> impl Iterator<Item = &'a Message> {
    let sent = message.sent;
    let earlier = history.sent(message.from, message.to, Micros::MIN..sent + 1);
    let recent = earlier.iter().rev().take(MAX_SEARCH);
    recent.take_while(move |it| it.is_missing_at(sent))
}
