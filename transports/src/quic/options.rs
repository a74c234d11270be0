//! What a profile comes to in quinn.

use std::{sync::Arc, time::Duration};

use profiles::{
    Protocol, RtoProfile, Span, Timers,
    rto::{QuicCongestion, QuicStreams},
};
use quinn_proto::{
    AckFrequencyConfig, TransportConfig, VarInt,
    congestion::{BbrConfig, ControllerFactory, CubicConfig, NewRenoConfig},
};

use crate::{Effective, SetupError, security};

/// RFC 9002's.
const STOCK_INITIAL_RTT: Span = Span::from_millis(333);
/// quinn asks for no longer a delay than this, unless the RTT is longer.
const STOCK_ACK_DELAY: Span = Span::from_millis(25);
const LEAST_ACK_DELAY: Span = Span::from_millis(1);
/// By the answer to these, an end learns that the other has restarted.
const KEEP_ALIVE: Duration = Duration::from_secs(1);
const WINDOW_BYTES: u32 = 4 << 20;
const OPEN_STREAMS: u32 = 1024;

pub(crate) fn preview(profile: &RtoProfile) -> Effective {
    let asked = &profile.quic;
    let ack_delay = asked.timers.ack_delay.unwrap_or(STOCK_ACK_DELAY);
    let mut effective = Effective {
        timers: Timers {
            initial: asked.timers.initial.or(Some(STOCK_INITIAL_RTT)),
            ack_delay: Some(ack_delay.clamp(LEAST_ACK_DELAY, STOCK_ACK_DELAY)),
            ..Timers::default()
        },
        congestion_control: Some(asked.congestion.to_string()),
        security: Some(security::TLS.to_owned()),
        ordered: asked.streams == QuicStreams::PerPeer,
        ..Effective::default()
    };
    effective.note_departures(Protocol::Quic, &asked.timers, |key| match key {
        "ack_delay" => "quinn takes 1ms to 25ms",
        _ => "QUIC's probe timeout has no bounds",
    });
    effective
}

pub(super) fn transport_config(
    profile: &RtoProfile,
    datagram_bytes: usize,
) -> Result<Arc<TransportConfig>, SetupError> {
    let timers = preview(profile).timers;
    // RFC 9002's. quinn's own is for 1,200 bytes, and too small for two jumbo frames.
    let window = 14_720.clamp(2 * datagram_bytes, 10 * datagram_bytes) as u64;
    let controller: Arc<dyn ControllerFactory + Send + Sync> = match profile.quic.congestion {
        QuicCongestion::Cubic => Arc::new(CubicConfig::default().initial_window(window).clone()),
        QuicCongestion::Reno => Arc::new(NewRenoConfig::default().initial_window(window).clone()),
        QuicCongestion::Bbr => Arc::new(BbrConfig::default()),
        other => return Err(SetupError::Invalid(format!("quinn has no {other}"))),
    };
    // The sender asks its peer for the delay, by the ACK frequency extension.
    let ack_frequency = timers
        .ack_delay
        .filter(|delay| *delay < STOCK_ACK_DELAY)
        .map(|delay| {
            let mut config = AckFrequencyConfig::default();
            config.max_ack_delay(Some(delay.0));
            config
        });
    let mut config = TransportConfig::default();
    config
        .initial_rtt(timers.initial.unwrap_or(STOCK_INITIAL_RTT).0)
        .ack_frequency_config(ack_frequency)
        .congestion_controller_factory(controller)
        .initial_mtu(datagram_bytes as u16)
        .min_mtu(datagram_bytes as u16)
        .mtu_discovery_config(None)
        .max_idle_timeout(None)
        .keep_alive_interval(Some(KEEP_ALIVE))
        .max_concurrent_bidi_streams(VarInt::from_u32(0))
        .max_concurrent_uni_streams(OPEN_STREAMS.into())
        .datagram_receive_buffer_size(None)
        .receive_window(WINDOW_BYTES.into())
        .stream_receive_window(WINDOW_BYTES.into())
        .send_window(WINDOW_BYTES.into());
    Ok(Arc::new(config))
}
