//! Brings a lab of processes up step by step, and collects their reports.

use std::{
    collections::BTreeSet,
    io,
    sync::atomic::AtomicBool,
    time::{Duration, Instant, SystemTime},
};

use tracing::info;
use transports::{Credentials, PeerId};
use transports_sim::link_up_timeout;

use super::{
    launcher::Launcher,
    placement::Placement,
    processes::{Halt, POLL_INTERVAL, Processes, SETUP_TIMEOUT},
    real_hosts,
    restarter::Restarter,
};
use crate::{
    LabError, WarningCode,
    netlab::{
        addressing::{self, Addresses},
        backend,
        control::{Directory, Namespaces, NodeCommand, NodeSetup, ProcessId, Report, Setup, Task},
        record::{AbortReason, Record},
        recording::{Recordings, RemoteClock, Spools},
        role::Roles,
        spec::{Backend, LabSpec},
    },
};

/// How long the last reports may take once the run is aborted.
const STOP_TIMEOUT: Duration = Duration::from_secs(3);
/// How long a node may take to end its programs, and to send their log.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(10);
/// A process that is away for longer was stopped, and not merely kept waiting for a core.
pub(crate) const SUSPENDED_AFTER: Duration = Duration::from_millis(1_500);

/// Carries out the run in `record`, and gives the time at which its warm-up began, if it did.
pub(crate) fn run(
    record: &mut Record,
    roles: &Roles,
    recordings: &Recordings,
    launcher: &Launcher,
    interrupt: &AtomicBool,
    on_progress: &mut dyn FnMut(Duration, &mut Record),
) -> Result<Option<SystemTime>, LabError> {
    let mut lab = Lab::new(record.spec.clone(), launcher, interrupt);
    lab.record.warnings = record.warnings.clone();
    lab.record.to_relay = record.to_relay.take();
    lab.spools = recordings.spools();
    let started = lab.bring_up(roles, recordings).and_then(|()| lab.start());
    // A system that does not come up is a result too, which needs the backend and the seed.
    record.spec = lab.record.spec.clone();
    let start = Halt::unless_interrupted(started)?;
    if let Some(start) = start {
        lab.collect(start, recordings, on_progress)?;
    } else {
        lab.record.abort(AbortReason::Interrupted);
    }
    *record = lab.record;
    Ok(start)
}

/// Dropping it ends every process, and the network with them.
pub(crate) struct Lab<'a> {
    pub record: Record,
    processes: Processes<'a>,
    spools: Spools,
    /// The real host of each node, under `--inventory`.
    placements: Vec<Placement>,
    restarter: Restarter,
}

impl<'a> Lab<'a> {
    pub fn new(spec: LabSpec, launcher: &'a Launcher, interrupt: &'a AtomicBool) -> Self {
        Self {
            record: Record::new(spec),
            processes: Processes::new(launcher, interrupt),
            spools: Spools::default(),
            placements: Vec::new(),
            restarter: Restarter::default(),
        }
    }

    pub fn is_interrupted(&self) -> bool {
        self.processes.is_interrupted()
    }

    /// Settles on the first of `candidates` that this machine has. Gives its namespaces, if any.
    pub fn build_network(&mut self, candidates: &[Backend]) -> Result<Option<Namespaces>, Halt> {
        let mut missing = String::new();
        for &candidate in candidates {
            let mut spec = self.record.spec.clone();
            let warnings = backend::settle(&mut spec, candidate)?;
            let namespaces = match candidate {
                Backend::Netem | Backend::Switch => match self.spawn_switch(&spec) {
                    Err(Halt::Error(LabError::Unavailable(why))) => {
                        info!(%candidate, why, "this machine lacks the backend");
                        self.processes.kill(ProcessId::Switch);
                        missing = why;
                        continue;
                    }
                    built => Some(built?),
                },
                Backend::Auto
                | Backend::Loopback
                | Backend::Sim
                | Backend::Uml
                | Backend::Virtual
                | Backend::Hosts => None,
            };
            info!(backend = %candidate, seed = spec.seed, "the network is up");
            if candidate == Backend::Loopback && !missing.is_empty() {
                let text = format!("the backend is loopback, since {missing}");
                self.record.warnings.add(WarningCode::BackendFallback, text);
            }
            self.record.warnings.extend(warnings);
            self.record.spec = spec;
            return Ok(namespaces);
        }
        let spec = &self.record.spec;
        if let (Backend::Auto, Some(obstacle)) = (spec.backend, Backend::Loopback.obstacle(spec)) {
            missing = format!("{obstacle}; but {missing}");
        }
        Err(LabError::Unavailable(missing).into())
    }

