//! Tells the lab's packets from the other traffic of a real host.

use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4};

use etherparse::IpNumber;
use serde_json::Value;
use transports::{Protocol, Stack};

use super::Port;
use crate::{LabError, tools::Tool};

/// The packets from one node to another. They come from the sender's port, or go to the receiver's.
#[derive(Debug, Clone)]
pub(crate) struct Flow {
    pub from: Port,
    pub to: Port,
    pub source: SocketAddrV4,
    pub destination: SocketAddrV4,
    pub protocol: IpNumber,
    /// Of other people's programs: the flow is all TCP and UDP that has one of these at either end.
    pub service_ports: Vec<u16>,
    /// The interface that they leave by.
    pub interface: String,
}

impl Flow {
    pub fn new(
        [from, to]: [Port; 2],
        ends: [SocketAddr; 2],
        stack: &Stack,
    ) -> Result<Self, LabError> {
        let [SocketAddr::V4(source), SocketAddr::V4(destination)] = ends else {
            return Err(LabError::Failed("a node is not on IPv4".to_owned()));
        };
        Ok(Self {
            from,
            to,
            source,
            destination,
            protocol: match stack.protocol {
                Protocol::Tcp => IpNumber::TCP,
                Protocol::Sctp if stack.is_in_kernel() => IpNumber::SCTP,
                _ => IpNumber::UDP,
            },
            service_ports: Vec::new(),
            interface: interface_towards(*destination.ip())?,
        })
    }

    pub fn reversed(&self) -> Self {
        Self {
            from: self.to,
            to: self.from,
            source: self.destination,
            destination: self.source,
            ..self.clone()
        }
    }

    /// Each protocol with a source port and a destination port, of which a packet has at least one.
    /// A TCP client does not send from the port that it has bound, but no other program can either.
    fn signatures(&self) -> Vec<(IpNumber, u16, u16)> {
        if self.service_ports.is_empty() {
            return vec![(self.protocol, self.source.port(), self.destination.port())];
        }
        let both = |&port: &u16| [IpNumber::TCP, IpNumber::UDP].map(|it| (it, port, port));
        self.service_ports.iter().flat_map(both).collect()
    }

    /// Whether a packet between its two hosts belongs to it.
    pub fn has(&self, protocol: IpNumber, source_port: u16, destination_port: u16) -> bool {
        self.signatures()
            .into_iter()
            .any(|(own, source, destination)| {
                own == protocol && (source == source_port || destination == destination_port)
            })
    }

    /// The flow as selectors of tc's u32 filter.
    pub fn selectors(&self) -> Vec<String> {
        let address = self.destination.ip();
        let mut selectors = Vec::new();
        for (IpNumber(protocol), source, destination) in self.signatures() {
            let common = format!("match ip dst {address}/32 match ip protocol {protocol} 0xff");
            selectors.push(format!("{common} match ip sport {source} 0xffff"));
            selectors.push(format!("{common} match ip dport {destination} 0xffff"));
        }
        selectors
    }
}

fn interface_towards(address: Ipv4Addr) -> Result<String, LabError> {
    let output = Tool::IP.output(&["-json", "route", "get", &address.to_string()])?;
    let routes: Value = serde_json::from_str(&output).unwrap_or_default();
    let name = routes[0]["dev"]
        .as_str()
        .filter(|name| !name.contains(['"', '\'', '#', '\\']));
    name.map(str::to_owned)
        .ok_or_else(|| LabError::Unavailable(format!("there is no route to {address}")))
}
