//! Refuses what cannot work before anything starts, and fills in what was left open.

use clap::{Args, Command};
use profiles::{ByteSize, Protocol, RtoProfile, Span};
use transports::{Io, MAX_MESSAGE_BYTES, Stack};

use super::{
    consensus::ConsensusPlan,
    costs::CpuCosts,
    fault::check_faults,
    limits::{MAX_NODES_OF_A_KIND, MAX_SIMULATED_REPLICAS, within},
    run_config::{ClientProto, RunConfig},
    system::SystemPlan,
    workload_flags::Replacement,
};
use crate::{
    LabError, WarningCode, Warnings,
    netlab::{
        Backend, LabSpec, Programs, backend,
        programs::tcp,
        recording::{Kind, RecordingSpec},
        testbed,
        uml::kernel,
    },
    traffic::{self, TrafficPlan},
};

const MAX_LABEL_CHARS: usize = 200;

/// A run whose settings have been checked.
#[derive(Debug, Clone)]
pub struct Plan {
    /// With all filled in that does not depend on the machine.
    pub config: RunConfig,
    /// The settings that will not take effect as written.
    pub warnings: Warnings,
    pub(crate) lab: LabSpec,
    pub(crate) workload: Workload,
}

#[derive(Debug, Clone)]
pub(crate) enum Workload {
    Consensus(Box<ConsensusPlan>),
    Traffic(Box<TrafficPlan>),
    System(Box<SystemPlan>),
}

impl Plan {
    pub(crate) fn amend(&self, change: impl FnOnce(&mut RunConfig)) -> Result<Self, LabError> {
        let mut config = self.config.clone();
        change(&mut config);
        let mut plan = config.resolve()?;
        plan.warnings.extend(self.warnings.clone());
        Ok(plan)
    }

    /// All that can be checked without starting anything or reaching a host.
    pub fn dry_run(&self) -> Result<Warnings, LabError> {
        if let Some(inventory) = &self.lab.inventory {
            testbed::check_groups(inventory, self.lab.replicas)?;
        }
        // A remote kernel may have SCTP, and TCP's nodes may have rights, that are missing here.
        let is_left_to_nodes = match self.lab.backend {
            Backend::Hosts => self.lab.transport.stack(0).is_in_kernel(),
            _ => self.lab.transport.protocol == Protocol::Tcp,
        };
        if self.lab.backend == Backend::Uml {
            kernel::path()?;
        } else if !is_left_to_nodes {
            self.lab.transport.preview()?;
        }
        let mut warnings = self.warnings.clone();
        warnings.extend(self.config.forecast());
        Ok(warnings)
    }
}

impl RunConfig {
    /// Checks the settings, and fills in their defaults.
    pub fn resolve(mut self) -> Result<Plan, LabError> {
        self.resolve_inventory()?;
        self.check_ranges()?;
        self.traffic.resolve()?;
        self.system.resolve()?;
        let traffic = self.traffic.plan(self.replicas)?;
        match self.replacement() {
            Some(workload) => self.check_unused(workload)?,
            None => self.resolve_load()?,
        }
        if let Some(plan) = &traffic {
            self.check_traffic(plan)?;
        }
        let io = *self.io.get_or_insert(Stack::from(self.proto).io);
        self.transport
            .resolve(self.proto, io, self.network.backend)?;

        let hosts = LabSpec {
            duration: self.duration.0,
            ..self.network_spec()
        };
        check_faults(&self.fault, &hosts)?;
        let mut warnings = self.network.resolve(&hosts)?;
        if self.replacement().is_none() {
            self.resolve_protocol()?;
        }
        let system = self.resolve_system()?;
        warnings.add_any(WarningCode::SettingChanged, self.other_version());
        self.warmup = Some(Span(self.warmup()));
        if self.network.backend == Backend::Virtual {
            self.network.backend = backend::in_virtual_time(&self.lab_spec());
            self.check_ranges()?;
            warnings.extend(self.network.unused_guest_memory());
        }
        backend::check(&self.lab_spec())?;
        self.resolve_costs()?;
        Ok(Plan {
            warnings,
            lab: self.lab_spec(),
            workload: match (system, traffic) {
                (Some(plan), _) => Workload::System(Box::new(plan)),
                (None, Some(plan)) => Workload::Traffic(Box::new(plan)),
                (None, None) => Workload::Consensus(Box::new(self.consensus_plan()?)),
            },
            config: self,
        })
    }

