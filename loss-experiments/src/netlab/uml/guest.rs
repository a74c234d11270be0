//! The host's side: has a guest carry out a task, and relays what it says.

use std::{
    env, fs,
    io::{self, Write},
    path::PathBuf,
    sync::{
        atomic::{AtomicBool, Ordering},
        mpsc::RecvTimeoutError,
    },
    time::{Duration, Instant},
};

use base64::prelude::{BASE64_STANDARD, Engine};
use profiles::{ByteSize, Span};
use rustix::process::{getegid, geteuid, getgroups};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tempfile::NamedTempFile;
use tracing::info;

use super::{
    kernel,
    process::{Process, out_of_memory},
    protocol::{Job, Message, Task, User},
    watchdog::Watchdog,
};
use crate::{
    LabError,
    netlab::{
        backend,
        record::GuestFacts,
        runner::{Halt, Launcher},
        spec::LabSpec,
    },
    numbers::round,
};

/// Generous, since only the pages that the guest touches cost anything, and since Linux limits the
/// buffers of all sockets to a share of its memory.
const BASE_MEMORY: usize = 1 << 30;
const MEMORY_PER_NODE: usize = 128 << 20;
/// The runner and the nodes each hold the keys, as text and parsed.
const COPIES_OF_TASK: usize = 6;
/// For the lab's own code, which does not spin, but may have much to do.
const OWN_SPIN_LIMIT: Duration = Duration::from_secs(600);
/// For a system's programs, from their start on.
const SYSTEM_SPIN_LIMIT: Duration = Duration::from_secs(30);
/// For other people's programs, once the user has asked to stop.
const STOPPING_SPIN_LIMIT: Duration = Duration::from_secs(3);
const POLL_INTERVAL: Duration = Duration::from_millis(50);
const WATCHDOG_INTERVAL: Duration = Duration::from_millis(500);

/// A guest for one task.
pub(crate) struct Guest {
    /// What the task is to carry out: the same network, on netem or the switch.
    pub spec: LabSpec,
    /// The files and folders that it may write to. They must exist.
    pub writable: Vec<PathBuf>,
    /// For how much CPU time its clock may stand still, once the set-up is over.
    pub spin_limit: Duration,
    /// Known once it has booted.
    pub facts: Option<GuestFacts>,
}

impl Guest {
    /// For a `spec` that is settled on the `uml` backend.
    pub fn new(spec: &LabSpec) -> Self {
        Self {
            spec: LabSpec {
                backend: backend::forwarder_in_guest(spec),
                is_in_guest: true,
                ..spec.clone()
            },
            writable: Vec::new(),
            spin_limit: set_up_spin_limit(spec),
            facts: None,
        }
    }

    /// Does what [`Task::run`] does, in virtual time.
    pub fn run<T: Task>(
        &mut self,
        task: &T,
        launcher: &Launcher,
        interrupt: &AtomicBool,
        on_event: &mut dyn FnMut(T::Event),
    ) -> Result<T::Output, Halt> {
        let kernel = kernel::path()?;
        let job = self.job(task, launcher)?;
        let memory = self.memory(job.task.len());
        // Only its owner can read it, and it is removed as soon as the guest has.
        let mut file = NamedTempFile::new_in(folder_for_job())?;
        file.write_all(&serde_json::to_vec(&job).map_err(io::Error::from)?)?;
        let mut process = Process::start(&kernel, memory, launcher, file.as_file())?;
        let mut file = Some(file);

        let mut watchdog = Watchdog::new(process.pid(), set_up_spin_limit(&self.spec));
        let mut checked = Instant::now();
        let mut is_set_up = false;
        let mut is_stopping = false;
        let mut has_reader = true;
        loop {
            match process.messages.recv_timeout(POLL_INTERVAL) {
                Ok(Message::Booted(release)) => {
                    info!(release, %memory, forwarder = %self.spec.backend, "the guest is up");
                    drop(file.take());
                    self.facts = Some(GuestFacts {
                        kernel: release,
                        forwarder: self.spec.backend,
                        memory_mib: mib(memory),
                        used_memory_mib: None,
                    });
                }
                Ok(Message::Tick) => watchdog.on_tick(),
                Ok(Message::Stdout(text)) => has_reader &= relay(&text, io::stdout()).is_ok(),
                Ok(Message::Stderr(text)) => drop(relay(&text, io::stderr())),
                Ok(Message::Event(event)) => {
                    if !is_set_up {
                        is_set_up = true;
                        watchdog = Watchdog::new(process.pid(), self.spin_limit);
                    }
                    on_event(parse(event)?);
                }
                Ok(Message::Done(output)) => {
                    if let Some(facts) = &mut self.facts {
                        facts.used_memory_mib = process.used_memory().map(mib);
                    }
                    return Ok(parse(output)?);
                }
                Ok(Message::Interrupted) => return Err(Halt::Interrupted),
                Ok(Message::Failed(error)) => return Err(error.into()),
                Err(RecvTimeoutError::Disconnected) => return Err(process.cause_of_death().into()),
                // Its processes may outlive a kernel that was killed, and keep its output open.
                Err(RecvTimeoutError::Timeout) if process.has_ended() => {
                    return Err(process.cause_of_death().into());
                }
                Err(RecvTimeoutError::Timeout) => {}
            }
            // Outside a guest, SIGPIPE would end a program whose reader has gone, such as `head`.
            if (interrupt.load(Ordering::Relaxed) || !has_reader) && !is_stopping {
                if !is_set_up {
                    return Err(Halt::Interrupted);
                }
                is_stopping = true;
                process.interrupt();
                if self.spin_limit != OWN_SPIN_LIMIT {
                    watchdog = Watchdog::new(process.pid(), STOPPING_SPIN_LIMIT);
                }
            }
            if checked.elapsed() > WATCHDOG_INTERVAL {
                checked = Instant::now();
                let is_full = process.used_memory() > Some(ByteSize(memory.0 / 4 * 3));
                if is_full && watchdog.is_thrashing() {
                    return Err(out_of_memory(memory).into());
                }
                if watchdog.has_expired() {
                    return Err(if is_stopping {
                        Halt::Interrupted
                    } else {
                        self.held_back().into()
                    });
                }
            }
        }
    }

