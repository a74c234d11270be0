//! Chooses one backend for all points of a sweep, since figures from two are not comparable.

use std::{cmp::Reverse, sync::atomic::AtomicBool};

use crate::{
    Backend, LabError, Launcher, Plan, WarningCode,
    experiment::Point,
    netlab::{
        backend,
        runner::{Halt, Lab, place_nodes},
        uml::kernel,
    },
};

const MAX_TRIALS: usize = 8;

/// The backends that support every point that names none, best first.
pub(super) fn candidates(points: &[Point]) -> Result<Vec<Backend>, LabError> {
    let mut candidates = Backend::ALL.to_vec();
    for Point { plan, .. } in points {
        if plan.lab.backend == Backend::Auto {
            let able = backend::candidates(&plan.lab)?;
            candidates.retain(|backend| able.contains(backend));
        }
    }
    if candidates.is_empty() {
        refuse!(
            "no single backend supports all points; name a backend for each, or split the sweep"
        );
    }
    Ok(candidates)
}

/// The first of `candidates` that works on this machine, and why no better one does. The backends
/// and hosts that points name must work too.
pub(super) fn choose(
    points: &[Point],
    candidates: &[Backend],
    launcher: &Launcher,
    interrupt: &AtomicBool,
) -> Result<(Backend, Vec<String>), Halt> {
    let plans = || points.iter().map(|point| &point.plan);
    let mut on_hosts =
        Vec::from_iter(plans().filter_map(|it| Some((it.lab.inventory.as_ref()?, &it.lab))));
    // The largest first, so that the others find their hosts ready.
    on_hosts.sort_by_key(|(_, spec)| Reverse((spec.replicas, spec.clients)));
    for (inventory, spec) in on_hosts {
        place_nodes(spec, inventory, launcher, interrupt)?;
    }

    let mut candidates = candidates.to_vec();
    let mut reasons = Vec::new();
    let mut tried = Vec::new();
    for plan in plans().filter(|plan| plan.lab.inventory.is_none()) {
        let is_auto = plan.lab.backend == Backend::Auto;
        let needs = kernel_needs(plan);
        if tried.contains(&needs) || (is_auto && tried.len() >= MAX_TRIALS) {
            continue;
        }
        tried.push(needs);
        let mut lab = Lab::new(plan.lab.clone(), launcher, interrupt);
        if is_auto {
            lab.build_network(&candidates)?;
            candidates.retain(|backend| *backend >= lab.record.spec.backend);
            let warnings = lab.record.warnings.iter();
            let fallbacks = warnings.filter(|it| it.code == WarningCode::BackendFallback);
            reasons.extend(fallbacks.map(ToString::to_string));
        } else if plan.lab.backend == Backend::Uml {
            kernel::path()?;
        } else {
            lab.build_network(&[plan.lab.backend])?;
        }
    }
    Ok((candidates[0], reasons))
}

/// The settings that decide which of the kernel's features a network needs.
fn kernel_needs(plan: &Plan) -> impl PartialEq {
    let network = &plan.config.network;
    (
        network.backend,
        &network.name,
        &plan.lab.transport.dpdk_devices,
        network.burst == Some(Default::default()),
        network.bandwidth == Some(Default::default()),
        plan.lab.faults.outages.is_empty(),
    )
}
