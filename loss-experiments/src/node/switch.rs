//! The role of the switch, which owns the namespaces and has its backend forward between them.

use std::{io, ops::Range, task::Context, time::Instant};

use super::{
    Harness, Role,
    control::{Readings, Report},
};
use crate::{
    Backend, LabError, RunConfig,
    network::{Fabric, Forwarder, Namespace, Netem, Segment, Switch, Watcher},
};

pub(super) struct Built {
    user: Option<Namespace>,
    fabric: Fabric,
}

pub(super) struct SwitchRole {
    forwarder: Box<dyn Forwarder>,
    /// The nodes enter through this process's descriptors.
    _namespaces: Built,
}

pub(super) fn build(
    backend: Backend,
    segments: &[Segment],
    as_real_root: bool,
) -> Result<Built, LabError> {
    if as_real_root && !rustix::process::geteuid().is_root() {
        return Err(LabError::Unavailable(
            "af_xdp needs root; af_packet does not".to_owned(),
        ));
    }
    let user = (!as_real_root)
        .then(Namespace::new_user)
        .transpose()
        .map_err(|error| no_user_namespace(backend, &error))?;
    if backend == Backend::Netem {
        Netem::probe().map_err(|error| unavailable(backend, error))?;
    }
    let fabric = Fabric::build(segments).map_err(|error| unavailable(backend, error))?;
    Ok(Built { user, fabric })
}

fn no_user_namespace(backend: Backend, error: &io::Error) -> LabError {
    LabError::of_limit(error).unwrap_or_else(|| {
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
pub(super) async fn open(
    harness: &mut Harness<'_>,
    config: &RunConfig,
    segments: &[Segment],
    built: Built,
) -> Result<SwitchRole, LabError> {
    let impairment = config.impairment();
    let mut forwarder: Box<dyn Forwarder> = match config.network.backend {
        Backend::Netem => Box::new(Netem::open(segments, &impairment)?),
        other => {
            let recorder = harness.recorder.clone();
            let watcher: Watcher = Box::new(move |sighting| recorder.packet(sighting));
            let switch = Switch::watched(
                segments,
                (config.capture || config.trace).then_some(watcher),
                config.capture,
            );
            let mut switch = switch.map_err(|e| unavailable(other, e.into()))?;
            switch.set_impairment(&impairment);
            Box::new(switch)
        }
    };
    harness.report(&Report::Built {
        user: built.user.as_ref().map(Namespace::path),
        hosts: built.fabric.hosts.iter().map(Namespace::path).collect(),
    })?;
    harness
        .until_told_to_impair(|cx| forwarder.turn(cx))
        .await?;
    forwarder.begin_loss()?;
    Ok(SwitchRole {
        forwarder,
        _namespaces: built,
    })
}

impl Role for SwitchRole {
    fn turn(&mut self, cx: &mut Context<'_>) -> io::Result<()> {
        self.forwarder.turn(cx).map_err(io::Error::other)
    }

    fn is_linked(&self) -> bool {
        true
    }

    fn start(&mut self, start: Instant, measured: Range<Instant>) -> Result<(), LabError> {
        self.forwarder.start(start, measured.start);
        Ok(())
    }

    /// Reading netem's counters takes a run of `tc`, which would hold up an outage.
    fn has_series(&self) -> bool {
        false
    }

    fn read(&mut self, _: Instant) -> io::Result<Readings> {
        Ok(Readings {
            switch: Some(self.forwarder.counters().map_err(io::Error::other)?),
            ..Readings::default()
        })
    }
}
