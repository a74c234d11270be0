//! Measures one link of the lab network with iperf3 and ping, to check it against its settings.

mod iperf;
mod link_under_test;
mod measurement;
mod quantities;
mod row;

use std::sync::atomic::AtomicBool;

use clap::Args;
pub(crate) use measurement::Measurement;
use measurement::Quantity;
use profiles::{Bandwidth, Span, network::Node};
pub use row::Row;
use serde::Serialize;

use crate::{
    Backend, LabError, Launcher, NetworkSettings, WarningCode, Warnings,
    config::{MAX_NODES_OF_A_KIND, within},
    netlab::{
        backend,
        programs::Hosts,
        runner::Halt,
        uml::{Guest, Task},
    },
    result::Machine,
    tools::Tool,
};

/// The settings of a link benchmark.
#[derive(Debug, Clone, Args)]
#[command(about = None, long_about = None)]
pub struct LinkConfig {
    /// The replica that sends
    #[arg(long, default_value = "r0", value_name = "NODE")]
    pub from: Node,
    /// The replica that receives
    #[arg(long, default_value = "r1", value_name = "NODE")]
    pub to: Node,
    /// How long each quantity is measured
    #[arg(long, default_value = "2s", value_name = "TIME")]
    pub duration: Span,
    /// What the link does to packets.
    #[command(flatten)]
    pub network: NetworkSettings,
}

/// A link benchmark's rows.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct LinkResult {
    /// Loss, round-trip time and bandwidth.
    pub rows: Vec<Row>,
    /// The network's settings, resolved.
    pub config: NetworkSettings,
    /// Whether the user ended it early, in which case rows are missing.
    pub interrupted: bool,
    /// Whether the figures are from virtual time.
    pub simulated: bool,
    /// The machine that it ran on.
    pub machine: Machine,
    /// Each disagreement, and what may explain it.
    #[serde(flatten)]
    pub warnings: Warnings,
}

/// Measures each quantity on a network of its own. `on_progress` is called with the number
/// that are done and the total.
pub fn measure(
    settings: &LinkConfig,
    launcher: &Launcher,
    interrupt: &AtomicBool,
    mut on_progress: impl FnMut(usize, usize),
) -> Result<LinkResult, LabError> {
    let (from, to) = settings.ends()?;
    let mut config = settings.network.clone();
    let (mut spec, mut warnings) = config.resolve_for_link(from.max(to) + 1)?;
    let impairment = spec.impairment();
    let loss = |from, to| impairment.link(from, to).loss.percent();
    if loss(from, to).max(loss(to, from)) > 50.0 {
        refuse!("bench link measures links of up to 50% loss");
    }
    Hosts::backends(&spec)?;
    Tool::IPERF3.find()?;
    Tool::PING.find()?;
    let mut quantities = vec![Quantity::Loss, Quantity::Rtt, Quantity::Bandwidth];
    if spec.backend == Backend::Uml {
        warnings.extend(backend::settle(&mut spec, Backend::Uml)?);
        let limits = [
            impairment.capacity(from).bandwidth,
            impairment.capacity(to).downlink,
        ];
        if limits == [Bandwidth::UNLIMITED; 2] {
            quantities.pop();
            let text = "bandwidth is not measured: in virtual time, only --bandwidth limits it";
            warnings.add(WarningCode::NotMeasured, text);
        }
    }
    let mut rows = Vec::new();
    let outcome = quantities.iter().try_for_each(|&quantity| {
        on_progress(rows.len(), quantities.len());
        let measurement = |spec| Measurement {
            spec,
            quantity,
            from,
            to,
            duration: settings.duration.0,
        };
        let measured = if spec.backend == Backend::Uml {
            let mut guest = Guest::new(&spec);
            let task = measurement(guest.spec.clone());
            guest.run(&task, launcher, interrupt, &mut drop)?
        } else {
            let measured = measurement(spec.clone()).run(launcher, interrupt, &mut drop)?;
            // The other quantities keep its backend and its seed.
            spec.backend = measured.backend;
            spec.seed = measured.seed;
            measured
        };
        config.settle(&spec);
        warnings.extend(measured.warnings);
        rows.push(measured.row);
        Ok(())
    });
    Ok(LinkResult {
        rows,
        simulated: config.backend.is_simulated(),
        config,
        interrupted: Halt::unless_interrupted(outcome)?.is_none(),
        machine: Machine::this(),
        warnings,
    })
}

impl LinkConfig {
    /// Checks the flags, and returns the host numbers of the sender and the receiver.
    fn ends(&self) -> Result<(u16, u16), LabError> {
        let durations = Span::from_millis(1_000)..=Span::from_millis(600_000);
        within("duration", self.duration, durations)?;
        let last = MAX_NODES_OF_A_KIND - 1;
        match (self.from, self.to) {
            (Node::Replica(from), Node::Replica(to)) if from != to && from.max(to) <= last => {
                Ok((from, to))
            }
            _ => refuse!("--from and --to must be two different replicas of r0 to r{last}"),
        }
    }
}
