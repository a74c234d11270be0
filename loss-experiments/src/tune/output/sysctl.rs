//! `sysctl.conf`: what a machine needs for a profile to hold in the user's own node.

use profiles::{
    ByteSize, Protocol, RtoProfile,
    rto::{SctpSection, TcpSection},
};
use transports::tcp::NamespaceSettings;

/// What the lab's UDP sockets ask for at least.
const MIN_SOCKET_BUFFER: ByteSize = ByteSize(4 << 20);

pub(super) fn file(proto: Protocol, profile: &RtoProfile) -> String {
    let mut lines = vec![format!(
        "# For {proto}. Apply it with: sudo sysctl -p sysctl.conf"
    )];
    match proto {
        Protocol::Tcp => lines.extend(for_tcp(&profile.tcp)),
        _ => {
            let buffer = profile.windows(proto.section()).buffer;
            let ByteSize(bytes) = buffer.unwrap_or(MIN_SOCKET_BUFFER).max(MIN_SOCKET_BUFFER);
            lines.push("# The node asks for this much by SO_RCVBUF and SO_SNDBUF. Keep a larger value that you have.".to_owned());
            lines.extend(["rmem_max", "wmem_max"].map(|name| format!("net.core.{name} = {bytes}")));
        }
    }
    if proto == Protocol::Sctp {
        lines.extend(for_sctp(&profile.sctp));
    }
    lines.join("\n") + "\n"
}

fn for_tcp(asked: &TcpSection) -> Vec<String> {
    let namespace = NamespaceSettings::for_any_socket(asked);
    let congestion = asked.congestion.as_deref().unwrap_or("cubic");
    let mut sysctls = vec![("tcp_congestion_control", congestion.to_owned())];
    sysctls.extend(namespace.sysctls());
    let mut lines = Vec::from_iter(
        sysctls
            .iter()
            .map(|(name, value)| format!("net.ipv4.{name} = {value}")),
    );
    let options = namespace.route_options();
    if !options.is_empty() {
        lines.push(
            "# The rest are options of the route to the peers, which `ip route show` prints:"
                .to_owned(),
        );
        lines.push(format!("#   sudo ip route change ROUTE {options}"));
    }
    if asked.nodelay {
        lines.push("# The node sets TCP_NODELAY on its sockets.".to_owned());
    }
    lines
}

fn for_sctp(asked: &SctpSection) -> Vec<String> {
    let mut lines = vec![
        "# For the kernel's SCTP. A leading - skips a line where that is not loaded.".to_owned(),
    ];
    let timers = asked.timers;
    for (name, span) in [
        ("rto_min", timers.min),
        ("rto_initial", timers.initial),
        ("rto_max", timers.max),
        ("sack_timeout", timers.ack_delay),
    ] {
        if let Some(span) = span {
            lines.push(format!("-net.sctp.{name} = {}", span.0.as_millis().max(1)));
        }
    }
    lines.push(format!("-net.sctp.max_burst = {}", asked.max_burst));
    let stock = SctpSection::default();
    if asked.sack_frequency != stock.sack_frequency {
        lines.push(format!(
            "# The node sets sack_freq of SCTP_DELAYED_SACK to {}.",
            asked.sack_frequency
        ));
    }
    if asked.min_round_trips > 0 {
        lines.push(format!(
            "# Raise rto_min to {} round trips of your longest link.",
            asked.min_round_trips
        ));
    }
    if let Some(packets) = asked.windows.initial_window {
        lines.push(format!(
            "# Only usrsctp has an initial window: usrsctp_sysctl_set_sctp_initial_cwnd({packets})."
        ));
    }
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    fn settings(proto: Protocol) -> Vec<String> {
        let text = file(proto, &RtoProfile::load("Fast").unwrap());
        text.lines()
            .filter(|line| !line.starts_with('#'))
            .map(str::to_owned)
            .collect()
    }

    #[test]
    fn each_transport_gets_its_own_sysctls() {
        assert_eq!(
            settings(Protocol::Tcp),
            [
                "net.ipv4.tcp_congestion_control = cubic",
                "net.ipv4.tcp_wmem = 4096 16384 33554432",
                "net.ipv4.tcp_rmem = 4096 67108864 67108864",
                "net.ipv4.tcp_slow_start_after_idle = 0",
            ]
        );
        assert_eq!(
            settings(Protocol::Quic),
            ["net.core.rmem_max = 8388608", "net.core.wmem_max = 8388608"]
        );
        assert_eq!(
            settings(Protocol::Sctp)[2..],
            [
                "-net.sctp.rto_min = 5",
                "-net.sctp.rto_initial = 250",
                "-net.sctp.rto_max = 1000",
                "-net.sctp.sack_timeout = 2",
                "-net.sctp.max_burst = 0",
            ]
        );
    }
}
