//! The time on the critical path, and that of the messages which it did without.

use std::collections::HashMap;

use crate::explain::{
    flight,
    history::{History, Message},
    ledger::Ledger,
    time::Micros,
};

/// Of the mean request.
#[derive(Default)]
pub(super) struct Division {
    pub on_path: Ledger,
    /// What held up the messages that the path had to do without.
    pub overdue: Ledger,
}

/// The messages of each view or round.
pub(super) struct Overdue<'a> {
    history: &'a History,
    messages: HashMap<u64, Vec<&'a Message>>,
}

impl<'a> Overdue<'a> {
    pub fn new(history: &'a History) -> Self {
        let mut messages = HashMap::<_, Vec<_>>::new();
        for message in history.messages().filter(|it| !history.is_background(it)) {
            messages.entry(message.view).or_default().push(message);
        }
        Self { history, messages }
    }

    /// What held up the message of `view` that was due first, of those that were not there at its `end`.
    pub fn of(&self, view: u64, end: Micros) -> Ledger {
        let due = |it: &Message| it.sent + self.history.link(it.from, it.to).path_at(it.sent).delay;
        let messages = self.messages.get(&view).into_iter().flatten();
        let late = messages.filter(|it| it.is_missing_at(end) && due(it) < end);
        let first = late.min_by_key(|it| due(it));
        first.map_or_else(Ledger::default, |it| flight::divide(self.history, it, end))
    }
}
