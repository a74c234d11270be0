//! The settings that a profile gives each protocol.

use profiles::{RtoProfile, Span};
use transports::{
    Config, Effective, PeerId, Protocol, SetupError, Socket, Stack, rudp::Rudp,
    tcp::NamespaceSettings,
};

fn preview(protocol: Protocol, profile: &str) -> Result<Effective, SetupError> {
    Stack::from(protocol).preview(&RtoProfile::parse("test", profile).unwrap(), false)
}

fn millis(effective: &Effective) -> [Option<f64>; 4] {
    effective
        .timers
        .by_key()
        .map(|(_, span)| span.map(Span::millis))
}

#[test]
fn each_timer_is_in_force_or_named_with_what_is() {
    let s50 = RtoProfile::load("S50").unwrap();
    for &protocol in Protocol::ALL {
        let effective = Stack::from(protocol).preview(&s50, false).unwrap();
        for (key, actual) in effective.timers.by_key() {
            let note = match actual {
                Some(actual) => format!("{protocol}: {key} is {actual}, not 50ms"),
                None => format!("{protocol}: {key} (50ms) is not applicable"),
            };
            let is_named = effective.departures.values().any(|d| d.starts_with(&note));
            assert_eq!(
                is_named,
                actual != Some(Span::from_millis(50)),
                "{effective:?}"
            );
        }
    }
}

#[test]
fn sctps_stock_timers_yield_to_stated_ones() {
    let effective = preview(Protocol::Sctp, "max = '1.5ms'\nack_delay = '2s'").unwrap();
    assert_eq!(millis(&effective), [2.0, 2.0, 2.0, 500.0].map(Some));
}

#[test]
fn quic_takes_an_initial_rtt_an_ack_delay_and_a_controller() {
    let profile = "initial = '5ms'\nmin = '1ms'\nack_delay = '2ms'\nquic.congestion = 'bbr'";
    let effective = preview(Protocol::Quic, profile).unwrap();
    assert_eq!(millis(&effective), [Some(5.0), None, None, Some(2.0)]);
    assert_eq!(effective.congestion_control.unwrap(), "bbr");
}

#[test]
fn tcps_congestion_control_is_set_by_name() {
    let preview = |name: &str| preview(Protocol::Tcp, &format!("tcp.congestion = '{name}'"));
    assert_eq!(preview("reno").unwrap().congestion_control.unwrap(), "reno");
    assert!(matches!(preview("cubik"), Err(SetupError::Unknown(_))));
}

#[test]
fn tcps_ack_delay_is_below_its_minimum_rto_where_the_socket_takes_that() {
    let timers = preview(Protocol::Tcp, "min = '20ms'").unwrap().timers;
    let is_taken = timers.min == Some(Span::from_millis(20));
    assert!(timers.ack_delay <= timers.min);
    assert_eq!(timers.ack_delay < Some(Span::from_millis(20)), is_taken);
}

#[test]
fn a_routes_minimum_rto_above_200ms_leaves_tcps_ack_delay_alone() {
    let text = "min = '400ms'\nack_delay = '200ms'";
    let asked = RtoProfile::parse("test", text).unwrap().tcp;
    let mut effective = preview(Protocol::Tcp, text).unwrap();
    NamespaceSettings::for_own_sockets(&asked).account_for_route(&mut effective, &asked);
    assert_eq!(effective.timers.min, asked.timers.min);
    assert_eq!(effective.timers.ack_delay, asked.timers.ack_delay);
    assert_eq!(effective.departures.get("ack_delay"), None);
}

#[tokio::test]
async fn a_socket_buffer_that_the_kernel_cuts_names_the_sysctl() {
    let mut config = Config::new(PeerId(0), []);
    config.profile.apply(&["buffer=512MiB".parse().unwrap()]);
    let socket = Socket::bind(Protocol::Rudp, ([127, 0, 0, 1], 0).into()).unwrap();
    let buffer = socket
        .join(config)
        .unwrap()
        .effective()
        .socket_buffer
        .unwrap();
    assert_eq!(buffer.asked, 512 << 20);
    assert!(
        buffer
            .remedy()
            .unwrap()
            .contains("net.core.rmem_max=536870912")
    );
}

#[test]
fn a_preview_names_what_would_secure_the_links() {
    for (protocol, name) in [(Protocol::Tcp, "TLS 1.3"), (Protocol::Udp, "DTLS 1.2")] {
        let effective = Stack::from(protocol).preview(&RtoProfile::default(), true);
        assert_eq!(effective.unwrap().security.unwrap(), name);
    }
}

#[test]
fn a_datagram_leaves_room_for_the_header_of_either_ip() {
    for (address, bytes) in [("127.0.0.1:1", 1_472), ("[::1]:1", 1_452)] {
        let config = Config::new(PeerId(0), [(PeerId(1), address.parse().unwrap())]);
        assert_eq!(config.datagram_bytes(), bytes);
    }
}

#[test]
fn rudp_refuses_what_it_could_not_work_with() {
    let refusal = |protocol, packet_bytes, change: fn(&mut RtoProfile)| {
        let mut config = Config::new(PeerId(0), []);
        change(&mut config.profile);
        let made = Rudp::new(
            protocol,
            &config,
            packet_bytes,
            1,
            std::time::Instant::now(),
        );
        made.err().unwrap().to_string()
    };
    assert!(refusal(Protocol::Tcp, 1_472, |_| {}).contains("not a variant of RUDP"));
    assert!(refusal(Protocol::Rudp, 999, |_| {}).contains("1,000 bytes or more"));
    assert!(refusal(Protocol::Rudp, 1_472, |it| it.rudp.window = Some(0)).contains("window is 0"));
    assert!(
        refusal(Protocol::Rudp, 1_472, |it| it.rudp.timers.max =
            Some(Span::ZERO))
        .contains("max is 0")
    );
}
