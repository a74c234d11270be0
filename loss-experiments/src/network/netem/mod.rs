//! The `netem` backend: a kernel bridge forwards, and qdiscs on its side of the links impair.
//!
//! What a host sends is led through an ifb device with a token bucket, if its bandwidth is limited.
//! Then it meets netem on the port to its receiver: one for all senders or, where the links differ
//! or have state of their own, one for each under htb.

mod commands;
mod on_host;
mod statistics;

use std::{process::Child, task::Context, time::Instant};

use commands::Link;
use statistics::Statistics;
use transports::{Timer, link::Tally};

use super::{
    Carrier, Flow, Forwarder, ForwarderCounters, Impairment, Namespace, Port, Segment,
    layout::ports,
};
use crate::{LabError, tools::Tool};

/// Tells the kernel what to do, and reads back what it did.
pub struct Netem {
    site: Site,
    /// The interfaces through which all that is impaired comes in.
    entrances: Vec<String>,
    queues: Vec<Queue>,
    start: Option<Instant>,
    next_change: Option<Instant>,
    timer: Timer,
    counters: ForwarderCounters,
}

enum Site {
    /// The lab's own bridge.
    Lab(Vec<Segment>),
    /// A real host, and once it is impaired, the shell that will undo that.
    Host(Vec<Flow>, Option<Child>),
}

/// One netem qdisc.
struct Queue {
    link: Link,
    is_cut: bool,
    /// As last read.
    seen: Statistics,
}

fn lacking(error: LabError, modules: &str) -> LabError {
    match error {
        LabError::Failed(complaint) => LabError::Unavailable(format!(
            "the netem backend cannot work here ({complaint}); run `sudo modprobe -a {modules}`, \
             after installing linux-modules-extra on Ubuntu or kernel-modules-extra on Fedora; or \
             use --backend switch, which needs none of that"
        )),
        other => other,
    }
}

impl Netem {
    /// Finds out, in a network namespace of its own, whether the kernel has netem. It needs the
    /// rights of [`Fabric::build`](super::Fabric::build).
    pub fn probe() -> Result<(), LabError> {
        let _namespace = Namespace::new_network()?;
        let probe = ["qdisc add dev lo root netem".to_owned()];
        Tool::TC
            .batch(&probe)
            .map_err(|error| lacking(error, "sch_netem"))
    }

    /// Takes charge of the ports, from inside the switch's namespace and on a tokio runtime.
    /// `impairment` is tried out, so that a kernel that cannot do it says so before a run begins.
    pub fn open(segments: &[Segment], impairment: &Impairment) -> Result<Self, LabError> {
        let plan = commands::plan(segments, impairment);
        let trial = || {
            Tool::IP.batch(&plan.devices)?;
            Tool::TC.batch(&[plan.install, plan.remove].concat())
        };
        let modules = "sch_netem sch_htb sch_tbf sch_ingress cls_u32 act_mirred ifb";
        trial().map_err(|error| lacking(error, modules))?;
        let own = ports(segments).filter(|(_, segment)| segment.carrier == Carrier::Netem);
        Self::at(
            Site::Lab(segments.to_vec()),
            own.map(|(port, _)| Port::switch_interface(port)).collect(),
        )
    }

    /// For `flows` as they leave this machine. Nothing is changed before [`Forwarder::impair`].
    pub(crate) fn on_this_host(flows: Vec<Flow>) -> Result<Self, LabError> {
        Self::at(Site::Host(flows, None), Vec::new())
    }

    fn at(site: Site, entrances: Vec<String>) -> Result<Self, LabError> {
        Ok(Self {
            site,
            entrances,
            queues: Vec::new(),
            start: None,
            next_change: None,
            timer: Timer::new()?,
            counters: ForwarderCounters::default(),
        })
    }

