//! How many presignatures the dealer makes for threshold ECDSA.

use consensus_shim::SignatureScheme;
use profiles::{ByteSize, network::Node};

use super::{RunConfig, resolve::refuse, within};
use crate::LabError;

/// More than replicas get through in a second with a core each.
const MOST_VIEWS_PER_S: f64 = 5_000.0;
const MAX_PRESIGNATURE_BYTES: ByteSize = ByteSize(256 << 20);

impl RunConfig {
    /// As many as were asked for, or enough for the run on this machine. `None` for other schemes.
    pub(crate) fn presignatures(&self) -> Option<u32> {
        let enough =
            || 100.0 + self.most_views_per_s() * (self.warmup() + self.duration.0).as_secs_f64();
        (self.protocol.scheme() == SignatureScheme::ThresholdEcdsa).then(|| {
            self.protocol
                .presignatures
                .unwrap_or_else(|| enough() as u32)
        })
    }

    fn most_views_per_s(&self) -> f64 {
        let (replicas, size): (Vec<_>, _) = (
            (0..self.replicas).map(Node::Replica).collect(),
            f64::from(self.replicas),
        );
        let least_delay = self
            .network
            .profile()
            .links_among(&replicas)
            .map(|link| link.delay.0.saturating_sub(link.jitter.0))
            .min();
        let cores = std::thread::available_parallelism().map_or(1, usize::from) as f64;
        let by_cpu = match self.charges {
            // What the leader alone does for a view.
            Some(it) => {
                1e6 / (it.sign_message_us
                    + it.combine_us
                    + it.verify_vote_us.min(it.verify_certificate_us)
                    + 2.0 * size * it.packet_us)
            }
            None if self.inventory.is_some() => MOST_VIEWS_PER_S,
            None => MOST_VIEWS_PER_S * (cores / size).min(1.0),
        };
        // A lone request takes four views, and an attempt now and then is in vain.
        let by_load = self.rate.map_or(f64::MAX, |rate| 8.0 * rate);
        by_cpu
            .min(by_load)
            .min(0.5 / least_delay.unwrap_or_default().as_secs_f64())
    }

    pub(super) fn check_presignatures(&self) -> Result<(), LabError> {
        let count = self.presignatures().unwrap_or(1);
        within("presignatures", count, 1..=u32::MAX)?;
        match self.key_plan().presignature_bytes() {
            bytes if bytes > MAX_PRESIGNATURE_BYTES.0 => refuse(format!(
                "{count} presignatures would take {} MiB in each replica, and the limit is \
                 {MAX_PRESIGNATURE_BYTES}; shorten the run, or lower --presignatures",
                bytes >> 20
            )),
            _ => Ok(()),
        }
    }
}