    fn job<T: Task>(&self, task: &T, launcher: &Launcher) -> io::Result<Job> {
        let writable = self.writable.iter().map(fs::canonicalize);
        Ok(Job {
            name: T::NAME.to_owned(),
            task: serde_json::to_string(task)?,
            user: User {
                uid: geteuid().as_raw(),
                gid: getegid().as_raw(),
                groups: getgroups()?.iter().map(|it| it.as_raw()).collect(),
            },
            environment: env::vars_os().collect(),
            current_dir: env::current_dir()?.into(),
            writable: writable
                .map(|path| path.map(Into::into))
                .collect::<io::Result<_>>()?,
            program: launcher.program.clone().into(),
            arguments: launcher.arguments.clone(),
        })
    }

    fn memory(&self, task_bytes: usize) -> ByteSize {
        let nodes = self.spec.nodes().len();
        let recordings = &self.spec.recordings;
        let spools: usize = recordings
            .kinds
            .iter()
            .map(|it| recordings.limit(*it).0)
            .sum();
        let wanted = BASE_MEMORY + MEMORY_PER_NODE * nodes + spools + COPIES_OF_TASK * task_bytes;
        // So that the guest runs out of memory before this machine does.
        let machine = rustix::system::sysinfo();
        let most = machine.totalram as usize * machine.mem_unit as usize / 4 * 3;
        let whole_mib = wanted.min(most) >> 20 << 20;
        self.spec.guest_memory.unwrap_or(ByteSize(whole_mib))
    }

    fn held_back(&self) -> LabError {
        let remedy = if self.spin_limit == OWN_SPIN_LIMIT {
            "limit its load or its --bandwidth"
        } else if self.spec.programs.is_some() {
            "have it sleep, or use --backend switch"
        } else {
            "have it sleep, limit a flood by --bandwidth, or raise --spin-limit"
        };
        LabError::Failed(format!(
            "a program spins: the guest computed for {} while its clock stood nearly still, and \
             virtual time passes only while every program waits; {remedy}",
            Span(self.spin_limit)
        ))
    }
}

fn set_up_spin_limit(spec: &LabSpec) -> Duration {
    match spec.programs {
        Some(_) => SYSTEM_SPIN_LIMIT,
        None => OWN_SPIN_LIMIT,
    }
}

/// The guest has a /dev of its own from its start, so it would not find a file in the host's.
fn folder_for_job() -> PathBuf {
    let folder = env::temp_dir();
    if folder.starts_with("/dev") {
        "/tmp".into()
    } else {
        folder
    }
}

fn mib(size: ByteSize) -> f64 {
    round(size.0 as f64 / f64::from(1 << 20))
}

fn parse<T: DeserializeOwned>(value: Value) -> io::Result<T> {
    Ok(serde_json::from_value(value)?)
}

fn relay(base64: &str, mut to: impl Write) -> io::Result<()> {
    to.write_all(&BASE64_STANDARD.decode(base64).unwrap_or_default())?;
    to.flush()
}
