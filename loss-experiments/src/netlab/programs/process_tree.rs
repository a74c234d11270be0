//! A shell command with all that it starts, in a PID namespace of their own.
//!
//! The namespace's first process ends with its standard input. So when this process ends, however
//! it does, the kernel kills the whole tree, daemons too.

use std::{
    collections::BTreeSet,
    ffi::OsString,
    fs::{self, File},
    io::{self, ErrorKind, Read, Write},
    process::{Child, Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use procfs_core::{FromRead, process::Stat};

use super::program::{POLL_INTERVAL, SHUTDOWN_GRACE};
use crate::{LabError, netlab::readings::Usage, tools::Tool};

/// Its argument is the command. It prints the command's exit status, and sends the signals that it
/// reads to the rest of the namespace. It reads in a subshell, so that it reaps orphans meanwhile.
const INIT: &str = r#"
[ $$ = 1 ] || exit
exec 3>&2 2>/dev/null
(trap : TERM; (exec /bin/sh -c -- "$1" </dev/null >&3 2>&3 3>&-); echo $?) &
(while read -r signal; do kill -s "$signal" -- -1; done)
exit 0
"#;

/// The options with which `unshare` makes a PID namespace here.
#[derive(Clone)]
pub(crate) struct Isolation(Vec<&'static str>);

impl Isolation {
    /// A user without rights needs a user namespace too. Where /proc is partly masked, as in
    /// Docker, no new one can be mounted.
    pub fn probe() -> Result<Self, LabError> {
        let mut refusal = Vec::new();
        for user in [&[][..], &["--map-current-user"]] {
            for proc in [&["--mount-proc"][..], &[]] {
                let isolation = Self([user, proc].concat());
                let output = isolation.shell("exit")?.output()?;
                if output.status.success() {
                    return Ok(isolation);
                }
                refusal = output.stderr;
            }
        }
        Err(LabError::Unavailable(format!(
            "other programs need PID namespaces, which are refused here ({}); as root, set the \
             sysctls user.max_user_namespaces and user.max_pid_namespaces above 0",
            String::from_utf8_lossy(&refusal).trim()
        )))
    }

    fn shell(&self, script: &str) -> Result<Command, LabError> {
        let mut command = Tool::UNSHARE.command()?;
        command.args(&self.0).args(["--pid", "--fork"]);
        command.args(["/bin/sh", "-c", script, "sh"]);
        Ok(command)
    }
}

/// Dropping it kills every process in it.
pub(crate) struct ProcessTree {
    unshare: Child,
    /// The command's, as a shell gives it.
    status: Option<u8>,
    max_rss_kib: u64,
    /// The machine's other processes, which need not be read again.
    strangers: BTreeSet<i32>,
}

impl ProcessTree {
    /// All that `script` prints goes to `log`.
    pub fn start(
        isolation: &Isolation,
        script: &str,
        environment: &[(String, OsString)],
        log: File,
    ) -> Result<Self, LabError> {
        let unshare = isolation
            .shell(INIT)?
            .arg(script)
            .envs(environment.iter().cloned())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(log)
            .spawn()?;
        let statuses = unshare.stdout.as_ref().expect("it is piped");
        rustix::io::ioctl_fionbio(statuses, true).map_err(io::Error::from)?;
        Ok(Self {
            unshare,
            status: None,
            max_rss_kib: 0,
            strangers: BTreeSet::new(),
        })
    }

    /// The command's exit status, once it has ended.
    pub fn status(&mut self) -> io::Result<Option<u8>> {
        if self.status.is_none() {
            let statuses = self.unshare.stdout.as_mut().expect("it is piped");
            let mut line = [0; 8];
            match statuses.read(&mut line) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                Err(error) => return Err(error),
                Ok(length) => {
                    let status = String::from_utf8_lossy(&line[..length]).trim().parse();
                    // Without a line, the shell that was to write it has been killed.
                    self.status = Some(status.unwrap_or(128 + libc::SIGKILL as u8));
                }
            }
        }
        Ok(self.status)
    }

    /// Waits until the command has ended, for `timeout` at most.
    pub fn wait(&mut self, timeout: Duration) -> io::Result<Option<u8>> {
        let deadline = Instant::now() + timeout;
        while self.status()?.is_none() && Instant::now() < deadline {
            thread::sleep(POLL_INTERVAL);
        }
        Ok(self.status)
    }

    pub fn set_paused(&mut self, is_paused: bool) {
        self.signal(if is_paused { "STOP" } else { "CONT" });
    }

    /// Asks every process to end, and gives the command a moment for that.
    pub fn terminate(&mut self) -> io::Result<()> {
        self.signal("TERM");
        self.signal("CONT");
        self.wait(SHUTDOWN_GRACE).map(drop)
    }

    /// Returns once every process is gone.
    pub fn kill(&mut self) {
        drop(self.unshare.stdin.take());
        let _ = self.unshare.wait();
    }

    fn signal(&mut self, name: &str) {
        if let Some(init) = &mut self.unshare.stdin {
            // If this fails, no process is left to signal.
            let _ = init.write_all(format!("{name}\n").as_bytes());
        }
    }

    fn processes(&mut self) -> Vec<Stat> {
        let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
        let pid = |entry: fs::DirEntry| entry.file_name().to_str()?.parse().ok();
        let pids: BTreeSet<i32> = entries.filter_map(pid).collect();
        self.strangers.retain(|pid| pids.contains(pid));
        let stat = |pid| Stat::from_file(format!("/proc/{pid}/stat")).ok();
        let mut others: Vec<_> = pids.difference(&self.strangers).filter_map(stat).collect();
        let mut found = Vec::new();
        let mut parents = vec![self.unshare.id() as i32];
        while let Some(parent) = parents.pop() {
            let (children, rest): (Vec<_>, _) =
                others.into_iter().partition(|it| it.ppid == parent);
            parents.extend(children.iter().map(|child| child.pid));
            found.extend(children);
            others = rest;
        }
        // One whose parent has just ended may yet be ours.
        others.sort_by_key(|it| it.pid);
        for process in others {
            if process.ppid == 0 || self.strangers.contains(&process.ppid) {
                self.strangers.insert(process.pid);
            }
        }
        found
    }

    /// The CPU time of all its processes so far, and the memory of those that are not shells.
    pub fn usage(&mut self) -> Usage {
        let mut ticks = 0;
        let mut pages = 0;
        for process in self.processes() {
            ticks += process.utime + process.stime + (process.cutime + process.cstime) as u64;
            if process.comm != "sh" {
                pages += process.rss;
            }
        }
        let rss_kib = pages * rustix::param::page_size() as u64 / 1024;
        self.max_rss_kib = self.max_rss_kib.max(rss_kib);
        let seconds = ticks as f64 / rustix::param::clock_ticks_per_second() as f64;
        Usage {
            cpu: Duration::from_secs_f64(seconds),
            cpu_wait: None,
            rss_kib: Some(rss_kib),
            max_rss_kib: Some(self.max_rss_kib),
        }
    }
}

impl Drop for ProcessTree {
    fn drop(&mut self) {
        self.kill();
    }
}