    /// Has loss begin, and then starts every process's clock at the time that it gives.
    pub fn start(&mut self) -> Result<SystemTime, Halt> {
        let (nodes, forwarders): (Vec<_>, Vec<_>) = self
            .processes
            .ids()
            .into_iter()
            .partition(|id| id.is_node());
        self.processes.send(&forwarders, &NodeCommand::BeginLoss)?;
        self.wait_until_ready(&forwarders, "impair the links")?;
        let start = SystemTime::now();
        self.record.started = Some(Instant::now());
        self.processes
            .send(&forwarders, &NodeCommand::Start(start))?;
        // Without a warm-up, packets would overtake the switch's first reading, and go uncounted.
        // netem's reading takes a run of `tc`, for which the lab's own nodes would start too late.
        let spec = &self.record.spec;
        let can_wait = spec.backend == Backend::Switch || nodes.is_empty();
        if spec.warmup.is_zero() && can_wait {
            self.wait_until_switch_counts()?;
        }
        self.processes.send(&nodes, &NodeCommand::Start(start))?;
        info!("warm-up begins");
        Ok(start)
    }

    fn wait_until_switch_counts(&mut self) -> Result<(), Halt> {
        let id = ProcessId::Switch;
        let sample = |report| matches!(report, Report::Sample(_)).then_some(report);
        for report in self
            .processes
            .wait_for(&[id], "count", SETUP_TIMEOUT, sample)?
        {
            self.record.add(id, report);
        }
        Ok(())
    }

    /// Stops a network that has no nodes of the lab's own, and records what its switch counted.
    pub fn stop_switch(&mut self) -> Result<(), LabError> {
        self.processes
            .send(&[ProcessId::Switch], &NodeCommand::Stop)?;
        while let Some((id, report)) = self.processes.next_report(SETUP_TIMEOUT) {
            if let Report::Failed(cause) = report {
                return Err(LabError::Failed(format!("the switch failed: {cause}")));
            }
            if self.record.add(id, report) {
                return Ok(());
            }
        }
        Err(LabError::Failed("the switch did not report".to_owned()))
    }

    /// Starts a node for each of `roles`, and waits until all are linked.
    fn bring_up(&mut self, roles: &Roles, recordings: &Recordings) -> Result<(), Halt> {
        let namespaces = self.build_network(&backend::candidates(&self.record.spec)?)?;
        let spec = self.record.spec.clone();
        let nodes = spec.nodes();
        if let Some(inventory) = &spec.inventory {
            let Processes {
                launcher,
                interrupt,
                ..
            } = self.processes;
            self.placements = real_hosts::place_nodes(&spec, inventory, launcher, interrupt)?;
            self.record
                .warnings
                .extend(real_hosts::warnings(&spec, &self.placements));
            let placed = self.placements.iter().zip(&nodes);
            self.record.hosts = placed
                .map(|(placement, node)| placement.facts(*node))
                .collect();
        }
        let ids: Vec<_> = nodes
            .into_iter()
            .take(roles.specs.len())
            .map(ProcessId::Node)
            .collect();
        self.spawn_nodes(&ids, roles, namespaces.as_ref(), recordings)?;

        let bound = |report| match report {
            Report::Bound(addresses) => Some(addresses),
            _ => None,
        };
        let directory = Directory {
            group: getrandom::u64()?,
            nodes: self
                .processes
                .wait_for(&ids, "bind", SETUP_TIMEOUT, bound)?,
        };
        self.spawn_agents(&directory)?;
        self.restarter.directory = Some(directory.clone());
        self.processes.send(&ids, &NodeCommand::Join(directory))?;

        let linked = |report| match report {
            Report::Linked(effective) => Some(effective),
            _ => None,
        };
        let mut timeout = link_up_timeout(spec.handshake_rtt());
        if let Some(programs) = &spec.programs {
            timeout += programs.ready_timeout;
        }
        let all = self.processes.wait_for(&ids, "link up", timeout, linked)?;
        let mut effective = all.into_iter().flatten().next();
        if let (Some(_), Some(effective)) = (namespaces, &mut effective) {
            addressing::account_for_route(&spec, effective);
        }
        self.record.set_effective(effective);
        if !self.placements.is_empty() && spec.recordings.has_packets() {
            let text = format!(
                "the recordings' times are from several clocks, aligned to within {:.1?}",
                self.record.clock_error
            );
            self.record.warnings.add(WarningCode::SeveralClocks, text);
        }
        Ok(())
    }

