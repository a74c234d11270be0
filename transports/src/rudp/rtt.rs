//! The RTT estimator of RFC 6298 (SRTT and RTTVAR), under the names of RFC 9002, §5, and the
//! timeouts that follow from it.

use std::time::Duration;

use super::settings::Settings;

/// The RTO is multiplied by at most 2 to this power.
const MAX_BACKOFF: u32 = 6;
/// RFC 6298's G: the time that a timer may take to wake its process.
const GRANULARITY: Duration = Duration::from_millis(1);
/// A spurious probe costs one packet and changes nothing else, so its timer is finer.
const PROBE_GRANULARITY: Duration = Duration::from_micros(50);

#[derive(Debug, Clone, Copy)]
pub struct Estimate {
    pub smoothed_rtt: Duration,
    pub rttvar: Duration,
    pub min_rtt: Duration,
}

#[derive(Debug, Default)]
pub struct RttEstimator {
    settings: Settings,
    /// `None` before the first sample.
    pub estimate: Option<Estimate>,
    /// How often the RTO has doubled since the last sample.
    pub backoff: u32,
}

impl RttEstimator {
    pub fn new(settings: Settings) -> Self {
        Self {
            settings,
            ..Self::default()
        }
    }

    /// RFC 6298, §2.2 and §2.3. `latest_rtt` excludes the peer's ACK delay.
    pub fn update(&mut self, latest_rtt: Duration) {
        self.backoff = 0;
        self.estimate = Some(match self.estimate {
            None => Estimate {
                smoothed_rtt: latest_rtt,
                rttvar: latest_rtt / 2,
                min_rtt: latest_rtt,
            },
            Some(old) => Estimate {
                smoothed_rtt: (7 * old.smoothed_rtt + latest_rtt) / 8,
                rttvar: (3 * old.rttvar + old.smoothed_rtt.abs_diff(latest_rtt)) / 4,
                min_rtt: old.min_rtt.min(latest_rtt),
            },
        });
    }

    /// SRTT + max(G, 4 × RTTVAR), plus the longest ACK delay as in RFC 9002, §6.2.1.
    fn ack_timeout(&self, granularity: Duration) -> Duration {
        self.estimate.map_or(self.settings.initial_rto, |rtt| {
            rtt.smoothed_rtt + granularity.max(4 * rtt.rttvar) + self.settings.ack_delay
        })
    }

    pub fn pto(&self) -> Duration {
        self.ack_timeout(PROBE_GRANULARITY)
    }

    /// The retransmission timeout, which leaves time for the tail loss probes before it.
    pub fn rto(&self) -> Duration {
        let base = self.pto() * self.settings.probes.into() + self.ack_timeout(GRANULARITY);
        let backed_off = base.max(self.settings.min_rto) * (1 << self.backoff);
        backed_off.min(self.settings.max_rto)
    }

    /// Exponential backoff: RFC 6298, §5.5.
    pub fn back_off(&mut self) {
        self.backoff = MAX_BACKOFF.min(self.backoff + 1);
    }

    /// How long after a later packet's ACK a packet is declared lost, as in RACK (RFC 8985).
    pub fn reordering_window(&self, has_seen_reordering: bool) -> Duration {
        match self.estimate {
            None => Duration::ZERO,
            Some(rtt) if has_seen_reordering => rtt.smoothed_rtt / 4 + 2 * rtt.rttvar,
            Some(rtt) => rtt.min_rtt / 8,
        }
    }
}
