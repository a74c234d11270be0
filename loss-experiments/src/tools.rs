//! The programs that the lab runs, and what to install for each.

use std::{
    env,
    ffi::OsString,
    io::Write,
    path::PathBuf,
    process::{Child, Command, Stdio},
};

use tracing::debug;

use crate::LabError;

/// Where Debian keeps programs that work without root, and leaves out of a user's `PATH`.
const SBIN: &str = ":/usr/sbin:/sbin";

pub(crate) fn search_path() -> OsString {
    let mut path = env::var_os("PATH").unwrap_or_default();
    path.push(SBIN);
    path
}

pub(crate) fn find(program: &str) -> Option<PathBuf> {
    which::which_in(program, Some(search_path()), ".").ok()
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Tool {
    pub name: &'static str,
    pub package: &'static str,
    pub needed_for: &'static str,
}

impl Tool {
    pub const IP: Self = Self::new("ip", "iproute2", "the netem and switch backends");
    pub const TC: Self = Self::new("tc", "iproute2", "the netem backend");
    pub const BRIDGE: Self = Self::new("bridge", "iproute2", "the netem backend");
    pub const NSENTER: Self = Self::new("nsenter", "util-linux", "exec and bench link");
    pub const UNSHARE: Self = Self::new("unshare", "util-linux", "--system, exec and bench link");
    pub const MOUNT: Self = Self::new("mount", "mount", "exec and bench link");
    pub const IPERF3: Self = Self::new("iperf3", "iperf3", "bench link");
    pub const PING: Self = Self::new("ping", "iputils-ping", "bench link");
    pub const TSHARK: Self = Self::new("tshark", "tshark", "analyze");
    pub const ANSIBLE: Self = Self::new("ansible-playbook", "ansible-core", "--inventory");
    pub const SSH: Self = Self::new("ssh", "openssh-client", "--inventory");
    pub const MAKE: Self = Self::new("make", "make", "kernel build");
    pub const TAR: Self = Self::new("tar", "tar", "kernel build");
    pub const FOR_KERNEL: &[Self] = &[
        Self::MAKE,
        Self::TAR,
        Self::new("xz", "xz-utils", "kernel build"),
        Self::new("gcc", "build-essential", "kernel build"),
        Self::new("flex", "flex", "kernel build"),
        Self::new("bison", "bison", "kernel build"),
        Self::new("bc", "bc", "kernel build"),
    ];
    pub const ALL: &[Self] = &[
        Self::IP,
        Self::TC,
        Self::BRIDGE,
        Self::NSENTER,
        Self::UNSHARE,
        Self::MOUNT,
        Self::IPERF3,
        Self::PING,
        Self::TSHARK,
        Self::ANSIBLE,
        Self::SSH,
    ];

    const fn new(name: &'static str, package: &'static str, needed_for: &'static str) -> Self {
        Self {
            name,
            package,
            needed_for,
        }
    }

    pub fn find(self) -> Result<PathBuf, LabError> {
        find(self.name).ok_or_else(|| {
            LabError::Unavailable(format!(
                "{} is missing, which is needed for {}; on Debian: sudo apt-get install {}",
                self.name, self.needed_for, self.package
            ))
        })
    }

    pub fn command(self) -> Result<Command, LabError> {
        Ok(Command::new(self.find()?))
    }

    /// Runs `commands` with one of iproute2's programs, in this thread's network namespace.
    pub fn batch(self, commands: &[String]) -> Result<(), LabError> {
        if commands.is_empty() {
            return Ok(());
        }
        self.start_batch(&[])?.run(commands)?;
        Ok(())
    }

    /// Runs the program, and returns its standard output whatever its exit status.
    pub fn output(self, arguments: &[&str]) -> Result<String, LabError> {
        debug!(tool = self.name, ?arguments, "running");
        let output = self.command()?.args(arguments).output()?;
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }

    /// Starts one of iproute2's programs ahead of time, so that its commands do not wait for it to load.
    pub fn start_batch(self, options: &[&str]) -> Result<Batch, LabError> {
        let child = self
            .command()?
            .args(options)
            .args(["-batch", "-"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .map_err(|error| {
                let cause = LabError::from(error);
                LabError::Unavailable(format!("cannot start {}: {cause}", self.name))
            })?;
        Ok(Batch { tool: self, child })
    }
}

/// One of iproute2's programs, waiting for commands. If dropped, it exits without running any.
pub(crate) struct Batch {
    tool: Tool,
    child: Child,
}

impl Batch {
    /// Runs `commands`, and returns what they printed.
    pub fn run(mut self, commands: &[String]) -> Result<Vec<u8>, LabError> {
        let tool = self.tool.name;
        for command in commands {
            debug!(tool, command, "running");
        }
        let mut input = self.child.stdin.take().expect("stdin is piped");
        // On a thread, since the program may fill its output pipe before it has read all its input.
        // The write fails only if the program has exited, and then its stderr says why.
        let output = std::thread::scope(|scope| {
            scope.spawn(move || writeln!(input, "{}", commands.join("\n")));
            self.child.wait_with_output()
        })?;
        if !output.status.success() {
            let stderr = String::from_utf8_lossy(&output.stderr);
            let message = stderr.lines().find(|line| !line.starts_with("Warning"));
            let message = message.unwrap_or("nothing").trim_end_matches('.');
            return Err(LabError::Failed(format!("{tool} says: {message}")));
        }
        Ok(output.stdout)
    }
}