    /// Cuts and heals the links as is due at `now`.
    fn follow_outages(&mut self, start: Instant, now: Instant) -> Result<(), LabError> {
        let elapsed = now.saturating_duration_since(start);
        let is_out = |queue: &Queue| queue.link.outages.iter().any(|one| one.contains(&elapsed));
        let changed = self
            .queues
            .iter()
            .filter(|queue| queue.is_cut != is_out(queue));
        let changes: Vec<_> = changed
            .map(|queue| queue.link.change(!queue.is_cut))
            .collect();
        // Drops count as an outage's from before it begins until after it ends.
        self.read()?;
        self.queues
            .iter_mut()
            .for_each(|queue| queue.is_cut |= is_out(queue));
        Tool::TC.batch(&changes)?;
        let late = self
            .next_change
            .map(|due| due.elapsed())
            .unwrap_or_default();
        self.counters.outage_lateness = self.counters.outage_lateness.max(late);
        self.read()?;
        self.queues
            .iter_mut()
            .for_each(|queue| queue.is_cut = is_out(queue));
        self.plan_next_change(start, Some(now));
        Ok(())
    }

    fn plan_next_change(&mut self, start: Instant, done_until: Option<Instant>) {
        let outages = self.queues.iter().flat_map(|queue| &queue.link.outages);
        let edges = outages.flat_map(|one| [start + one.start, start + one.end]);
        self.next_change = edges.filter(|edge| Some(*edge) > done_until).min();
    }

    /// Books what the qdiscs have done since the last call.
    fn read(&mut self) -> Result<(), LabError> {
        let (qdiscs, links) = (statistics::qdiscs()?, &mut self.counters.links);
        for queue in &mut self.queues {
            let Some(now) = qdiscs.get(&(queue.link.device.clone(), queue.link.handle.clone()))
            else {
                return Err(LabError::Failed(format!(
                    "netem is gone from {}",
                    queue.link.device
                )));
            };
            let dropped = now.drops.saturating_sub(queue.seen.drops);
            let offered = now.offered().saturating_sub(queue.seen.offered());
            queue.seen = *now;
            if queue.is_cut {
                links.cut += dropped;
            } else if queue.link.conditions.loss.fraction() == 0.0 {
                links.expose(&queue.link.conditions, offered.saturating_sub(dropped));
                self.counters.buffer_drops += dropped;
            } else {
                links.expose(&queue.link.conditions, offered);
                links.lost += dropped;
            }
        }
        let uplinks = qdiscs
            .iter()
            .filter(|((device, _), _)| device.starts_with(commands::UPLINK));
        links.overflowed = uplinks.map(|(_, bucket)| bucket.drops).sum();
        Ok(())
    }
}

impl Forwarder for Netem {
    fn impair(&mut self, impairment: &Impairment) -> Result<(), LabError> {
        let plan = match &mut self.site {
            Site::Lab(segments) => {
                let plan = commands::plan(segments, impairment);
                Tool::TC.batch(&plan.install)?;
                plan
            }
            Site::Host(flows, guard) => {
                let (plan, devices, shell) = on_host::plan(flows, impairment)?;
                (self.entrances, *guard) = (devices, Some(shell));
                Tool::IP.batch(&plan.devices).and_then(|()| Tool::TC.batch(&plan.install)).map_err(|error| {
            LabError::Unavailable(format!(
                "netem cannot be added ({error}); it needs root, by ansible_become=true, and \
                 `modprobe -a sch_netem sch_htb sch_ingress cls_u32 act_mirred ifb`"
            ))
        })?;
                plan
            }
        };
        let queue = |link| Queue {
            link,
            is_cut: false,
            seen: Statistics::default(),
        };
        self.queues = plan.links.into_iter().map(queue).collect();
        Ok(())
    }

    fn start(&mut self, start: Instant, _: Instant) {
        self.start = Some(start);
        self.plan_next_change(start, None);
    }

    fn turn(&mut self, cx: &mut Context<'_>) -> Result<(), LabError> {
        while let Some(start) = self.start {
            if self.timer.poll_until(cx, self.next_change)?.is_pending() {
                break;
            }
            self.follow_outages(start, Instant::now())?;
        }
        Ok(())
    }

    fn counters(&mut self) -> Result<ForwarderCounters, LabError> {
        self.read()?;
        let (came_in, port_drops): (Tally, u64) = statistics::interfaces(&self.entrances)?;
        Ok(ForwarderCounters {
            links: self.counters.links + came_in,
            buffer_drops: self.counters.buffer_drops + port_drops,
            ..self.counters
        })
    }
}