    /// What the lab needs to know of these settings, once they are resolved.
    pub(crate) fn lab_spec(&self) -> LabSpec {
        let io = self.io.unwrap_or(Stack::from(self.proto).io);
        let mut transport = self.transport.spec(self.proto, io);
        transport.serves_clients = self.client_proto == ClientProto::Same;
        let asked = [
            (self.capture, Kind::Capture),
            (self.trace, Kind::Trace),
            (self.samples, Kind::Samples),
        ];
        let kinds = asked.into_iter().filter(|(is_asked, _)| *is_asked);
        let mut spec = LabSpec {
            transport,
            warmup: self.warmup(),
            duration: self.duration.0,
            recordings: RecordingSpec {
                kinds: kinds.map(|(_, kind)| kind).collect(),
                capture_limit: self.capture_limit,
                ..RecordingSpec::default()
            },
            inventory: self.inventory.clone(),
            host_netem: self.host_netem,
            packet_us: self.charges.unwrap_or_default().packet_us,
            ..self.network_spec()
        };
        if let Some(system) = &self.system.system_file {
            spec.transport.profile = None;
            spec.programs = Some(Programs {
                ports: system.ports.clone(),
                ready_timeout: system.ready_timeout.0,
            });
            spec.delay_links_of_slow_hosts();
        }
        spec
    }

    fn other_version(&self) -> Option<String> {
        let own = env!("CARGO_PKG_VERSION");
        let version = self.stored_by.as_ref().filter(|version| *version != own)?;
        Some(format!(
            "the stored run is from transport-lab {version}; in {own}, the same settings may give \
             other figures"
        ))
    }

    fn check_unused(&self, workload: Replacement) -> Result<(), LabError> {
        let values = |config: &Self| serde_json::to_value(config).expect("every key is a string");
        let own = values(self);
        let defaults = values(&Self::default());
        let run = Self::augment_args(Command::new("run"));
        let is_set = |flag: &&str| own[flag] != defaults[flag];
        // Resolving fills that in.
        let is_resolved = |flag: &&str| *flag == "io" && self.io == Some(Io::Socket);
        let mut unused = workload.unused_flags(&run);
        if let Some(flag) = unused.find(|flag| is_set(flag) && !is_resolved(flag)) {
            return Err(LabError::BadInput(workload.refusal_of_flag(flag)));
        }
        if let Some(fault) = self.fault.iter().find(|it| it.misbehaviour().is_some()) {
            let what = format!("--fault {fault}");
            return Err(LabError::BadInput(workload.refusal(&what)));
        }
        Ok(())
    }

    /// Needs the transport and the network resolved.
    fn resolve_system(&mut self) -> Result<Option<SystemPlan>, LabError> {
        let Some(system) = self.system.system_file.clone() else {
            return Ok(None);
        };
        if self.proto != Protocol::Tcp {
            let proto = self.proto;
            refuse!("--proto {proto} is for the lab's own nodes: a system opens its own sockets");
        }
        self.rate = self.rate.or(system.rate);
        if let Some(rate) = self.rate {
            within("rate", rate, 0.001..=1e8)?;
        }
        let profile = self.transport.profile.clone().unwrap_or_default();
        if self.network.backend != Backend::Hosts {
            tcp::check(&profile)?;
        } else if profile.tcp != RtoProfile::load("Default")?.tcp {
            refuse!(
                "--rto and --set reach a system through the lab's namespaces, and a real host has \
                 none; set its sysctls yourself"
            );
        }
        self.lab_spec().check_slow_links()?;
        Ok(Some(SystemPlan {
            system,
            profile,
            rate: self.rate,
            payload: self.payload.0,
        }))
    }

    fn check_traffic(&self, plan: &TrafficPlan) -> Result<(), LabError> {
        let machine = rustix::system::sysinfo();
        let memory = match self.network.backend {
            // Each node has a machine of its own.
            Backend::Hosts => u64::MAX,
            _ => machine.totalram as u64 * u64::from(machine.mem_unit) / 2,
        };
        Ok(traffic::check(plan, memory)?)
    }

