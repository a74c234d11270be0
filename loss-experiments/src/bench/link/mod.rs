//! Has iperf3 and ping measure one link of the lab network, to show that it does as it is told.

mod iperf;
mod ping;
mod quantities;

use std::{
    io::{Read, Seek},
    process::Command,
    sync::atomic::AtomicBool,
    time::{Duration, Instant},
};

use clap::Args;
use profiles::{
    NetworkProfile, Percent, RtoProfile, Span,
    network::{Node, Queue},
};
use quantities::{bandwidth, loss, round_trip};
use serde::Serialize;

use crate::{
    LabError, Launcher, NetworkSettings, RunConfig, Warning, WarningCode, Warnings,
    config::{MAX_NODES_OF_A_KIND, within},
    hosts::{Hosts, Program, TICK},
    lab::{Halt, Lab},
    result::{Machine, NetworkTotals, round},
    tools::Tool,
};

/// The settings of a link benchmark.
#[derive(Debug, Clone, Args)]
#[command(about = None, long_about = None)]
#[non_exhaustive]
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

/// One quantity, as configured and as measured.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Row {
    /// `loss`, `rtt` or `bandwidth`.
    pub quantity: &'static str,
    /// Of the next three: `%`, `ms` or `Mbit/s`.
    pub unit: &'static str,
    /// `None` for a bandwidth without a limit.
    pub configured: Option<f64>,
    /// `None` if nothing got through.
    pub measured: Option<f64>,
    /// How far the two may be apart.
    pub tolerance: Option<f64>,
    /// Whether they are within that.
    pub agrees: Option<bool>,
    /// The tool, and what it sent.
    pub method: String,
    /// What the lab itself counted meanwhile.
    pub network: NetworkTotals,
}

/// A link benchmark's rows.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct LinkResult {
    /// Loss, round-trip time and bandwidth.
    pub rows: Vec<Row>,
    /// The network's settings, resolved.
    pub config: NetworkSettings,
    /// Whether the user ended it early, in which case rows are missing.
    pub interrupted: bool,
    /// Where it took place.
    pub machine: Machine,
    /// Each disagreement, and what may explain it.
    #[serde(flatten)]
    pub warnings: Warnings,
}

/// The link under test, on a network that is up.
struct Link<'a> {
    hosts: Hosts<'a>,
    config: &'a RunConfig,
    from: u16,
    to: u16,
    duration: Duration,
}

#[derive(Clone, Copy, PartialEq)]
enum Quantity {
    Loss,
    RoundTrip,
    Bandwidth,
}

/// Measures each quantity on a network of its own. `on_progress` is told how many are done, and
/// of how many.
pub fn measure(
    settings: &LinkConfig,
    launcher: &Launcher,
    interrupt: &AtomicBool,
    mut on_progress: impl FnMut(usize, usize),
) -> Result<LinkResult, LabError> {
    let (mut config, from, to) = settings.resolve()?;
    Tool::IPERF3.find().and(Tool::PING.find())?;
    let quantities = [Quantity::Loss, Quantity::RoundTrip, Quantity::Bandwidth];
    let mut rows = Vec::new();
    let mut warnings = Warnings::default();
    let outcome = quantities.into_iter().try_for_each(|quantity| {
        on_progress(rows.len(), quantities.len());
        let told = config.network.profile();
        if quantity == Quantity::Loss {
            config.network.network_profile = Some(for_counting_loss(told.clone()));
        }
        let hosts = Hosts::bring_up(
            Lab::new(launcher, interrupt),
            &mut config,
            &RtoProfile::default(),
        );
        config.network.network_profile = Some(told);
        let mut link = Link {
            hosts: hosts?.0,
            config: &config,
            from,
            to,
            duration: settings.duration.0,
        };
        rows.push(link.measure(quantity, &mut warnings)?);
        Ok(())
    });
    if let Err(Halt::Error(error)) = outcome {
        return Err(error);
    }
    Ok(LinkResult {
        rows,
        config: config.network,
        interrupted: outcome.is_err(),
        machine: Machine::this(),
        warnings,
    })
}

/// `profile` without what iperf3 would miscount. It makes up for a pause in a burst, which must not
/// overflow the queue, and takes a duplicate for a lost packet that came late.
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

