//! The `sim` backend: the same replicas, clients, transports and link model, in virtual time.
//!
//! Each node has a CPU with a clock of its own. A turn moves that clock on by what its work is
//! charged, and whatever arrives meanwhile waits. The node whose next turn is the earliest takes it.

mod charges;
mod cpu;
mod datagrams;
mod metered;
mod node;
mod pipe;
mod plug;
mod post;
mod signing;
mod workshop;

use std::{
    collections::BTreeSet,
    sync::atomic::{AtomicBool, Ordering},
    time::{Duration, Instant, SystemTime},
};

pub use charges::Charges;
use consensus_shim::Digest;
use node::Node;
use post::Post;
use workshop::Workshop;

use crate::{
    Backend, LabError, Progress, RunConfig,
    lab::linking_timeout,
    node::Schedule,
    recording::{Recorder, Recordings},
    run::record::{Cut, Record},
};

/// How often, in virtual time, it is looked whether the links are up.
const LINKING_STEP: Duration = Duration::from_millis(500);

/// Carries out the run in `record`, and gives the time at which its warm-up began.
pub(crate) fn simulate(
    record: &mut Record,
    recordings: &Recordings,
    called: Instant,
    interrupt: &AtomicBool,
    mut on_progress: impl FnMut(Progress),
) -> Result<Option<SystemTime>, LabError> {
    record.config.settle_on(Backend::Sim)?;
    record.warnings.append(&mut record.config.network.notes);
    let (config, seed) = (
        record.config.clone(),
        record.config.network.seed.unwrap_or_default(),
    );
    let Some(keys) = record.deal(Digest::of([&seed.to_be_bytes()[..]]).0, interrupt) else {
        return Ok(None);
    };
    let epoch = (Instant::now(), SystemTime::now());
    let post = Post::new(&config);
    let recorder = Recorder::open(&recordings.spools())?;
    let nodes =
        Workshop::new(&config, &post, epoch, recorder).build(keys, recordings.own_key_log())?;
    let mut world = World::new(nodes, post, epoch.0);

    if !world.link_up(&config, record, interrupt)? {
        return Ok(None);
    }
    let start = world.now;
    (record.effective, record.setup_s) = (
        world.nodes[0].role.effective(),
        Some(called.elapsed().as_secs_f64()),
    );
    world.post.start(&config, start);
    for host in 0..world.nodes.len() {
        world.nodes[host].start(&config, start)?;
        world.wake(host, start);
    }

    let (schedule, mut due) = (Schedule::new(start, &config, [].iter()), start);
    loop {
        let is_last = due == schedule.end || record.cut.is_some();
        for node in &mut world.nodes {
            node.report(world.now, is_last, record);
        }
        on_progress(Progress {
            elapsed: world.now - start,
            completed: record.completed(),
        });
        if is_last {
            break;
        }
        due = schedule.report_after(due);
        world.run_until(due, record, interrupt);
    }
    record.fingerprint = Some(world.post.fingerprint());
    Ok(Some(epoch.1 + (start - epoch.0)))
}

struct World {
    nodes: Vec<Node>,
    post: Post,
    now: Instant,
    /// Each node's next turn, by time and by node.
    agenda: BTreeSet<(Instant, usize)>,
    turns: Vec<Option<Instant>>,
}

impl World {
    fn new(nodes: Vec<Node>, post: Post, now: Instant) -> Self {
        let agenda = (0..nodes.len()).map(|host| (now, host)).collect();
        Self {
            turns: vec![Some(now); nodes.len()],
            nodes,
            post,
            now,
            agenda,
        }
    }

    /// Gives a node a turn at `at`, or as soon after as its CPU is free, unless it has one before.
    fn wake(&mut self, host: usize, at: Instant) {
        let Some(at) = self.nodes[host].free_from(at) else {
            return;
        };
        if self.turns[host].is_none_or(|planned| at < planned) {
            if let Some(planned) = self.turns[host].replace(at) {
                self.agenda.remove(&(planned, host));
            }
            self.agenda.insert((at, host));
        }
    }

    /// Runs until all links are up, and have fallen quiet again. False if the run was cut short.
    fn link_up(
        &mut self,
        config: &RunConfig,
        record: &mut Record,
        interrupt: &AtomicBool,
    ) -> Result<bool, LabError> {
        let round_trip = config.handshake_round_trip();
        let timeout = linking_timeout(round_trip);
        let give_up = self.now + timeout;
        loop {
            if !self.run_until(self.now + LINKING_STEP, record, interrupt) {
                return Ok(false);
            }
            let Some(late) = self.nodes.iter().find(|node| !node.role.is_linked()) else {
                return Ok(self.run_until(self.now + 2 * round_trip, record, interrupt));
            };
            if self.now >= give_up {
                let cause = format!("{} did not link up in {timeout:.0?}", late.name);
                return Err(LabError::Failed(cause));
            }
        }
    }

    /// False if the run was cut short.
    fn run_until(&mut self, end: Instant, record: &mut Record, interrupt: &AtomicBool) -> bool {
        let mut arrivals = Vec::new();
        while let Some(&(at, host)) = self.agenda.first().filter(|(at, _)| *at < end) {
            if interrupt.load(Ordering::Relaxed) {
                record.cut.get_or_insert(Cut::Interrupted);
            }
            if record.cut.is_some() {
                return false;
            }
            self.agenda.pop_first();
            (self.now, self.turns[host]) = (at, None);
            let alarm = self.nodes[host].turn(at, record);
            self.post.take_arrivals(host, &mut arrivals);
            for (host, at) in arrivals.drain(..).chain(alarm.map(|alarm| (host, alarm))) {
                self.wake(host, at);
            }
        }
        self.now = end;
        true
    }
}
