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
use statistics::{Qdiscs, Reader, Statistics};
use transports::{Timer, link::Tally};

use super::{
    Carrier, Flow, Forwarder, ForwarderCounters, Impairment, Namespace, Port, Segment,
    layout::ports,
};
use crate::{LabError, tools::Tool};

/// Tells the kernel what to do, and reads back what it did.
pub struct Netem {
    /// On a real host, the shell that undoes it all when this is dropped.
    _guard: Option<Child>,
    /// The interfaces through which all that is impaired comes in.
    entrances: Vec<String>,
    queues: Vec<Queue>,
    start: Option<Instant>,
    next_change: Option<Instant>,
    /// Started ahead of the next change, which is then not late by the time that `tc` takes to load.
    reader: Option<Reader>,
    timer: Timer,
    counters: ForwarderCounters,
    /// What had been counted when loss began.
    while_linking: Tally,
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

/// Adds each netem with all of its conditions, so that a kernel that cannot do them says so before
/// a run begins, and then takes away what must wait until the links are up.
fn install(plan: &Plan) -> Result<(), LabError> {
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
            .map_err(|error| lacking(error, "sch_netem"))
    }

    /// Takes charge of the ports, from inside the switch's namespace and on a tokio runtime.
    pub fn open(segments: &[Segment], impairment: &Impairment) -> Result<Self, LabError> {
        let plan = commands::plan(segments, impairment);
        let modules = "sch_netem sch_htb sch_ingress cls_u32 act_mirred act_police ifb";
        install(&plan).map_err(|error| lacking(error, modules))?;
        let own = ports(segments).filter(|(_, segment)| segment.carrier == Carrier::Netem);
        let entrances = own.map(|(port, _)| Port::switch_interface(port)).collect();
        Self::new(plan, entrances, None)
    }

    /// For `flows` as they leave this machine.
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

    fn new(plan: Plan, entrances: Vec<String>, guard: Option<Child>) -> Result<Self, LabError> {
        let queue = |link| Queue {
            link,
            is_cut: false,
            seen: Statistics::default(),
        };
        Ok(Self {
            _guard: guard,
            entrances,
            queues: plan.links.into_iter().map(queue).collect(),
            start: None,
            next_change: None,
            reader: None,
            timer: Timer::new()?,
            counters: ForwarderCounters::default(),
            while_linking: Tally::default(),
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
        let reader = self.reader.take().map_or_else(Reader::start, Ok)?;
        self.book(&reader.read_before(&changes)?)?;
        self.queues
            .iter_mut()
            .for_each(|queue| queue.is_cut |= is_out(queue));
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
        self.book(&Reader::start()?.read_before(&[])?)
    }

    fn book(&mut self, qdiscs: &Qdiscs) -> Result<(), LabError> {
        let links = &mut self.counters.links;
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
            } else if !queue.link.draws_loss {
                self.counters.buffer_drops += dropped;
            } else if queue.link.conditions.loss.fraction() == 0.0 {
                links.expose(&queue.link.conditions, offered.saturating_sub(dropped));
                self.counters.buffer_drops += dropped;
            } else {
                links.expose(&queue.link.conditions, offered);
                links.lost += dropped;
            }
        }
        let uplinks = qdiscs.iter().filter(|((device, handle), _)| {
            device.starts_with(commands::UPLINK) && handle == commands::QUEUE_HANDLE
        });
        links.overflowed = uplinks.map(|(_, bucket)| bucket.drops).sum();
        Ok(())
    }
}

impl Forwarder for Netem {
    fn begin_loss(&mut self) -> Result<(), LabError> {
        let links = self.queues.iter().map(|queue| &queue.link);
        let changes: Vec<_> = links
            .filter(|link| link.conditions != link.conditions.while_linking())
            .map(|link| link.change(false))
            .collect();
        Tool::TC.batch(&changes)?;
        self.while_linking = self.counters()?.links;
        Ok(())
    }

    fn start(&mut self, start: Instant, _: Instant) {
        self.start = Some(start);
        self.plan_next_change(start, None);
    }

    fn turn(&mut self, cx: &mut Context<'_>) -> Result<(), LabError> {
        while let Some(start) = self.start {
            if self.next_change.is_some() && self.reader.is_none() {
                self.reader = Some(Reader::start()?);
            }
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
            links: self.counters.links + came_in - self.while_linking,
            buffer_drops: self.counters.buffer_drops + port_drops,
            ..self.counters
        })
    }
}
