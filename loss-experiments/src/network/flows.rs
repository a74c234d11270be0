//! The lab's packets among all that a real host sends.

use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4};

use serde_json::Value;

use super::Port;
use crate::{LabError, tools::Tool};

/// The packets from one node to another. They come from the sender's port, or go to the receiver's.
#[derive(Debug, Clone)]
pub(crate) struct Flow {
    pub from: Port,
    pub to: Port,
    pub source: SocketAddrV4,
    pub destination: SocketAddrV4,
    pub is_tcp: bool,
    /// By which they leave.
    pub interface: String,
}

impl Flow {
    pub fn new(
        [from, to]: [Port; 2],
        ends: [SocketAddr; 2],
        is_tcp: bool,
    ) -> Result<Self, LabError> {
        let [SocketAddr::V4(source), SocketAddr::V4(destination)] = ends else {
            return Err(LabError::Failed("a node is not on IPv4".to_owned()));
        };
        Ok(Self {
            from,
            to,
            source,
            destination,
            is_tcp,
            interface: interface_towards(*destination.ip())?,
        })
    }

    /// The packets that come back.
    pub fn reversed(&self) -> Self {
        Self {
            from: self.to,
            to: self.from,
            source: self.destination,
            destination: self.source,
            ..self.clone()
        }
    }

    /// The same as selectors of tc's u32 filter. A client has no port of its own on TCP, but the
    /// one that it has bound is taken, so it matches nobody else's packets.
    pub fn selectors(&self) -> [String; 2] {
        let (
            protocol,
            Self {
                source,
                destination,
                ..
            },
        ) = (if self.is_tcp { 6 } else { 17 }, self);
        [("sport", source.port()), ("dport", destination.port())].map(|(end, port)| {
            format!(
                "match ip dst {}/32 match ip protocol {protocol} 0xff match ip {end} {port} 0xffff",
                destination.ip()
            )
        })
    }
}

fn interface_towards(address: Ipv4Addr) -> Result<String, LabError> {
    let output = Tool::IP
        .command()?
        .args(["-json", "route", "get", &address.to_string()])
        .output()?;
    let routes: Value = serde_json::from_slice(&output.stdout).unwrap_or_default();
    let name = routes[0]["dev"]
        .as_str()
        .filter(|name| !name.contains(['"', '\'', '#', '\\']));
    name.map(str::to_owned)
        .ok_or_else(|| LabError::Unavailable(format!("there is no route to {address}")))
}
