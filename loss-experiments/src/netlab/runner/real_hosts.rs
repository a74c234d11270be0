//! The steps of a set-up that only real hosts need.

use std::{
    collections::BTreeMap,
    net::Ipv4Addr,
    path::Path,
    sync::atomic::{AtomicBool, Ordering},
    time::{Duration, SystemTime},
};

use profiles::network::ETHERNET_MTU;

use super::{
    launcher::Launcher,
    placement::{Placement, place},
    processes::{Halt, Processes, SETUP_TIMEOUT},
};
use crate::{
    LabError, WarningCode, Warnings,
    netlab::{
        control::{NodeCommand, ProcessId, Report},
        recording::{self, Kind, RemoteClock},
        spec::{LabSpec, Subnet},
        testbed::{MAX_LOGINS, refuse_unfit},
    },
};

/// How many times each clock is asked.
const CLOCK_PROBES: usize = 3;

/// Readies the hosts of `inventory`, and gives each node of `spec` one.
pub(crate) fn place_nodes(
    spec: &LabSpec,
    inventory: &Path,
    launcher: &Launcher,
    interrupt: &AtomicBool,
) -> Result<Vec<Placement>, Halt> {
    let testbed = launcher.testbed(inventory, (spec.replicas, spec.clients));
    // Ansible gets the signal too, and its failure would hide the reason.
    if interrupt.load(Ordering::Relaxed) {
        return Err(Halt::Interrupted);
    }
    Ok(place(&*testbed?, spec)?)
}

/// Where real hosts do not do as `spec` says.
pub(super) fn warnings(spec: &LabSpec, placements: &[Placement]) -> Warnings {
    let mut warnings = Warnings::default();
    let first = &placements[0].host.facts.name;
    let hosts = placements.iter().map(|placement| &placement.host.facts);
    let unmeasured = hosts.filter(|host| host.name != *first && host.link_mbit_per_s.is_none());
    let unmeasured: Vec<_> = unmeasured.map(|host| &*host.name).collect();
    if !unmeasured.is_empty() {
        let text = format!(
            "iperf3 could not measure the link to {}",
            unmeasured.join(", ")
        );
        warnings.add(WarningCode::NotMeasured, text);
    }
    let protocol = spec.transport.protocol;
    let is_in_kernel = spec.is_in_kernel(Subnet::Replicas);
    let acronym = spec.acronym(Subnet::Replicas);
    if spec.host_netem && is_in_kernel {
        let text = format!(
            "the hosts keep their segmentation offloads, so one drop by netem can take \
             several of {acronym}'s packets"
        );
        warnings.add(WarningCode::NoEffect, text);
    }
    if spec.host_netem && spec.limits_bandwidth() {
        let text = "--queue has no effect with --host-netem, where the queue has no bound";
        warnings.add(WarningCode::NoEffect, text);
    }
    if is_in_kernel && spec.network.mtu != ETHERNET_MTU {
        let text = format!("--mtu has no effect on {acronym}, which keeps the hosts' own");
        warnings.add(WarningCode::NoEffect, text);
    }
    if spec.transport.lacks_congestion_control() {
        let text = format!(
            "{protocol} ran without congestion control, and so may have crowded out other traffic"
        );
        warnings.add(WarningCode::NoCongestionControl, text);
    }
    warnings
}

/// The hosts that each agent is to serve: one agent on each machine, if the run needs them.
pub(super) fn agents(spec: &LabSpec, placements: &[Placement]) -> Result<Vec<Vec<u16>>, LabError> {
    let served = if spec.host_netem {
        spec.impaired_nodes().len()
    } else if spec.recordings.has(Kind::Capture) && spec.is_in_kernel(Subnet::Replicas) {
        spec.replicas.into()
    } else {
        0
    };
    let mut machines = BTreeMap::<Ipv4Addr, Vec<u16>>::new();
    for (placement, host) in placements.iter().zip(0..).take(served) {
        machines
            .entry(placement.host.address)
            .or_default()
            .push(host);
    }
    let mut machines: Vec<_> = machines.into_values().collect();
    machines.sort();
    let is_crowded = |hosts: &&Vec<u16>| hosts.get(1).is_some_and(|second| *second < spec.replicas);
    refuse_unfit(machines.iter().filter(is_crowded).map(|hosts| {
        let why = "has several replicas at one address, whose packets cannot be told apart";
        (
            &placements[usize::from(hosts[0])].host.facts.name,
            why.to_owned(),
        )
    }))?;
    if spec.programs.is_some() && !machines.is_empty() {
        let (replicas, clients) = placements.split_at(spec.replicas.into());
        let has_client = |it: &&Placement| {
            let mut addresses = clients.iter().map(|client| client.host.address);
            addresses.any(|address| address == it.host.address)
        };
        refuse_unfit(replicas.iter().filter(has_client).map(|placement| {
            let why = "has a system's replica and a client, whose packets cannot be told apart";
            (&placement.host.facts.name, why.to_owned())
        }))?;
    }
    Ok(machines)
}

/// Starts processes on their hosts, a few at a time, and measures the clock of each.
pub(super) fn log_in(
    processes: &mut Processes<'_>,
    ids: &[ProcessId],
    placements: &[Placement],
) -> Result<Vec<RemoteClock>, Halt> {
    for (batch, placements) in ids.chunks(MAX_LOGINS).zip(placements.chunks(MAX_LOGINS)) {
        for (id, placement) in batch.iter().zip(placements) {
            processes.spawn(*id, Some(placement))?;
        }
        clock_offsets(processes, batch, "log in")?;
    }
    let mut bounds = vec![(i64::MIN, i64::MAX); ids.len()];
    for _ in 0..CLOCK_PROBES {
        let probed = clock_offsets(processes, ids, "tell the time")?;
        for ((min, max), (new_min, new_max)) in bounds.iter_mut().zip(probed) {
            *min = new_min.max(*min);
            *max = new_max.min(*max);
        }
    }
    let clocks = bounds.into_iter().map(|(min, max)| RemoteClock {
        // The least correction that the bounds demand, since the clock may be better than they are.
        ahead_nanos: 0.max(min).min(max),
        uncertainty: Duration::from_nanos(min.abs_diff(max)),
    });
    Ok(clocks.collect())
}

/// Asks processes the time. Each answer bounds how many nanoseconds its clock is ahead.
fn clock_offsets(
    processes: &mut Processes<'_>,
    ids: &[ProcessId],
    step: &str,
) -> Result<Vec<(i64, i64)>, Halt> {
    let nanos = |time| recording::nanos(time) as i64;
    let asked = nanos(SystemTime::now());
    processes.send(ids, &NodeCommand::TellTime)?;
    processes.wait_for(ids, step, SETUP_TIMEOUT, |report| match report {
        Report::Time(time) => Some((nanos(time) - nanos(SystemTime::now()), nanos(time) - asked)),
        _ => None,
    })
}
