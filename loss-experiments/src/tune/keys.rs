//! The values that a search tries. None changes what a transport promises, such as its order.

use profiles::{Override, RtoProfile, Section};

/// Each key with its values. Those that gain most on a long link come first, since the budget may
/// not reach the last.
const VALUES: &[(&str, &[&str])] = &[
    ("tcp.congestion", &["bbr", "cubic"]),
    ("tcp.idle_restart", &["false"]),
    ("tcp.buffer", &["32MiB"]),
    ("tcp.min", &["8ms", "50ms"]),
    ("tcp.initial_window", &["32", "100"]),
    ("tcp.quickack", &["true"]),
    ("tcp.autocorking", &["false"]),
    ("sctp.max_burst", &["0", "16"]),
    ("sctp.buffer", &["2560KiB", "8MiB"]),
    ("sctp.min", &["5ms", "50ms", "200ms"]),
    ("sctp.min_round_trips", &["2", "3"]),
    ("sctp.ack_delay", &["2ms", "20ms"]),
    ("sctp.sack_frequency", &["1"]),
    ("sctp.initial_window", &["10", "100"]),
    ("quic.congestion", &["bbr", "cubic"]),
    ("quic.buffer", &["8MiB", "32MiB"]),
    ("quic.initial_window", &["32", "100"]),
    ("quic.ack_delay", &["1ms", "5ms"]),
    ("quic.packet_threshold", &["20"]),
    ("rudp.congestion", &["model", "cubic"]),
    ("rudp.buffer", &["32MiB"]),
    ("rudp.selective", &["true"]),
    ("rudp.gaps", &["true"]),
    ("rudp.repair", &["true"]),
    ("rudp.copies", &["1", "2"]),
    ("rudp.probes", &["1", "3"]),
    ("rudp.pacing", &["true"]),
    ("rudp.ack_delay", &["1ms", "5ms"]),
    ("rudp.initial_window", &["32", "100"]),
];

fn parse(key: &str, value: &str) -> Override {
    format!("{key}={value}")
        .parse()
        .expect("a test reads them all")
}

pub(super) fn values(section: Section) -> impl Iterator<Item = Override> {
    let all = VALUES
        .iter()
        .flat_map(|(key, values)| values.iter().map(|value| parse(key, value)));
    all.filter(move |it| it.section() == Some(section))
}

/// Some keys gain only together, so a search also starts from `Fast`.
pub(super) fn of_fast(section: Section) -> Vec<Override> {
    RtoProfile::load("Fast")
        .expect("it is built in")
        .overrides(section)
}

/// For RUDP, the one transport that can be without.
pub(super) fn congestion_control() -> Override {
    parse("rudp.congestion", "cubic")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_value_is_valid_and_keeps_congestion_control() {
        let mut count = 0;
        for section in Section::ALL {
            count += values(*section).count();
            for value in values(*section).chain(of_fast(*section)) {
                assert_ne!(value.to_string(), "rudp.congestion=none");
            }
        }
        assert_eq!(
            count,
            VALUES.iter().map(|(_, values)| values.len()).sum::<usize>()
        );
    }
}
