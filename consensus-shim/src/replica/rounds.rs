//! What came with the proposals of the views that are not over, beside their blocks.

use std::{collections::BTreeMap, time::Instant};

use crate::{BlockRef, View, signature::Ballot};

#[derive(Debug)]
pub(super) struct Round {
    /// With the context of the latest attempt.
    pub ballot: Ballot,
    pub attempt: u8,
    /// The highest certified view in the leader's evidence, once it has shown any.
    pub reported: Option<View>,
    pub has_asked_for_proof: bool,
    pub since: Instant,
}

/// Two at most: this view's, and that of the next term's first.
#[derive(Debug, Default)]
pub(super) struct Rounds(BTreeMap<View, Round>);

impl Rounds {
    pub fn open(&mut self, ballot: Ballot, reported: Option<View>, current: View, now: Instant) {
        let view = ballot.block.view;
        self.0.insert(
            view,
            Round {
                ballot,
                attempt: 0,
                reported,
                has_asked_for_proof: false,
                since: now,
            },
        );
        self.0.retain(|view, _| *view >= current);
    }

    pub fn of(&self, block: BlockRef) -> Option<&Round> {
        self.0
            .get(&block.view)
            .filter(|round| round.ballot.block == block)
    }

    pub fn in_view(&mut self, view: View) -> Option<&mut Round> {
        self.0.get_mut(&view)
    }
}