    fn spawn_switch(&mut self, spec: &LabSpec) -> Result<Namespaces, Halt> {
        let id = ProcessId::Switch;
        self.processes.spawn(id, None)?;
        self.set_up(id, spec.clone(), Task::Switch, None)?;
        let built = |report| match report {
            Report::Built(namespaces) => Some(namespaces),
            _ => None,
        };
        Ok(self
            .processes
            .wait_for(&[id], "build the network", SETUP_TIMEOUT, built)?
            .remove(0))
    }

    fn spawn_nodes(
        &mut self,
        ids: &[ProcessId],
        roles: &Roles,
        namespaces: Option<&Namespaces>,
        recordings: &Recordings,
    ) -> Result<(), Halt> {
        let mut clocks = Vec::new();
        if self.placements.is_empty() {
            for id in ids {
                self.processes.spawn(*id, None)?;
            }
        } else {
            clocks = self.log_in(ids, &self.placements.clone())?;
        }
        let mut credentials = Vec::new();
        if self.record.spec.transport.tls {
            credentials = Credentials::deal((0..ids.len() as u16).map(PeerId))?;
        }
        let mut credentials = credentials.into_iter();
        for (index, host) in (0..ids.len()).zip(0..) {
            let mut spec = self.record.spec.clone();
            let key_log = spec.transport.key_log.clone();
            let mut node = Box::new(NodeSetup {
                host,
                workload: roles.workload.clone(),
                role: roles.specs[index].clone(),
                namespaces: Vec::new(),
                bind: Addresses::on_loopback(&spec, host),
                gateway: None,
                credentials: credentials.next().map(|own| own.with_key_logs(key_log)),
                capture_key_log: recordings.key_log(),
                restart: None,
            });
            if let Some(Namespaces { user, hosts }) = namespaces {
                node.namespaces = user.iter().chain([&hosts[index]]).cloned().collect();
                node.bind = Addresses::in_namespace(&spec, host);
            }
            if let Some(placement) = self.placements.get(index) {
                node.bind = placement.addresses(&spec, host);
                node.gateway = placement.host.dpdk.gateway;
                spec.transport.dpdk_devices = placement.device.clone().map(Into::into);
            }
            self.set_up(
                ids[index],
                spec,
                Task::Node(node),
                clocks.get(index).copied(),
            )?;
        }
        Ok(())
    }

    fn spawn_agents(&mut self, directory: &Directory) -> Result<(), Halt> {
        let machines = real_hosts::agents(&self.record.spec, &self.placements)?;
        let firsts = machines.iter().map(|hosts| hosts[0]);
        let ids: Vec<_> = firsts.clone().map(ProcessId::HostAgent).collect();
        let placements: Vec<_> = firsts
            .map(|it| self.placements[usize::from(it)].clone())
            .collect();
        let clocks = self.log_in(&ids, &placements)?;
        for ((id, hosts), clock) in ids.iter().zip(machines).zip(clocks) {
            let task = Task::HostAgent(hosts, directory.clone());
            self.set_up(*id, self.record.spec.clone(), task, Some(clock))?;
        }
        self.wait_until_ready(&ids, "get ready")
    }

