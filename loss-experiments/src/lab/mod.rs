//! Brings a set of nodes up on the lab network, for a run or a benchmark.

mod launcher;
pub(crate) mod place;
mod processes;
mod remote;
pub(crate) mod wiring;

use std::{
    collections::BTreeMap,
    path::PathBuf,
    sync::atomic::{AtomicBool, Ordering},
    time::{Duration, Instant, SystemTime},
};

pub use launcher::Launcher;
use processes::Processes;
use transports::{Credentials, Effective, PeerId, dpdk::Device};
pub(crate) use wiring::Wiring;

use crate::{
    Backend, LabError, RunConfig, WarningCode, Warnings,
    node::control::{Directory, Name, Order, Part, Report, Seat, Setup},
    recording::Spools,
};

/// How long a step of the set-up, or the last reports, may take.
pub(crate) const PATIENCE: Duration = Duration::from_secs(60);
/// How often the clock and the interrupt are looked at.
pub(crate) const GLANCE: Duration = Duration::from_millis(100);

/// How long links may take to come up, on a path whose handshakes have this `round_trip`.
pub(crate) fn linking_timeout(round_trip: Duration) -> Duration {
    PATIENCE + 16 * round_trip
}

/// Random bytes from the kernel, for what must not follow from the published seed.
pub(crate) fn entropy<const N: usize>() -> Result<[u8; N], LabError> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).map_err(|error| LabError::Failed(error.to_string()))?;
    Ok(bytes)
}

/// Why a step was not completed.
pub(crate) enum Halt {
    Interrupted,
    Error(LabError),
}

impl<E: Into<LabError>> From<E> for Halt {
    fn from(error: E) -> Self {
        Self::Error(error.into())
    }
}

/// Dropping it ends every process, and the network with them.
pub(crate) struct Lab<'a> {
    pub processes: Processes<'a>,
    pub interrupt: &'a AtomicBool,
    pub warnings: Warnings,
    /// What the processes are to record.
    pub spools: Spools,
    /// Where they log their secrets for the capture.
    pub key_log: Option<PathBuf>,
    /// The nodes, and the real host of each, if they have any.
    pub nodes: Vec<Name>,
    pub places: Vec<place::Place>,
    /// The most by which such a host's clock may be misjudged.
    pub clock_error: Duration,
    /// How long [`Lab::gather`] waits.
    pub patience: Duration,
}

impl<'a> Lab<'a> {
    pub fn new(launcher: &'a Launcher, interrupt: &'a AtomicBool) -> Self {
        Self {
            processes: Processes::new(launcher),
            interrupt,
            warnings: Warnings::default(),
            spools: Spools::default(),
            key_log: None,
            nodes: Vec::new(),
            places: Vec::new(),
            clock_error: Duration::ZERO,
            patience: PATIENCE,
        }
    }

    pub fn is_interrupted(&self) -> bool {
        self.interrupt.load(Ordering::Relaxed)
    }

    /// Settles the backend in `config`, starts a node for each of `parts`, and waits until all
    /// are linked. Gives the settings in force of the transport under test.
    pub fn bring_up(
        &mut self,
        config: &mut RunConfig,
        parts: Vec<(Name, Part)>,
    ) -> Result<Option<Effective>, Halt> {
        if config.network.backend == Backend::Sim {
            let why = "the sim backend runs consensus alone, and no benchmark";
            return Err(LabError::BadInput(why.to_owned()).into());
        }
        let wiring = match config.inventory.clone() {
            Some(inventory) => self
                .find_hosts(config, &inventory)
                .map(|()| Wiring::Loopback)?,
            None => self.build_network(config, &config.backends()?)?,
        };
        self.warnings.append(&mut config.network.notes);
        let names: Vec<_> = parts.iter().map(|(name, _)| *name).collect();
        self.nodes.clone_from(&names);
        self.spawn_nodes(config, parts, &wiring)?;
        let nodes = self.gather(&names, "bind", |report| match report {
            Report::Bound(addresses) => Some(addresses),
            _ => None,
        })?;
        let directory = Directory {
            group: u64::from_ne_bytes(entropy()?),
            nodes,
        };
        self.spawn_porters(config, &directory)?;
        self.processes.order(&Order::Join(directory), Name::is_node);
        self.patience = linking_timeout(config.handshake_round_trip());
        let linked = self.gather(&names, "link up", |report| match report {
            Report::Linked(effective) => Some(effective),
            _ => None,
        })?;
        let mut effective = linked.into_iter().flatten().next();
        if let (Wiring::Namespaces { .. }, Some(effective)) = (wiring, &mut effective) {
            wiring::account_for_route(config, effective);
        }
        Ok(effective)
    }

