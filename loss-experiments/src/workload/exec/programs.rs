//! Starts the programs on their hosts, and supervises them.

use std::{
    io::{self, IsTerminal},
    process::Stdio,
    sync::atomic::AtomicBool,
    time::{Duration, Instant},
};

use itertools::Itertools;
use profiles::RtoProfile;
use rustix::process::Signal;
use serde::{Deserialize, Serialize};
use transports_sim::ProcessFaults;

use crate::{
    Backend, LabError, Launcher, WarningCode, Warnings,
    netlab::{
        LabSpec, ProcessId,
        programs::{Hosts, Program, TcpInForce, address, terminate},
        runner::{Halt, Lab},
        uml::Task,
    },
    result::{NetworkTotals, Observed, ProcessUsage},
};

/// How often the interrupt flag is checked.
const INTERRUPT_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Serialize, Deserialize)]
pub(crate) struct Programs {
    pub(super) spec: LabSpec,
    /// By host number.
    pub(super) commands: Vec<String>,
    pub(super) profile: RtoProfile,
    pub(super) keeps_stdout: bool,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Outcome {
    pub exit_status: Option<u8>,
    /// By host number.
    pub statuses: Vec<Option<u8>>,
    pub lasted: Duration,
    pub backend: Backend,
    pub seed: Option<u64>,
    pub transport: TcpInForce,
    pub network: NetworkTotals,
    pub switch: ProcessUsage,
    pub warnings: Warnings,
}

impl Task for Programs {
    const NAME: &str = "exec";
    /// The programs start.
    type Event = ();
    type Output = Outcome;

    fn run(
        self,
        launcher: &Launcher,
        interrupt: &AtomicBool,
        emit: &mut dyn FnMut(()),
    ) -> Result<Outcome, Halt> {
        let lab = Lab::new(self.spec.clone(), launcher, interrupt);
        let (mut hosts, transport) = Hosts::bring_up(lab, &self.profile)?;
        hosts.lab.start()?;
        let start = hosts.lab.record.started.expect("the lab has started");
        emit(());
        let programs = (0..self.commands.len() as u16).map(|host| self.start(&hosts, host));
        let mut programs: Vec<_> = programs.try_collect()?;
        let exit_status = supervise(&hosts.lab, &mut programs, start)?;
        let lasted = start.elapsed();
        let statuses = programs.iter_mut().map(Program::status).try_collect()?;
        terminate(&mut programs);

        let socket_drops = hosts.stop()?;
        let record = &hosts.lab.record;
        let observed = Observed::by_forwarders(record, socket_drops).unwrap_or_default();
        let (network, mut warnings) = observed.check(&record.spec);
        warnings.extend(record.warnings.clone());
        if let Some(failure) = &hosts.mount_failure {
            let text = format!(
                "the hosts saw this machine's /sys/class/net or /etc/hosts, and not their own: {failure}"
            );
            warnings.add(WarningCode::MachineVisible, text);
        }
        Ok(Outcome {
            exit_status,
            statuses,
            lasted,
            backend: record.spec.backend,
            seed: record.spec.seed,
            transport,
            network,
            switch: ProcessUsage::of(&record.processes[&ProcessId::Switch]),
            warnings,
        })
    }
}

impl Programs {
    fn start(&self, hosts: &Hosts<'_>, host: u16) -> Result<Program, LabError> {
        let count = self.commands.len() as u16;
        let address = |host| address(host).to_string();
        let mut command = hosts.command(host, "/bin/sh")?;
        command
            .args(["-c", "--", &self.commands[usize::from(host)]])
            .env("LAB_HOST", host.to_string())
            .env("LAB_ADDR", address(host))
            .envs((0..count).map(|other| (format!("LAB_ADDR_{other}"), address(other))));
        // A terminal would stop a process that reads it from the background.
        if host + 1 == count && !io::stdin().is_terminal() {
            command.stdin(Stdio::inherit());
        }
        if self.keeps_stdout {
            command.stdout(io::stderr());
        }
        Ok(Program::start(&mut command)?)
    }
}

/// Signals the programs for their faults, and returns the last one's status, unless the user interrupts.
fn supervise(lab: &Lab<'_>, programs: &mut [Program], start: Instant) -> io::Result<Option<u8>> {
    let mut sent = vec![Signal::CONT; programs.len()];
    while !lab.is_interrupted() {
        let time = start.elapsed();
        for (host, faults) in &lab.record.spec.faults.processes {
            let due = if faults.has_crashed(time) {
                Signal::KILL
            } else if faults.is_paused(time) {
                Signal::STOP
            } else {
                Signal::CONT
            };
            let index = usize::from(*host);
            if sent[index] != due {
                sent[index] = due;
                programs[index].signal(due);
            }
        }
        let last = programs.last_mut().expect("there is a host");
        if let Some(status) = last.status()? {
            return Ok(Some(status));
        }
        let changes = lab
            .record
            .spec
            .faults
            .processes
            .values()
            .flat_map(ProcessFaults::changes);
        let until_faults = changes.filter(|at| *at > time).map(|at| at - time);
        last.wait(until_faults.fold(INTERRUPT_INTERVAL, Duration::min));
    }
    Ok(None)
}
