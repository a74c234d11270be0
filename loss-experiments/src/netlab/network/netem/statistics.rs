//! Reads the kernel's counters in this thread's network namespace.

use std::{collections::BTreeMap, io};

use procfs_core::{FromRead, net::InterfaceDeviceStatus};
use serde::Deserialize;
use transports::link::LinkStats;

use crate::{
    LabError,
    tools::{Batch, Tool},
};

/// A qdisc's totals, as `tc` names them.
#[derive(Debug, Clone, Copy, Default, Deserialize)]
pub(super) struct Statistics {
    packets: u64,
    qlen: u64,
    pub drops: u64,
}

impl Statistics {
    /// Sent, still waiting or dropped.
    pub fn offered(&self) -> u64 {
        self.packets + self.qlen + self.drops
    }
}

/// By device and handle.
pub(super) type Qdiscs = BTreeMap<(String, String), Statistics>;

pub(super) fn start_tc() -> Result<Batch, LabError> {
    Tool::TC.start_batch(&["-json", "-statistics"])
}

/// Reads the totals, and runs `changes` immediately afterwards.
pub(super) fn read_qdiscs(tc: Batch, changes: &[String]) -> Result<Qdiscs, LabError> {
    #[derive(Deserialize)]
    struct Qdisc {
        dev: String,
        handle: String,
        #[serde(flatten)]
        statistics: Statistics,
    }
    let commands = [&["qdisc show".to_owned()], changes].concat();
    let all: Vec<Qdisc> = serde_json::from_slice(&tc.run(&commands)?)
        .map_err(|error| LabError::Failed(format!("cannot read tc's counters: {error}")))?;
    let entry = |one: Qdisc| ((one.dev, one.handle), one.statistics);
    Ok(all.into_iter().map(entry).collect())
}

/// The packets and bytes that these interfaces received, and how many packets they dropped.
pub(super) fn interfaces(names: &[String]) -> io::Result<(LinkStats, u64)> {
    let devices =
        InterfaceDeviceStatus::from_file("/proc/thread-self/net/dev").map_err(io::Error::other)?;
    let mut received = LinkStats::default();
    let mut drops = 0;
    for device in names.iter().filter_map(|name| devices.0.get(name)) {
        received.packets += device.recv_packets;
        received.bytes += device.recv_bytes;
        drops += device.recv_drop + device.sent_drop;
    }
    Ok((received, drops))
}
