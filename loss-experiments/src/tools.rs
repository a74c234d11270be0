//! The programs that the lab runs, and what to install for each.

use std::{
    env,
    io::Write,
    os::unix::fs::PermissionsExt,
    path::PathBuf,
    process::{Child, Command, Stdio},
};

use crate::LabError;

/// Where Debian keeps programs that work without root, and leaves out of a user's `PATH`.
const SBIN: [&str; 2] = ["/usr/sbin", "/sbin"];

#[derive(Debug, Clone, Copy)]
pub(crate) struct Tool {
    pub name: &'static str,
    /// Debian's.
    package: &'static str,
    pub needed_for: &'static str,
}

impl Tool {
    pub const IP: Self = Self::new("ip", "iproute2", "the netem and switch backends");
    pub const TC: Self = Self::new("tc", "iproute2", "the netem backend");
    pub const BRIDGE: Self = Self::new("bridge", "iproute2", "the netem backend");
    pub const NSENTER: Self = Self::new("nsenter", "util-linux", "exec and bench link");
    pub const UNSHARE: Self = Self::new("unshare", "util-linux", "exec and bench link");
    pub const MOUNT: Self = Self::new("mount", "mount", "exec and bench link");
    pub const IPERF3: Self = Self::new("iperf3", "iperf3", "bench link");
    pub const PING: Self = Self::new("ping", "iputils-ping", "bench link");
    pub const TSHARK: Self = Self::new("tshark", "tshark", "analyze");
    pub const ANSIBLE: Self = Self::new("ansible-playbook", "ansible-core", "--inventory");
    pub const SSH: Self = Self::new("ssh", "openssh-client", "--inventory");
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
        let Self {
            name,
            package,
            needed_for,
        } = self;
        let path = env::var_os("PATH").unwrap_or_default();
        let folders = env::split_paths(&path).chain(SBIN.map(PathBuf::from));
        let is_program = |file: &PathBuf| {
            file.metadata()
                .is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0)
        };
        folders
            .map(|folder| folder.join(name))
            .find(is_program)
            .ok_or_else(|| {
                LabError::Unavailable(format!(
                    "{name} is missing, which is needed for {needed_for}; on Debian: sudo apt-get \
                 install {package}"
                ))
            })
    }

    pub fn command(self) -> Result<Command, LabError> {
        Ok(Command::new(self.find()?))
    }

    /// Has one of iproute2's programs carry out `commands`, in this thread's network namespace.
    pub fn batch(self, commands: &[String]) -> Result<(), LabError> {
        if commands.is_empty() {
            return Ok(());
        }
        self.start_batch(&[])?.run(commands).map(drop)
    }

    /// Starts one of iproute2's programs ahead of time, so that its commands are not kept waiting.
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

/// One of iproute2's programs, waiting for commands. Dropped, it ends without any.
pub(crate) struct Batch {
    tool: Tool,
    child: Child,
}

impl Batch {
    /// Has `commands` carried out, and gives what they printed.
    pub fn run(mut self, commands: &[String]) -> Result<Vec<u8>, LabError> {
        let input = self.child.stdin.take();
        // On a thread, since the program may fill its output before it has read all. A write
        // fails only if it has given up, and then it says why.
        let output = std::thread::scope(|scope| {
            scope.spawn(|| input.map(|mut input| writeln!(input, "{}", commands.join("\n"))));
            self.child.wait_with_output()
        })?;
        if !output.status.success() {
            let complaint = String::from_utf8_lossy(&output.stderr);
            let complaint = complaint.lines().find(|line| !line.starts_with("Warning"));
            let complaint = complaint.unwrap_or("nothing").trim_end_matches('.');
            let name = self.tool.name;
            return Err(LabError::Failed(format!("{name} says: {complaint}")));
        }
        Ok(output.stdout)
    }
}
