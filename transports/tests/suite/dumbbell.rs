//! Flows of RUDP through one bottleneck of the link model, in virtual time.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use bytes::Bytes;
use profiles::RtoProfile;
use transports::{
    Config, Counters, Event, PeerId, Protocol,
    datagram::{DatagramProtocol, HEADER_BYTES},
    link::{Capacity, Conditions, DelayLine, Fate, Uplink},
    rudp::Rudp,
};

/// The same in both directions, as the flags of `run` write it.
#[derive(Debug, Clone, Copy)]
pub struct Path {
    pub bandwidth: &'static str,
    pub queue: &'static str,
    pub delay: &'static str,
    pub jitter: &'static str,
    pub loss: &'static str,
    pub burst: &'static str,
    pub reorder: &'static str,
    pub seed: u64,
}

impl Path {
    fn uplink(self, direction: u16, nodes: usize) -> Uplink {
        let capacity = Capacity {
            bandwidth: self.bandwidth.parse().unwrap(),
            queue: self.queue.parse().unwrap(),
            ..Capacity::default()
        };
        let conditions = Conditions {
            delay: self.delay.parse().unwrap(),
            jitter: self.jitter.parse().unwrap(),
            loss: self.loss.parse().unwrap(),
            burst: self.burst.parse().unwrap(),
            reorder: self.reorder.parse().unwrap(),
            ..Conditions::default()
        };
        let links = (0..nodes as u16).map(|to| (PeerId(to), conditions));
        Uplink::new(self.seed, PeerId(direction), capacity, links)
    }
}

#[derive(Debug, Default)]
pub struct Flow {
    from: usize,
    to: usize,
    /// Whether its send queue is kept full.
    pub is_streaming: bool,
    pub bytes: usize,
    pub last_arrival: Option<Instant>,
}

pub struct Dumbbell {
    /// The senders, and then a receiver for each flow.
    nodes: Vec<Rudp>,
    senders: usize,
    pub flows: Vec<Flow>,
    /// Towards the receivers, and back.
    bottlenecks: [Uplink; 2],
    wire: DelayLine<(usize, usize, Bytes)>,
    pub now: Instant,
    /// The longest that a packet has taken to a receiver.
    pub longest_delay: Duration,
}

impl Dumbbell {
    /// Each sender has changes to `Fast`, and a number of receivers.
    pub fn new(path: Path, senders: &[(&[&str], usize)]) -> Self {
        let now = Instant::now();
        let mut flows = Vec::new();
        for (from, (_, receivers)) in senders.iter().enumerate() {
            for _ in 0..*receivers {
                let to = senders.len() + flows.len();
                flows.push(Flow {
                    from,
                    to,
                    ..Flow::default()
                });
            }
        }
        let start = |node: usize| {
            let own: Vec<_> = flows
                .iter()
                .filter(|it| [it.from, it.to].contains(&node))
                .collect();
            let ends = own
                .iter()
                .flat_map(|it| [it.from, it.to])
                .map(|it| it as u16);
            let group: BTreeMap<_, _> = ends
                .map(|id| (PeerId(id), ([127, 0, 0, 1], 1 + id).into()))
                .collect();
            let mut config = Config::new(PeerId(node as u16), group);
            config.group = 1;
            config.profile = RtoProfile::load("Fast").unwrap();
            let changes = senders[own[0].from].0.iter().map(|it| it.parse().unwrap());
            config.profile.apply(&changes.collect::<Vec<_>>());
            Rudp::new(Protocol::Rudp, &config, config.datagram_bytes(), 1, now).unwrap()
        };
        let nodes: Vec<_> = (0..senders.len() + flows.len()).map(start).collect();
        let mut this = Self {
            bottlenecks: [0, 1].map(|direction| path.uplink(direction, nodes.len())),
            nodes,
            senders: senders.len(),
            flows,
            wire: DelayLine::default(),
            now,
            longest_delay: Duration::ZERO,
        };
        this.run(Duration::from_secs(2));
        this
    }

    pub fn change(&mut self, path: Path) {
        for (direction, bottleneck) in (0..).zip(&mut self.bottlenecks) {
            let earlier = std::mem::replace(bottleneck, path.uplink(direction, self.nodes.len()));
            bottleneck.continue_from(&earlier);
        }
    }

    pub fn counters(&self, sender: usize) -> Counters {
        self.nodes[sender].counters()
    }

    /// The packets that have come to the bottleneck, and those that its queue has dropped.
    pub fn packets_and_overflows(&self) -> (u64, u64) {
        let stats = self.bottlenecks[0].stats();
        (stats.packets, stats.overflowed)
    }

    /// Sends a message on every flow, and returns how long the last took. `None` if over `period`.
    pub fn send_block(&mut self, block: &Bytes, period: Duration) -> Option<Duration> {
        let start = self.now;
        for flow in &mut self.flows {
            flow.bytes = 0;
            // A refusal shows as a block that does not arrive.
            _ = self.nodes[flow.from].send(PeerId(flow.to as u16), block.clone());
        }
        self.run(period);
        let took =
            |flow: &Flow| Some(flow.last_arrival.filter(|_| flow.bytes == block.len())? - start);
        let times: Option<Vec<_>> = self.flows.iter().map(took).collect();
        times?.into_iter().max()
    }

    /// Runs for `time`, and returns each flow's goodput in Mbit/s.
    pub fn goodput(&mut self, time: Duration) -> Vec<f64> {
        self.flows.iter_mut().for_each(|flow| flow.bytes = 0);
        self.longest_delay = Duration::ZERO;
        self.run(time);
        let rate = |flow: &Flow| 8e-6 * flow.bytes as f64 / time.as_secs_f64();
        self.flows.iter().map(rate).collect()
    }

    pub fn run(&mut self, time: Duration) {
        static CHUNK: [u8; 65_536] = [7; 65_536];
        let end = self.now + time;
        while self.now < end {
            while let Some((from, to, packet)) = self.wire.pop_due(self.now) {
                self.nodes[to].handle_packet(PeerId(from as u16), &packet, self.now);
            }
            for flow in &mut self.flows {
                let (sender, to) = (&mut self.nodes[flow.from], PeerId(flow.to as u16));
                while flow.is_streaming && sender.send(to, Bytes::from_static(&CHUNK)).is_ok() {}
                while sender.poll_event().is_some() {}
                while let Some(event) = self.nodes[flow.to].poll_event() {
                    if let Event::Message { message, .. } = event {
                        flow.bytes += message.len();
                        flow.last_arrival = Some(self.now);
                    }
                }
            }
            (0..self.nodes.len()).for_each(|node| self.transmit(node));
            let deadlines = self.nodes.iter().filter_map(Rudp::deadline);
            let next = deadlines
                .chain(self.wire.deadline())
                .fold(end, Instant::min);
            self.now = self.now.max(next);
        }
    }

    fn transmit(&mut self, from: usize) {
        let mut packets = Vec::new();
        self.nodes[from].poll_transmit(self.now, &mut packets);
        let is_sender = from < self.senders;
        for (to, packet) in packets {
            let bytes = packet.len() + HEADER_BYTES;
            let fate = self.bottlenecks[usize::from(!is_sender)].admit(to, bytes, self.now);
            if let Fate::Arrives { after, .. } = fate {
                assert!(
                    self.wire
                        .push(self.now + after, (from, to.0.into(), packet), bytes)
                );
                if is_sender {
                    self.longest_delay = self.longest_delay.max(after);
                }
            }
        }
    }
}
