//! What a node of a system says at its end.

use std::time::Duration;

use profiles::network::Node;
use serde::{Deserialize, Serialize};

use crate::{WarningCode, Warnings, files, netlab::Record, result::NODES};

#[derive(Serialize, Deserialize)]
pub(crate) struct Summary {
    pub node: Node,
    pub warnings: Warnings,
    /// Of a node on a real host.
    pub log: Option<String>,
    /// Of a client: the requests of the measured time that failed.
    pub failed: Option<u64>,
    /// Of a client: the longest that none of its requests completed while one was due.
    pub longest_gap: Option<Duration>,
}

impl Summary {
    pub fn all(record: &Record) -> Vec<Self> {
        let parse = |summary| Self::deserialize(summary).ok();
        record.summaries.iter().filter_map(parse).collect()
    }
}

/// Puts the logs that real hosts have sent where those of local nodes are.
pub(crate) fn store_remote_logs(record: &mut Record) {
    let folder = record.spec.recordings.folder.join(NODES);
    for Summary { node, log, .. } in Summary::all(record) {
        let Some(log) = log else { continue };
        // If this fails, so does the write, which says why.
        let _ = std::fs::create_dir_all(&folder);
        if let Err(error) = files::replace(&folder.join(format!("{node}.log")), log.as_bytes()) {
            let text = error.to_string();
            record.warnings.add(WarningCode::RecordingFailed, text);
        }
    }
}
