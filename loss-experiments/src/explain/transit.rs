//! Why a message was slow to arrive.

use super::{
    finding::{Cause, Finding},
    flight,
    history::{History, MAX_SEARCH, Message, PacketDrop},
    time::{Interval, Micros, TOLERANCE, clipped, length, ms, seconds},
};
use crate::netlab::recording::trace::EventKind;

/// More than any transport's initial window.
const MANY_PACKETS: usize = 10;

/// A finding if `host` was paused, or stuck in one poll, for most of `during`.
pub(super) fn off_cpu(history: &History, host: u16, during: &Interval) -> Option<Finding> {
    let node = history.node(host);
    for (intervals, state) in [
        (&node.paused, "was paused"),
        (&node.busy, "was busy or off-CPU"),
    ] {
        let parts = clipped(intervals, during.clone());
        let time: Micros = parts.map(|part| length(&part)).sum();
        if 2 * time > length(during) {
            let text = format!("{} {state} for {}", history.name(host), ms(time));
            return Some(Finding::new(Cause::Cpu, text));
        }
    }
    None
}

/// Why `message` was in flight until `arrived`.
pub(super) fn transit(history: &History, message: &Message, arrived: Micros) -> Finding {
    let Message { from, to, sent, .. } = *message;
    for host in [to, from] {
        if let Some(finding) = off_cpu(history, host, &(sent..arrived)) {
            return finding;
        }
    }
    let took = arrived - sent;
    let kind = history.kind_name(message.kind);
    let [sender, receiver] = [from, to].map(|host| history.name(host));
    let what = format!("the {kind} from {sender} to {receiver}");
    let packets = history.packets(from, to, sent..arrived);
    let held = held_back(history, message, arrived, &what);
    // A long message loses a packet now and then, and is slow for another reason.
    match held {
        Some(finding) if packets.len() > MANY_PACKETS => return finding,
        _ => {}
    }
    let last_packet = packets.iter().rfind(|packet| packet.due <= arrived);
    let unread = last_packet.map_or(0, |packet| arrived - packet.due);
    if last_packet.is_some() && 2 * unread > took && message.received.is_some() {
        if history.has_downlinks {
            let text = format!(
                "{what} was read {} after it reached the downlink of {receiver}",
                ms(unread)
            );
            return Finding::new(Cause::Bandwidth, text);
        }
        let text = format!(
            "{what} was read {} after it was due there: the reader or the switch was off-CPU",
            ms(unread)
        );
        return Finding::new(Cause::Cpu, text);
    }

    // A drop just before the arrival did not make it late.
    let mut until = arrived - took / 8;
    if let Some(last) = last_packet.filter(|_| history.has_repair && message.received.is_some()) {
        // Nor did one that no retransmission could have replaced in time: repair made up for it.
        until = until.min(last.sent - (last.due - last.sent)).max(sent);
    }
    if let Some(finding) = dropped(history, message, &what, until) {
        return finding;
    }

    // It waited behind an earlier message, which lost a packet.
    let head = head_of_line(history, message);
    if let Some(earlier) = history.drops(from, to, head.sent..sent).last() {
        let mut wait = format!("{what} was head-of-line blocked while the link recovered");
        if head.view != message.view {
            wait += &format!(" from {}", history.view_name(head));
        }
        return blame(earlier, |drop| format!("{wait}, since a packet was {drop}"));
    }

    let took_ms = ms(took);
    let text = if last_packet.is_some_and(|packet| 2 * (packet.sent - sent) > took) {
        // It left late. The acknowledgement that it needed is for the message before.
        let before = history.sent(from, to, Micros::MIN..head.sent).last();
        let since = before.unwrap_or(head).sent;
        if let Some(ack) = history.drops(to, from, since..until).last() {
            return blame(ack, |drop| {
                format!("{what} waited for an acknowledgement, and a packet back was {drop}")
            });
        }
        format!("the transport held {what} back for {took_ms}, with no packet dropped meanwhile")
    } else if history.has_repair && !history.drops(from, to, sent..arrived).is_empty() {
        format!("{what} took {took_ms}, and repair packets made up for those that were dropped")
    } else {
        format!("{what} took {took_ms}, and none of its packets was dropped")
    };
    held.unwrap_or(Finding {
        link: Some((from, to)),
        ..Finding::new(Cause::Unknown, text)
    })
}

/// A finding if windows, bandwidth or other traffic took most of the time. `what` names the message.
fn held_back(history: &History, message: &Message, arrived: Micros, what: &str) -> Option<Finding> {
    let ledger = flight::divide(history, message, arrived);
    let (cause, time) = ledger.largest()?;
    let reason = match cause {
        Cause::CongestionWindow => "for the congestion window",
        Cause::FlowWindow => "for the flow-control window",
        Cause::Bandwidth
            if history
                .drops(message.from, message.to, message.sent..arrived)
                .is_empty() =>
        {
            "for a busy uplink or downlink"
        }
        Cause::HeadOfLine => "behind background traffic (head-of-line blocking)",
        _ => return None,
    };
    let text = format!("{what} waited {} {reason}", ms(time as Micros));
    (2.0 * time > ledger.excess()).then(|| Finding {
        link: Some((message.from, message.to)),
        ..Finding::new(cause, text)
    })
}

/// A finding if the link dropped a packet after `message` was sent. `what` names the message.
fn dropped(history: &History, message: &Message, what: &str, until: Micros) -> Option<Finding> {
    let Message { from, to, sent, .. } = *message;
    let first = history.drops(from, to, sent..until).first()?;
    let subject = if first.at < sent + TOLERANCE {
        what.to_owned()
    } else {
        format!("a packet on the link of {what}")
    };
    let more = match history.drops(from, to, first.at + TOLERANCE..until).len() {
        0 => String::new(),
        count => format!(", as were {count} more after it,"),
    };
    let outcome = match message.received {
        Some(at) => format!("arrived {} later", ms(at - first.at)),
        None => "never arrived".to_owned(),
    };
    Some(blame(first, |drop| {
        format!("{subject} was {drop}{more} and it {outcome}")
    }))
}

/// The first of the messages that kept the link busy until `message` was sent.
pub(super) fn head_of_line<'a>(history: &'a History, message: &'a Message) -> &'a Message {
    let earlier = history.sent(message.from, message.to, Micros::MIN..message.sent);
    let mut head = message;
    for before in earlier.iter().rev().take(MAX_SEARCH) {
        // A message that is sent right after an arrival finds the congestion window still closed.
        if before.received.is_some_and(|at| at + TOLERANCE < head.sent) {
            break;
        }
        head = before;
    }
    head
}

/// Attributes a delay to `drop`. `sentence` is given a phrase such as "dropped at 3.204 s (frame 9)".
pub(super) fn blame(drop: &PacketDrop, sentence: impl FnOnce(String) -> String) -> Finding {
    let (cause, how) = match drop.kind {
        EventKind::Cut => (Cause::Outage, "cut off"),
        EventKind::Overflowed => (Cause::Loss, "dropped by a full queue"),
        _ => (Cause::Loss, "dropped"),
    };
    let mut phrase = format!("{how} at {}", seconds(drop.at));
    if let Some(frame) = drop.frame {
        phrase += &format!(" (frame {frame})");
    }
    Finding {
        cause,
        link: Some((drop.from, drop.to)),
        frame: drop.frame,
        text: sentence(phrase),
    }
}
