//! Reads the kernel's counters in this thread's network namespace.

use std::{collections::BTreeMap, fs, io};

use serde::Deserialize;
use transports::link::Tally;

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

/// A `tc` that is ready to read the qdiscs' totals.
pub(super) struct Reader(Batch);

impl Reader {
    pub fn start() -> Result<Self, LabError> {
        Tool::TC.start_batch(&["-json", "-statistics"]).map(Self)
    }

    /// Reads them, and then at once makes `changes`.
    pub fn read_before(self, changes: &[String]) -> Result<Qdiscs, LabError> {
        #[derive(Deserialize)]
        struct Qdisc {
            dev: String,
            handle: String,
            #[serde(flatten)]
            statistics: Statistics,
        }
        let commands = [&["qdisc show".to_owned()], changes].concat();
        let all: Vec<Qdisc> = serde_json::from_slice(&self.0.run(&commands)?)
            .map_err(|error| LabError::Failed(format!("cannot read tc's counters: {error}")))?;
        Ok(all
            .into_iter()
            .map(|one| ((one.dev, one.handle), one.statistics))
            .collect())
    }
}

/// The packets and bytes that came in through these interfaces, and how many they dropped.
pub(super) fn interfaces(names: &[String]) -> io::Result<(Tally, u64)> {
    let (mut came_in, mut drops) = (Tally::default(), 0);
    let table = fs::read_to_string("/proc/thread-self/net/dev")?;
    for (name, columns) in table.lines().filter_map(|line| line.split_once(':')) {
        let columns = columns
            .split_whitespace()
            .filter_map(|column| column.parse().ok());
        let columns: Vec<u64> = columns.collect();
        if let [
            bytes,
            packets,
            _,
            dropped_in,
            _,
            _,
            _,
            _,
            _,
            _,
            _,
            dropped_out,
            ..,
        ] = columns[..]
        {
            if names.iter().any(|wanted| wanted == name.trim()) {
                came_in.packets += packets;
                came_in.bytes += bytes;
                drops += dropped_in + dropped_out;
            }
        }
    }
    Ok((came_in, drops))
}
