//! Byzantine replicas. Each is an honest one, with an [`Adversary`] between it and the network.

mod context;
mod equivocate;
mod hide_lock;

use std::{collections::VecDeque, time::Instant};

use bytes::Bytes;
pub use context::AdversaryContext;
use profiles::named_enum;

use self::{context::Outbox, equivocate::Equivocator, hide_lock::LockHider};
use crate::{Action, Message, ReplicaId, wire::Wire};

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

enum Behaviour {
    Silent,
    Equivocate(Equivocator),
    HideLock(LockHider),
}

/// Filters and rewrites what a replica receives and sends.
pub struct Adversary {
    behaviour: Behaviour,
    others: Vec<ReplicaId>,
    start: Instant,
    actions: VecDeque<Action>,
}

impl Adversary {
    /// One that lets everything pass until `start`.
    pub fn new(misbehaviour: Misbehaviour, context: AdversaryContext, start: Instant) -> Self {
        let members = context.committee.members();
        let others = members.filter(|id| *id != context.id).collect();
        let behaviour = match misbehaviour {
            Misbehaviour::Silent => Behaviour::Silent,
            Misbehaviour::Equivocate => Behaviour::Equivocate(Equivocator::new(context)),
            Misbehaviour::HideLock => Behaviour::HideLock(LockHider::new(context)),
        };
        Self {
            behaviour,
            others,
            start,
            actions: VecDeque::new(),
        }
    }

    /// Whether the replica is to get `message`.
    pub fn admits(&mut self, from: ReplicaId, message: &Bytes, now: Instant) -> bool {
        let equivocator = match &mut self.behaviour {
            Behaviour::Equivocate(equivocator) if now >= self.start => equivocator,
            Behaviour::Silent | Behaviour::Equivocate(_) | Behaviour::HideLock(_) => return true,
        };
        let Ok(message) = Message::decode(message.clone()) else {
            return true;
        };
        let mut out = Outbox::new();
        let admits = equivocator.on_receive(from, message, &mut out);
        self.enqueue(out);
        admits
    }

    /// Takes an action of the replica.
    pub fn handle_action(&mut self, action: Action, now: Instant) {
        if now < self.start {
            return self.actions.push_back(action);
        }
        let (receivers, message) = match action {
            Action::Send { to, message } => (vec![to], message),
            Action::Broadcast(message) => (self.others.clone(), message),
            Action::Reply { .. } if matches!(self.behaviour, Behaviour::Silent) => return,
            Action::Reply { .. } => return self.actions.push_back(action),
            // What a Byzantine replica commits is no part of the agreement.
            Action::Committed { .. } => return,
        };
        let message = Message::decode(message).expect("the replica encoded it");
        let mut out = Outbox::new();
        for to in receivers {
            match &mut self.behaviour {
                Behaviour::Silent => {}
                Behaviour::Equivocate(it) => it.on_send(to, message.clone(), &mut out),
                Behaviour::HideLock(it) => it.on_send(to, message.clone(), &mut out),
            }
        }
        self.enqueue(out);
    }

    /// The next action, as the behaviour has rewritten it.
    pub fn poll_action(&mut self) -> Option<Action> {
        self.actions.pop_front()
    }

    fn enqueue(&mut self, out: Outbox) {
        for (to, message) in out {
            let message = message.encode();
            self.actions.push_back(Action::Send { to, message });
        }
    }
}
