//! The role that keeps a replica's command running.

use std::{
    io,
    task::Context,
    time::{Duration, Instant},
};

use profiles::System;
use transports::{Counters, Effective};
use transports_sim::{Phases, Role};

use super::node::SystemNode;
use crate::{
    LabError,
    netlab::{Ending, NodeRole, Readings, Usage, programs::net_stats},
    tools,
};

/// How long the run waits for a replica to open a socket, so that a client needs no `ready` to find it.
const LISTEN_TIMEOUT: Duration = Duration::from_secs(2);

pub(super) struct ReplicaRole {
    node: SystemNode,
    /// Until the command listens: the sockets that were there before it, and when the wait ends.
    starting: Option<(usize, Instant)>,
}

impl ReplicaRole {
    pub fn start(mut node: SystemNode, system: &System) -> Result<Self, LabError> {
        if let Some(program) = system.needs.iter().find(|it| tools::find(it).is_none()) {
            let mut why = format!(
                "the program {program} is missing, which --system {} needs",
                system.name
            );
            if let Some(package) = &system.package {
                why += &format!("; on Debian: sudo apt-get install {package}");
            }
            return Err(LabError::Unavailable(why));
        }
        let starting = Some((net_stats::listeners(), Instant::now() + LISTEN_TIMEOUT));
        node.start(&system.replica, &node.folder.log())?;
        Ok(Self { node, starting })
    }

    fn check(&mut self) -> io::Result<()> {
        match self.node.status()? {
            Some(status) => {
                let what = format!("its command exited early, with {status}");
                Err(self.node.failure(&what))
            }
            None => Ok(()),
        }
    }
}

impl Role for ReplicaRole {
    fn poll(&mut self, cx: &mut Context<'_>) -> io::Result<()> {
        if !self.node.is_check_due(cx)? {
            return Ok(());
        }
        if let Some((listeners, deadline)) = self.starting {
            if net_stats::listeners() > listeners || self.node.clock.now() >= deadline {
                self.starting = None;
            }
        }
        self.check()
    }

    fn is_linked(&self) -> bool {
        self.starting.is_none()
    }

    fn start(&mut self, _: &Phases) -> io::Result<()> {
        Ok(())
    }
}

impl NodeRole for ReplicaRole {
    fn effective(&mut self) -> Option<Effective> {
        self.node.effective.clone()
    }

    fn counters(&mut self) -> io::Result<[Counters; 2]> {
        self.node.counters()
    }

    fn usage(&mut self) -> Option<Usage> {
        self.node.usage()
    }

    fn read(&mut self, _: Instant) -> io::Result<Readings> {
        Ok(Readings::default())
    }

    fn set_paused(&mut self, is_paused: bool) {
        if let Some(command) = &mut self.node.command {
            command.set_paused(is_paused);
        }
    }

    fn stop(&mut self, ending: Ending) -> io::Result<Option<Readings>> {
        match ending {
            // It serves the clients until they have ended.
            Ending::Complete => self.check()?,
            Ending::Early => {}
            Ending::Crash => self.node.command = None,
            Ending::Restart => {
                self.node.command = None;
                self.node.folder.keep_for_restart()?;
            }
        }
        Ok(None)
    }

    fn close(&mut self) -> io::Result<()> {
        match self.node.command.take() {
            Some(mut command) => command.terminate(),
            None => Ok(()),
        }
    }

    fn summary(&self) -> serde_json::Result<Option<serde_json::Value>> {
        serde_json::to_value(self.node.summary()).map(Some)
    }
}
