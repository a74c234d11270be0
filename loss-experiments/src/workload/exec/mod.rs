//! Runs anyone's programs on the lab network, under its impairment and faults.

mod programs;

use std::{fs, net::Ipv4Addr, os::unix::fs::FileTypeExt, sync::atomic::AtomicBool};

use clap::Args;
use profiles::{Override, RtoProfile, Span, network::Node, rto::Section};
pub(crate) use programs::Programs;
use serde::Serialize;

pub use crate::netlab::programs::TcpInForce;
use crate::{
    Backend, Fault, GuestFacts, LabError, Launcher, NetworkSettings, WarningCode, Warnings,
    config::{MAX_NODES_OF_A_KIND, check_faults, compile_faults, within},
    netlab::{
        LabSpec, backend,
        programs::address,
        runner::Halt,
        uml::{Guest, Task},
    },
    result::{NetworkTotals, ProcessUsage},
};

const SPIN_LIMIT: Span = Span::from_millis(10_000);

/// The programs, and the network between them.
#[derive(Debug, Clone, Args)]
#[command(about = None, long_about = None)]
pub struct ExecConfig {
    /// A shell command, on a host of its own; repeatable. The hosts are r0, r1, …
    #[arg(long, required = true, value_name = "COMMAND")]
    pub host: Vec<String>,
    /// The programs' TCP: Default, TCPmock, S100, S50, Fast, or a profile file
    #[arg(long, default_value = "Default", value_name = "PROFILE")]
    pub rto: String,
    /// Changes min, buffer, initial_window, idle_restart, tcp.congestion, tcp.frto, tcp.quickack or
    /// tcp.autocorking, such as min=20ms; repeatable
    #[arg(long, value_name = "KEY=VALUE")]
    pub set: Vec<Override>,
    /// What the links do to packets.
    #[command(flatten)]
    pub network: NetworkSettings,
    /// crash:r0@2s, pause:r0@2s+300ms, blackout:r1@2s+4s, partition:r0+r1@2s+1s, cut:r0-r1@2s+3s,
    /// slow:r3+5ms or drop:r0-r1@2s, timed from the start; repeatable
    #[arg(long)]
    pub fault: Vec<Fault>,
    /// For --backend uml: how long programs may compute while virtual time stands still [default: 10s]
    #[arg(long, value_name = "TIME")]
    pub spin_limit: Option<Span>,
}

/// What came of the programs.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct ExecResult {
    /// That of the last-named command, unless the user ended it.
    pub exit_status: Option<u8>,
    /// In the order in which they were named.
    pub hosts: Vec<HostResult>,
    /// Whether the programs ran in virtual time.
    pub simulated: bool,
    /// The guest, on the `uml` backend.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub guest: Option<GuestFacts>,
    /// The network's settings, resolved.
    pub config: NetworkSettings,
    /// What the hosts' TCP was set to.
    pub transport: TcpInForce,
    /// What the links carried.
    pub network: NetworkTotals,
    /// What the switch's process used.
    pub switch: ProcessUsage,
    /// What a reader must know before trusting what the programs measured.
    #[serde(flatten)]
    pub warnings: Warnings,
}

/// One host.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct HostResult {
    /// Such as `r0`.
    pub name: Node,
    /// Its `LAB_ADDR`.
    pub address: Ipv4Addr,
    /// What it ran.
    pub command: String,
    /// `None` if that was still running at the end.
    pub exit_status: Option<u8>,
}

