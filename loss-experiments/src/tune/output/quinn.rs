//! `quinn.rs`: a profile as the `TransportConfig` of the user's own node.

use profiles::{
    Span,
    rto::{QuicCongestion, QuicSection},
};
use transports::Effective;

/// It sets all that the lab does, since quinn's own defaults are not the lab's.
pub(super) fn source(asked: &QuicSection, effective: &Effective) -> String {
    let controller = match asked.congestion {
        QuicCongestion::Cubic => "CubicConfig",
        QuicCongestion::Reno => "NewRenoConfig",
        QuicCongestion::Bbr => "BbrConfig",
    };
    let duration = |span: Span| format!("std::time::Duration::from_micros({})", span.0.as_micros());
    let mut lines = vec![format!(
        "let mut controller = quinn::congestion::{controller}::default();"
    )];
    if let Some(packets) = effective.windows.initial_window {
        lines.push(format!("controller.initial_window({packets} * 1472);"));
    }
    lines.extend([
        "let mut config = quinn::TransportConfig::default();".to_owned(),
        "config.congestion_controller_factory(std::sync::Arc::new(controller));".to_owned(),
        format!("config.packet_threshold({});", asked.packet_threshold),
    ]);
    if let Some(rtt) = asked.timers.initial {
        lines.push(format!("config.initial_rtt({});", duration(rtt)));
    }
    if let Some(buffer) = effective.windows.buffer {
        lines.extend([
            format!("let buffer: u32 = {};", buffer.0),
            "config.send_window(buffer.into());".to_owned(),
            "config.receive_window(buffer.into());".to_owned(),
            "config.stream_receive_window(buffer.into());".to_owned(),
        ]);
    }
    if let Some(delay) = asked.timers.ack_delay.and(effective.timers.ack_delay) {
        lines.extend([
            "let mut acks = quinn::AckFrequencyConfig::default();".to_owned(),
            format!("acks.max_ack_delay(Some({}));", duration(delay)),
            "acks.reordering_threshold(1_u32.into());".to_owned(),
            "config.ack_frequency_config(Some(acks));".to_owned(),
        ]);
    }
    format!(
        "/// For quinn 0.11, on both ends of each connection.\n\
         pub fn transport_config() -> quinn::TransportConfig {{\n    {}\n    config\n}}\n",
        lines.join("\n    ")
    )
}

#[cfg(all(test, feature = "quic"))]
mod tests {
    use profiles::{Protocol, RtoProfile};
    use quinn_proto as quinn;
    use transports::Stack;

    include!("../../../tests/samples/tune/quinn.rs");

    #[test]
    fn the_source_for_fast_is_one_that_quinn_takes() {
        let fast = RtoProfile::load("Fast").unwrap();
        let effective = Stack::from(Protocol::Quic).preview(&fast, true).unwrap();
        assert_eq!(
            super::source(&fast.quic, &effective),
            include_str!("../../../tests/samples/tune/quinn.rs")
        );
        assert!(format!("{:?}", transport_config()).contains("send_window: 8388608"));
    }
}
