//! Runs anyone's programs on the lab network, under its impairment and faults.

use std::{
    io::{self, IsTerminal},
    net::Ipv4Addr,
    process::Stdio,
    sync::atomic::AtomicBool,
    time::{Duration, Instant},
};

use clap::Args;
use profiles::{
    Override, RtoProfile, Span,
    network::{LinkOverride, Node},
    rto::Section,
};
use rustix::process::Signal;
use serde::Serialize;

pub use crate::hosts::TcpInForce;
use crate::{
    Fault, LabError, Launcher, NetworkSettings, RunConfig, WarningCode, Warnings,
    config::MAX_NODES_OF_A_KIND,
    hosts::{self, Hosts, Program, TICK},
    lab::{Halt, Lab},
    result::{NetworkTotals, ProcessUsage},
};

/// The programs, and the network between them.
#[derive(Debug, Clone, Args)]
#[command(about = None, long_about = None)]
#[non_exhaustive]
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
    /// crash:r0@2s, pause:r0@2s+300ms, blackout:r1@2s+4s, partition:r0+r1@2s+1s, slow:r3+5ms or
    /// drop:r0-r1@2s, timed from the start; repeatable
    #[arg(long)]
    pub fault: Vec<Fault>,
}

/// What came of the programs.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ExecResult {
    /// That of the last-named command, unless the user ended it.
    pub exit_status: Option<u8>,
    /// In the order in which they were named.
    pub hosts: Vec<HostResult>,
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
#[non_exhaustive]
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
    let mut config = settings.resolve()?;
    let mut profile = RtoProfile::load(&settings.rto)?;
    profile.apply(&settings.set);
    let mut bring_up = || {
        let lab = Lab::new(launcher, interrupt);
        let (mut hosts, transport) = Hosts::bring_up(lab, &mut config, &profile)?;
        hosts.lab.start()?;
        Ok((hosts, transport))
    };
    let (mut hosts, transport) = match bring_up() {
        Ok(both) => both,
        Err(Halt::Interrupted) => return Ok(None),
        Err(Halt::Error(error)) => return Err(error),
    };
    let start = Instant::now();
    let programs = (0..config.replicas).map(|host| settings.start(&hosts, host, keeps_stdout));
    let mut programs = programs.collect::<Result<Vec<_>, _>>()?;
    let exit_status = supervise(&hosts, &mut programs, &settings.fault, start)?;
    let lasted = start.elapsed();

    let mut results = Vec::new();
    for ((program, command), host) in programs.iter_mut().zip(&settings.host).zip(0..) {
        results.push(HostResult {
            name: Node::Replica(host),
            address: Hosts::address(host),
            command: command.clone(),
            exit_status: program.status()?,
        });
    }
    hosts::end(&mut programs);
    let (observed, switch) = hosts.observe()?;
    let (network, mut warnings) = observed.check(&config);
    warnings.append(&mut hosts.lab.warnings);
    for one in &settings.set {
        if one.section().is_some_and(|own| own != Section::Tcp) {
            let text = format!("--set {one} has no effect: exec sets the programs' TCP alone");
            warnings.add(WarningCode::NoEffect, text);
        }
    }
    if let Some(failure) = &hosts.mount_failure {
        let text = format!(
            "the hosts saw this machine's /sys/class/net or /etc/hosts, and not their own: {failure}"
        );
        warnings.add(WarningCode::MachineVisible, text);
    }
    let missed = settings
        .fault
        .iter()
        .filter(|fault| fault.begins() > Some(Span(lasted)));
    for fault in missed {
        let text = format!("--fault {fault} never came: all ended at {lasted:.1?}");
        warnings.add(WarningCode::NoEffect, text);
    }
    Ok(Some(ExecResult {
        exit_status,
        hosts: results,
        config: config.network,
        transport,
        network,
        switch,
        warnings,
    }))
}

impl ExecConfig {
    fn resolve(&self) -> Result<RunConfig, LabError> {
        if !(1..=MAX_NODES_OF_A_KIND.into()).contains(&self.host.len()) {
            return Err(LabError::BadInput(format!(
                "give --host from 1 to {MAX_NODES_OF_A_KIND} times"
            )));
        }
        if let Some(fault) = self.fault.iter().find(|it| it.misbehaviour().is_some()) {
            return Err(LabError::BadInput(format!(
                "--fault {fault} is for the lab's own replicas, not for other programs"
            )));
        }
        let mut config = RunConfig::of_hosts(self.host.len() as u16, &self.network);
        config.fault.clone_from(&self.fault);
        config.resolve_network()?;
        // There are no messages to hold here, so a slow host's links take longer.
        let mut profile = config.network.profile();
        for fault in &self.fault {
            let Fault::Slow { replica, by } = fault else {
                continue;
            };
            let from = Node::Replica(replica.0);
            for to in config.nodes() {
                let mut slower = LinkOverride::default();
                (slower.from, slower.to) = (vec![from], vec![to]);
                slower.changes.delay = Some(Span(profile.link(from, to).delay.0 + by.0));
                profile.links.push(slower);
            }
        }
        profile.check(&config.nodes()).map_err(|_| {
            LabError::BadInput("with --fault slow, a delay is above the limit of 60s".to_owned())
        })?;
        config.network.network_profile = Some(profile);
        Ok(config)
    }

    fn start(&self, hosts: &Hosts<'_>, host: u16, keeps_stdout: bool) -> Result<Program, LabError> {
        let (count, mut command) = (self.host.len() as u16, hosts.command(host, "/bin/sh")?);
        let address = |host| Hosts::address(host).to_string();
        command
            .args(["-c", "--", &self.host[usize::from(host)]])
            .env("LAB_HOST", host.to_string())
            .env("LAB_ADDR", address(host))
            .envs((0..count).map(|other| (format!("LAB_ADDR_{other}"), address(other))));
        // A terminal would stop a process that reads it from the background.
        if host + 1 == count && !io::stdin().is_terminal() {
            command.stdin(Stdio::inherit());
        }
        if keeps_stdout {
            command.stdout(io::stderr());
        }
        Ok(Program::start(&mut command)?)
    }
}

/// Deals out the faults, and gives the last program's status, unless the user is faster.
fn supervise(
    hosts: &Hosts<'_>,
    programs: &mut [Program],
    faults: &[Fault],
    start: Instant,
) -> io::Result<Option<u8>> {
    let signal_due = |host: u16, now: Duration| {
        let own = faults
            .iter()
            .filter(|fault| fault.replicas().iter().any(|one| one.0 == host));
        own.fold(Signal::CONT, |signal, fault| match fault {
            Fault::Crash { at, .. } if at.0 <= now => Signal::KILL,
            Fault::Pause { at, lasts, .. }
                if signal == Signal::CONT && (at.0..at.0 + lasts.0).contains(&now) =>
            {
                Signal::STOP
            }
            _ => signal,
        })
    };
    let mut sent = vec![Signal::CONT; programs.len()];
    while !hosts.lab.is_interrupted() {
        for ((program, sent), host) in programs.iter().zip(&mut sent).zip(0..) {
            let due = signal_due(host, start.elapsed());
            if std::mem::replace(sent, due) != due {
                program.signal(due);
            }
        }
        if let Some(status) = programs.last_mut().map_or(Ok(Some(0)), Program::status)? {
            return Ok(Some(status));
        }
        std::thread::sleep(TICK);
    }
    Ok(None)
}
