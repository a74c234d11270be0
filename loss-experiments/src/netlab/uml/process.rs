//! The guest's kernel, which is a process of this machine.

use std::{
    collections::VecDeque,
    env,
    fs::{self, File},
    io::{self, BufRead, BufReader, Read, Write},
    os::{
        linux::net::SocketAddrExt,
        unix::{
            fs::MetadataExt,
            net::{SocketAddr, UnixDatagram},
            process::CommandExt,
        },
    },
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    sync::mpsc::{Receiver, sync_channel},
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use profiles::ByteSize;
use rustix::{
    fs::{StatVfsMountFlags, statvfs},
    process::{
        Pid, Resource, Rlimit, Signal, WaitId, WaitIdOptions, kill_process, kill_process_group,
        set_parent_process_death_signal, setrlimit, waitid,
    },
    thread::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity},
};
use tracing::debug;

use super::protocol::{JOB_VARIABLE, Message};
use crate::{LabError, files::fd_path, netlab::runner::Launcher};

const OPTIONS: [&str; 14] = [
    "time-travel=inf-cpu",
    // The host's files, read-only.
    "root=/dev/root",
    "rootfstype=hostfs",
    "rootflags=/",
    "ro",
    // The kernel's log goes to its stderr, tty1 to its stdout, and its stdin to tty2.
    "console=tty0",
    "con=null",
    "con0=null,fd:2",
    "con1=null,fd:1",
    "con2=fd:0,null",
    "quiet",
    // It would leave a folder in ~/.uml, and does without one where none can be made.
    "uml_dir=/proc",
    // A run that went on without one of its processes would mislead.
    "sysctl.vm.panic_on_oom=1",
    "noreboot",
];
/// The lines of the kernel's log that are kept. A panic takes about a hundred.
const LOG_LINES: usize = 500;
/// How long the kernel has to end its processes.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(5);

/// Dropping it ends the guest, and so does the end of the thread that started it.
pub(super) struct Process {
    child: Child,
    is_reaped: bool,
    /// It is disconnected once the kernel has ended.
    pub messages: Receiver<Message>,
    log: Option<JoinHandle<VecDeque<String>>>,
    memory: ByteSize,
    _init: File,
    _core: Option<UnixDatagram>,
}

