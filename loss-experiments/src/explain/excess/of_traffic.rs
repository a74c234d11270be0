//! The time of a round of traffic.

use super::division::{Division, Overdue};
use crate::explain::{
    finding::Cause,
    flight,
    history::History,
    ledger::Ledger,
    rounds::{Round, path_of},
    time::Micros,
};

/// `None` if no round was done.
pub(super) fn divide(
    history: &History,
    rounds: &[Round],
    overdue: &Overdue<'_>,
) -> Option<Division> {
    let done = Vec::from_iter(rounds.iter().filter(|round| round.finisher.is_some()));
    let weight = 1.0 / done.len() as f64;
    let mut division = Division::default();
    for round in &done {
        division.on_path += of_round(history, round).times(weight);
        division.overdue += overdue.of(round.number, round.during.end).times(weight);
    }
    (!done.is_empty()).then_some(division)
}

fn of_round(history: &History, round: &Round) -> Ledger {
    let mut ledger = Ledger::default();
    let mut now = round.due;
    let mut is_first = true;
    for (read, message) in path_of(history, round) {
        let waited = (message.sent - now).max(0);
        let work = waited.min(history.work_before(message));
        // Chained rounds begin at different times on each node, and the ideal ones do too.
        let is_skew = std::mem::take(&mut is_first) && history.has_chained_rounds();
        if is_skew {
            ledger.fixed += waited as f64;
        } else {
            ledger.fixed += work as f64;
            ledger.add(Cause::Cpu, waited - work);
        }
        ledger += flight::divide(history, message, read);
        now = read;
    }
    let rest: Micros = round.during.end - now;
    ledger.add(Cause::Cpu, rest.max(0));
    ledger
}
