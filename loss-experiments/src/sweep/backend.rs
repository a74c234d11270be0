//! One backend for all points of a sweep, since figures from two are not comparable.

use std::sync::atomic::AtomicBool;

use crate::{
    Backend, LabError, Launcher, RunConfig,
    experiment::Point,
    lab::{Halt, Lab, place},
};

/// The most kinds of network that are tried out.
const MAX_TRIALS: usize = 8;

fn left_open(points: &[Point]) -> impl Iterator<Item = &RunConfig> {
    points
        .iter()
        .map(|point| &point.config)
        .filter(|config| config.network.backend == Backend::Auto)
}

/// The backends that could do every point that names none, best first.
pub(super) fn candidates(points: &[Point]) -> Result<Vec<Backend>, LabError> {
    let mut able = Backend::ALL.to_vec();
    for config in left_open(points) {
        let own = config.backends()?;
        able.retain(|backend| own.contains(backend));
    }
    let why = "no one backend can do all points; name a backend for each, or split the sweep";
    (!able.is_empty())
        .then_some(able)
        .ok_or_else(|| LabError::BadInput(why.to_owned()))
}

/// The first of the candidates that this machine has, and why it is no better one. Those that points
/// name must work too.
pub(super) fn choose(
    points: &[Point],
    candidates: &[Backend],
    launcher: &Launcher,
    interrupt: &AtomicBool,
) -> Result<(Backend, Vec<String>), Halt> {
    let mut reasons = Vec::new();
    let (mut candidates, mut tried) = (candidates.to_vec(), Vec::new());
    let mut on_hosts: Vec<_> = points
        .iter()
        .filter_map(|it| Some((it.config.inventory.as_ref()?, &it.config)))
        .collect();
    // The largest first, so that the others find their hosts ready.
    on_hosts.sort_by_key(|(_, config)| std::cmp::Reverse((config.replicas, config.clients)));
    for (inventory, config) in on_hosts {
        place::places(&Lab::new(launcher, interrupt), config, inventory)?;
    }
    for Point { config, .. } in points
        .iter()
        .filter(|point| point.config.inventory.is_none())
    {
        let RunConfig {
            network, transport, ..
        } = config;
        // What decides which of the kernel's parts a network needs.
        let kind = (
            (
                network.backend,
                network.name.clone(),
                transport.dpdk_device.clone(),
            ),
            (
                network.burst != Some(Default::default()),
                network.bandwidth != Some(Default::default()),
            ),
            config.impairment().outages.is_empty(),
        );
        if tried.contains(&kind) || (tried.len() >= MAX_TRIALS && network.backend == Backend::Auto)
        {
            continue;
        }
        tried.push(kind);
        let (mut lab, mut settled) = (Lab::new(launcher, interrupt), config.clone());
        let is_open = network.backend == Backend::Auto;
        let backends = if is_open {
            candidates.clone()
        } else {
            vec![network.backend]
        };
        lab.build_network(&mut settled, &backends)?;
        if is_open {
            candidates.retain(|backend| *backend >= settled.network.backend);
            reasons.extend(lab.warnings.iter().map(ToString::to_string));
        }
    }
    Ok((candidates[0], reasons))
}
