//! An example to copy: a quorum broadcast, tested over QUIC, SCTP and RUDP on a lossy WAN.
//!
//! Node 0 sends a round to all, and begins the next once a majority has echoed it.

use std::{
    collections::BTreeSet,
    io,
    task::{Context, Poll},
    time::{Duration, Instant},
};

use bytes::{Buf, Bytes};
use profiles::{NetworkProfile, RtoProfile};
use transports::{Clock, Event, PeerId, Protocol, SetupError, Transport, link::Impairment};
use transports_sim::{Cpu, Phases, Role, Simulation};

const NODES: u16 = 5;
const LEADER: PeerId = PeerId(0);

struct Node {
    id: PeerId,
    transport: Box<dyn Transport>,
    clock: Cpu,
    links: BTreeSet<PeerId>,
    /// At the leader: who has the current round, and when each round began.
    echoes: BTreeSet<PeerId>,
    rounds: Vec<Instant>,
}

impl Node {
    fn begin_round(&mut self) {
        self.rounds.push(self.clock.now());
        self.echoes = BTreeSet::from([LEADER]);
        let round = self.rounds.len() as u64;
        self.transport
            .broadcast(&Bytes::copy_from_slice(&round.to_be_bytes()));
    }

    fn on_message(&mut self, from: PeerId, mut message: Bytes) -> io::Result<()> {
        if self.id != LEADER {
            return self.transport.send(from, message).map_err(io::Error::other);
        }
        if message.get_u64() == self.rounds.len() as u64 {
            self.echoes.insert(from);
        }
        if self.echoes.len() > usize::from(NODES / 2) {
            self.begin_round();
        }
        Ok(())
    }
}

impl Role for Node {
    fn poll(&mut self, cx: &mut Context<'_>) -> io::Result<()> {
        while let Poll::Ready(event) = self.transport.poll_event(cx)? {
            match event {
                Event::Message { from, message } => self.on_message(from, message)?,
                Event::LinkUp(peer) => self.links.extend([peer]),
                _ => {}
            }
        }
        Ok(())
    }

    fn is_linked(&self) -> bool {
        self.links.len() == usize::from(NODES - 1)
    }

    fn start(&mut self, _: &Phases) -> io::Result<()> {
        if self.id == LEADER {
            self.begin_round();
        }
        Ok(())
    }
}

/// How long each round of 30 virtual seconds took, and the fingerprint of the run.
fn simulate(protocol: Protocol, seed: u64) -> (Vec<Duration>, String) {
    let wan = NetworkProfile::parse("wan", "delay = '40ms'\nloss = '5%'").unwrap();
    let timers = RtoProfile::load("Default").unwrap();
    let mut simulation = Simulation::new(Impairment::new(wan, NODES, seed), |host| {
        Ok::<_, SetupError>(Node {
            id: host.id,
            transport: host.join(protocol, &timers)?,
            clock: host.cpu.clone(),
            links: BTreeSet::new(),
            echoes: BTreeSet::new(),
            rounds: Vec::new(),
        })
    })
    .unwrap();
    simulation.run(Duration::from_secs(30)).unwrap();
    let rounds = simulation.role_mut(LEADER).rounds.windows(2);
    let times = rounds.map(|pair| pair[1] - pair[0]).collect();
    (times, simulation.fingerprint())
}

#[test]
fn a_quorum_hides_most_losses_and_a_seed_replays_the_run() {
    for protocol in [Protocol::Quic, Protocol::Sctp, Protocol::Rudp] {
        let (mut times, fingerprint) = simulate(protocol, 1);
        assert_eq!(simulate(protocol, 1), (times.clone(), fingerprint.clone()));
        assert_ne!(simulate(protocol, 2).1, fingerprint);

        times.sort();
        assert_eq!(times[times.len() / 2].as_millis(), 80, "one round trip");
        assert!(times[times.len() - 1].as_millis() > 160, "a retransmission");
    }
}

/// usrsctp's state is global to the process.
#[test]
fn simulations_of_sctp_side_by_side_do_not_disturb_each_other() {
    let alone = [1, 2].map(|seed| simulate(Protocol::Sctp, seed));
    std::thread::scope(|scope| {
        for (seed, expected) in (1..).zip(&alone).cycle().take(6) {
            scope.spawn(move || assert_eq!(&simulate(Protocol::Sctp, seed), expected));
        }
    });
}