    fn resolve_inventory(&mut self) -> Result<(), LabError> {
        match (&self.inventory, self.network.backend) {
            (Some(path), _) if !path.exists() => {
                refuse!("there is no inventory {}", path.display())
            }
            (Some(_), Backend::Auto | Backend::Hosts) => {
                self.network.backend = Backend::Hosts;
                Ok(())
            }
            (Some(_), Backend::Netem) => {
                refuse!("with --inventory, ask for netem by --host-netem, which changes the hosts")
            }
            (Some(_), other) => {
                refuse!("--backend {other} runs on this machine, and --inventory on others")
            }
            (None, backend) if backend == Backend::Hosts || self.host_netem => {
                refuse!("--backend hosts and --host-netem need --inventory")
            }
            (None, _) => Ok(()),
        }
    }

    fn resolve_costs(&mut self) -> Result<(), LabError> {
        if !self.network.backend.is_simulated() || self.system.name.is_some() {
            self.charges = None;
            if self.costs.is_some() {
                refuse!("--costs needs --backend sim or uml");
            }
        } else if self.charges.is_none() {
            self.charges = Some(CpuCosts::load(self.costs.as_deref(), &self.key_plan())?);
        }
        Ok(())
    }

    fn check_ranges(&self) -> Result<(), LabError> {
        let millisecond = Span::from_millis(1);
        let hour = Span::from_millis(3_600_000);
        let max_replicas = match self.network.backend {
            Backend::Sim | Backend::Virtual => MAX_SIMULATED_REPLICAS,
            _ => MAX_NODES_OF_A_KIND,
        };
        if !(1..=max_replicas).contains(&self.replicas) {
            refuse!(
                "--replicas must be from 1 to {MAX_NODES_OF_A_KIND}, or to {MAX_SIMULATED_REPLICAS} with --backend sim, not {}",
                self.replicas
            );
        }
        let label = self.label.as_deref().unwrap_or_default();
        if label.chars().count() > MAX_LABEL_CHARS {
            refuse!("--label is longer than the limit of {MAX_LABEL_CHARS} characters");
        }
        within("clients", self.clients, 1..=MAX_NODES_OF_A_KIND)?;
        within("batch", self.batch, 1..=100_000)?;
        within("duration", self.duration, millisecond..=Span::MAX)?;
        within("view-timeout", self.view_timeout, millisecond..=hour)?;
        let payloads = ByteSize(0)..=ByteSize(MAX_MESSAGE_BYTES);
        within("payload", self.payload, payloads)?;
        let capture_limits = ByteSize(64 << 10)..=ByteSize(1 << 40);
        within("capture-limit", self.capture_limit, capture_limits)?;
        within("execute", self.execute, Span::ZERO..=hour)?;
        if self.batch_wait >= self.view_timeout {
            refuse!(
                "--batch-wait ({}) must be below --view-timeout ({}), or a leader that waits for \
                 a batch is taken for dead",
                self.batch_wait,
                self.view_timeout
            );
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::{fs, path::Path};

    use profiles::RtoProfile;

    use super::*;

    fn lacks_it(proto: Protocol, rto: &str, set: &[&str], inventory: Option<&Path>) -> bool {
        let mut config = RunConfig {
            proto,
            inventory: inventory.map(Path::to_owned),
            ..RunConfig::default()
        };
        config.transport.rto = rto.to_owned();
        config.transport.set = set.iter().map(|one| one.parse().unwrap()).collect();
        config
            .resolve()
            .unwrap()
            .lab
            .transport
            .lacks_congestion_control()
    }

    #[test]
    fn rudp_has_congestion_control_on_real_hosts_unless_it_is_turned_off() {
        let folder = tempfile::tempdir().unwrap();
        let hosts = Some(folder.path());
        let file = |name: &str, text: &str| {
            let path = folder.path().join(name);
            fs::write(&path, text).unwrap();
            path.to_str().unwrap().to_owned()
        };
        let printed = file("printed.toml", &RtoProfile::load("S50").unwrap().to_toml());
        let off = file("off.toml", "[rudp]\ncongestion = \"none\"");
        for proto in [Protocol::Rudp, Protocol::Dpdk] {
            for rto in ["Default", "S50", "Fast", &printed] {
                assert!(!lacks_it(proto, rto, &[], hosts), "{proto} under {rto}");
            }
            assert!(lacks_it(proto, &off, &[], hosts));
            assert!(lacks_it(proto, "Fast", &["rudp.congestion=none"], hosts));
            assert!(!lacks_it(proto, &off, &["rudp.congestion=cubic"], hosts));
        }
        assert!(lacks_it(Protocol::Rudp, "Default", &[], None));
        assert!(lacks_it(Protocol::Udp, "Fast", &[], hosts));
    }
}
