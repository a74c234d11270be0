//! Measures one quantity, on a network of its own.

use std::{sync::atomic::AtomicBool, time::Duration};

use profiles::{NetworkProfile, Percent, RtoProfile, Span, network::Queue};
use serde::{Deserialize, Serialize};
use tracing::info;

use super::{link_under_test::Link, quantities, row::Row};
use crate::{
    Backend, Launcher, Warnings,
    netlab::{
        LabSpec,
        programs::Hosts,
        runner::{Halt, Lab},
        uml::Task,
    },
    result::Observed,
};

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) enum Quantity {
    Loss,
    Rtt,
    Bandwidth,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Measurement {
    pub(super) spec: LabSpec,
    pub(super) quantity: Quantity,
    pub(super) from: u16,
    pub(super) to: u16,
    pub(super) duration: Duration,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Measured {
    pub row: Row,
    pub backend: Backend,
    pub seed: Option<u64>,
    pub warnings: Warnings,
}

impl Task for Measurement {
    const NAME: &str = "link";
    type Event = ();
    type Output = Measured;

    fn run(
        self,
        launcher: &Launcher,
        interrupt: &AtomicBool,
        _: &mut dyn FnMut(()),
    ) -> Result<Measured, Halt> {
        let mut spec = self.spec.clone();
        if self.quantity == Quantity::Loss {
            spec.network = for_counting_loss(spec.network);
        }
        let lab = Lab::new(spec, launcher, interrupt);
        let (hosts, _) = Hosts::bring_up(lab, &RtoProfile::default())?;
        let LabSpec { backend, seed, .. } = hosts.lab.record.spec;
        let mut link = Link {
            hosts,
            impairment: self.spec.impairment(),
            from: self.from,
            to: self.to,
            duration: self.duration,
        };
        let mut warnings = Warnings::default();
        let row = measure_row(&mut link, self.quantity, &self.spec, &mut warnings)?;
        Ok(Measured {
            row,
            backend,
            seed,
            warnings,
        })
    }
}

/// `profile` without what iperf3 would miscount. After a pause iperf3 sends a burst, which must not
/// overflow the queue, and it counts a duplicate as a lost packet that came late.
fn for_counting_loss(mut profile: NetworkProfile) -> NetworkProfile {
    profile.capacity.queue = Queue::UpTo(Span::from_millis(60_000));
    for node in &mut profile.nodes {
        node.changes.queue = None;
    }
    profile.conditions.duplicate = Percent::ZERO;
    for link in &mut profile.links {
        link.changes.duplicate = None;
    }
    profile
}

/// Measures `quantity`, and adds to `warnings` if it disagrees with its setting.
fn measure_row(
    link: &mut Link<'_>,
    quantity: Quantity,
    spec: &LabSpec,
    warnings: &mut Warnings,
) -> Result<Row, Halt> {
    let mut row = match quantity {
        Quantity::Loss => quantities::loss(link)?,
        Quantity::Rtt => quantities::rtt(link)?,
        Quantity::Bandwidth => quantities::bandwidth(link)?,
    };
    let socket_drops = link.hosts.stop()?;
    let record = &link.hosts.lab.record;
    let mut observed = Observed::by_forwarders(record, socket_drops).unwrap_or_default();
    row.network = observed.check(spec).0;
    if quantity == Quantity::Bandwidth {
        // The measured rate already includes what overflowed iperf3's socket.
        observed.socket_drops = None;
    }
    let (_, distortions) = observed.check(spec);
    row.network.distorted = !distortions.is_empty();
    warnings.extend(record.warnings.clone());
    if let Some(disagreement) = row.compare() {
        warnings.extend([disagreement]);
        warnings.extend(distortions);
    }
    info!(
        row.quantity,
        row.configured, row.measured, row.unit, "measured"
    );
    Ok(row)
}
