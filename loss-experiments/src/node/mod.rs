//! One process of a run: a replica, a client or the switch.

mod bench;
mod client;
pub(crate) mod control;
mod endpoint;
mod harness;
mod pipe;
mod replica;
mod schedule;
mod slow;
mod switch;
mod usage;

use std::{
    io::{self, Write},
    ops::Range,
    task::Context,
    time::Instant,
};

pub(crate) use client::ClientRole;
use control::{Order, Part, Readings, Report, Setup, write_line};
pub(crate) use endpoint::{Side, transport_config};
use harness::Harness;
pub(crate) use harness::LONG_TURN;
pub(crate) use replica::ReplicaRole;
pub(crate) use schedule::Schedule;
use tokio::sync::mpsc;
use transports::{Clock, Effective, Timer};
pub(crate) use usage::Usage;

use crate::{LabError, network::Namespace, recording::Recorder, result::Latencies};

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
    let mut line = String::new();
    io::stdin().read_line(&mut line)?;
    let setup = serde_json::from_str(&line).map_err(|_| {
        LabError::BadInput("a node takes its orders from `transport-lab run` alone".to_owned())
    })?;
    drop(line);
    if let Err(error) = serve(setup, &mut output) {
        // If this fails too, the runner is gone and nobody is left to tell.
        let _ = write_line(&mut output, &Report::Failed(error));
    }
    Ok(())
}

fn serve(setup: Setup, output: &mut dyn Write) -> Result<(), LabError> {
    let (config, part, seat) = match setup {
        Setup::Node(node) => *node,
        Setup::Switch {
            config,
            segments,
            as_real_root,
            spools,
        } => {
            let recorder = Recorder::open(&spools)?;
            let built = switch::build(config.network.backend, &segments, as_real_root)?;
            return with_harness(output, recorder, None, async |harness| {
                let role = switch::open(harness, &config, &segments, built).await?;
                harness.run(role, &config, []).await
            });
        }
    };
    let recorder = Recorder::open(&seat.spools)?;
    let namespaces = seat.namespaces.iter().map(|path| Namespace::open(path));
    for namespace in namespaces.collect::<io::Result<Vec<_>>>()? {
        namespace.enter()?;
    }
    with_harness(
        output,
        recorder,
        Some(seat.id.0),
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

fn with_harness(
    output: &mut dyn Write,
    recorder: Recorder,
    host: Option<u16>,
    work: impl AsyncFnOnce(&mut Harness<'_>) -> Result<(), LabError>,
) -> Result<(), LabError> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    runtime
        .block_on(async { work(&mut Harness::new(read_orders(), output, recorder, host)?).await })
}

/// On a thread of its own, so that the end of input ends the process whatever it is doing.
fn read_orders() -> mpsc::UnboundedReceiver<Order> {
    let (orders, received) = mpsc::unbounded_channel();
    std::thread::spawn(move || {
        let lines = io::stdin().lines().map_while(Result::ok);
        for order in lines.map_while(|line| serde_json::from_str(&line).ok()) {
            let _ = orders.send(order);
        }
        std::process::exit(0);
    });
    received
}
