//! The time of a request of consensus, which lasts for several views.

use itertools::Itertools;

use super::division::{Division, Overdue};
use crate::{
    RunResult,
    explain::{
        critical_path::{Step, critical_path},
        failed_view::failed_view,
        finding::Cause,
        flight,
        history::{History, Proposal},
        ledger::Ledger,
        spans::Spans,
        time::{Interval, Micros, TOLERANCE, length, micros},
        views::{self, MIN_STALL},
    },
    floor::views_per_request,
};

/// `None` if no request completed.
pub(super) fn divide(
    history: &History,
    result: &RunResult,
    overdue: &Overdue<'_>,
) -> Option<Division> {
    let mut steps = Steps::default();
    let mut division = Division::default();
    let views = views_per_request(result.config.protocol.consensus);
    let measured = history.proposals.iter().filter(|it| it.at >= 0).count();
    let usual = views::median_time(history).unwrap_or(0);
    for (index, proposal) in history.proposals.iter().enumerate() {
        let next = history.proposals.get(index + 1);
        steps.add_view(history, proposal, next, usual);
        let certified = next.and_then(|it| history.node(it.leader).certified.get(&proposal.view));
        if let Some(&certified) = certified.filter(|_| proposal.at >= 0) {
            let weight = views as f64 / measured as f64;
            division.overdue += overdue.of(proposal.view, certified).times(weight);
        }
    }

    let requests = requests(history, result)?;
    let execute = micros(result.config.execute.0.as_secs_f64());
    let weight = 1.0 / requests.len() as f64;
    // The executor's queue, which has been busy since then.
    let mut busy = Micros::MIN..Micros::MIN;
    for request in &requests {
        if request.end > busy.end + execute + execute / 2 {
            busy.start = request.end - execute;
        }
        busy.end = request.end;
        let proposed = history
            .proposals
            .partition_point(|it| it.at < request.start);
        let commit = history.proposals.get(proposed + views - 1).map(|it| it.at);
        let executing = match commit {
            Some(commit) if execute > 0 => (request.end - commit.max(busy.start)).max(0),
            _ => 0,
        };
        let mut ledger = steps.during(request.start..request.end - executing);
        ledger.fixed += executing.min(execute) as f64;
        ledger.add(Cause::Cpu, (executing - execute).max(0));
        division.on_path += ledger.times(weight);
    }
    Some(division)
}

/// In the order of their ends. For a trace without them, one of the mean latency ends with each view.
fn requests(history: &History, result: &RunResult) -> Option<Vec<Interval>> {
    let mut requests = history.requests.clone();
    if requests.is_empty() {
        let mean = micros(result.latency_ms.mean? / 1e3);
        requests.extend(history.proposals.iter().map(|it| it.at - mean..it.at));
    }
    requests.retain(|it| (0..=history.end).contains(&it.end));
    (!requests.is_empty()).then_some(requests)
}

/// The steps of all critical paths, one after another.
#[derive(Default)]
struct Steps {
    /// Each with its own time, and the sum of all before it.
    all: Vec<(Interval, Ledger, Ledger)>,
    sum: Ledger,
}

impl Steps {
    fn add(&mut self, during: Interval, ledger: Ledger) {
        let is_in_order = self
            .all
            .last()
            .is_none_or(|(last, ..)| last.end <= during.start);
        if !during.is_empty() && is_in_order {
            self.all.push((during, ledger, self.sum));
            self.sum += ledger;
        }
    }

    fn add_cause(&mut self, during: Interval, cause: Cause) {
        let mut ledger = Ledger::default();
        ledger.add(cause, length(&during));
        self.add(during, ledger);
    }

    /// `usual` is the median time of a view.
    fn add_view(
        &mut self,
        history: &History,
        proposal: &Proposal,
        next: Option<&Proposal>,
        usual: Micros,
    ) {
        let Some(path) = next.and_then(|next| critical_path(history, proposal, next)) else {
            let end = next.map_or(history.end, |next| next.at);
            let stall = (proposal.at + usual).min(end)..end;
            if length(&stall) > MIN_STALL {
                let cause = failed_view(history, proposal, next, &stall).cause;
                self.add_cause(stall, cause);
            }
            return;
        };
        for (during, step) in path.into_iter().sorted_by_key(|(during, _)| during.start) {
            match step {
                Step::Transit(message, arrived) => {
                    let ledger = flight::divide(history, message, arrived);
                    self.add(during, ledger);
                }
                Step::Batching(_) if length(&during) <= history.batch_wait + TOLERANCE => {
                    self.add_cause(during, Cause::Batching);
                }
                Step::Processing(host) | Step::Waiting(host, _) => {
                    self.add_processing(history, host, &step, during);
                }
                Step::Batching(_) => {
                    self.add_cause(during.clone(), step.explain(history, &during).cause)
                }
            }
        }
    }

    /// A node that is not at work waits: for a message, or for requests while there are none.
    fn add_processing(&mut self, history: &History, host: u16, step: &Step<'_>, during: Interval) {
        let mut rest = Spans::from(during.clone());
        let node = history.node(host);
        rest.take(node.active.as_slice(), 0);
        rest.take(&node.busy, 0);
        let waiting = if rest.length() > 2 * TOLERANCE {
            rest.length()
        } else {
            0
        };
        let mut ledger = Ledger::default();
        ledger.add(Cause::Cpu, length(&during) - waiting);
        if waiting > 0 {
            match step.explain(history, &during).cause {
                Cause::Unknown if history.is_idle(host, &during) => ledger.fixed += waiting as f64,
                cause => ledger.add(cause, waiting),
            }
        }
        self.add(during, ledger);
    }

    /// The sum up to `time`.
    fn until(&self, time: Micros) -> Ledger {
        let begun = self.all.partition_point(|(during, ..)| during.start < time);
        let Some((during, own, before)) = self.all[..begun].last() else {
            return Ledger::default();
        };
        let part = (time - during.start) as f64 / length(during) as f64;
        let mut sum = *before;
        sum += own.times(part.min(1.0));
        sum
    }

    /// A time that no step covers is a view of the usual kind.
    fn during(&self, during: Interval) -> Ledger {
        let mut ledger = self.until(during.end);
        ledger += self.until(during.start).times(-1.0);
        ledger.fixed = length(&during) as f64 - ledger.excess();
        ledger
    }
}