    fn spawn_nodes(
        &mut self,
        config: &RunConfig,
        parts: Vec<(Name, Part)>,
        wiring: &Wiring,
    ) -> Result<(), Halt> {
        for (name, _) in &parts[self.places.len()..] {
            self.processes.spawn(*name, None)?;
        }
        let on_hosts = self.nodes[..self.places.len()].to_vec();
        let remotes = self.log_in(&on_hosts)?;
        let secured = if config.transport.tls {
            parts.len() as u16
        } else {
            0
        };
        let mut all_credentials = Credentials::deal((0..secured).map(PeerId))?.into_iter();
        for ((name, part), host) in parts.into_iter().zip(0..) {
            let ((namespaces, mut bind), mut own) = (wiring.place(config, host), config.clone());
            let place = self.places.get(usize::from(host));
            if let Some(place) = place {
                (bind, own.transport.dpdk_device) = (
                    place.addresses(config, host.into()),
                    place.device.clone().map(Into::into),
                );
            }
            let credentials = all_credentials
                .next()
                .map(|own| own.logging_to(config.transport.key_log.clone()));
            let (spools, remote) = (self.spools.clone(), remotes.get(usize::from(host)).copied());
            let seat = Seat {
                id: PeerId(host.into()),
                namespaces,
                bind,
                gateway: place.and_then(|place| place.host.dpdk.gateway),
                credentials,
                key_log: self.key_log.clone(),
                spools,
                remote,
            };
            self.processes
                .set_up(name, &Setup::Node(Box::new((own, part, seat))));
        }
        Ok(())
    }

    /// Has loss begin, and then starts the clock of every process at the time that it gives.
    pub fn start(&mut self) -> Result<SystemTime, Halt> {
        let helpers: Vec<_> = self
            .processes
            .names()
            .filter(|name| !name.is_node())
            .collect();
        self.processes.order(&Order::Impair, |name| !name.is_node());
        self.gather(&helpers, "impair the links", |report| {
            matches!(report, Report::Linked(_)).then_some(())
        })?;
        let now = SystemTime::now();
        // The links first, so that they count from the first packet on.
        self.processes
            .order(&Order::Start(now), |name| !name.is_node());
        self.processes.order(&Order::Start(now), Name::is_node);
        Ok(now)
    }

    /// Settles `config` on the first of `backends` that this machine has.
    pub fn build_network(
        &mut self,
        config: &mut RunConfig,
        backends: &[Backend],
    ) -> Result<Wiring, Halt> {
        let mut lack = None;
        for &backend in backends {
            let mut settled = config.clone();
            settled.settle_on(backend)?;
            let wiring = match backend {
                Backend::Loopback | Backend::Sim => Ok(Wiring::Loopback),
                _ => self.spawn_switch(&settled),
            };
            if let Err(Halt::Error(LabError::Unavailable(why))) = wiring {
                self.processes.end(Name::Switch);
                lack = Some(why);
                continue;
            }
            if let (Backend::Loopback, Some(why)) = (backend, lack) {
                let text = format!("the backend is loopback, since {why}");
                self.warnings.add(WarningCode::BackendFallback, text);
            }
            *config = settled;
            return wiring;
        }
        let lack = lack.unwrap_or_default();
        Err(Halt::Error(LabError::Unavailable(
            match config.obstacle(Backend::Loopback) {
                Some(obstacle) if config.network.backend == Backend::Auto => {
                    format!("{obstacle}; but {lack}")
                }
                _ => lack,
            },
        )))
    }

    fn spawn_switch(&mut self, config: &RunConfig) -> Result<Wiring, Halt> {
        let setup = Setup::Switch {
            config: Box::new(config.clone()),
            segments: wiring::segments(config),
            spools: self.spools.clone(),
            // The root of a user namespace may not load an XDP program.
            as_real_root: config.stack(0).device == Device::AfXdp,
        };
        self.processes.spawn(Name::Switch, None)?;
        self.processes.set_up(Name::Switch, &setup);
        let mut built = self.gather(
            &[Name::Switch],
            "build the network",
            |report| match report {
                Report::Built { user, hosts } => Some(Wiring::Namespaces { user, hosts }),
                _ => None,
            },
        )?;
        Ok(built.remove(0))
    }

    /// Names the process, unless the error is the whole machine's or the user's.
    fn attribute(&self, error: LabError, name: Name) -> LabError {
        let who = self.describe(name);
        match error {
            LabError::Failed(cause) => LabError::Failed(format!("{who} failed: {cause}")),
            LabError::Unavailable(remedy) if !self.places.is_empty() => {
                LabError::Unavailable(format!("{who}: {remedy}"))
            }
            other => other,
        }
    }

    /// Waits until each of `names` has reported that it did `step`.
    pub fn gather<T>(
        &mut self,
        names: &[Name],
        step: &str,
        pick: impl Fn(Report) -> Option<T>,
    ) -> Result<Vec<T>, Halt> {
        let (give_up, mut done) = (Instant::now() + self.patience, BTreeMap::new());
        while let Some(late) = names.iter().find(|name| !done.contains_key(*name)) {
            if self.is_interrupted() {
                return Err(Halt::Interrupted);
            }
            if Instant::now() > give_up {
                let (who, patience) = (self.describe(*late), self.patience);
                let hint = self.hint(*late);
                return Err(LabError::Failed(format!(
                    "{who} did not {step} in {patience:?}{hint}"
                ))
                .into());
            }
            match self.processes.next_report(GLANCE) {
                Some((name, Report::Lost(how))) => {
                    let why = format!("{} is out of reach: {how}", self.describe(name));
                    return Err(LabError::Unavailable(why).into());
                }
                Some((name, Report::Failed(error))) => {
                    return Err(self.attribute(error, name).into());
                }
                Some((name, report)) if names.contains(&name) => {
                    done.extend(pick(report).map(|value| (name, value)));
                }
                _ => {}
            }
        }
        Ok(done.into_values().collect())
    }
}
