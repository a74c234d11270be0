//! One process of a run: a replica, a client, the switch, or a real host's porter.

mod bench;
mod client;
pub(crate) mod control;
mod endpoint;
mod harness;
mod orders;
mod pipe;
mod porter;
mod replica;
mod schedule;
mod slow;
mod switch;
mod usage;

use std::{
    fs::File,
    io::{self, Write},
    ops::Range,
    task::Context,
    time::{Instant, SystemTime},
};

pub(crate) use client::ClientRole;
use control::{Part, Readings, Report, Seat, Setup, write_line};
pub(crate) use endpoint::{Side, transport_config};
use harness::Harness;
pub(crate) use harness::LONG_TURN;
pub(crate) use replica::ReplicaRole;
pub(crate) use schedule::Schedule;

use transports::{Clock, Effective, Timer};
pub(crate) use usage::Usage;

use crate::{
    LabError, RunConfig,
    files::path_of,
    network::Namespace,
    recording::{Luggage, Recorder},
    result::Latencies,
};

/// Makes one more clock for a node, which needs one for each thing that sets an alarm.
pub(crate) type Clocks<'a> = &'a dyn Fn() -> io::Result<Box<dyn Clock>>;

fn real_clock() -> io::Result<Box<dyn Clock>> {
    Ok(Box::new(Timer::new()?))
}

/// What differs between the processes. The [`Harness`] does the rest.
pub(crate) trait Role {
    /// Does what is due, and has `cx` woken when there is more.
    fn turn(&mut self, cx: &mut Context<'_>) -> io::Result<()>;

    fn is_linked(&self) -> bool;

    /// The settings in force of the transport under test, if this role has it.
    fn effective(&self) -> Option<Effective> {
        None
    }

    /// Begins to impair, or to send, at `start`.
    fn start(&mut self, start: Instant, measured: Range<Instant>) -> Result<(), LabError>;

    /// Whether it is read every second, and not only when the measurement begins and ends.
    fn has_series(&self) -> bool {
        true
    }

    fn read(&mut self, now: Instant) -> io::Result<Readings>;

    /// The commits since the last call.
    fn take_commits(&mut self) -> Vec<(u64, u64)> {
        Vec::new()
    }

    fn latencies(&self) -> Option<Latencies> {
        None
    }
}

/// Plays the part that the runner writes to standard input, and reports to `output`.
///
/// Call it before any thread is started, since only then can a process change its user
/// namespace. The process exits when its standard input ends, so it never outlives the runner.
pub fn serve_as_node(mut output: impl Write) -> Result<(), LabError> {
    let setup = loop {
        let line = io::stdin()
            .lines()
            .find(|line| !line.as_ref().is_ok_and(String::is_empty))
            .transpose()?;
        // The runner has given up on the run, and says why itself.
        let Some(line) = line else { return Ok(()) };
        match serde_json::from_str(&line) {
            Ok(Setup::WhatTime) => write_line(&mut output, &Report::Time(SystemTime::now()))?,
            Ok(setup) => break setup,
            Err(_) => {
                return Err(LabError::BadInput(
                    "a node takes its orders from `transport-lab run` alone".to_owned(),
                ));
            }
        }
    };
    if let Err(error) = serve(setup, &mut output) {
        // If this fails too, the runner is gone and nobody is left to tell.
        let _ = write_line(&mut output, &Report::Failed(error));
    }
    Ok(())
}

fn serve(setup: Setup, output: &mut dyn Write) -> Result<(), LabError> {
    match setup {
        Setup::Node(node) => serve_as(*node, output),
        Setup::Switch {
            config,
            segments,
            as_real_root,
            spools,
        } => {
            let recorder = Recorder::open(&spools)?;
            let built = switch::build(config.network.backend, &segments, as_real_root)?;
            with_harness(output, recorder, None, None, async |harness| {
                let role = switch::open(harness, &config, &segments, built).await?;
                harness.run(role, &config, []).await
            })
        }
        Setup::Porter {
            config,
            nodes,
            directory,
            remote,
        } => {
            let (luggage, recorder) = Luggage::new(&config, remote)?;
            with_harness(output, recorder, None, Some(luggage), async |harness| {
                let role = porter::open(harness, &config, &nodes, &directory).await?;
                harness.run(role, &config, []).await
            })
        }
        Setup::WhatTime => Ok(()),
    }
}

fn serve_as(
    (config, part, mut seat): (RunConfig, Part, Seat),
    output: &mut dyn Write,
) -> Result<(), LabError> {
    let (luggage, recorder) = match seat.remote {
        Some(remote) => {
            Luggage::new(&config, remote).map(|(luggage, recorder)| (Some(luggage), recorder))?
        }
        None => (None, Recorder::open(&seat.spools)?),
    };
    let runners_key_log = seat.key_log.as_ref().filter(|_| luggage.is_none());
    // Opened here, since in its user namespace a node may not look at the runner's files.
    let open_key_log = runners_key_log.map(File::open).transpose()?;
    if let Some(credentials) = &mut seat.credentials {
        credentials
            .key_logs
            .extend(open_key_log.as_ref().map(path_of));
        if let Some(luggage) = &luggage {
            let is_logged = seat.key_log.is_some() || !credentials.key_logs.is_empty();
            credentials.key_logs = Vec::from_iter(is_logged.then(|| luggage.key_log()));
        }
    }
    let namespaces = seat.namespaces.iter().map(|path| Namespace::open(path));
    for namespace in namespaces.collect::<io::Result<Vec<_>>>()? {
        namespace.enter()?;
    }
    with_harness(
        output,
        recorder,
        Some(seat.id.0),
        luggage,
        async |harness| match part {
            Part::Replica(id, keys) => {
                let role = replica::join(harness, &config, id, *keys, &seat).await?;
                let faults = config.fault.iter().filter(|fault| fault.replicas() == [id]);
                harness.run(role, &config, faults).await
            }
            Part::Client(id) => {
                let role = client::join(harness, &config, id, &seat).await?;
                harness.run(role, &config, []).await
            }
            Part::Bench(trial) => bench::serve(harness, &config, trial, &seat).await,
        },
    )
}

/// A process on another machine has `luggage`.
fn with_harness(
    output: &mut dyn Write,
    recorder: Recorder,
    host: Option<u16>,
    luggage: Option<Luggage>,
    work: impl AsyncFnOnce(&mut Harness<'_>) -> Result<(), LabError>,
) -> Result<(), LabError> {
    let (runtime, orders) = (
        tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?,
        orders::read(luggage.is_some()),
    );
    runtime
        .block_on(async { work(&mut Harness::new(orders, output, recorder, host, luggage)?).await })
}
