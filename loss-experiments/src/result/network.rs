//! The network's self-checks: what it did, beside what it was told.

use std::time::Duration;

use itertools::Itertools;
use transports::link::LinkStats;

use super::schema::{LateMs, NetworkTotals};
use crate::{
    WarningCode, Warnings,
    netlab::{LabSpec, Record},
    numbers::round,
};

/// The switch may add this share of the mean delay, or the times below if they are longer.
const TOLERATED_SHARE: f64 = 0.05;
const TOLERATED_MEDIAN_MS: f64 = 0.15;
const TOLERATED_P99_MS: f64 = 2.0;
/// How late netem may be told of an outage.
const TOLERATED_OUTAGE: Duration = Duration::from_millis(100);

#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Observed {
    pub links: LinkStats,
    /// `None` without a switch.
    pub switch_drops: Option<u64>,
    /// `None` where the kernel does not tell.
    pub socket_drops: Option<u64>,
    pub lateness: Option<[Duration; 3]>,
    pub outage_lateness: Duration,
}

impl Observed {
    /// What the switch counted in the measured time, or netem on all real hosts.
    pub fn by_forwarders(record: &Record, socket_drops: Option<u64>) -> Option<Self> {
        let mut total = None;
        for interval in record.intervals() {
            let counters = [interval.first, interval.last].map(|it| it.readings.forwarder);
            let [Some(first), Some(last)] = counters else {
                continue;
            };
            let total = total.get_or_insert(Self {
                socket_drops,
                lateness: last.lateness,
                ..Self::default()
            });
            total.links += last.links - first.links;
            *total.switch_drops.get_or_insert(0) +=
                last.buffer_drops.saturating_sub(first.buffer_drops);
            total.outage_lateness = total.outage_lateness.max(last.outage_lateness);
        }
        total
    }

    /// The totals, and a warning for each way in which the network departed from `spec`.
    pub fn check(&self, spec: &LabSpec) -> (NetworkTotals, Warnings) {
        let links = self.links;
        let switch_drops = self.switch_drops;
        let socket_drops = self.socket_drops;
        let outage_lateness = self.outage_lateness;
        let percent =
            |count: f64| (links.exposed > 0).then(|| round(100.0 * count / links.exposed as f64));
        let ms = |time: Duration| round(time.as_secs_f64() * 1e3);
        let late_ms = self.lateness.map(|all| all.map(ms));
        let queue_drops = links.overflowed + links.overflowed_downlink;
        let mut totals = NetworkTotals {
            packets: Some(links.packets),
            bytes: Some(links.bytes),
            dropped: Some(links.lost + links.cut),
            outage_drops: Some(links.cut),
            configured_loss_percent: percent(links.expected_losses),
            observed_loss_percent: percent(links.lost as f64),
            unintended_drops: socket_drops
                .map(|at_sockets| at_sockets + switch_drops.unwrap_or(0) + queue_drops),
            queue_drops: Some(queue_drops),
            switch_drops,
            socket_drops,
            late_ms: late_ms.map(|[p50, p99, max]| LateMs { p50, p99, max }),
            distorted: false,
        };
        let findings = [
            self.wrong_loss(&totals),
            drops_by_the_lab(&totals),
            late(&totals, spec),
            (outage_lateness > TOLERATED_OUTAGE)
                .then(|| format!("an outage or a change came {outage_lateness:.0?} late")),
        ];
        let mut warnings = Warnings::default();
        for finding in findings.into_iter().flatten() {
            let text = format!("the network was distorted: {finding}");
            warnings.add(WarningCode::Distorted, text);
        }
        totals.distorted = !warnings.is_empty();
        (totals, warnings)
    }

    fn wrong_loss(&self, totals: &NetworkTotals) -> Option<String> {
        let observed = totals.observed_loss_percent?;
        let configured = totals.configured_loss_percent?;
        (!self.links.is_plausible()).then(|| {
            format!(
                "it lost {observed}% of packets, further from {configured}% than chance explains"
            )
        })
    }
}

/// A full uplink queue is none of these: it is the network that was asked for, and congestion
/// control finds the bandwidth by filling it.
fn drops_by_the_lab(totals: &NetworkTotals) -> Option<String> {
    let places = [
        (totals.switch_drops, "the switch"),
        (totals.socket_drops, "the nodes' sockets and ports"),
    ];
    let named = |(count, place): (Option<u64>, _)| {
        Some(format!("{} in {place}", count.filter(|n| *n > 0)?))
    };
    let places = places.into_iter().filter_map(named).join(" and ");
    (!places.is_empty())
        .then(|| format!("full buffers dropped packets on top of the loss asked for, {places}"))
}

fn late(totals: &NetworkTotals, spec: &LabSpec) -> Option<String> {
    let LateMs { p50, p99, .. } = totals.late_ms.clone()?;
    let links = spec.links();
    let total_delay: f64 = links.iter().map(|link| link.delay.millis()).sum();
    let share = TOLERATED_SHARE * total_delay / links.len().max(1) as f64;
    (p50 > share.max(TOLERATED_MEDIAN_MS) || p99 > share.max(TOLERATED_P99_MS)).then(|| {
        format!(
            "the switch ran late, by {p50} ms at the median and {p99} ms at the 99th percentile"
        )
    })
}

#[cfg(test)]
mod tests {
    use transports::link::Conditions;

    use super::*;

    fn warnings(delay: &str, change: impl FnOnce(&mut Observed)) -> String {
        let mut spec = LabSpec::new(crate::Backend::Switch, 4, 1, Default::default());
        spec.network.conditions.delay = delay.parse().unwrap();
        let mut observed = Observed::default();
        let conditions = Conditions {
            loss: "1%".parse().unwrap(),
            ..Conditions::default()
        };
        observed.links.expose(&conditions, 100_000);
        observed.links.lost = 1_000;
        change(&mut observed);
        let (totals, warnings) = observed.check(&spec);
        assert_eq!(totals.distorted, !warnings.is_empty());
        warnings.iter().map(ToString::to_string).collect()
    }

    #[test]
    fn a_network_that_departs_from_its_settings_says_how() {
        assert_eq!(warnings("0", |seen| seen.links.lost = 1_150), "");
        assert!(warnings("0", |seen| seen.links.lost = 1_170).contains("1.17% of packets"));
        assert!(warnings("0", |seen| seen.switch_drops = Some(3)).ends_with("3 in the switch"));
        assert_eq!(warnings("0", |seen| seen.links.overflowed = 500), "");
        let run_late = |seen: &mut Observed| seen.lateness = Some([Duration::from_millis(1); 3]);
        assert!(warnings("10ms", run_late).contains("ran late, by 1 ms"));
        assert_eq!(warnings("30ms", run_late), "");
    }
}
