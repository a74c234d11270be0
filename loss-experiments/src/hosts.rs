//! Hosts on the lab network, for programs that are not the lab's own.
//!
//! They run in a PID namespace whose first process ends with its standard input. So when this
//! process goes, however it does, the kernel ends them all, daemons too.

use std::{
    ffi::OsStr,
    io::{self, Read},
    net::Ipv4Addr,
    os::unix::process::CommandExt,
    path::PathBuf,
    process::{Child, Command, Stdio},
    time::{Duration, Instant},
};

use rustix::process::{Pid, Signal, kill_process_group, test_kill_process_group};

use crate::{
    Backend, LabError, RunConfig,
    lab::{GLANCE, Halt, Lab, PATIENCE, Wiring},
    network::Port,
    node::control::{Order, Report},
    result::{Observed, ProcessUsage},
    run::record::NodeRecord,
    tools::Tool,
};

/// How often a wait for a process looks at it.
pub(crate) const TICK: Duration = Duration::from_millis(5);

/// Dropping it ends every program, and the network.
pub(crate) struct Hosts<'a> {
    pub lab: Lab<'a>,
    user: PathBuf,
    networks: Vec<PathBuf>,
    keeper: Child,
}

impl<'a> Hosts<'a> {
    /// Builds an impaired network with a host for each replica of `config`, and starts its clock.
    pub fn bring_up(mut lab: Lab<'a>, config: &mut RunConfig) -> Result<Self, Halt> {
        let mut backends = match config.network.backend {
            Backend::Auto | Backend::Netem | Backend::Switch => config.backends()?,
            _ => Vec::new(),
        };
        backends.retain(|backend| matches!(backend, Backend::Netem | Backend::Switch));
        if backends.is_empty() {
            let why = format!(
                "the {} backend cannot impair other programs, as --backend switch can",
                config.network.backend
            );
            return Err(LabError::BadInput(why).into());
        }
        Tool::NSENTER.find().and(Tool::UNSHARE.find())?;
        let Wiring::Namespaces {
            user: Some(user),
            hosts,
        } = lab.build_network(config, &backends)?
        else {
            return Err(LabError::Failed("the network has no user namespace".to_owned()).into());
        };
        lab.warnings.append(&mut config.network.notes);
        // Where /proc is partly masked, as in Docker, no new one can be mounted.
        let keeper = start_keeper(&user, &["--mount-proc"])
            .or_else(|_| start_keeper(&user, &["--mount"]))?;
        lab.start()?;
        Ok(Self {
            lab,
            user,
            networks: hosts,
            keeper,
        })
    }

    pub fn address(host: u16) -> Ipv4Addr {
        Port {
            segment: 0,
            host: host as u8,
        }
        .address()
    }

    /// A command that runs `program` on `host`, in a process group of its own.
    pub fn command(&self, host: u16, program: impl AsRef<OsStr>) -> Result<Command, LabError> {
        let (mut command, keeper) = (enter(&self.user)?, self.keeper.id());
        command
            .arg(format!(
                "--net={}",
                self.networks[usize::from(host)].display()
            ))
            .arg(format!("--pid=/proc/{keeper}/ns/pid_for_children"))
            .arg(format!("--mount=/proc/{keeper}/ns/mnt"))
            .arg(format!("--wd=/proc/{keeper}/cwd"))
            // nsenter's own fork would stay stopped after a pause, so a shell waits in its place.
            .args(["--no-fork", "/bin/sh", "-c", WAITER, "sh"])
            .arg(program)
            .stdin(Stdio::null())
            .process_group(0);
        Ok(command)
    }

    /// A file of `/proc/net` as `host` sees it.
    pub fn read_proc(&self, host: u16, name: &str) -> Result<String, LabError> {
        let script = r#"while IFS= read -r line; do echo "$line"; done <"/proc/self/net/$0""#;
        let output = self
            .command(host, "/bin/sh")?
            .args(["-c", script, name])
            .output()?;
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }

    /// The counters of UDP on `host` that the kernel has under these names.
    pub fn udp<const N: usize>(&self, host: u16, names: [&str; N]) -> Result<[u64; N], LabError> {
        let text = self.read_proc(host, "snmp")?;
        let mut rows = text
            .lines()
            .filter(|line| line.starts_with("Udp:"))
            .map(str::split_whitespace);
        let pairs: Vec<_> = rows
            .next()
            .into_iter()
            .flatten()
            .zip(rows.flatten())
            .collect();
        let count = |name| pairs.iter().find(|(key, _)| *key == name)?.1.parse().ok();
        Ok(names.map(|name| count(name).unwrap_or(0)))
    }

