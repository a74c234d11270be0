//! The crate `kcp` on the lab's link model, in virtual time, as a peer to compare RUDP with.

use std::{
    cell::RefCell,
    io::{self, Write},
    rc::Rc,
    time::{Duration, Instant},
};

use ::kcp::Kcp;
use profiles::NetworkProfile;
use transports::{
    PeerId,
    datagram::HEADER_BYTES,
    link::{DelayLine, Fate, Uplink},
};

/// KCP takes no message of 128 segments or more.
const PIECE_BYTES: usize = 100_000;
const STEP: Duration = Duration::from_micros(250);

#[derive(Clone, Default)]
struct Outbox(Rc<RefCell<Vec<Vec<u8>>>>);

impl Write for Outbox {
    fn write(&mut self, packet: &[u8]) -> io::Result<usize> {
        self.0.borrow_mut().push(packet.to_vec());
        Ok(packet.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Sends `bytes` each second. Returns how many milliseconds each message took, and the bytes on the wire.
pub fn blocks(network: &NetworkProfile, seed: u64, bytes: usize, seconds: u32) -> (Vec<f64>, f64) {
    let mut ends = [0, 1].map(|id| {
        let outbox = Outbox::default();
        let mut kcp = Kcp::new(1, outbox.clone());
        // Its fastest mode, which has no congestion control.
        kcp.set_nodelay(true, 10, 2, true);
        kcp.set_wndsize(8_192, 8_192);
        kcp.set_mtu(1_472).unwrap();
        let link = [(PeerId(1 - id), network.conditions)];
        (
            kcp,
            outbox,
            Uplink::new(seed, PeerId(id), network.capacity, link),
        )
    });
    let start = Instant::now();
    let mut wire = DelayLine::<(usize, Vec<u8>)>::default();
    let mut piece = vec![0; PIECE_BYTES];
    let mut received = 0;
    let mut times = Vec::new();
    let mut sent = 0;
    for elapsed in (0..)
        .map(|step| step * STEP)
        .take_while(|it| it.as_secs() < seconds.into())
    {
        let now = start + elapsed;
        // It is flushed whenever it has news, and so does not wait for its interval.
        let mut has_news = [elapsed.subsec_nanos() == 0, false];
        if has_news[0] {
            for _ in 0..bytes / PIECE_BYTES {
                ends[0].0.send(&piece).unwrap();
            }
        }
        for (kcp, ..) in &mut ends {
            kcp.update(elapsed.as_millis() as u32).unwrap();
        }
        while let Some((to, packet)) = wire.pop_due(now) {
            ends[to].0.input(&packet).unwrap();
            has_news[to] = true;
        }
        while let Ok(length) = ends[1].0.recv(&mut piece) {
            received += length;
            if received % bytes == 0 {
                times.push(1e3 * (elapsed.as_secs_f64() - times.len() as f64));
            }
        }
        for (from, (kcp, outbox, uplink)) in ends.iter_mut().enumerate() {
            if has_news[from] {
                kcp.flush().unwrap();
            }
            for packet in outbox.0.take() {
                let length = packet.len() + HEADER_BYTES;
                sent += length;
                if let Fate::Arrives { after, .. } =
                    uplink.admit(PeerId(1 - from as u16), length, now)
                {
                    assert!(wire.push(now + after, (1 - from, packet), length));
                }
            }
        }
    }
    (times, sent as f64)
}
