//! What arithmetic says that a pattern asks of the nodes, without the transports' headers.

use std::time::Duration;

use profiles::traffic::{Leader, Receivers, Role};

use super::plan::TrafficPlan;

/// The mean over rounds, and so over leaders and sizes.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Direction {
    /// In one of the measured rounds.
    pub bytes_per_round: f64,
    /// Of all steps that have a period.
    pub bits_per_second: f64,
}

#[derive(Debug, Clone)]
pub(crate) struct Load {
    /// By node.
    pub sent: Vec<Direction>,
    pub received: Vec<Direction>,
    /// By node: its stated work in one of the measured rounds.
    pub work: Vec<Duration>,
    /// Among all nodes, in one round of each track.
    pub messages: f64,
    /// Their bytes, if each has its greatest size.
    pub max_bytes: f64,
    /// The most that one such round may queue for one peer.
    pub max_link_bytes: f64,
}

/// How often each node has `role`.
fn shares(plan: &TrafficPlan, role: Role) -> Vec<f64> {
    let rotates =
        plan.pattern.leader == Leader::Rotating && matches!(role, Role::Leader | Role::NextLeader);
    let share = |node| match plan.members(role, 0).contains(&node) {
        _ if rotates => 1.0 / f64::from(plan.nodes),
        is_member => f64::from(u8::from(is_member)),
    };
    (0..plan.nodes).map(share).collect()
}

/// How many messages or pieces each node sends and receives for one step.
fn messages(plan: &TrafficPlan, index: usize) -> Vec<[f64; 2]> {
    let step = &plan.steps()[index];
    let others = f64::from(plan.nodes) - 1.0;
    let senders = shares(plan, step.from);
    let receivers = match (step.to, plan.order.after[index]) {
        (Receivers::Role(role), _) => shares(plan, role),
        (Receivers::Random(degree), _) => {
            vec![(f64::from(degree) / others).min(1.0); senders.len()]
        }
        (Receivers::Sender, after) => shares(plan, plan.steps()[after.unwrap_or(index)].from),
    };
    let all_senders: f64 = senders.iter().sum();
    let all_receivers: f64 = receivers.iter().sum();
    let of_node = |(sends, receives): (&f64, &f64)| {
        let from_others = all_senders - sends;
        let fanout = all_receivers - receives;
        if let Some(coding) = step.coded {
            let pieces = f64::from(coding.pieces);
            let passed_on = from_others * pieces * (others - 1.0) / others;
            return [sends * pieces + passed_on, from_others * pieces];
        }
        let forwarded = if step.forward {
            from_others * fanout * (others - 1.0) / others
        } else {
            0.0
        };
        [
            sends * fanout + forwarded,
            receives * from_others + forwarded,
        ]
    };
    senders.iter().zip(&receivers).map(of_node).collect()
}

impl Load {
    pub fn of(plan: &TrafficPlan) -> Self {
        let mut load = Self {
            sent: vec![Direction::default(); plan.nodes.into()],
            received: vec![Direction::default(); plan.nodes.into()],
            work: vec![Duration::ZERO; plan.nodes.into()],
            messages: 0.0,
            max_bytes: 0.0,
            max_link_bytes: 0.0,
        };
        for (index, step) in plan.steps().iter().enumerate() {
            let mean_bytes =
                plan.message_bytes(index, (step.size.min.0 + step.size.max.0) / 2) as f64;
            let max_bytes = plan.message_bytes(index, step.size.max.0) as f64;
            let add = |total: &mut Direction, count: f64| {
                if plan.track(index).is_none() {
                    total.bytes_per_round += count * mean_bytes;
                }
                if let Some(period) = plan.period(index) {
                    total.bits_per_second += 8.0 * count * mean_bytes / period.as_secs_f64();
                }
            };
            for (node, [sent, received]) in messages(plan, index).into_iter().enumerate() {
                add(&mut load.sent[node], sent);
                add(&mut load.received[node], received);
                load.messages += sent;
                load.max_bytes += sent * max_bytes;
            }
            if plan.track(index).is_none() {
                for (work, share) in load.work.iter_mut().zip(shares(plan, step.from)) {
                    *work += step.work.0.mul_f64(share);
                }
            }
            let origins = plan.members(step.from, 0).len() as f64;
            let others = f64::from(plan.nodes) - 1.0;
            load.max_link_bytes += match step.coded {
                Some(coding) => max_bytes * origins * (f64::from(coding.pieces) / others).ceil(),
                None if step.forward => max_bytes * origins,
                None => max_bytes,
            };
        }
        load
    }
}
