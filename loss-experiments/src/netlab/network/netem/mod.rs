//! The `netem` backend: a kernel bridge forwards, and qdiscs on its side of the links impair.
//!
//! What a host sends is led through an ifb device that queues it, if its bandwidth is limited.
//! Then it meets netem on the port to its receiver: one for all senders or, where the links differ
//! or have state of their own, one for each under htb.

mod commands;
mod on_host;
mod statistics;

use std::{process::Child, task::Context, time::Instant};

use commands::{Link, Plan};
use statistics::{Qdiscs, read_qdiscs, start_tc};
use tracing::{debug, info};
use transports::{
    Timer,
    link::{Impairment, LinkStats},
};

use super::{Carrier, Flow, Forwarder, ForwarderCounters, Namespace, Segment, layout::ports};
use crate::{
    LabError,
    tools::{Batch, Tool},
};

/// Configures the kernel's qdiscs, and reads their counters.
pub struct Netem {
    /// On a real host, the shell that removes the qdiscs when this is dropped.
    _guard: Option<Child>,
    /// The interfaces that receive all impaired packets.
    ingress: Vec<String>,
    links: Vec<Link>,
    start: Option<Instant>,
    next_change: Option<Instant>,
    /// Started ahead of the next change, so that the change does not wait for `tc` to load.
    tc: Option<Batch>,
    timer: Timer,
    counters: ForwarderCounters,
    /// What had been counted when loss began.
    while_linking: LinkStats,
}

/// Adds the remedy to an error that means that the kernel lacks `modules`.
fn missing_modules(error: LabError, modules: &str) -> LabError {
    match error {
        LabError::Failed(cause) => LabError::Unavailable(format!(
            "the netem backend cannot work here ({cause}); run `sudo modprobe -a {modules}`, \
             after installing linux-modules-extra on Ubuntu or kernel-modules-extra on Fedora; or \
             use --backend switch, which needs none of that"
        )),
        other => other,
    }
}

/// Adds each netem with all of its conditions, so that a kernel that cannot do them says so before
/// a run begins, and then removes those that must wait until the links are up.
fn install(plan: &Plan) -> Result<(), LabError> {
    info!(qdiscs = plan.links.len(), "installing netem");
    Tool::IP.batch(&plan.devices)?;
    let mut commands = plan.install.clone();
    commands.extend(plan.links.iter().map(Link::change_for_linking));
    Tool::TC.batch(&commands)
}

impl Netem {
    /// Finds out, in a network namespace of its own, whether the kernel has netem. It needs the
    /// rights of [`Fabric::build`](super::Fabric::build).
    pub fn probe() -> Result<(), LabError> {
        let _namespace = Namespace::new_network()?;
        let probe = ["qdisc add dev lo root netem".to_owned()];
        Tool::TC
            .batch(&probe)
            .map_err(|error| missing_modules(error, "sch_netem"))
    }

    /// Impairs the ports, from inside the switch's namespace and on a tokio runtime.
    pub fn open(segments: &[Segment], impairment: &Impairment) -> Result<Self, LabError> {
        let plan = commands::plan(segments, impairment);
        let modules = "sch_netem sch_htb sch_ingress cls_u32 act_mirred act_police ifb";
        install(&plan).map_err(|error| missing_modules(error, modules))?;
        let own = ports(segments).filter(|(_, segment)| segment.carrier == Carrier::Netem);
        let ingress = own.map(|(port, _)| port.switch_interface()).collect();
        Self::new(plan, ingress, None)
    }

    pub(crate) fn on_this_host(flows: &[Flow], impairment: &Impairment) -> Result<Self, LabError> {
        let (plan, devices, guard) = on_host::plan(flows, impairment)?;
        install(&plan).map_err(|error| {
            LabError::Unavailable(format!(
                "netem cannot be added ({error}); it needs root, by ansible_become=true, and \
                 `modprobe -a sch_netem sch_htb sch_ingress cls_u32 act_mirred ifb`"
            ))
        })?;
        Self::new(plan, devices, Some(guard))
    }

    fn new(plan: Plan, ingress: Vec<String>, guard: Option<Child>) -> Result<Self, LabError> {
        Ok(Self {
            _guard: guard,
            ingress,
            links: plan.links,
            start: None,
            next_change: None,
            tc: None,
            timer: Timer::new()?,
            counters: ForwarderCounters::default(),
            while_linking: LinkStats::default(),
        })
    }