impl LinkConfig {
    fn resolve(&self) -> Result<(RunConfig, u16, u16), LabError> {
        within(
            "duration",
            self.duration,
            Span::from_millis(1_000)..=Span::from_millis(600_000),
        )?;
        let last = MAX_NODES_OF_A_KIND - 1;
        let (from, to) = match (self.from, self.to) {
            (Node::Replica(from), Node::Replica(to)) if from != to && from.max(to) <= last => {
                (from, to)
            }
            _ => {
                let why =
                    format!("--from and --to must be two different replicas of r0 to r{last}");
                return Err(LabError::BadInput(why));
            }
        };
        let mut config = RunConfig::of_hosts(from.max(to) + 1, &self.network);
        config.seat_named_nodes()?;
        config.resolve_network()?;
        let impairment = config.impairment();
        if [(from, to), (to, from)]
            .iter()
            .any(|(a, b)| impairment.link(*a, *b).loss.percent() > 50.0)
        {
            return Err(LabError::BadInput(
                "bench link measures links of up to 50% loss".to_owned(),
            ));
        }
        Ok((config, from, to))
    }
}

impl Row {
    /// Rounds the figures and compares them. Gives a warning unless all is well.
    fn judge(&mut self) -> Option<Warning> {
        for figure in [
            &mut self.configured,
            &mut self.measured,
            &mut self.tolerance,
        ] {
            *figure = figure.map(round);
        }
        let Self { quantity, unit, .. } = *self;
        let Some(measured) = self.measured else {
            let text = format!("{quantity} could not be measured: {}", self.method);
            return Some(Warning::new(WarningCode::NotMeasured, text));
        };
        let (configured, tolerance) = self.configured.zip(self.tolerance)?;
        let agrees = *self
            .agrees
            .insert((measured - configured).abs() <= tolerance);
        let text = format!("{quantity} is {measured} {unit}, not {configured} {unit}");
        (!agrees).then(|| Warning::new(WarningCode::Distorted, text))
    }
}

impl Link<'_> {
    fn measure(&mut self, quantity: Quantity, warnings: &mut Warnings) -> Result<Row, Halt> {
        let mut row = match quantity {
            Quantity::Loss => loss(self)?,
            Quantity::RoundTrip => round_trip(self)?,
            Quantity::Bandwidth => bandwidth(self)?,
        };
        let (mut observed, _) = self.hosts.observe()?;
        row.network = observed.check(self.config).0;
        if quantity == Quantity::Bandwidth {
            // The rate allows for what overflowed iperf3's socket.
            observed.socket_drops = None;
        }
        let (_, distortions) = observed.check(self.config);
        row.network.distorted = !distortions.is_empty();
        warnings.append(&mut self.hosts.lab.warnings);
        if let Some(doubt) = row.judge() {
            warnings.extend([doubt]);
            warnings.extend(distortions);
        }
        Ok(row)
    }

    fn wait(&self, time: Duration) -> Result<(), Halt> {
        self.wait_until(time, || Ok(false)).map(drop)
    }

    fn longest_round_trip(&self) -> Duration {
        self.config
            .impairment()
            .longest_round_trip(self.from, self.to)
    }

    /// Whether `is_done` came to hold within `patience`.
    fn wait_until(
        &self,
        patience: Duration,
        mut is_done: impl FnMut() -> Result<bool, LabError>,
    ) -> Result<bool, Halt> {
        let give_up = Instant::now() + patience;
        while !is_done()? {
            if self.hosts.lab.is_interrupted() {
                return Err(Halt::Interrupted);
            } else if Instant::now() > give_up {
                return Ok(false);
            }
            std::thread::sleep(4 * TICK);
        }
        Ok(true)
    }
}

/// A program whose output goes to a file without a name, which never fills as a pipe would.
struct Recorded {
    program: Program,
    output: std::fs::File,
}

impl Recorded {
    fn start(command: &mut Command) -> std::io::Result<Self> {
        let output = tempfile::tempfile()?;
        command
            .env("LC_ALL", "C")
            .stdout(output.try_clone()?)
            .stderr(std::process::Stdio::null());
        Ok(Self {
            program: Program::start(command)?,
            output,
        })
    }

    /// All that it wrote until it ended, or until `patience` did.
    fn finish(mut self, link: &Link<'_>, patience: Duration) -> Result<String, Halt> {
        link.wait_until(patience, || Ok(self.program.status()?.is_some()))?;
        drop(self.program);
        let mut text = String::new();
        self.output
            .rewind()
            .and_then(|()| self.output.read_to_string(&mut text))?;
        Ok(text)
    }
}
