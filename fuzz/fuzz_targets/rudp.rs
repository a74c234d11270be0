//! Two RUDP endpoints, whose packets are altered on the way. Only the checksum of a repaired message is on.
#![no_main]

use std::time::{Duration, Instant};

use libfuzzer_sys::arbitrary::{self, Arbitrary};
use profiles::RtoProfile;
use transports::{Config, PeerId, Protocol, datagram::DatagramProtocol, rudp::Rudp};

#[derive(Debug, Arbitrary)]
enum Step {
    Send(u16),
    Wait(u8),
    Lose,
    /// Delivers the pending packets but those whose bit is set, so that there is repair.
    LoseSome(u32),
    /// Delivers the pending packets, after overwriting the byte at each of these offsets.
    Deliver(Vec<(u8, u8)>),
}

libfuzzer_sys::fuzz_target!(|input: (bool, Vec<(bool, Step)>)| {
    let mut now = Instant::now();
    let ids = [0, 1].map(PeerId);
    let mut ends = ids.map(|id| {
        let mut config = Config::new(id, ids.map(|id| (id, ([127, 0, 0, 1], 1 + id.0).into())));
        config.profile = RtoProfile::load(if input.0 { "Fast" } else { "Default" }).unwrap();
        Rudp::new(Protocol::Rudp, &config, 1_472, 1 + u32::from(id.0), now).unwrap()
    });
    let handshake = [true, false, true, false, true].map(|end| (end, Step::Deliver(Vec::new())));
    for (end, step) in handshake.into_iter().chain(input.1) {
        // Each step takes time, since a path without delay gets no repair.
        now += Duration::from_millis(2);
        let from = usize::from(end);
        let to = usize::from(!end);
        let mut packets = Vec::new();
        match step {
            Step::Send(length) => {
                let _ = ends[from].send(ids[to], vec![0; usize::from(length) / 4].into());
            }
            Step::Wait(millis) => now += Duration::from_millis(millis.into()),
            Step::Lose => ends[from].poll_transmit(now, &mut packets),
            Step::LoseSome(lost) => {
                ends[from].poll_transmit(now, &mut packets);
                for (bit, (_, packet)) in (0..).zip(packets) {
                    if lost.rotate_right(bit) & 1 == 0 {
                        ends[to].handle_packet(ids[from], &packet, now);
                    }
                }
            }
            Step::Deliver(changes) => {
                ends[from].poll_transmit(now, &mut packets);
                for (_, packet) in packets {
                    let mut packet = packet.to_vec();
                    for (at, value) in &changes {
                        if let Some(byte) = packet.get_mut(usize::from(*at)) {
                            *byte = *value;
                        }
                    }
                    ends[to].handle_packet(ids[from], &packet, now);
                }
            }
        }
        while ends[to].poll_event().is_some() {}
    }
});
