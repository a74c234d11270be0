//! Hosts on the lab network, for programs that are not the lab's own.
//!
//! They run in a PID namespace whose first process ends with its standard input. So when this
//! process goes, however it does, the kernel ends them all, daemons too.

mod host;
mod program;
mod tcp;

use std::{
    ffi::OsStr,
    io::{self, Read},
    net::Ipv4Addr,
    os::unix::process::CommandExt,
    path::PathBuf,
    process::{Child, Command, Stdio},
    time::{Duration, Instant},
};

use host::Host;
use profiles::RtoProfile;
pub(crate) use program::{Program, end};
pub use tcp::TcpInForce;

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
    hosts: Vec<Host>,
    keeper: Child,
    /// Why the hosts see the machine's `/sys/class/net` or `/etc/hosts`, if they do.
    pub mount_failure: Option<String>,
}

impl<'a> Hosts<'a> {
    /// Builds a network with a host for each replica of `config`, whose TCP follows `profile`. Loss
    /// and the clock of the faults wait for [`Lab::start`].
    pub fn bring_up(
        mut lab: Lab<'a>,
        config: &mut RunConfig,
        profile: &RtoProfile,
    ) -> Result<(Self, TcpInForce), Halt> {
        tcp::check(profile)?;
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
        for tool in [Tool::NSENTER, Tool::UNSHARE, Tool::MOUNT] {
            tool.find()?;
        }
        let Wiring::Namespaces {
            user: Some(user),
            hosts: networks,
        } = lab.build_network(config, &backends)?
        else {
            return Err(LabError::Failed("the network has no user namespace".to_owned()).into());
        };
        lab.warnings.append(&mut config.network.notes);
        // Where /proc is partly masked, as in Docker, no new one can be mounted.
        let keeper = start_keeper(&user, &["--mount-proc"])
            .or_else(|_| start_keeper(&user, &["--mount"]))?;
        let mut hosts = Self {
            lab,
            user,
            hosts: Vec::new(),
            keeper,
            mount_failure: None,
        };
        hosts.start_hosts(&networks)?;
        let (in_force, mut warnings) = tcp::apply(&hosts, profile)?;
        hosts.lab.warnings.append(&mut warnings);
        Ok((hosts, in_force))
    }

    fn start_hosts(&mut self, networks: &[PathBuf]) -> Result<(), LabError> {
        let hosts_file = host::hosts_file(networks.len() as u16)?;
        let keeper = self.keeper.id();
        for network in networks {
            let mut command = enter(&self.user)?;
            command
                .arg(format!("--net={}", network.display()))
                .arg(format!("--mount=/proc/{keeper}/ns/mnt"))
                .arg(format!("--wd=/proc/{keeper}/cwd"));
            self.hosts.push(Host::start(command, hosts_file.path())?);
        }
        for host in &mut self.hosts {
            if let Some(failure) = host.wait_until_mounted()? {
                self.mount_failure = Some(failure);
            }
        }
        Ok(())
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
        let keeper = self.keeper.id();
        let holder = self.hosts[usize::from(host)].pid();
        let mut command = enter(&self.user)?;
        command
            .arg(format!("--net=/proc/{holder}/ns/net"))
            .arg(format!("--pid=/proc/{keeper}/ns/pid_for_children"))
            .arg(format!("--mount=/proc/{holder}/ns/mnt"))
            .arg(format!("--wd=/proc/{holder}/cwd"))
            // nsenter's own fork would stay stopped after a pause, so a shell waits in its place.
            .args(["--no-fork", "/bin/sh", "-c", WAITER, "sh"])
            .arg(program)
            .stdin(Stdio::null())
            .process_group(0);
        Ok(command)
    }

    /// A file of `/proc/net` as `host` sees it.
    pub fn read_proc(&self, host: u16, name: &str) -> io::Result<String> {
        self.hosts[usize::from(host)].read_proc(name)
    }

    /// The sum of the counters of `protocol` on `host` that the kernel has under these names.
    pub fn count(&self, host: u16, protocol: &str, names: &[&str]) -> io::Result<u64> {
        self.hosts[usize::from(host)].count(protocol, names)
    }

    /// Stops the network, and gives what it counted and what its switch used.
    pub fn observe(&mut self) -> Result<(Observed, ProcessUsage), LabError> {
        let socket_drops = self
            .hosts
            .iter()
            .map(|host| host.count("Udp", &["RcvbufErrors", "SndbufErrors"]).ok())
            .sum();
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