impl Process {
    /// Boots `kernel`, with the program of `launcher` as its init.
    pub fn start(
        kernel: &Path,
        memory: ByteSize,
        launcher: &Launcher,
        job: &File,
    ) -> Result<Self, LabError> {
        // The guest follows these links, so its command line need not quote a path.
        let init = File::open(&launcher.program)?;
        let arguments = launcher.arguments.iter().map(|it| it.to_string_lossy());
        let mut command = Command::new(kernel);
        command
            .args(OPTIONS)
            .arg(format!("mem={}K", memory.0 >> 10))
            .arg(format!("init={}", fd_path(&init).display()))
            .arg(format!("{JOB_VARIABLE}={}", fd_path(job).display()))
            .arg("--")
            .args(arguments.map(|word| format!("\"{word}\"")))
            .arg("runner")
            .env("TMPDIR", folder_for(memory))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            // Out of reach of Ctrl-C, so that it lives to report what it has measured.
            .process_group(0);
        let (cores, core_claim) = claim_core()?;
        #[allow(unsafe_code)]
        // SAFETY: the closure makes only system calls, which are async-signal-safe.
        unsafe {
            command.pre_exec(move || {
                // On SIGTERM the kernel kills the processes that it traces.
                set_parent_process_death_signal(Some(Signal::TERM))?;
                let no_dump = Rlimit {
                    current: Some(0),
                    maximum: Some(0),
                };
                setrlimit(Resource::Core, no_dump)?;
                Ok(sched_setaffinity(None, &cores)?)
            });
        }
        debug!(?command, "starting the guest");
        let mut child = command.spawn().map_err(|error| {
            LabError::Unavailable(format!(
                "cannot start {}: {error}; remove it, and run `transport-lab kernel build`",
                kernel.display()
            ))
        })?;
        let stdout = child.stdout.take().expect("it is piped");
        let stderr = child.stderr.take().expect("it is piped");
        Ok(Self {
            child,
            is_reaped: false,
            messages: read_messages(stdout),
            log: Some(thread::spawn(|| read_log(stderr))),
            memory,
            _init: init,
            _core: core_claim,
        })
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn interrupt(&mut self) {
        if let Some(input) = &mut self.child.stdin {
            // If the guest has ended, the end of its messages shows that.
            let _ = input.write_all(b"\n");
        }
    }

    /// The most that the guest has had of this machine's memory. That is a sparse file, from which
    /// it never gives back a page.
    pub fn used_memory(&self) -> Option<ByteSize> {
        let open = fs::read_dir(format!("/proc/{}/fd", self.pid())).ok()?;
        let mut files = open.filter_map(|entry| fs::metadata(entry.ok()?.path()).ok());
        let memory = files.find(|it| it.nlink() == 0 && it.len() >= self.memory.0 as u64 / 2)?;
        Some(ByteSize(512 * memory.blocks() as usize))
    }

    /// Why the guest ended by itself.
    pub fn cause_of_death(mut self) -> LabError {
        let status = self.end();
        let log = self.log.take().and_then(|log| log.join().ok());
        diagnose(&Vec::from(log.unwrap_or_default()), &status, self.memory)
    }

    /// It leaves the kernel unreaped, so that the id of its group stays ours.
    pub fn has_ended(&self) -> bool {
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        !matches!(
            waitid(WaitId::Pid(Pid::from_child(&self.child)), options),
            Ok(None)
        )
    }

    /// Ends the kernel and all of its processes, and says how the kernel ended.
    fn end(&mut self) -> String {
        if !self.is_reaped {
            self.is_reaped = true;
            let pid = Pid::from_child(&self.child);
            let _ = kill_process(pid, Signal::TERM);
            let deadline = Instant::now() + SHUTDOWN_GRACE;
            while !self.has_ended() && Instant::now() < deadline {
                // It may be blocked in a write.
                while self.messages.try_recv().is_ok() {}
                thread::sleep(Duration::from_millis(2));
            }
            let _ = kill_process_group(pid, Signal::KILL);
        }
        match self.child.wait() {
            Ok(status) => status.to_string(),
            Err(error) => error.to_string(),
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.end();
    }
}

/// Where the file of the guest's memory goes. Docker's /dev/shm is small, and allows no execution.
fn folder_for(memory: ByteSize) -> PathBuf {
    let shm = Path::new("/dev/shm");
    let fits = statvfs(shm).is_ok_and(|it| {
        it.f_bavail * it.f_frsize >= memory.0 as u64
            && !it.f_flag.contains(StatVfsMountFlags::NOEXEC)
    });
    if fits { shm.into() } else { env::temp_dir() }
}

/// A core that no other guest has, if there is one. A guest's processes and its kernel alternate at
/// every system call, which is several times faster on one core. A claim is a socket's abstract
/// name, since that ends with its process.
fn claim_core() -> io::Result<(CpuSet, Option<UnixDatagram>)> {
    let allowed = sched_getaffinity(None)?;
    let current = sched_getcpu();
    let cores = (current..CpuSet::MAX_CPU).chain(0..current);
    let claimed = cores.filter(|it| allowed.is_set(*it)).find_map(|core| {
        let name = SocketAddr::from_abstract_name(format!("transport-lab-core-{core}")).ok()?;
        Some((core, UnixDatagram::bind_addr(&name).ok()?))
    });
    let (core, claim) = claimed.unzip();
    let mut one = CpuSet::new();
    one.set(core.unwrap_or(current));
    Ok((one, claim))
}

fn read_messages(output: impl Read + Send + 'static) -> Receiver<Message> {
    let (sender, messages) = sync_channel(256);
    thread::spawn(move || {
        for line in BufReader::new(output).split(b'\n').map_while(Result::ok) {
            match serde_json::from_slice(&line) {
                Ok(message) => drop(sender.send(message)),
                Err(_) => debug!("the kernel says: {}", String::from_utf8_lossy(&line).trim()),
            }
        }
    });
    messages
}

fn read_log(output: impl Read) -> VecDeque<String> {
    let mut log = VecDeque::new();
    for line in BufReader::new(output).split(b'\n').map_while(Result::ok) {
        let line = String::from_utf8_lossy(&line).trim().to_owned();
        if line.is_empty() {
            continue;
        }
        debug!("the kernel says: {line}");
        if log.len() == LOG_LINES {
            log.pop_front();
        }
        log.push_back(line);
    }
    log
}

pub(super) fn out_of_memory(memory: ByteSize) -> LabError {
    LabError::Failed(format!(
        "the guest ran out of its {memory} of memory; raise --guest-memory"
    ))
}

/// The kernel tells the cause of its end only in its log.
fn diagnose(log: &[String], status: &str, memory: ByteSize) -> LabError {
    let line_with = |text| log.iter().find(|line| line.contains(text));
    if let Some(line) = line_with("ptrace: ").or(line_with("check_ptrace")) {
        return LabError::Unavailable(format!(
            "the uml backend needs ptrace, which is refused here ({line}); run it outside any \
             debugger, set the sysctl kernel.yama.ptrace_scope to 0 or 1, and in Docker add \
             --cap-add SYS_PTRACE"
        ));
    }
    if line_with("must be not mounted noexec")
        .or(line_with("ran out of space"))
        .is_some()
    {
        return LabError::Unavailable(format!(
            "the guest's memory needs {memory} in /dev/shm or $TMPDIR, mounted without noexec"
        ));
    }
    if line_with("Out of memory")
        .or(line_with("deadlocked on memory"))
        .is_some()
    {
        return out_of_memory(memory);
    }
    let panic = log.iter().find_map(|it| it.split_once("not syncing: "));
    LabError::Failed(match panic {
        Some((_, why)) => format!("the guest's kernel panicked: {why}; -v shows its log"),
        None => format!("the guest's kernel ended ({status}); -v shows its log"),
    })
}
