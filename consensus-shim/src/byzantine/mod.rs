//! Byzantine replicas. Each is an honest one, with an [`Adversary`] between it and the network.

mod equivocate;
mod hide_lock;

use std::{collections::VecDeque, time::Instant};

use bytes::Bytes;
use profiles::named_enum;

use crate::{Action, Committee, Message, ReplicaId, signature::Signer, wire::Wire};

named_enum! {
    /// What a Byzantine replica does.
    pub enum Misbehaviour("misbehaviour") {
        /// It sends nothing, while its links stay up.
        Silent = "silent",
        /// It proposes one block to some, and another to the rest.
        Equivocate = "equivocate",
        /// It shows a certificate to one replica alone, and then denies it.
        HideLock = "hide-lock",
    }
}

/// A Byzantine replica's place in the committee.
pub struct Plot {
    /// Who it is.
    pub id: ReplicaId,
    /// Among whom.
    pub committee: Committee,
    /// All Byzantine replicas, itself too.
    pub coalition: Vec<ReplicaId>,
    /// The replicas that it knows to be slow.
    pub slow: Vec<ReplicaId>,
    /// A second signer with its keys, so not of a scheme that is preprocessed.
    pub signer: Signer,
}

impl Plot {
    fn honest(&self) -> Vec<ReplicaId> {
        self.committee
            .members()
            .filter(|id| !self.coalition.contains(id))
            .collect()
    }
}

type Outbox = Vec<(ReplicaId, Message)>;

trait Behaviour: Send {
    /// Sees a message first, and says whether the replica gets it.
    fn on_receive(&mut self, _from: ReplicaId, _message: Message, _out: &mut Outbox) -> bool {
        true
    }

    /// Sends what it likes in place of the replica's message.
    fn on_send(&mut self, to: ReplicaId, message: Message, out: &mut Outbox);
}

struct Silent;

impl Behaviour for Silent {
    fn on_send(&mut self, _: ReplicaId, _: Message, _: &mut Outbox) {}
}

/// Filters and rewrites what a replica receives and sends.
pub struct Adversary {
    misbehaviour: Misbehaviour,
    behaviour: Box<dyn Behaviour>,
    others: Vec<ReplicaId>,
    from: Instant,
    actions: VecDeque<Action>,
}

impl Adversary {
    /// One that lets everything pass until `from`.
    pub fn new(misbehaviour: Misbehaviour, plot: Plot, from: Instant) -> Self {
        let others = plot
            .committee
            .members()
            .filter(|id| *id != plot.id)
            .collect();
        let behaviour: Box<dyn Behaviour> = match misbehaviour {
            Misbehaviour::Silent => Box::new(Silent),
            Misbehaviour::Equivocate => Box::new(equivocate::Equivocator::new(plot)),
            Misbehaviour::HideLock => Box::new(hide_lock::LockHider::new(plot)),
        };
        Self {
            misbehaviour,
            behaviour,
            others,
            from,
            actions: VecDeque::new(),
        }
    }

    /// Whether the replica is to get `message`.
    pub fn admits(&mut self, from: ReplicaId, message: &Bytes, now: Instant) -> bool {
        let message = Message::decode(message.clone())
            .ok()
            .filter(|_| now >= self.from);
        let mut out = Outbox::new();
        let admits =
            message.is_none_or(|message| self.behaviour.on_receive(from, message, &mut out));
        self.post(out);
        admits
    }

    /// Takes what the replica wants done.
    pub fn handle_action(&mut self, action: Action, now: Instant) {
        let (receivers, message) = match action {
            _ if now < self.from => return self.actions.push_back(action),
            Action::Send { to, message } => (vec![to], message),
            Action::Broadcast(message) => (self.others.clone(), message),
            Action::Reply { .. } if self.misbehaviour == Misbehaviour::Silent => return,
            Action::Reply { .. } => return self.actions.push_back(action),
            // What a Byzantine replica commits is no part of the agreement.
            Action::Committed { .. } => return,
        };
        let (message, mut out) = (Message::decode(message), Outbox::new());
        for (to, message) in receivers.into_iter().zip(message.iter().cycle()) {
            self.behaviour.on_send(to, message.clone(), &mut out);
        }
        self.post(out);
    }

    /// Gives the next thing that is really to be done.
    pub fn poll_action(&mut self) -> Option<Action> {
        self.actions.pop_front()
    }

    fn post(&mut self, out: Outbox) {
        let send = |(to, message): (_, Message)| Action::Send {
            to,
            message: message.encode(),
        };
        self.actions.extend(out.into_iter().map(send));
    }
}
