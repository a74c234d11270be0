//! The role of the switch, which owns the namespaces and has its backend forward between them.

use std::{io, task::Context, time::Instant};

use transports::dpdk::Device;
use transports_sim::{Phases, Role};

use super::harness::Harness;
use crate::{
    LabError,
    netlab::{
        addressing::segments,
        control::{Namespaces, Report},
        network::{Fabric, Forwarder, Namespace, Netem, PacketObserver, Switch},
        readings::Readings,
        recording::Kind,
        role::NodeRole,
        spec::{Backend, LabSpec},
    },
};

/// The nodes enter its namespaces through this process's descriptors.
pub(super) struct Network {
    user: Option<Namespace>,
    fabric: Fabric,
}

pub(super) struct SwitchRole {
    forwarder: Box<dyn Forwarder>,
    network: Network,
}

impl Network {
    pub fn build(spec: &LabSpec) -> Result<Self, LabError> {
        let backend = spec.backend;
        // The root of a user namespace may not load an XDP program.
        let user = if spec.transport.stack(0).device != Device::AfXdp {
            Some(Namespace::new_user().map_err(|error| no_user_namespace(backend, &error))?)
        } else if rustix::process::geteuid().is_root() {
            None
        } else {
            let why = "af_xdp needs root; af_packet does not";
            return Err(LabError::Unavailable(why.to_owned()));
        };
        if backend == Backend::Netem {
            Netem::probe().map_err(|error| unavailable(backend, error))?;
        }
        let fabric = Fabric::build(&segments(spec)).map_err(|error| unavailable(backend, error))?;
        Ok(Self { user, fabric })
    }
}

fn no_user_namespace(backend: Backend, error: &io::Error) -> LabError {
    LabError::from_resource_limit(error).unwrap_or_else(|| {
        LabError::Unavailable(format!(
            "the {backend} backend needs user namespaces, which are refused here ({error}); as \
             root, set the sysctl user.max_user_namespaces above 0 and, on Ubuntu, \
             kernel.apparmor_restrict_unprivileged_userns to 0; in Docker, run with \
             --security-opt seccomp=unconfined"
        ))
    })
}

fn unavailable(backend: Backend, error: LabError) -> LabError {
    match error {
        LabError::Failed(cause) => LabError::Unavailable(format!(
            "the {backend} backend cannot build its network ({cause}); it needs packet \
             sockets, and `sudo modprobe -a veth bridge`"
        )),
        other => other,
    }
}

/// Forwards without loss until the runner says that the links are up.
pub(super) fn open(
    harness: &mut Harness<'_>,
    spec: &LabSpec,
    network: Network,
) -> Result<SwitchRole, LabError> {
    let runtime = harness.runtime();
    let _runtime = runtime.enter();
    let segments = segments(spec);
    let forwarder: Box<dyn Forwarder> = if spec.backend == Backend::Netem {
        Box::new(Netem::open(&segments, &spec.impairment())?)
    } else {
        let recorder = harness.recorder.clone();
        let observer: PacketObserver = Box::new(move |packet| recorder.packet(packet));
        let observer = spec.recordings.has_packets().then_some(observer);
        let switch = Switch::with_observer(&segments, observer, spec.recordings.has(Kind::Capture));
        let mut switch = switch.map_err(|error| unavailable(spec.backend, error.into()))?;
        switch.set_impairment(&spec.impairment());
        let recorder = harness.recorder.clone();
        switch.downlink_observer = Some(Box::new(move |from, to, sent, wait| match wait {
            Some(wait) if recorder.records(Kind::Trace) => {
                recorder.downlink(recorder.now(), from, to, wait);
            }
            Some(_) => {}
            None => recorder.late_drop(sent, from, to),
        }));
        Box::new(switch)
    };
    let mut role = SwitchRole { forwarder, network };
    harness.report(&Report::Built(Namespaces {
        user: role.network.user.as_ref().map(Namespace::path),
        hosts: role
            .network
            .fabric
            .hosts
            .iter()
            .map(Namespace::path)
            .collect(),
    }))?;
    harness.forward_until_linked(&mut role)?;
    role.forwarder.begin_loss()?;
    Ok(role)
}

impl Role for SwitchRole {
    fn poll(&mut self, cx: &mut Context<'_>) -> io::Result<()> {
        self.forwarder.poll(cx).map_err(io::Error::other)
    }

    fn is_linked(&self) -> bool {
        true
    }

    fn start(&mut self, phases: &Phases) -> io::Result<()> {
        self.forwarder.start(phases.start, phases.measured.start);
        Ok(())
    }
}

impl NodeRole for SwitchRole {
    fn read(&mut self, _: Instant) -> io::Result<Readings> {
        Ok(Readings {
            forwarder: Some(self.forwarder.counters().map_err(io::Error::other)?),
            ..Readings::default()
        })
    }

    /// Reading netem's counters takes a run of `tc`, which would hold up an outage.
    fn is_read_each_second(&self) -> bool {
        false
    }
}
