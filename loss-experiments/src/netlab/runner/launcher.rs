//! How a process of a run is started, here or on a real host.

use std::{
    collections::BTreeMap,
    ffi::OsString,
    path::{Path, PathBuf},
    process::Command,
    sync::{Arc, Mutex, PoisonError},
};

use super::placement::Placement;
use crate::{
    LabError,
    netlab::{control::ProcessId, testbed::Testbed},
};

const ENVIRONMENT: [(&str, &str); 2] = [
    // Or DPDK would leave an empty folder in /run or /tmp.
    ("RUNTIME_DIRECTORY", "/dev/null"),
    // Or af_xdp would pin a program in the host's BPF file system.
    ("LIBXDP_SKIP_DISPATCHER", "1"),
];

/// How to start a process that calls [`serve_as_node`](crate::serve_as_node).
#[derive(Debug, Clone)]
pub struct Launcher {
    pub(crate) program: PathBuf,
    pub(crate) arguments: Vec<OsString>,
    /// By inventory, so that only the first run waits for Ansible.
    testbeds: Arc<Mutex<BTreeMap<PathBuf, Arc<Testbed>>>>,
}

impl Launcher {
    /// The node's name follows `arguments`, so that `ps` shows it.
    pub fn new(program: PathBuf, arguments: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        let arguments = arguments.into_iter().map(Into::into).collect();
        Self {
            program,
            arguments,
            testbeds: Arc::default(),
        }
    }

    /// The hosts of `inventory`, with the program on enough of them for `size`: the replicas
    /// and the clients.
    pub(crate) fn testbed(
        &self,
        inventory: &Path,
        size: (u16, u16),
    ) -> Result<Arc<Testbed>, LabError> {
        let mut testbeds = self.testbeds.lock().unwrap_or_else(PoisonError::into_inner);
        let known = testbeds
            .get(inventory)
            .map_or((0, 0), |known| known.prepared_for);
        let size = (size.0.max(known.0), size.1.max(known.1));
        if size != known {
            testbeds.insert(
                inventory.to_owned(),
                Arc::new(Testbed::prepare(inventory, &self.program, size)?),
            );
        }
        Ok(testbeds[inventory].clone())
    }

    pub(super) fn command(&self, id: ProcessId, placement: Option<&Placement>) -> Command {
        let name = id.to_string();
        let Some(Placement { host, device }) = placement else {
            let mut command = Command::new(&self.program);
            command.args(&self.arguments).arg(name).envs(ENVIRONMENT);
            return command;
        };
        let words: Vec<_> = self
            .arguments
            .iter()
            .map(|word| word.to_string_lossy())
            .collect();
        let words: Vec<_> = words.iter().map(|word| &**word).chain([&*name]).collect();
        host.command(&ENVIRONMENT, &words, device.as_ref())
    }
}
