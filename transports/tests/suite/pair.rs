//! Two ends of a datagram protocol, and a wire between them that a test controls.

use std::time::{Duration, Instant};

use bytes::Bytes;
use profiles::RtoProfile;
use transports::{
    Config, Credentials, Event, PeerId, Protocol, datagram::DatagramProtocol, datagram_protocol,
    rudp::Rudp,
};

pub const MS: Duration = Duration::from_millis(1);

pub fn message(tag: u8, length: usize) -> Bytes {
    (0..length).map(|i| tag ^ (i % 251) as u8).collect()
}

pub struct Pair {
    pub ends: Vec<Box<dyn DatagramProtocol>>,
    pub configs: [Config; 2],
    protocol: Protocol,
    /// OpenSSL reads the clock itself; the others run in virtual time.
    virtual_now: Option<Instant>,
    starts: u32,
    /// Every packet that was carried, with the end that it came from.
    pub carried: Vec<(usize, Bytes)>,
}

impl Pair {
    pub fn new(protocol: Protocol, profile: &str, is_secure: bool) -> Self {
        let ids = [0, 1].map(PeerId);
        let credentials = Credentials::deal(ids).unwrap();
        let configs = ids.map(|id| {
            let mut config = Config::new(id, ids.map(|id| (id, ([127, 0, 0, 1], 1 + id.0).into())));
            config.profile = RtoProfile::load(profile).unwrap();
            config.credentials = is_secure.then(|| credentials[usize::from(id.0)].clone());
            config
        });
        let is_virtual = matches!(protocol, Protocol::Quic | Protocol::Sctp) || !is_secure;
        let virtual_now = is_virtual.then(Instant::now);
        let mut pair = Self {
            ends: Vec::new(),
            configs,
            protocol,
            virtual_now,
            starts: 0,
            carried: Vec::new(),
        };
        pair.ends = vec![pair.start(0), pair.start(1)];
        pair
    }

    pub fn linked(protocol: Protocol, profile: &str, is_secure: bool) -> Self {
        let mut pair = Self::new(protocol, profile, is_secure);
        pair.link();
        pair
    }

    /// Restarts both ends, with changes to their profile.
    pub fn change(&mut self, changes: &[&str]) {
        let changes: Vec<_> = changes.iter().map(|one| one.parse().unwrap()).collect();
        for config in &mut self.configs {
            config.profile.apply(&changes);
        }
        self.ends = vec![self.start(0), self.start(1)];
    }

    pub fn link(&mut self) {
        assert_eq!(self.next_event(0), Event::LinkUp(PeerId(1)));
        assert_eq!(self.next_event(1), Event::LinkUp(PeerId(0)));
        while self.exchange() > 0 {}
    }

    pub fn start(&mut self, end: usize) -> Box<dyn DatagramProtocol> {
        self.starts += 1;
        let config = &self.configs[end];
        match (self.protocol, &config.credentials) {
            // With a fixed nonce, so that a test in virtual time is repeatable.
            (Protocol::Rudp | Protocol::Udp, None) => {
                let bytes = config.datagram_bytes();
                let nonce = 1_000 * self.starts;
                Box::new(Rudp::new(self.protocol, config, bytes, nonce, self.now()).unwrap())
            }
            _ => datagram_protocol(self.protocol, config, self.now()).unwrap(),
        }
    }

    pub fn now(&self) -> Instant {
        self.virtual_now.unwrap_or_else(Instant::now)
    }

    pub fn wait(&mut self, time: Duration) {
        match &mut self.virtual_now {
            Some(now) => *now += time,
            None => std::thread::sleep(time),
        }
    }

    /// Waits until `end` has something to do, and returns how long that was.
    pub fn wait_for_deadline(&mut self, end: usize) -> Duration {
        let time = self.ends[end].deadline().unwrap() - self.now();
        self.wait(time);
        time
    }

    /// Sends a message, and returns the packets that leave at once.
    pub fn send(&mut self, from: usize, message: Bytes) -> Vec<Bytes> {
        self.ends[from]
            .send(PeerId(1 - from as u16), message)
            .unwrap();
        self.transmit(from)
    }

    pub fn transmit(&mut self, from: usize) -> Vec<Bytes> {
        let mut packets = Vec::new();
        let now = self.now();
        self.ends[from].poll_transmit(now, &mut packets);
        packets.into_iter().map(|(_, packet)| packet).collect()
    }

    pub fn carry(&mut self, from: usize, packets: &[Bytes]) {
        for packet in packets {
            let now = self.now();
            self.ends[1 - from].handle_packet(PeerId(from as u16), packet, now);
            self.carried.push((from, packet.clone()));
        }
    }

    /// Carries what each end has to send, and returns how many packets that was.
    pub fn exchange(&mut self) -> usize {
        let before = self.carried.len();
        for from in [0, 1] {
            let packets = self.transmit(from);
            self.carry(from, &packets);
        }
        self.carried.len() - before
    }

    pub fn events(&mut self, at: usize) -> Vec<Event> {
        std::iter::from_fn(|| self.ends[at].poll_event()).collect()
    }

    /// Carries packets both ways until end `at` has an event.
    pub fn next_event(&mut self, at: usize) -> Event {
        let start = self.now();
        loop {
            if let Some(event) = self.ends[at].poll_event() {
                return event;
            }
            if self.exchange() == 0 {
                self.wait(MS / 5);
            }
            assert!(self.now() - start < 60_000 * MS, "nothing happens");
        }
    }

    pub fn receive(&mut self, at: usize) -> Bytes {
        match self.next_event(at) {
            Event::Message { message, .. } => message,
            other => panic!("{other:?}"),
        }
    }
}
