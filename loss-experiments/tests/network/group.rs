//! Three hosts on the switch, and the endpoints that tests start on them.

use std::{future::poll_fn, net::SocketAddr, task::Poll};

use loss_experiments::network::{Carrier, Fabric, Forwarder, Namespace, Port, Segment, Switch};
use profiles::{RtoProfile, network::Node};
use tokio::sync::watch;
use transports::{
    Config, Credentials, Event, Io, Lanes, PeerId, Protocol, Stack, dpdk::Device, link::Conditions,
    link::Impairment,
};

use crate::peer::Peer;

const HOSTS: u8 = 3;

pub fn conditions(loss: &str) -> Conditions {
    Conditions {
        loss: loss.parse().unwrap(),
        ..Conditions::default()
    }
}

fn impairment(conditions: Conditions, seed: u64) -> Impairment {
    let nodes = (0..HOSTS.into()).map(Node::Replica).collect();
    let mut impairment = Impairment {
        nodes,
        seed,
        ..Impairment::default()
    };
    impairment.profile.conditions = conditions;
    impairment
}

pub struct Group {
    pub stack: Stack,
    pub profile: RtoProfile,
    /// By peer; empty without TLS.
    pub credentials: Vec<Option<Credentials>>,
    pub lanes: Lanes,
    /// Whether all are on the first host's loopback, where each impairs its own packets.
    pub is_local: bool,
    fabric: Fabric,
    switch: watch::Sender<(Impairment, std::sync::mpsc::Sender<()>)>,
}

impl Group {
    /// `words` are a protocol, then any of `tls`, a DPDK device, `Fast` in place of S50, and changes.
    pub fn new(words: &str) -> Self {
        let mut words = words.split_whitespace();
        let mut stack = Stack::from(words.next().unwrap().parse::<Protocol>().unwrap());
        let mut profile = RtoProfile::load("S50").unwrap();
        let mut credentials = Vec::new();
        for word in words {
            match word {
                "tls" => credentials = Credentials::deal((0..HOSTS.into()).map(PeerId)).unwrap(),
                "Fast" => profile = RtoProfile::load(word).unwrap(),
                _ if word.contains('=') => profile.apply(&[word.parse().unwrap()]),
                device => stack.device = device.parse().unwrap(),
            }
        }
        stack.sctp = profile.sctp.stack;
        let segments = [Segment {
            hosts: HOSTS,
            carrier: Carrier::Switch,
            mtu: 1_500,
            tcp: Default::default(),
        }];
        let fabric = Fabric::build(&segments).unwrap();
        let (done, is_open) = std::sync::mpsc::channel();
        let (switch, commands) = watch::channel((impairment(Conditions::default(), 0), done));
        std::thread::spawn(move || crate::runtime().block_on(run_switch(&segments, commands)));
        is_open.recv().unwrap();
        Self {
            is_local: stack.io == Io::Dpdk && stack.device == Device::Memif,
            stack,
            profile,
            credentials: credentials.into_iter().map(Some).collect(),
            lanes: Lanes::default(),
            fabric,
            switch,
        }
    }

    pub fn address(&self, id: u16) -> SocketAddr {
        if self.is_local {
            return ([127, 0, 0, 1], 7000 + id).into();
        }
        let port = Port {
            segment: 0,
            host: id as u8,
        };
        (port.address(), 7000).into()
    }

    /// Moves this thread to the host of peer `id`.
    pub fn visit(&self, id: u16) {
        let host: &Namespace = &self.fabric.hosts[if self.is_local { 0 } else { id.into() }];
        host.enter().unwrap();
    }

    pub fn start(&self, id: u16) -> Peer {
        let members = (0..HOSTS.into()).map(|id| (PeerId(id), self.address(id)));
        let mut config = Config::new(PeerId(id), members);
        config.profile = self.profile.clone();
        config.lanes = self.lanes;
        config.credentials = self.credentials.get(usize::from(id)).cloned().flatten();
        self.visit(id);
        Peer::start(self.stack.clone(), self.address(id), config)
    }

    /// Starts peers 0 and 1, and waits for their link.
    pub fn linked_pair(&self) -> (Peer, Peer) {
        let first = self.start(0);
        let second = self.start(1);
        first.expect(Event::LinkUp(PeerId(1)));
        second.expect(Event::LinkUp(PeerId(0)));
        (first, second)
    }

    /// Subjects what `peers`, from 0 on, send to `conditions`.
    pub fn impair(&self, peers: &[&Peer], conditions: Conditions, seed: u64) {
        if self.is_local {
            for (peer, id) in peers.iter().zip(0..) {
                peer.with(move |t| t.impair(impairment(conditions, seed).uplink(id)))
                    .unwrap();
            }
        } else {
            let (done, is_done) = std::sync::mpsc::channel();
            self.switch
                .send((impairment(conditions, seed), done))
                .unwrap();
            is_done.recv().unwrap();
        }
    }
}

async fn run_switch(
    segments: &[Segment],
    mut commands: watch::Receiver<(Impairment, std::sync::mpsc::Sender<()>)>,
) {
    let mut switch = Switch::with_observer(segments, None, false).unwrap();
    loop {
        let (impairment, done) = commands.borrow_and_update().clone();
        switch.set_impairment(&impairment);
        switch.begin_loss().unwrap();
        done.send(()).unwrap();
        let forwarding = poll_fn(|cx| switch.poll(cx).map_or_else(Poll::Ready, |()| Poll::Pending));
        tokio::select! {
            error = forwarding => panic!("{error}"),
            changed = commands.changed() => if changed.is_err() { return },
        }
    }
}