    /// Applies the outages and the changes of conditions that are due.
    fn follow_schedule(&mut self, start: Instant, now: Instant) -> Result<(), LabError> {
        let elapsed = now.saturating_duration_since(start);
        let is_out = |link: &Link| link.state_at(elapsed).1;
        let mut changes = Vec::new();
        for link in &self.links {
            let state = link.state_at(elapsed);
            if state != (link.conditions, link.is_cut) {
                debug!(device = link.device, cut = state.1, "a link changes");
                changes.push(link.change(state));
            }
        }
        // Drops count as an outage's from just before it begins until just after it ends.
        let tc = self.tc.take().map_or_else(start_tc, Ok)?;
        self.account(&read_qdiscs(tc, &changes)?)?;
        for link in &mut self.links {
            link.is_cut |= is_out(link);
            link.conditions = link.state_at(elapsed).0;
        }
        if let Some(due) = self.next_change {
            self.counters.outage_lateness = self.counters.outage_lateness.max(due.elapsed());
        }
        self.update_counters()?;
        for link in &mut self.links {
            link.is_cut = is_out(link);
        }
        self.plan_next_change(start, Some(now));
        Ok(())
    }

    fn plan_next_change(&mut self, start: Instant, done_until: Option<Instant>) {
        let outages = self.links.iter().flat_map(|link| &link.outages);
        let changes = self.links.iter().flat_map(|link| &link.changes);
        let edges = outages.flat_map(|one| [one.start, one.end]);
        let edges = edges.chain(changes.map(|(at, _)| *at)).map(|at| start + at);
        self.next_change = edges.filter(|edge| Some(*edge) > done_until).min();
    }

    fn update_counters(&mut self) -> Result<(), LabError> {
        self.account(&read_qdiscs(start_tc()?, &[])?)
    }

    /// Adds to the counters what the qdiscs have done since the last call.
    fn account(&mut self, qdiscs: &Qdiscs) -> Result<(), LabError> {
        let stats = &mut self.counters.links;
        for link in &mut self.links {
            let Link { device, handle, .. } = &*link;
            let Some(now) = qdiscs.get(&(device.clone(), handle.clone())) else {
                return Err(LabError::Failed(format!("netem is gone from {device}")));
            };
            let dropped = now.drops.saturating_sub(link.seen.drops);
            let offered = now.offered().saturating_sub(link.seen.offered());
            link.seen = *now;
            if link.is_cut {
                stats.cut += dropped;
            } else if link.has_early_loss {
                self.counters.buffer_drops += dropped;
            } else if link.conditions.loss.fraction() == 0.0 {
                stats.expose(&link.conditions, offered.saturating_sub(dropped));
                self.counters.buffer_drops += dropped;
            } else {
                stats.expose(&link.conditions, offered);
                stats.lost += dropped;
            }
        }
        let uplinks = qdiscs.iter().filter(|((device, handle), _)| {
            device.starts_with(commands::UPLINK) && handle == commands::QUEUE_HANDLE
        });
        stats.overflowed = uplinks.map(|(_, bucket)| bucket.drops).sum();
        Ok(())
    }
}

impl Forwarder for Netem {
    fn begin_loss(&mut self) -> Result<(), LabError> {
        let is_pending = |link: &&Link| link.conditions != link.conditions.while_linking();
        let pending = self.links.iter().filter(is_pending);
        let changes: Vec<_> = pending
            .map(|link| link.change((link.conditions, false)))
            .collect();
        Tool::TC.batch(&changes)?;
        self.while_linking = self.counters()?.links;
        Ok(())
    }

    fn start(&mut self, start: Instant, _: Instant) {
        self.start = Some(start);
        self.plan_next_change(start, None);
    }

    fn poll(&mut self, cx: &mut Context<'_>) -> Result<(), LabError> {
        while let Some(start) = self.start {
            if self.next_change.is_some() && self.tc.is_none() {
                self.tc = Some(start_tc()?);
            }
            if self.timer.poll_until(cx, self.next_change)?.is_pending() {
                break;
            }
            self.follow_schedule(start, Instant::now())?;
        }
        Ok(())
    }

    fn counters(&mut self) -> Result<ForwarderCounters, LabError> {
        self.update_counters()?;
        let (received, port_drops) = statistics::interfaces(&self.ingress)?;
        Ok(ForwarderCounters {
            links: self.counters.links + received - self.while_linking,
            buffer_drops: self.counters.buffer_drops + port_drops,
            ..self.counters
        })
    }
}
