//! One host: a network namespace, and a mount namespace whose files describe that network.

use std::{
    fs,
    io::{self, Read, Write},
    net::Ipv4Addr,
    os::unix::process::CommandExt,
    path::Path,
    process::{Child, Command, Stdio},
};

use tempfile::NamedTempFile;

use super::net_stats::sum_of_counters;
use crate::{LabError, netlab::spec::Subnet, tools::Tool};

/// Its arguments are `mount` and a hosts file. A sysfs lists the interfaces of whoever mounted it.
/// Only those are taken from the new one, so that the machine's cgroups stay in sight.
const HOLDER: &str = r#"
exec 2>&1
"$0" -n --bind "$1" /etc/hosts
"$0" -n -t sysfs -o ro sysfs /sys/class/net &&
  "$0" -n --bind /sys/class/net/devices/virtual/net /sys/devices/virtual/net &&
  "$0" -n --bind /sys/class/net/class/net /sys/class/net
exec >&- 2>&-
read -r _
"#;

/// Its namespaces are held by a shell that ends with its standard input.
pub(crate) struct Host {
    holder: Child,
}

pub(crate) fn address(host: u16) -> Ipv4Addr {
    Subnet::Replicas.port(host).address()
}

/// The machine's `/etc/hosts`, after a line for each of `count` hosts.
pub(super) fn hosts_file(count: u16) -> io::Result<NamedTempFile> {
    let mut file = NamedTempFile::new()?;
    for host in 0..count {
        writeln!(file, "{} r{host}", address(host))?;
    }
    file.write_all(&fs::read("/etc/hosts").unwrap_or_default())?;
    Ok(file)
}

impl Host {
    /// `enter` is an nsenter that leads into the host's network namespace.
    pub fn start(mut enter: Command, hosts_file: &Path) -> Result<Self, LabError> {
        let holder = enter
            .arg(Tool::UNSHARE.find()?)
            .args(["--mount", "/bin/sh", "-c", HOLDER])
            .arg(Tool::MOUNT.find()?)
            .arg(hosts_file)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .process_group(0)
            .spawn()?;
        Ok(Self { holder })
    }

    /// Waits until its files are in place. Gives the error of `mount` if some are not.
    pub fn wait_until_mounted(&mut self) -> io::Result<Option<String>> {
        let mut output = Vec::new();
        if let Some(mut stdout) = self.holder.stdout.take() {
            stdout.read_to_end(&mut output)?;
        }
        let output = String::from_utf8_lossy(&output);
        Ok(output.lines().next().map(str::to_owned))
    }

    /// The process whose network and mount namespaces are the host's.
    pub fn pid(&self) -> u32 {
        self.holder.id()
    }

    pub fn read_proc(&self, name: &str) -> io::Result<String> {
        fs::read_to_string(format!("/proc/{}/net/{name}", self.pid()))
    }

    /// The sum of the counters of `protocol` that the kernel has under these names.
    pub fn count(&self, protocol: &str, names: &[&str]) -> io::Result<u64> {
        sum_of_counters(&self.read_proc("snmp")?, protocol, names)
            .ok_or_else(|| io::Error::other(format!("/proc/net/snmp lacks {protocol} {names:?}")))
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        let _ = self.holder.kill();
        let _ = self.holder.wait();
    }
}