/// Runs the programs until the last-named ends; `None` if the user interrupts the set-up. They
/// write to this process's stderr, and to its stdout unless `keeps_stdout`.
pub fn exec(
    settings: &ExecConfig,
    launcher: &Launcher,
    interrupt: &AtomicBool,
    keeps_stdout: bool,
) -> Result<Option<ExecResult>, LabError> {
    let mut config = settings.network.clone();
    let (mut spec, mut notes) = settings.resolve(&mut config)?;
    let mut profile = RtoProfile::load(&settings.rto)?;
    profile.apply(&settings.set);
    let programs = |spec| Programs {
        spec,
        commands: settings.host.clone(),
        profile,
        keeps_stdout,
    };
    let mut guest = None;
    let outcome = if spec.backend == Backend::Uml {
        backend::check(&spec)?;
        notes.extend(backend::settle(&mut spec, Backend::Uml)?);
        if has_input() {
            let text = "standard input has no effect: it does not reach the guest";
            notes.add(WarningCode::NoEffect, text);
        }
        let guest = guest.insert(Guest::new(&spec));
        let folder = std::env::current_dir()?;
        if folder.parent().is_none() {
            refuse!("a guest may write to the current folder, so that must not be /");
        }
        guest.writable.push(folder);
        guest.spin_limit = settings.spin_limit.unwrap_or(SPIN_LIMIT).0;
        let task = programs(guest.spec.clone());
        guest.run(&task, launcher, interrupt, &mut drop)
    } else {
        programs(spec).run(launcher, interrupt, &mut drop)
    };
    let Some(outcome) = Halt::unless_interrupted(outcome)? else {
        return Ok(None);
    };
    if guest.is_none() {
        config.backend = outcome.backend;
    }
    config.seed = outcome.seed;
    let lasted = outcome.lasted;
    let mut warnings = outcome.warnings;
    warnings.extend(notes);
    for one in &settings.set {
        if one.section().is_some_and(|own| own != Section::Tcp) {
            let text = format!("--set {one} has no effect: exec sets the programs' TCP alone");
            warnings.add(WarningCode::NoEffect, text);
        }
    }
    let is_missed = |fault: &&Fault| fault.begins() > Some(Span(lasted));
    for fault in settings.fault.iter().filter(is_missed) {
        let text = format!("--fault {fault} never came: all ended at {lasted:.1?}");
        warnings.add(WarningCode::NoEffect, text);
    }
    let commands = settings.host.iter().zip(outcome.statuses).zip(0..);
    let hosts = commands.map(|((command, exit_status), host)| HostResult {
        name: Node::Replica(host),
        address: address(host),
        command: command.clone(),
        exit_status,
    });
    Ok(Some(ExecResult {
        exit_status: outcome.exit_status,
        hosts: hosts.collect(),
        simulated: guest.is_some(),
        guest: guest.and_then(|it| it.facts),
        config,
        transport: outcome.transport,
        network: outcome.network,
        switch: outcome.switch,
        warnings,
    }))
}

/// Whether standard input is a pipe, or a file that is not empty.
fn has_input() -> bool {
    let input = fs::metadata("/dev/stdin");
    input.is_ok_and(|it| it.file_type().is_fifo() || (it.is_file() && it.len() > 0))
}

impl ExecConfig {
    fn resolve(&self, network: &mut NetworkSettings) -> Result<(LabSpec, Warnings), LabError> {
        if !(1..=MAX_NODES_OF_A_KIND.into()).contains(&self.host.len()) {
            refuse!("give --host from 1 to {MAX_NODES_OF_A_KIND} times");
        }
        let needs_replica =
            |it: &&Fault| it.misbehaviour().is_some() || matches!(it, Fault::Restart(..));
        if let Some(fault) = self.fault.iter().find(needs_replica) {
            refuse!("--fault {fault} is for the lab's own replicas, not for other programs");
        }
        let count = self.host.len() as u16;
        network.take_uml_for_virtual();
        let hosts = network.lab_spec(count, 0);
        check_faults(&self.fault, &hosts)?;
        let mut warnings = network.resolve(&hosts)?;
        if let Some(limit) = self.spin_limit {
            within("spin-limit", limit, Span::from_millis(1_000)..=Span::MAX)?;
            if network.backend != Backend::Uml {
                let text = "--spin-limit has no effect without --backend uml";
                warnings.add(WarningCode::NoEffect, text);
            }
        }
        let mut spec = network.lab_spec(count, 0);
        spec.faults = compile_faults(&self.fault);
        spec.delay_links_of_slow_hosts();
        spec.check_slow_links()?;
        network.network_profile = Some(spec.network.clone());
        Ok((spec, warnings))
    }
}