    /// Stops the network, and gives what it counted and what its switch used.
    pub fn observe(&mut self) -> Result<(Observed, ProcessUsage), LabError> {
        let mut socket_drops = 0;
        for host in 0..self.networks.len() as u16 {
            socket_drops += self
                .udp(host, ["RcvbufErrors", "SndbufErrors"])?
                .iter()
                .sum::<u64>();
        }
        self.lab.processes.order(&Order::Stop, |_| true);
        let mut switch = NodeRecord::default();
        loop {
            match self.lab.processes.next_report(PATIENCE) {
                Some((_, Report::Sample(sample))) => switch.push(*sample),
                Some((_, Report::Finished(_))) => break,
                Some((_, Report::Failed(cause))) => {
                    return Err(LabError::Failed(format!("the switch failed: {cause}")));
                }
                Some(_) => {}
                None => return Err(LabError::Failed("the switch did not report".to_owned())),
            }
        }
        let last = switch
            .last
            .as_ref()
            .and_then(|sample| sample.readings.switch);
        let observed =
            Observed::at_switch(Default::default(), last.unwrap_or_default(), socket_drops);
        Ok((observed, switch.usage()))
    }
}

/// Runs its arguments as a child and passes on their status, without remarks of its own.
const WAITER: &str = r#"trap : TERM; exec 3>&2 2>/dev/null; (exec "$@" 2>&3 3>&-); exit $?"#;

fn enter(user: &std::path::Path) -> Result<Command, LabError> {
    let mut command = Tool::NSENTER.command()?;
    command
        .arg(format!("--user={}", user.display()))
        .arg("--preserve-credentials");
    Ok(command)
}

/// The shell is the namespace's first process, and reaps its orphans while it waits.
fn start_keeper(user: &std::path::Path, mounts: &[&str]) -> Result<Child, LabError> {
    let mut command = enter(user)?;
    command
        .arg(Tool::UNSHARE.find()?)
        .args(["--pid", "--fork"])
        .args(mounts);
    command
        .args(["/bin/sh", "-c", "echo; (read -r _); exit 0"])
        .process_group(0);
    let mut keeper = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()?;
    if keeper
        .stdout
        .as_mut()
        .is_some_and(|ready| ready.read_exact(&mut [0]).is_ok())
    {
        return Ok(keeper);
    }
    let complaint = keeper.wait_with_output()?.stderr;
    Err(LabError::Unavailable(format!(
        "other programs need PID namespaces, which are refused here ({}); as root, set the sysctl \
         user.max_pid_namespaces above 0",
        String::from_utf8_lossy(&complaint).trim()
    )))
}

impl Drop for Hosts<'_> {
    fn drop(&mut self) {
        drop(self.keeper.stdin.take());
        let give_up = Instant::now() + 10 * GLANCE;
        while matches!(self.keeper.try_wait(), Ok(None)) && Instant::now() < give_up {
            std::thread::sleep(TICK);
        }
    }
}

/// A program that was started on a host.
pub(crate) struct Program {
    child: Child,
    /// As a shell gives it: 128 and the number of the signal for one that was killed.
    status: Option<u8>,
}

impl Program {
    pub fn start(command: &mut Command) -> io::Result<Self> {
        command.spawn().map(|child| Self {
            child,
            status: None,
        })
    }

    /// Its exit status, once it has one.
    pub fn status(&mut self) -> io::Result<Option<u8>> {
        use std::os::unix::process::ExitStatusExt;
        let ended = self.child.try_wait()?;
        self.status = ended
            .and_then(|s| s.code().or(s.signal().map(|n| 128 + n)))
            .map(|n| n as u8);
        Ok(self.status)
    }

    /// Signals it with its children, unless it has ended and its id may be another's.
    pub fn signal(&self, signal: Signal) {
        if self.status.is_none() {
            let _ = kill_process_group(Pid::from_child(&self.child), signal);
        }
    }
}

/// Asks all of `programs` to end, and gives them a second for that. A command's shell goes at
/// once, so what counts is that nothing is left of its process group.
pub(crate) fn end(programs: &mut [Program]) {
    programs.iter().for_each(|one| {
        [Signal::TERM, Signal::CONT]
            .into_iter()
            .for_each(|it| one.signal(it))
    });
    let give_up = Instant::now() + 10 * GLANCE;
    for program in programs
        .iter_mut()
        .filter(|program| program.status.is_none())
    {
        let group = Pid::from_child(&program.child);
        while program.status().is_ok()
            && test_kill_process_group(group).is_ok()
            && Instant::now() < give_up
        {
            std::thread::sleep(TICK);
        }
        program.signal(Signal::KILL);
        let _ = program.child.wait().and_then(|_| program.status());
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        end(std::slice::from_mut(self));
    }
}
