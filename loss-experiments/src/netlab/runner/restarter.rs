//! The `restart` fault: gives a node whose process has ended another, at the same addresses.

use std::{collections::BTreeMap, time::SystemTime};

use super::processes::Processes;
use crate::{
    LabError,
    netlab::control::{Directory, NodeCommand, ProcessId, Restart, Setup, Task},
};

#[derive(Default)]
pub(super) struct Restarter {
    /// Once all nodes are bound.
    pub directory: Option<Directory>,
    /// Of the latest process of each node that is to restart.
    setups: BTreeMap<ProcessId, Setup>,
}

impl Restarter {
    pub fn keep(&mut self, setup: &Setup) {
        if let Task::Node(node) = &setup.task {
            if setup.spec.faults.downtime(node.host, 0).is_some() {
                self.setups.insert(setup.id, setup.clone());
            }
        }
    }

    /// The new process waits for its time by itself. `start` is when warm-up began.
    pub fn restart(
        &mut self,
        id: ProcessId,
        start: SystemTime,
        processes: &mut Processes<'_>,
    ) -> Result<(), LabError> {
        let Some((setup, directory)) = self.setups.get_mut(&id).zip(self.directory.clone()) else {
            return Err(LabError::Failed("it was not to restart".to_owned()));
        };
        if let Task::Node(node) = &mut setup.task {
            node.bind = directory.nodes[usize::from(node.host)];
            node.restart = Some(Restart {
                number: node.restart.as_ref().map_or(1, |last| last.number + 1),
                directory,
                start,
            });
        }
        processes.respawn(id)?;
        let command = NodeCommand::SetUp(Box::new(setup.clone()));
        Ok(processes.send(&[id], &command)?)
    }
}
