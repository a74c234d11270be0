/// For quinn 0.11, on both ends of each connection.
pub fn transport_config() -> quinn::TransportConfig {
    let mut controller = quinn::congestion::BbrConfig::default();
    controller.initial_window(10 * 1472);
    let mut config = quinn::TransportConfig::default();
    config.congestion_controller_factory(std::sync::Arc::new(controller));
    config.packet_threshold(3);
    let buffer: u32 = 8388608;
    config.send_window(buffer.into());
    config.receive_window(buffer.into());
    config.stream_receive_window(buffer.into());
    let mut acks = quinn::AckFrequencyConfig::default();
    acks.max_ack_delay(Some(std::time::Duration::from_micros(1000)));
    acks.reordering_threshold(1_u32.into());
    config.ack_frequency_config(Some(acks));
    config
}
