//! Faults as link events and process events, by host number. Times count from the end of warm-up.

use std::{collections::BTreeMap, ops::Range, time::Duration};

use serde::{Deserialize, Serialize};
use transports::link::Outage;
use transports_sim::ProcessFaults;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Faults {
    pub outages: Vec<Outage>,
    /// The sender, the receiver, and the time from which their next packet is lost.
    pub drops: Vec<(u16, u16, Duration)>,
    /// A crash here is final, and after all restarts.
    pub processes: BTreeMap<u16, ProcessFaults>,
    /// From each crash that a host recovers from until it starts again, in the order of time.
    pub downtimes: BTreeMap<u16, Vec<Range<Duration>>>,
    /// How late each message of a slow host leaves.
    pub send_delays: BTreeMap<u16, Duration>,
}

impl Faults {
    pub fn of_process(&self, host: u16) -> ProcessFaults {
        self.processes.get(&host).cloned().unwrap_or_default()
    }

    /// The next downtime of `host` after so many `restarts`.
    pub fn downtime(&self, host: u16, restarts: u16) -> Option<Range<Duration>> {
        self.downtimes
            .get(&host)?
            .get(usize::from(restarts))
            .cloned()
    }

    /// The faults of the process that `host` has after so many `restarts`.
    pub fn of_incarnation(&self, host: u16, restarts: u16) -> ProcessFaults {
        let mut faults = self.of_process(host);
        if let Some(downtime) = self.downtime(host, restarts) {
            faults.crash = Some(downtime.start);
        }
        faults
    }
}
