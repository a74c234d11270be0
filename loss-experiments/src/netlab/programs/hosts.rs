//! A network of hosts whose programs share one PID namespace.
//!
//! The namespace's first process ends with its standard input. So when this process ends, however
//! it does, the kernel kills every program, daemons too.

use std::{
    ffi::OsStr,
    io::Read,
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    time::Instant,
};

use profiles::RtoProfile;

use super::{
    host::{self, Host},
    program::{POLL_INTERVAL, SHUTDOWN_GRACE},
    tcp::{self, TcpInForce},
};
use crate::{
    LabError,
    netlab::{
        backend,
        control::Namespaces,
        runner::{Halt, Lab},
        spec::{Backend, LabSpec, Subnet},
    },
    tools::Tool,
};

/// Runs its arguments as a child and passes on their status, without messages of its own.
const WAITER: &str = r#"trap : TERM; exec 3>&2 2>/dev/null; (exec "$@" 2>&3 3>&-); exit $?"#;

/// Dropping it ends every program, and the network.
pub(crate) struct Hosts<'a> {
    pub lab: Lab<'a>,
    /// By host number.
    pub hosts: Vec<Host>,
    /// Why the hosts see the machine's `/sys/class/net` or `/etc/hosts`, if they do.
    pub mount_failure: Option<String>,
    user: PathBuf,
    /// The first process of the PID namespace.
    init: Child,
}

impl<'a> Hosts<'a> {
    /// The backends that could carry other programs on `spec`, best first.
    pub fn backends(spec: &LabSpec) -> Result<Vec<Backend>, LabError> {
        let asked = spec.backend;
        let mut candidates = Vec::new();
        if asked == Backend::Auto || asked.has_namespaces() {
            candidates = backend::candidates(spec)?;
            candidates.retain(|backend| backend.has_namespaces());
        }
        if candidates.is_empty() {
            refuse!("the {asked} backend cannot impair other programs, as --backend switch can");
        }
        Ok(candidates)
    }

    /// Builds the network of `lab`, with TCP as in `profile`. Loss waits for [`Lab::start`].
    pub fn bring_up(mut lab: Lab<'a>, profile: &RtoProfile) -> Result<(Self, TcpInForce), Halt> {
        tcp::check(profile)?;
        let candidates = Self::backends(&lab.record.spec)?;
        for tool in [Tool::NSENTER, Tool::UNSHARE, Tool::MOUNT] {
            tool.find()?;
        }
        let Some(Namespaces {
            user: Some(user),
            hosts: networks,
        }) = lab.build_network(&candidates)?
        else {
            return Err(LabError::Failed("the network has no user namespace".to_owned()).into());
        };
        // Where /proc is partly masked, as in Docker, no new one can be mounted.
        let init = start_init(&user, "--mount-proc").or_else(|_| start_init(&user, "--mount"))?;
        let mut hosts = Self {
            lab,
            hosts: Vec::new(),
            mount_failure: None,
            user,
            init,
        };
        hosts.start_hosts(&networks)?;
        let shells = (0..networks.len() as u16).map(|host| hosts.command(host, "/bin/sh"));
        let shells = shells.collect::<Result<_, _>>()?;
        let (in_force, warnings) = tcp::apply(shells, &[tcp::route(Subnet::Replicas)], profile)?;
        hosts.lab.record.warnings.extend(warnings);
        Ok((hosts, in_force))
    }

    /// A command that runs `program` on `host`, in a process group of its own.
    pub fn command(&self, host: u16, program: impl AsRef<OsStr>) -> Result<Command, LabError> {
        let init = self.init.id();
        let holder = self.hosts[usize::from(host)].pid();
        let mut command = enter(&self.user)?;
        command
            .arg(format!("--net=/proc/{holder}/ns/net"))
            .arg(format!("--pid=/proc/{init}/ns/pid_for_children"))
            .arg(format!("--mount=/proc/{holder}/ns/mnt"))
            .arg(format!("--wd=/proc/{holder}/cwd"))
            // nsenter's own fork would stay stopped after a pause, so a shell waits in its place.
            .args(["--no-fork", "/bin/sh", "-c", WAITER, "sh"])
            .arg(program)
            .stdin(Stdio::null())
            .process_group(0);
        Ok(command)
    }

    /// Stops the network. Returns how many datagrams the hosts' sockets dropped, if that is known.
    pub fn stop(&mut self) -> Result<Option<u64>, LabError> {
        let drops = |host: &Host| host.count("Udp", &["RcvbufErrors", "SndbufErrors"]).ok();
        let socket_drops = self.hosts.iter().map(drops).sum();
        self.lab.stop_switch()?;
        Ok(socket_drops)
    }

    fn start_hosts(&mut self, networks: &[PathBuf]) -> Result<(), LabError> {
        let hosts_file = host::hosts_file(networks.len() as u16)?;
        let init = self.init.id();
        for network in networks {
            let mut command = enter(&self.user)?;
            command
                .arg(format!("--net={}", network.display()))
                .arg(format!("--mount=/proc/{init}/ns/mnt"))
                .arg(format!("--wd=/proc/{init}/cwd"));
            self.hosts.push(Host::start(command, hosts_file.path())?);
        }
        for host in &mut self.hosts {
            if let Some(failure) = host.wait_until_mounted()? {
                self.mount_failure = Some(failure);
            }
        }
        Ok(())
    }
}

impl Drop for Hosts<'_> {
    fn drop(&mut self) {
        drop(self.init.stdin.take());
        let deadline = Instant::now() + SHUTDOWN_GRACE;
        while matches!(self.init.try_wait(), Ok(None)) && Instant::now() < deadline {
            std::thread::sleep(POLL_INTERVAL);
        }
    }
}

fn enter(user: &Path) -> Result<Command, LabError> {
    let mut command = Tool::NSENTER.command()?;
    command
        .arg(format!("--user={}", user.display()))
        .arg("--preserve-credentials");
    Ok(command)
}

/// Starts a shell in a new PID namespace, where it reaps orphans while it waits.
fn start_init(user: &Path, mount_option: &str) -> Result<Child, LabError> {
    let mut init = enter(user)?
        .arg(Tool::UNSHARE.find()?)
        .args(["--pid", "--fork", mount_option])
        .args(["/bin/sh", "-c", "echo; (read -r _); exit 0"])
        .process_group(0)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()?;
    let ready = init.stdout.as_mut().expect("it is piped");
    if ready.read_exact(&mut [0]).is_ok() {
        return Ok(init);
    }
    let stderr = init.wait_with_output()?.stderr;
    Err(LabError::Unavailable(format!(
        "other programs need PID namespaces, which are refused here ({}); as root, set the sysctl \
         user.max_pid_namespaces above 0",
        String::from_utf8_lossy(&stderr).trim()
    )))
}
