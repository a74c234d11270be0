//! The settings that a profile gives quinn.

use std::{sync::Arc, time::Duration};

use profiles::{
    ByteSize, Protocol, Section, Span, Timers, Windows,
    rto::{QuicCongestion, QuicSection, QuicStreams},
};
use quinn_proto::{
    AckFrequencyConfig, TransportConfig, VarInt,
    congestion::{BbrConfig, ControllerFactory, CubicConfig, NewRenoConfig},
};

use super::congestion::{Factory, Shared};
use crate::{Config, Effective, Setting, effective::TLS};

/// RFC 9002's kInitialRtt.
const STOCK_INITIAL_RTT: Span = Span::from_millis(333);
/// quinn asks for no longer a delay than this, unless the RTT is longer.
const STOCK_ACK_DELAY: Span = Span::from_millis(25);
const MIN_ACK_DELAY: Span = Span::from_millis(1);
/// The stateless reset that answers a keep-alive reveals that the peer has restarted.
pub(super) const KEEP_ALIVE: Duration = Duration::from_secs(1);
const STOCK_BUFFER: ByteSize = ByteSize(4 << 20);

/// In bytes, for every controller. Left alone, quinn's BBR would start at 16 times the others'.
fn initial_window(asked: &QuicSection, datagram_bytes: usize) -> usize {
    match asked.windows.initial_window {
        Some(packets) => usize::from(packets) * datagram_bytes,
        // RFC 9002's. quinn's own is for 1,200 bytes, and too small for two jumbo frames.
        None => 14_720.clamp(2 * datagram_bytes, 10 * datagram_bytes),
    }
}

fn ack_delay(asked: &QuicSection) -> Span {
    let delay = asked.timers.ack_delay.unwrap_or(STOCK_ACK_DELAY);
    delay.clamp(MIN_ACK_DELAY, STOCK_ACK_DELAY)
}

pub(super) fn buffer(config: &Config) -> u32 {
    config.profile.quic.windows.buffer.unwrap_or(STOCK_BUFFER).0 as u32
}

pub(super) fn effective(config: &Config) -> Effective {
    let asked = &config.profile.quic;
    let datagram_bytes = config.datagram_bytes();
    let mut effective = Effective {
        timers: Timers {
            initial: asked.timers.initial.or(Some(STOCK_INITIAL_RTT)),
            ack_delay: Some(ack_delay(asked)),
            ..Timers::default()
        },
        windows: Windows {
            buffer: asked.windows.buffer.or(Some(STOCK_BUFFER)),
            send_queue: Some(config.send_queue(Section::Quic)),
            initial_window: Some((initial_window(asked, datagram_bytes) / datagram_bytes) as u16),
            idle_restart: asked.windows.idle_restart.or(Some(false)),
        },
        congestion_control: Some(asked.congestion.to_string()),
        security: Some(TLS.to_owned()),
        ordered: asked.streams == QuicStreams::PerPeer,
        lanes: config.lanes,
        ..Effective::default()
    };
    effective.set("streams", Setting::Name(asked.streams.to_string()));
    let threshold = asked.packet_threshold.into();
    effective.set("packet_threshold", Setting::Count(threshold));
    effective.note_timers(Protocol::Quic, &asked.timers, |key| match key {
        "ack_delay" => "quinn takes 1ms to 25ms",
        _ => "QUIC's probe timeout has no bounds",
    });
    effective
}

pub(super) fn transport_config(config: &Config, shared: Arc<Shared>) -> Arc<TransportConfig> {
    let asked = &config.profile.quic;
    let datagram_bytes = config.datagram_bytes();
    let windows = asked.windows;
    let window = initial_window(asked, datagram_bytes) as u64;
    let inner: Arc<dyn ControllerFactory + Send + Sync> = match asked.congestion {
        QuicCongestion::Cubic => Arc::new(CubicConfig::default().initial_window(window).clone()),
        QuicCongestion::Reno => Arc::new(NewRenoConfig::default().initial_window(window).clone()),
        QuicCongestion::Bbr => Arc::new(BbrConfig::default().initial_window(window).clone()),
    };
    let controller = Arc::new(Factory {
        inner,
        idle_restart: windows.idle_restart == Some(true),
        shared,
    });
    let buffer = buffer(config);
    // quinn sets memory aside for each stream that a peer may open.
    let open_streams = match asked.streams {
        QuicStreams::PerPeer => 4,
        QuicStreams::PerMessage => (buffer / 4096).clamp(1024, 16_384),
    };
    // More than one stream may take, so that a long message leaves credit for the priority lane.
    let reserve = if config.lanes.priority { buffer / 4 } else { 0 };
    let connection_window = buffer + reserve;
    let datagram_buffer = config.lanes.unreliable.then_some(buffer as usize);
    let mut config = TransportConfig::default();
    if ack_delay(asked) < STOCK_ACK_DELAY {
        // The sender asks its peer for the delay, by the ACK frequency extension.
        let mut frequency = AckFrequencyConfig::default();
        frequency.max_ack_delay(Some(ack_delay(asked).0));
        // As without the extension, where quinn's default for it is 2.
        frequency.reordering_threshold(VarInt::from_u32(1));
        config.ack_frequency_config(Some(frequency));
    }
    config
        .initial_rtt(asked.timers.initial.unwrap_or(STOCK_INITIAL_RTT).0)
        .congestion_controller_factory(controller)
        .packet_threshold(asked.packet_threshold.into())
        .initial_mtu(datagram_bytes as u16)
        .min_mtu(datagram_bytes as u16)
        .mtu_discovery_config(None)
        .max_idle_timeout(None)
        .keep_alive_interval(Some(KEEP_ALIVE))
        .max_concurrent_bidi_streams(VarInt::from_u32(0))
        .max_concurrent_uni_streams(open_streams.into())
        .datagram_receive_buffer_size(datagram_buffer)
        .receive_window(connection_window.into())
        .stream_receive_window(buffer.into())
        .send_window(connection_window.into());
    Arc::new(config)
}