    fn log_in(
        &mut self,
        ids: &[ProcessId],
        placements: &[Placement],
    ) -> Result<Vec<RemoteClock>, Halt> {
        let clocks = real_hosts::log_in(&mut self.processes, ids, placements)?;
        for clock in &clocks {
            self.record.clock_error = self.record.clock_error.max(clock.uncertainty);
        }
        Ok(clocks)
    }

    fn set_up(
        &mut self,
        id: ProcessId,
        spec: LabSpec,
        task: Task,
        remote: Option<RemoteClock>,
    ) -> io::Result<()> {
        let spools = self.spools.clone();
        let setup = Setup {
            id,
            spec,
            task,
            spools,
            remote,
        };
        self.restarter.keep(&setup);
        self.processes
            .send(&[id], &NodeCommand::SetUp(Box::new(setup)))
    }

    fn wait_until_ready(&mut self, ids: &[ProcessId], step: &str) -> Result<(), Halt> {
        let ready = |report| matches!(report, Report::Linked(_)).then_some(());
        self.processes.wait_for(ids, step, SETUP_TIMEOUT, ready)?;
        Ok(())
    }

    /// Adds reports to the record until every process has made its last.
    fn collect(
        &mut self,
        began_at: SystemTime,
        recordings: &Recordings,
        on_progress: &mut dyn FnMut(Duration, &mut Record),
    ) -> io::Result<()> {
        let Self {
            record,
            processes,
            restarter,
            ..
        } = self;
        let start = Instant::now();
        let mut deadline = start + record.spec.warmup + record.spec.duration + SETUP_TIMEOUT;
        let mut running = BTreeSet::from_iter(processes.ids());
        let mut finished = BTreeSet::new();
        let mut is_stopping = false;
        let mut last_poll = start;
        while let Some(&late) = running.first() {
            let report = processes.next_report(POLL_INTERVAL);
            let away = last_poll.elapsed();
            last_poll = Instant::now();
            if away > SUSPENDED_AFTER {
                deadline += away;
                record.runner_suspended += away;
            }
            match report {
                Some((id, _)) if !running.contains(&id) => {}
                Some((_, Report::Recorded(kind, text))) => {
                    record.warnings.extend(recordings.add_upload(kind, &text));
                }
                Some((id, Report::Restarting)) => {
                    record.add(id, Report::Restarting);
                    if is_stopping {
                        running.remove(&id);
                    } else if let Err(error) = restarter.restart(id, began_at, processes) {
                        record.add(id, Report::Failed(error));
                        running.remove(&id);
                    }
                }
                Some((id, mut report)) => {
                    if let Report::Lost(how) = &mut report {
                        let who = processes.describe(id);
                        *how = format!(
                            "{who} was lost {:.1?} after warm-up began: {how}",
                            start.elapsed()
                        );
                    }
                    if matches!(report, Report::Finished(_)) {
                        finished.insert(id);
                    }
                    if record.add(id, report) {
                        running.remove(&id);
                    }
                }
                None if Instant::now() > deadline => {
                    record.abort(AbortReason::Failed(format!(
                        "{late} did not report at the end"
                    )));
                    break;
                }
                None => {}
            }
            if processes.is_interrupted() {
                record.abort(AbortReason::Interrupted);
            }
            if record.aborted.is_some() && !is_stopping {
                info!(reason = ?record.aborted, "stopping the run");
                is_stopping = true;
                deadline = Instant::now() + STOP_TIMEOUT;
                processes.send(&processes.ids(), &NodeCommand::Stop)?;
            }
            on_progress(start.elapsed(), record);
        }
        if record.spec.programs.is_some() {
            self.close(finished)?;
            on_progress(start.elapsed(), &mut self.record);
        }
        Ok(())
    }

    /// Has the processes in `open` end a system's programs, and adds what they say of them.
    fn close(&mut self, mut open: BTreeSet<ProcessId>) -> io::Result<()> {
        let ids = Vec::from_iter(open.iter().copied());
        self.processes.send(&ids, &NodeCommand::Close)?;
        while !open.is_empty() {
            match self.processes.next_report(CLOSE_TIMEOUT) {
                Some((id, report @ Report::Summary(_))) => drop(self.record.add(id, report)),
                Some((id, _)) => drop(open.remove(&id)),
                None => break,
            }
        }
        Ok(())
    }
}
