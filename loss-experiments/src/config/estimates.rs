//! What follows from the settings by arithmetic, and the warm-up that this calls for.

use std::time::Duration;

use consensus_shim::{BlockContents, wire::REQUEST_HEADER_BYTES};
use profiles::{Bandwidth, Span, network::Node};

use super::run_config::RunConfig;
use crate::traffic::{Load, TrafficPlan};

const HASH_BYTES: usize = 32;
const MIN_WARMUP: Duration = Duration::from_secs(1);
/// Slow start takes up to a dozen to reach the largest block, the pipeline four more to drain what
/// waited meanwhile, and an open loop the rest to work off its backlog.
const WARMUP_RTTS: u32 = 30;
/// Twice the pipeline.
const WARMUP_BLOCKS: u32 = 8;
/// An uplink that needs longer for those blocks is overloaded, which no warm-up cures.
const MAX_TIME_FOR_BLOCKS: Duration = Duration::from_secs(30);

impl RunConfig {
    /// The time before the measurement: as asked, or else long enough for the path.
    pub fn warmup(&self) -> Duration {
        self.warmup
            .map_or_else(|| self.default_warmup(), |span| span.0)
    }

    /// In whole seconds, so that runs on similar paths have the same.
    pub(crate) fn default_warmup(&self) -> Duration {
        let max_rtt = self.network_spec().max_rtt();
        let per_block = match self.traffic_plan() {
            Some(plan) => self.time_for_round(&plan),
            None => self.time_for_block(max_rtt),
        };
        let for_blocks = per_block
            .saturating_mul(WARMUP_BLOCKS)
            .min(MAX_TIME_FOR_BLOCKS);
        let needed = MIN_WARMUP.max(WARMUP_RTTS * max_rtt + for_blocks);
        Duration::from_secs(needed.as_secs_f64().ceil() as u64).min(Span::MAX.0)
    }

    /// What the busiest uplink or downlink needs for a round.
    fn time_for_round(&self, plan: &TrafficPlan) -> Duration {
        let load = Load::of(plan);
        let network = self.network_spec().network;
        let time = |node: u16| {
            let capacity = network.uplink(Node::Replica(node));
            let [sent, received] = [&load.sent, &load.received].map(|it| it[usize::from(node)]);
            let sending = capacity.bandwidth.time_for(sent.bytes_per_round as usize);
            sending.max(
                capacity
                    .downlink
                    .time_for(received.bytes_per_round as usize),
            )
        };
        (0..plan.nodes).map(time).max().unwrap_or_default()
    }

    /// What the leader's uplink needs for a block, or a follower's downlink.
    fn time_for_block(&self, max_rtt: Duration) -> Duration {
        let requests = match self.rate {
            Some(rate) => (rate * max_rtt.as_secs_f64()).ceil().max(1.0) as usize,
            None => self.in_flight.unwrap_or(self.batch) * usize::from(self.clients),
        };
        let block_bytes = requests.min(self.batch) * self.proposal_bytes_per_request();
        let downlink = self.network_spec().network.capacity.downlink;
        let receiving = downlink.time_for(block_bytes / usize::from(self.replicas.max(2) - 1));
        self.leader_bandwidth().time_for(block_bytes).max(receiving)
    }

    /// What the leader sends for each request that it proposes, to all of its receivers.
    pub(super) fn proposal_bytes_per_request(&self) -> usize {
        let followers = usize::from(self.replicas).saturating_sub(1);
        let receivers = self.protocol.tree_fanout().map_or(followers, usize::from);
        receivers.min(followers) * self.bytes_in_block()
    }

    /// What a request takes in a block.
    pub(super) fn bytes_in_block(&self) -> usize {
        match self.protocol.blocks {
            BlockContents::Payloads => REQUEST_HEADER_BYTES + self.payload.0,
            BlockContents::Hashes => HASH_BYTES,
        }
    }

    /// That of the first leader.
    pub(super) fn leader_bandwidth(&self) -> Bandwidth {
        let network = self.network_spec().network;
        network.uplink(Node::Replica(0)).bandwidth
    }
}
