//! The transports of a node that is a process.

use std::{io, net::SocketAddr};

use transports::{Clock, Config, PeerId, Socket, Transport};
use transports_sim::Cpu;

use super::{
    harness::{Harness, unexpected_command},
    pacer::Paced,
};
use crate::{
    LabError,
    netlab::{
        addressing::Addresses,
        control::{Directory, NodeCommand, NodeSetup, Report},
        env::{Platform, recording_tap},
        spec::{LabSpec, Subnet},
    },
};

pub(super) struct Sockets<'a, 'b> {
    harness: &'a mut Harness<'b>,
    spec: &'a LabSpec,
    node: &'a NodeSetup,
    /// For each subnet, from binding until joining.
    bound: [Option<Socket>; 2],
    directory: Option<Directory>,
}

impl<'a, 'b> Sockets<'a, 'b> {
    pub fn new(harness: &'a mut Harness<'b>, spec: &'a LabSpec, node: &'a NodeSetup) -> Self {
        Self {
            harness,
            spec,
            node,
            bound: [None, None],
            directory: None,
        }
    }

    /// Binds a socket on each subnet where the node has peers.
    fn bind(&mut self) -> Result<Addresses, LabError> {
        let host = self.node.host;
        let mut own = self.node.bind;
        for subnet in Subnet::ALL {
            if !self.spec.peers(subnet, host).is_empty() {
                let socket = Socket::bind(self.spec.stack(subnet, host), own.on(subnet))?;
                own.0[subnet as usize] = socket.address();
                self.bound[subnet as usize] = Some(socket);
            }
        }
        Ok(own)
    }

    /// Tells the runner where this node is, and learns where the others are.
    fn exchange(&mut self, own: Addresses) -> Result<Directory, LabError> {
        if let Some(restart) = &self.node.restart {
            return Ok(restart.directory.clone());
        }
        self.harness.report(&Report::Bound(own))?;
        match self.harness.next_command(|_| Ok(None))? {
            NodeCommand::Join(directory) => Ok(directory),
            _ => Err(unexpected_command()),
        }
    }
}

impl Platform for Sockets<'_, '_> {
    fn clock(&self) -> io::Result<Box<dyn Clock>> {
        self.harness.clock()
    }

    fn cpu(&self) -> Option<Cpu> {
        Some(self.harness.pacer.as_ref()?.cpu.clone())
    }

    fn config(&mut self, subnet: Subnet) -> Result<Config, LabError> {
        let directory = match self.directory.take() {
            Some(directory) => directory,
            None => self.bind().and_then(|own| self.exchange(own))?,
        };
        let member = |peer| (PeerId(peer), directory.nodes[usize::from(peer)].on(subnet));
        let peers = self.spec.peers(subnet, self.node.host);
        let mut config = Config::new(PeerId(self.node.host), peers.map(member));
        config.group = directory.group;
        config.credentials.clone_from(&self.node.credentials);
        if subnet == Subnet::Replicas {
            config.gateway = self.node.gateway;
        }
        self.directory = Some(directory);
        Ok(config)
    }

    fn join(&mut self, subnet: Subnet, config: Config) -> Result<Box<dyn Transport>, LabError> {
        let spec = self.spec;
        let host = self.node.host;
        let socket = self.bound[subnet as usize].take();
        let socket = socket.expect("a role joins a subnet once, and only where it has peers");
        let runtime = self.harness.runtime();
        let _runtime = runtime.enter();
        let mut transport = socket.join_with_clock(config, self.clock()?)?;
        if spec.has_no_forwarder() {
            if spec.impairs(subnet) && spec.is_impaired() {
                transport.impair(spec.impairment().linking_uplink(host))?;
            }
            if spec.recordings.has_packets() {
                transport.tap(recording_tap(self.harness.recorder.clone(), subnet, host));
            }
        }
        Ok(match self.harness.pacer.clone() {
            Some(pacer) => Box::new(Paced::new(transport, pacer, spec)),
            None => transport,
        })
    }

    fn own_address(&self) -> Result<SocketAddr, LabError> {
        Ok(self.node.bind.on(Subnet::Replicas))
    }

    fn exchange_addresses(&mut self, own: SocketAddr) -> Result<Vec<SocketAddr>, LabError> {
        let directory = self.exchange(Addresses([own, self.node.bind.on(Subnet::Clients)]))?;
        let addresses = directory.nodes.iter();
        Ok(addresses.map(|node| node.on(Subnet::Replicas)).collect())
    }
}
