//! Refuses a pattern that so many nodes cannot carry out, or that this machine cannot hold.

use profiles::{
    NetworkProfile, ProfileError, Span,
    traffic::{Count, Finishers, Lines, Receivers, Role},
};
use transports::link::Impairment;

use super::{
    ideal::{First, IdealRun},
    load::Load,
    plan::{Pace, TrafficPlan},
};
use crate::numbers::{figure, grouped};

/// Each costs memory in the queues, whatever its size.
const MAX_MESSAGES: f64 = 4e6;
/// Enough to see a chain move on, and a leader change.
const TRIAL_ROUNDS: u64 = 3;

/// `memory` is the most bytes that the messages of a round may take.
pub(crate) fn check(plan: &TrafficPlan, memory: u64) -> Result<(), ProfileError> {
    check_names_and_counts(plan)?;
    check_size(plan, memory)?;
    check_by_trial(plan)
}

fn check_names_and_counts(plan: &TrafficPlan) -> Result<(), ProfileError> {
    let nodes = plan.nodes;
    let refuse =
        |lines: &Lines, key, cause: String| Err(plan.pattern.error_at(lines.of(key), cause));
    let check_role = |lines, key, role| match role {
        Role::Node(node) if node >= nodes => {
            let cause = format!(
                "there is no node r{node}; the nodes are r0 to r{}",
                nodes - 1
            );
            refuse(lines, key, cause)
        }
        _ => Ok(()),
    };
    let check_count = |lines, count: Count, awaited: usize| {
        let awaited = &plan.steps()[awaited];
        let senders = plan.members(awaited.from, 0).len();
        let needed = count.among(nodes);
        if usize::from(needed) <= senders {
            return Ok(());
        }
        let name = &awaited.name;
        let cause = format!(
            "count {count} takes {name} from {needed} nodes, and {senders} of the {nodes} send it"
        );
        refuse(lines, "count", cause)
    };
    for (step, after) in plan.steps().iter().zip(&plan.order.after) {
        check_role(&step.lines, "from", step.from)?;
        if let Receivers::Role(role) = step.to {
            check_role(&step.lines, "to", role)?;
        }
        if let Some(awaited) = after {
            check_count(&step.lines, step.count, *awaited)?;
        }
    }
    let done = &plan.pattern.done;
    check_count(&done.lines, done.count, plan.order.done)?;
    match done.at {
        Finishers::Role(role) => check_role(&done.lines, "at", role),
        Finishers::Any(count) if count.among(nodes) > nodes => refuse(
            &done.lines,
            "at",
            format!("there are {nodes} nodes, not {count}"),
        ),
        Finishers::Any(_) => Ok(()),
    }
}

fn check_size(plan: &TrafficPlan, memory: u64) -> Result<(), ProfileError> {
    let load = Load::of(plan);
    let gib = |bytes: f64| figure(Some(bytes / f64::from(1 << 30)));
    let excess = if load.max_bytes > memory as f64 {
        let [needed, limit] = [load.max_bytes, memory as f64].map(gib);
        format!("{needed} GiB, and the limit is {limit}, half of this machine's memory")
    } else if load.messages > MAX_MESSAGES {
        let [needed, limit] = [load.messages, MAX_MESSAGES].map(|it| grouped(it as u64));
        format!("{needed} messages, and the limit for memory is {limit}")
    } else {
        return Ok(());
    };
    Err(ProfileError::Invalid {
        name: plan.pattern.name.clone(),
        cause: format!(
            "among {} nodes, a round would have {excess}; lower -n or the sizes",
            plan.nodes
        ),
    })
}

/// Runs a few rounds in which only a message takes time.
fn check_by_trial(plan: &TrafficPlan) -> Result<(), ProfileError> {
    let mut trial = plan.clone();
    trial.pattern.every = None;
    for step in &mut trial.pattern.steps {
        step.work = Span::ZERO;
    }
    let mut network = NetworkProfile::default();
    network.conditions.delay = Span::from_millis(1);
    let network = Impairment::new(network, plan.nodes, 0);
    let mut run = IdealRun::new(&trial, &network, TRIAL_ROUNDS, First::Nearest);
    run.run(None);
    for (index, step) in plan.steps().iter().enumerate() {
        if step.every.is_some() {
            run.run(Some(index));
        }
    }

    let nodes = plan.nodes;
    let refuse = |lines: &Lines, cause| Err(plan.pattern.error_at(lines.of("after"), cause));
    for sent in &run.sent {
        let is_stuck = |step: &usize| {
            !sent[*step]
                && (plan.order.root[*step] == *step
                    || plan.order.after[*step].is_some_and(|it| sent[it]))
        };
        if let Some(step) = (0..sent.len()).find(is_stuck).map(|it| &plan.steps()[it]) {
            let awaited = step.after.as_deref().unwrap_or_default();
            let cause = format!(
                "{} would not be sent: no sender of it gets {awaited} from {} of the {nodes} nodes",
                step.name, step.count
            );
            return refuse(&step.lines, cause);
        }
    }
    let done = &plan.pattern.done;
    let Some(took) = run.took.into_iter().collect::<Option<Vec<_>>>() else {
        let cause = format!(
            "a round would not be done at {}, which does not get {} from {} of the {nodes} nodes",
            done.at, done.after, done.count
        );
        return refuse(&done.lines, cause);
    };
    let races_ahead = plan.pace() == Pace::Chained(Default::default()) && took[2].start.is_zero();
    if races_ahead || took.iter().all(|it| it.is_empty()) {
        let cause =
            "a node has its own message at once, and nothing else is waited for; raise a count";
        return refuse(&done.lines, cause.to_owned());
    }
    Ok(())
}
