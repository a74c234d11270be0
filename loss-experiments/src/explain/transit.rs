//! Why a message was slow.

use std::ops::Range;

use consensus_shim::View;

use super::{
    Cause, Finding, History,
    history::{Drop, Message, Micros, clipped, within},
    millis,
};
use crate::{recording::trace::What, report::figure};

/// What a node does in one go takes no longer than this, unless it is held up.
pub(super) const MOMENT: Micros = 1_000;

pub(super) fn ms(time: Micros) -> String {
    format!("{} ms", figure(Some(millis(time))))
}

pub(super) fn seconds(time: Micros) -> String {
    format!("{:.3} s", time as f64 / 1e6)
}

impl History {
    /// If `host` was paused or stuck in one turn for most of `during`.
    pub(super) fn absence(&self, host: u16, during: Range<Micros>) -> Option<Finding> {
        let (node, name) = (self.node(host), self.name(host));
        [
            (&node.paused, "was paused"),
            (&node.busy, "was busy, or had no core,"),
        ]
        .into_iter()
        .find_map(|(spans, how)| {
            let time: Micros = clipped(spans, during.clone())
                .map(|span| span.end - span.start)
                .sum();
            (2 * time > during.end - during.start)
                .then(|| Finding::new(Cause::Cpu, format!("{name} {how} for {}", ms(time))))
        })
    }

    /// Why `message` was on its way for as long as it was, until `arrived`.
    pub(super) fn transit(&self, message: &Message, arrived: Micros) -> Finding {
        let Message {
            from,
            to,
            kind,
            view,
            sent,
            ..
        } = *message;
        let (link, took) = (self.link(from, to), arrived - sent);
        let what = format!(
            "the {} from {} to {}",
            kind.name(),
            self.name(from),
            self.name(to)
        );
        if let Some(absence) = [to, from]
            .into_iter()
            .find_map(|host| self.absence(host, sent..arrived))
        {
            return absence;
        }
        let is_in_time = |(_, due): &&(Micros, Micros)| *due <= arrived;
        let last_packet = within(&link.passed, sent..arrived, |it| it.0)
            .iter()
            .rfind(is_in_time);
        if let Some((_, due)) =
            last_packet.filter(|(_, due)| 2 * (arrived - due) > took && message.received.is_some())
        {
            let text = format!(
                "{what} was read {} after it was due there: the reader or the switch had no core",
                ms(arrived - due)
            );
            return Finding::new(Cause::Cpu, text);
        }
        // A drop just before the arrival did not make it late.
        let until = arrived - took / 8;
        if let Some(own) = within(&link.drops, sent..until, |it| it.at).first() {
            let later = within(&link.drops, own.at + MOMENT..until, |it| it.at).len();
            let again = if later > 0 {
                format!(", as were {later} more after it,")
            } else {
                String::new()
            };
            let outcome = message.received.map_or("never came".to_owned(), |at| {
                format!("came {} later", ms(at - own.at))
            });
            let is_its_own = own.at < sent + MOMENT;
            let subject = if is_its_own {
                what
            } else {
                format!("a packet on the way of {what}")
            };
            return self.blame(own, |drop| {
                format!("{subject} was {drop}{again} and it {outcome}")
            });
        }
        let backlog = self.backlog_before(message);
        if let Some(earlier) = within(&link.drops, backlog.sent..sent, |it| it.at).last() {
            let behind = if backlog.view == view {
                String::new()
            } else {
                format!(" from {}", View(backlog.view))
            };
            return self.blame(earlier, |drop| {
                format!("{what} waited while the link recovered{behind}, since a packet was {drop}")
            });
        }
        let has_waited_to_leave = last_packet.is_some_and(|(left, _)| 2 * (left - sent) > took);
        // The acknowledgement that it needs is for the message before.
        let before = within(&link.messages, Micros::MIN..backlog.sent, |it| it.sent)
            .last()
            .unwrap_or(backlog);
        let text = match within(&self.link(to, from).drops, before.sent..until, |it| it.at).last() {
            Some(back) if has_waited_to_leave => {
                return self.blame(back, |drop| {
                    format!("{what} waited for an acknowledgement, and a packet back was {drop}")
                });
            }
            _ if has_waited_to_leave => format!(
                "the transport held {what} back for {}, with no packet dropped meanwhile",
                ms(took)
            ),
            _ => format!(
                "{what} took {}, and none of its packets was dropped",
                ms(took)
            ),
        };
        Finding {
            link: Some((from, to)),
            ..Finding::new(Cause::Unknown, text)
        }
    }

    /// The first of the messages that have kept the link from being idle until `message`.
    pub(super) fn backlog_before<'a>(&'a self, message: &'a Message) -> &'a Message {
        const MOST: usize = 10_000;
        let earlier = within(
            &self.link(message.from, message.to).messages,
            Micros::MIN..message.sent,
            |it| it.sent,
        );
        let mut first = message;
        for before in earlier.iter().rev().take(MOST) {
            // What follows at once upon an arrival finds the link's window still shut.
            if before.received.is_some_and(|at| at + MOMENT < first.sent) {
                break;
            }
            first = before;
        }
        first
    }

    /// `sentence` is given a phrase such as "dropped at 3.204 s (frame 90412)".
    pub(super) fn blame(&self, drop: &Drop, sentence: impl FnOnce(String) -> String) -> Finding {
        let (cause, how) = match drop.what {
            What::Cut => (Cause::Outage, "cut off"),
            What::Overflowed => (Cause::Loss, "dropped by a full queue"),
            _ => (Cause::Loss, "dropped"),
        };
        let frame = drop
            .frame
            .map(|frame| format!(" (frame {frame})"))
            .unwrap_or_default();
        let text = sentence(format!("{how} at {}{frame}", seconds(drop.at)));
        Finding {
            cause,
            link: Some((drop.from, drop.to)),
            frame: drop.frame,
            text,
        }
    }
}
