//! The first process of a guest: it makes the guest look like the host, and carries out its job.

use std::{
    env,
    ffi::CString,
    fs::{self, File},
    io::{self, Read},
    os::{
        fd::{AsFd, OwnedFd},
        unix::fs::symlink,
    },
    path::Path,
    sync::{
        Arc, Mutex, PoisonError,
        atomic::{AtomicBool, Ordering},
    },
    thread,
    time::Duration,
};

use base64::prelude::{BASE64_STANDARD, Engine};
use rustix::{
    fs::{Gid, Mode, OFlags, Uid},
    mount::{MountFlags, UnmountFlags, mount, mount_bind, unmount},
    pipe::{PipeFlags, pipe_with},
    process::{DumpableBehavior, Resource, Rlimit, set_dumpable_behavior, setrlimit},
    stdio::{dup2_stderr, dup2_stdin, dup2_stdout},
    thread::{set_thread_gid, set_thread_groups, set_thread_uid},
};
use serde_json::Value;

use super::protocol::{JOB_VARIABLE, Job, Message, TICK, TaskFactory, User};
use crate::{
    LabError,
    netlab::{control::write_line, runner::Halt},
};

/// The guest's own memory, where its temporary files go.
const TEMPORARY_DIR: &str = "/dev/shm";
/// Programs such as ping take a monotonic clock below one second for one that was never read.
const UPTIME: Duration = Duration::from_secs(1);
const MAX_OPEN_FILES: u64 = 1 << 16;
/// So that the guest's kernel drops no packet and limits no window unless the run asks for it.
const SYSCTLS: [(&str, &str); 4] = [
    ("net/core/rmem_max", "268435456"),
    ("net/core/wmem_max", "268435456"),
    ("net/core/netdev_max_backlog", "1000000"),
    ("net/ipv4/tcp_allowed_congestion_control", "reno cubic bbr"),
];

/// The terminal that the host reads. While the host is behind, the whole guest waits, clock and all.
#[derive(Clone)]
struct Host(Arc<Mutex<File>>);

impl Host {
    fn send(&self, message: &Message) {
        let mut terminal = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        // If this fails, the host is gone and the guest is being killed.
        let _ = write_line(&mut *terminal, message);
    }
}

pub(crate) fn is_init() -> bool {
    std::process::id() == 1 && env::var_os(JOB_VARIABLE).is_some()
}

/// Returns only with an error. The host ends the guest once it has the outcome.
pub(crate) fn serve(tasks: &[TaskFactory]) -> Result<(), LabError> {
    let host = Host(Arc::new(Mutex::new(open_terminal("/dev/tty1")?)));
    let last = match run(tasks, &host) {
        Ok(output) => Message::Done(output),
        Err(Halt::Interrupted) => Message::Interrupted,
        Err(Halt::Error(error)) => Message::Failed(error),
    };
    rustix::fs::sync();
    // Time passes only when every thread waits, so all output has been relayed after this.
    thread::sleep(TICK);
    host.send(&last);
    // Not for ever: a kernel without a timer would skip to the end of time.
    loop {
        thread::sleep(TICK);
    }
}

fn run(tasks: &[TaskFactory], host: &Host) -> Result<Value, Halt> {
    // Its path leads through the host's /proc, which is about to be covered.
    let job = fs::read(env::var_os(JOB_VARIABLE).unwrap_or_default())?;
    let job: Job = serde_json::from_slice(&job).map_err(io::Error::from)?;
    let interrupts = open_terminal("/dev/tty2")?;
    set_up(&job).map_err(|error| LabError::Failed(format!("cannot set up the guest: {error}")))?;

    let release = rustix::system::uname().release().to_string_lossy().into();
    host.send(&Message::Booted(release));
    dup2_stdin(File::open("/dev/null")?).map_err(io::Error::from)?;
    dup2_stdout(relay(host.clone(), Message::Stdout)?).map_err(io::Error::from)?;
    dup2_stderr(relay(host.clone(), Message::Stderr)?).map_err(io::Error::from)?;
    tick(host.clone());
    thread::sleep(UPTIME);
    let interrupt = watch(interrupts);

    let Some(factory) = tasks.iter().find(|it| it.name == job.name) else {
        return Err(LabError::Failed(format!("there is no task {}", job.name)).into());
    };
    let emit = |event| host.send(&Message::Event(event));
    (factory.run)(&job.task, &job.launcher(), &interrupt, &emit)
}

