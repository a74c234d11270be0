//! How long a path needs before its figures are steady.

use std::time::Duration;

use profiles::Span;

use super::{Fault, RunConfig};

const LEAST: Duration = Duration::from_secs(1);
/// Slow start takes up to a dozen to reach the largest block, the pipeline four more to drain what
/// waited meanwhile, and an open loop the rest to work off its backlog.
const ROUND_TRIPS: u32 = 30;
/// Twice the pipeline.
const BLOCKS: u32 = 8;
/// An uplink that needs longer for those blocks is overloaded, which no warm-up cures.
const MOST_FOR_BLOCKS: Duration = Duration::from_secs(30);

impl RunConfig {
    /// The time before the measurement: as asked, or else long enough for the path.
    pub fn warmup(&self) -> Duration {
        self.warmup
            .map_or_else(|| self.usual_warmup(), |span| span.0)
    }

    /// In whole seconds, so that runs on like paths have the same.
    pub(crate) fn usual_warmup(&self) -> Duration {
        let for_blocks = MOST_FOR_BLOCKS.min(BLOCKS * self.time_to_send_a_block());
        let needed = LEAST.max(ROUND_TRIPS * self.longest_round_trip() + for_blocks);
        Duration::from_secs(needed.as_secs_f64().ceil() as u64).min(Span::MAX.0)
    }

    /// The longest that a message and its answer take if neither waits in a queue.
    pub(crate) fn longest_round_trip(&self) -> Duration {
        let profile = self.network.profile();
        let nodes = self.impaired_nodes();
        let one_way = profile
            .links_among(&nodes)
            .map(|link| link.delay.0 + link.jitter.0);
        let lateness = self.fault.iter().map(|fault| match fault {
            Fault::Slow { by, .. } => by.0,
            _ => Duration::ZERO,
        });
        2 * one_way.max().unwrap_or_default() + lateness.max().unwrap_or_default()
    }
}
