//! One process of a run: a node, the switch, or the agent on a real host.

mod harness;
mod host_agent;
mod pacer;
mod sockets;
mod switch;

use std::{
    fs::File,
    io::{self, Write},
    time::SystemTime,
};

use harness::Harness;
use sockets::Sockets;

use super::{
    control::{NodeCommand, NodeSetup, Report, Setup, Task, write_line},
    env::NodeEnv,
    network::Namespace,
    recording::{Recorder, RemoteSpool},
    role::RoleFactory,
};
use crate::{LabError, files::fd_path};

/// Does what the runner writes to standard input, and reports to `output`.
pub(crate) fn serve(workloads: &[RoleFactory], output: &mut dyn Write) -> Result<(), LabError> {
    // Without it, the runner has abandoned the run, and says why itself.
    let Some(setup) = read_setup(output)? else {
        return Ok(());
    };
    if let Err(error) = run(setup, workloads, output) {
        // If this fails too, the runner is gone.
        let _ = write_line(output, &Report::Failed(error));
    }
    Ok(())
}

fn read_setup(output: &mut dyn Write) -> Result<Option<Setup>, LabError> {
    for line in io::stdin().lines() {
        let line = line?;
        match serde_json::from_str(&line) {
            Ok(NodeCommand::SetUp(setup)) => return Ok(Some(*setup)),
            Ok(NodeCommand::TellTime) => write_line(output, &Report::Time(SystemTime::now()))?,
            // A heartbeat.
            Err(_) if line.is_empty() => {}
            _ => {
                let why = "a node takes its commands only from `transport-lab run`";
                return Err(LabError::BadInput(why.to_owned()));
            }
        }
    }
    Ok(None)
}

/// Namespaces are made and entered before the harness starts a thread, as Linux demands.
fn run(setup: Setup, workloads: &[RoleFactory], output: &mut dyn Write) -> Result<(), LabError> {
    let spec = &setup.spec;
    let remote_spool = setup
        .remote
        .map(|clock| RemoteSpool::new(&spec.recordings, clock, setup.id.number()));
    let remote_spool = remote_spool.transpose()?;
    let recorder = match &remote_spool {
        Some(spool) => spool.recorder.clone(),
        None => Recorder::open(&setup.spools)?,
    };
    match setup.task {
        Task::Switch => {
            let network = switch::Network::build(spec)?;
            let mut harness = Harness::new(output, recorder, remote_spool)?;
            let role = switch::open(&mut harness, spec, network)?;
            harness.run(Box::new(role), None, spec)
        }
        Task::HostAgent(hosts, directory) => {
            let mut harness = Harness::new(output, recorder, remote_spool)?;
            let role = host_agent::open(&mut harness, spec, &hosts, &directory)?;
            harness.run(Box::new(role), None, spec)
        }
        Task::Node(mut node) => {
            let _key_log = open_key_log(&mut node, remote_spool.as_ref())?;
            let namespaces = node.namespaces.iter().map(|path| Namespace::open(path));
            for namespace in namespaces.collect::<io::Result<Vec<_>>>()? {
                namespace.enter()?;
            }
            let Some(factory) = workloads.iter().find(|it| it.workload == node.workload) else {
                return Err(LabError::Failed(format!(
                    "there is no workload {}",
                    node.workload
                )));
            };
            let mut harness = Harness::new(output, recorder, remote_spool)?;
            if spec.is_in_guest {
                harness.pace()?;
            }
            if let Some(restart) = &node.restart {
                harness.await_restart(node.host, restart, spec)?;
            }
            let role_spec = std::mem::take(&mut node.role);
            let mut env = NodeEnv {
                host: node.host,
                restarts: node.restart.as_ref().map_or(0, |restart| restart.number),
                spec,
                recorder: harness.recorder.clone(),
                platform: &mut Sockets::new(&mut harness, spec, &node),
            };
            let role = (factory.build)(&role_spec, &mut env)?;
            drop(role_spec);
            harness.run(role, Some(node.host), spec)
        }
    }
}

/// Points the node's credentials at the files for its secrets. The file returned must stay open.
fn open_key_log(node: &mut NodeSetup, remote: Option<&RemoteSpool>) -> io::Result<Option<File>> {
    let Some(credentials) = &mut node.credentials else {
        return Ok(None);
    };
    if let Some(spool) = remote {
        if node.capture_key_log.is_some() || !credentials.key_logs.is_empty() {
            credentials.key_logs = vec![spool.key_log()];
        }
        return Ok(None);
    }
    // Opened now, since in its user namespace a node may not look at the runner's files.
    let file = node.capture_key_log.as_ref().map(File::open).transpose()?;
    credentials.key_logs.extend(file.as_ref().map(fd_path));
    Ok(file)
}
