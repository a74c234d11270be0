//! What the settings allow at best.

use std::time::Duration;

use transports::link::Impairment;

use super::run_config::{Impair, RunConfig};
use crate::{
    Backend,
    floor::{Floor, IdealConsensus, views_per_request, without_limits},
    traffic,
};

impl RunConfig {
    /// `None` for a system, whose work is not known, and on real hosts, whose network is not.
    pub(crate) fn floor(&self, measured: Duration) -> Option<Floor> {
        self.floor_on(&self.lab_spec().impairment(), measured)
    }

    /// The milliseconds of the mean `floor` in which an uplink or a downlink carries bytes.
    pub(crate) fn serialization_ms(&self, floor: Floor, measured: Duration) -> f64 {
        let spec = self.lab_spec();
        if !spec.limits_bandwidth() && !spec.limits_downlink() {
            return 0.0;
        }
        let mut network = spec.impairment();
        network.profile = without_limits(network.profile);
        let by_delay = self.floor_on(&network, measured);
        by_delay.map_or(0.0, |it| (floor.mean - it.mean).max(0.0))
    }

    fn floor_on(&self, network: &Impairment, measured: Duration) -> Option<Floor> {
        if self.system.name.is_some() || self.network.backend == Backend::Hosts {
            return None;
        }
        if let Some(plan) = self.traffic_plan() {
            return Floor::of(network, measured, |stage| {
                traffic::ideal_latencies(&plan, stage)
            });
        }
        Floor::of(network, measured, |stage| {
            let impairs_clients = self.impair == Impair::All;
            let settings = self.consensus_settings();
            IdealConsensus::new(settings, stage, impairs_clients, self.bytes_in_block())
                .latencies(network.warmup..network.warmup + measured)
        })
    }

    /// The batch with which no request of consensus would wait for room in a block, if that is
    /// larger than the run's.
    pub(crate) fn larger_batch(&self, floor: Floor) -> Option<usize> {
        let views = views_per_request(self.protocol.consensus) as f64;
        let in_flight = match self.rate {
            Some(rate) => rate * floor.mean / 1e3,
            None => (self.in_flight? * usize::from(self.clients)) as f64,
        };
        let needed = (in_flight / views).ceil() as usize;
        // A larger block would only wait longer for an uplink that is too slow.
        let would_help = self.replacement().is_none() && self.uplink_too_slow().is_none();
        (would_help && needed > self.batch).then_some(needed)
    }
}
