//! Anonymous namespaces, made without privileges.
#![allow(unsafe_code)]

use std::{
    fs::{self, File},
    io,
    os::fd::AsFd,
    path::{Path, PathBuf},
};

use rustix::{
    process::{getegid, geteuid},
    thread::{UnshareFlags, move_into_link_name_space, unshare_unsafe},
};

use crate::LabError;

fn unshare(flags: UnshareFlags) -> io::Result<()> {
    assert!(!flags.contains(UnshareFlags::FILES));
    // SAFETY: only unsharing the table of descriptors is unsafe, and that is excluded above.
    Ok(unsafe { unshare_unsafe(flags) }?)
}

/// A namespace that lasts while this is kept, or a process is in it.
#[derive(Debug)]
pub struct Namespace(File);

impl Namespace {
    /// Moves this process, which must have one thread, into a new user namespace as its root.
    pub(crate) fn new_user() -> io::Result<Self> {
        let user = geteuid().as_raw();
        let group = getegid().as_raw();
        unshare(UnshareFlags::NEWUSER)?;
        fs::write("/proc/self/setgroups", "deny")?;
        fs::write("/proc/self/uid_map", format!("0 {user} 1"))?;
        fs::write("/proc/self/gid_map", format!("0 {group} 1"))?;
        Self::open(Path::new("/proc/self/ns/user"))
    }

    pub(super) fn new_network() -> Result<Self, LabError> {
        unshare(UnshareFlags::NEWNET).map_err(|error| {
            LabError::from_resource_limit(&error).unwrap_or_else(|| {
                LabError::Unavailable(format!(
                    "a network namespace is refused here ({error}); as root, raise the sysctl \
                     user.max_net_namespaces"
                ))
            })
        })?;
        // This affects only the new namespace. If it fails, either the kernel has no IPv6 or the
        // switch ignores the few packets that it sends.
        let _ = fs::write("/proc/sys/net/ipv6/conf/default/disable_ipv6", "1");
        Ok(Self::open(Path::new("/proc/thread-self/ns/net"))?)
    }

    /// Opens another process's [`Namespace::path`].
    pub fn open(path: &Path) -> io::Result<Self> {
        File::open(path).map(Self)
    }

    /// Where other processes find this namespace.
    pub fn path(&self) -> PathBuf {
        crate::files::fd_path(&self.0)
    }

    /// Moves this thread into the namespace. For a user namespace, the process must have one thread.
    pub fn enter(&self) -> io::Result<()> {
        Ok(move_into_link_name_space(self.0.as_fd(), None)?)
    }
}
