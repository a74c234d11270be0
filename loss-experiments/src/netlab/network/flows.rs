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

    /// The flow as selectors of tc's u32 filter. A TCP client does not send from the port that it
    /// has bound, but no other program can either, so that selector matches no foreign packets.
    pub fn selectors(&self) -> [String; 2] {
        let protocol = self.protocol.0;
        let address = self.destination.ip();
        let common = format!("match ip dst {address}/32 match ip protocol {protocol} 0xff");
        [
            format!("{common} match ip sport {} 0xffff", self.source.port()),
            format!("{common} match ip dport {} 0xffff", self.destination.port()),
        ]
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
