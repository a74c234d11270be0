//! What a profile comes to in each protocol.

use profiles::{RtoProfile, Span};
use transports::{Effective, Protocol, SetupError, Stack};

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
            let is_named = effective.departures.iter().any(|d| d.starts_with(&note));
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