fn open_terminal(path: &str) -> io::Result<File> {
    let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
    Ok(rustix::fs::open(path, flags, Mode::empty())?.into())
}

/// It must come before the first thread, since it sets the user and the environment.
fn set_up(job: &Job) -> io::Result<()> {
    mount_at(Path::new("/proc"), "proc", "")?;
    mount_at(Path::new("/sys"), "sysfs", "")?;
    mount_at(Path::new(TEMPORARY_DIR), "tmpfs", "size=100%")?;
    symlink("/proc/self/fd", "/dev/fd")?;
    for (fd, name) in ["stdin", "stdout", "stderr"].iter().enumerate() {
        symlink(format!("/proc/self/fd/{fd}"), format!("/dev/{name}"))?;
    }
    mount_writable(job)?;
    for (name, value) in SYSCTLS {
        fs::write(format!("/proc/sys/{name}"), value)?;
    }
    let limit = Rlimit {
        current: Some(MAX_OPEN_FILES),
        maximum: Some(MAX_OPEN_FILES),
    };
    setrlimit(Resource::Nofile, limit)?;
    env::set_current_dir(&job.current_dir)?;
    become_user(&job.user)?;
    #[allow(unsafe_code)]
    // SAFETY: this is the only thread.
    unsafe {
        env::remove_var(JOB_VARIABLE);
        for (name, value) in &job.environment {
            env::set_var(name, value);
        }
        env::set_var("TMPDIR", TEMPORARY_DIR);
    }
    Ok(())
}

fn mount_at(target: &Path, kind: &str, options: &str) -> io::Result<()> {
    fs::create_dir_all(target)?;
    let options = CString::new(options)?;
    Ok(mount(kind, target, kind, MountFlags::empty(), &*options)?)
}

/// Covers parts of the read-only root with the same parts of a writable one.
fn mount_writable(job: &Job) -> io::Result<()> {
    let writable_root = Path::new("/dev/host");
    mount_at(writable_root, "hostfs", "")?;
    for path in job.writable.iter().map(Path::new) {
        let source = writable_root.join(path.strip_prefix("/").unwrap_or(path));
        // The guest's /dev has covered what the host has there.
        if !path.exists() {
            fs::create_dir_all(path.parent().unwrap_or(path))?;
            if source.is_dir() {
                fs::create_dir(path)?;
            } else {
                File::create(path)?;
            }
        }
        mount_bind(source, path)?;
    }
    fs::create_dir_all(&job.current_dir)?;
    Ok(unmount(writable_root, UnmountFlags::DETACH)?)
}

/// The root of a user namespace has no rights to the files of any other user.
fn become_user(user: &User) -> io::Result<()> {
    let groups: Vec<_> = user.groups.iter().map(|it| Gid::from_raw(*it)).collect();
    set_thread_groups(&groups)?;
    set_thread_gid(Gid::from_raw(user.gid))?;
    set_thread_uid(Uid::from_raw(user.uid))?;
    // Or the nodes could not open this process's spools through /proc.
    Ok(set_dumpable_behavior(DumpableBehavior::Dumpable)?)
}

/// A pipe whose contents go to the host.
fn relay(host: Host, message: fn(String) -> Message) -> io::Result<impl AsFd> {
    let (reader, writer): (OwnedFd, OwnedFd) = pipe_with(PipeFlags::CLOEXEC)?;
    let mut reader = File::from(reader);
    thread::spawn(move || {
        let mut buffer = vec![0; 1 << 16];
        while let Ok(count @ 1..) = reader.read(&mut buffer) {
            host.send(&message(BASE64_STANDARD.encode(&buffer[..count])));
        }
    });
    Ok(writer)
}

fn tick(host: Host) {
    thread::spawn(move || {
        loop {
            thread::sleep(TICK);
            host.send(&Message::Tick);
        }
    });
}

/// A flag that is set once the host writes to `terminal`.
fn watch(mut terminal: File) -> Arc<AtomicBool> {
    let flag = Arc::new(AtomicBool::new(false));
    let interrupt = flag.clone();
    thread::spawn(move || {
        let _ = terminal.read(&mut [0]);
        flag.store(true, Ordering::Relaxed);
    });
    interrupt
}
