//! What `TCP_INFO` says holds a connection back.

use std::time::Duration;

use libc::tcp_info;

use crate::monitor::{Gauges, Limit, Reading, Recovery};

/// Values of `tcpi_ca_state`.
const CA_RECOVERY: u8 = 3;
const CA_LOSS: u8 = 4;
/// A shorter silence cannot be told from the time between two readings.
const MIN_PROBE_WAIT: Duration = Duration::from_millis(8);

/// The kernel's counts at the last reading.
#[derive(Default)]
pub(super) struct Status {
    retransmissions: u32,
    rtos: u16,
}

impl Status {
    /// `has_backlog` is whether the socket has refused data, and `waited` for how long the
    /// connection has had no acknowledgement.
    pub fn read(&mut self, info: &tcp_info, has_backlog: bool, waited: Duration) -> Reading {
        let mss = u64::from(info.tcpi_snd_mss);
        let left = info.tcpi_sacked + info.tcpi_lost;
        let in_flight = (info.tcpi_unacked + info.tcpi_retrans).saturating_sub(left);
        let outstanding = info.tcpi_bytes_sent - info.tcpi_bytes_retrans;
        let outstanding = outstanding.saturating_sub(info.tcpi_bytes_acked);
        let limit = if info.tcpi_notsent_bytes == 0 {
            has_backlog.then_some(Limit::FlowWindow)
        } else if in_flight >= info.tcpi_snd_cwnd {
            Some(Limit::CongestionWindow)
        } else if outstanding + 2 * mss > info.tcpi_snd_wnd.into() {
            Some(Limit::FlowWindow)
        } else {
            Some(Limit::Pacing)
        };
        Reading {
            gauges: Gauges {
                cwnd: Some(u64::from(info.tcpi_snd_cwnd) * mss),
                rtt: Some(Duration::from_micros(info.tcpi_rtt.into())),
                in_flight: (u64::from(in_flight) * mss).min(outstanding),
            },
            limit,
            is_busy: limit.is_some() || info.tcpi_unacked > 0,
            acked: info.tcpi_bytes_acked,
            recovery: self.recovery(info, waited),
        }
    }

    fn recovery(&mut self, info: &tcp_info, waited: Duration) -> Option<Recovery> {
        let earlier = std::mem::replace(&mut self.retransmissions, info.tcpi_total_retrans);
        let has_timed_out = std::mem::replace(&mut self.rtos, info.tcpi_total_rto) != self.rtos;
        if earlier == self.retransmissions {
            return None;
        }
        // The kernel does not count tail loss probes. One comes two round trips into a silence.
        let silence = waited.saturating_sub(Duration::from_millis(info.tcpi_last_data_sent.into()));
        let is_probe = info.tcpi_ca_state != CA_RECOVERY
            && silence
                >= Duration::from_micros(2 * u64::from(info.tcpi_min_rtt)).max(MIN_PROBE_WAIT);
        Some(if has_timed_out || info.tcpi_ca_state == CA_LOSS {
            Recovery::Rto
        } else if is_probe {
            Recovery::Pto
        } else {
            Recovery::FastRetransmit
        })
    }
}
