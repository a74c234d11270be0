//! Captures the lab's TCP packets on a real host, and no others.

use std::{
    io::{self, ErrorKind, Read},
    task::{Context, Poll},
};

use etherparse::{EtherType, Ethernet2Header, IpNumber, Ipv4Header, TcpHeader, UdpHeader};
use rustix::net::{netdevice::name_to_index, sockopt::set_socket_recv_buffer_size_force};
use socket2::{Domain, SockFilter, Socket, Type};
use tokio::io::{Interest, unix::AsyncFd};

use super::{Flow, Port, ring};
use crate::LabError;

const POLL_BUDGET: usize = 256;
const RECEIVE_BUFFER_BYTES: usize = 64 << 20;

pub(crate) struct Sniffer {
    socket: AsyncFd<Socket>,
    /// Each with the port number that it would have on the lab network.
    flows: Vec<(Flow, u16)>,
    buffer: Vec<u8>,
}

/// A classic BPF program that accepts IPv4 packets on `interfaces`.
fn filter(interfaces: &[u32]) -> Vec<SockFilter> {
    const LOAD: u16 = (libc::BPF_LD | libc::BPF_ABS) as u16;
    const JUMP_IF_EQUAL: u16 = (libc::BPF_JMP | libc::BPF_JEQ) as u16;
    let load = |field: i32| SockFilter::new(LOAD, 0, 0, (libc::SKF_AD_OFF + field) as u32);
    let jump = |value, then, otherwise| SockFilter::new(JUMP_IF_EQUAL, then, otherwise, value);
    let reject = || SockFilter::new(libc::BPF_RET as u16, 0, 0, 0);
    let accept = || SockFilter::new(libc::BPF_RET as u16, 0, 0, u32::MAX);
    let mut program = vec![
        load(libc::SKF_AD_PROTOCOL),
        jump(libc::ETH_P_IP as u32, 1, 0),
        reject(),
        // Loopback shows each packet twice, so only the outgoing copy is kept.
        load(libc::SKF_AD_HATYPE),
        jump(libc::ARPHRD_LOOPBACK.into(), 0, 3),
        load(libc::SKF_AD_PKTTYPE),
        jump(libc::PACKET_OUTGOING.into(), 1, 0),
        reject(),
        load(libc::SKF_AD_IFINDEX),
    ];
    for index in interfaces {
        program.extend([jump(*index, 0, 1), accept()]);
    }
    program.push(reject());
    program
}

impl Sniffer {
    pub fn open(flows: Vec<(Flow, u16)>) -> Result<Self, LabError> {
        let protocol = i32::from((libc::ETH_P_ALL as u16).to_be()).into();
        let socket = Socket::new(Domain::PACKET, Type::DGRAM.nonblocking(), Some(protocol));
        let socket = socket.map_err(|error| {
            LabError::Unavailable(format!(
                "capturing the kernel's packets needs root, by ansible_become=true ({error})"
            ))
        })?;
        let mut interfaces = Vec::new();
        for (flow, _) in &flows {
            interfaces.push(name_to_index(&socket, &flow.interface).map_err(io::Error::from)?);
        }
        socket.attach_filter(&filter(&interfaces))?;
        if set_socket_recv_buffer_size_force(&socket, RECEIVE_BUFFER_BYTES).is_err() {
            socket.set_recv_buffer_size(RECEIVE_BUFFER_BYTES)?;
        }
        #[allow(unsafe_code)]
        // SAFETY: a `Socket` stays open and the same for as long as the `AsyncFd` owns it.
        let socket = unsafe { AsyncFd::register_with_interest(socket, Interest::READABLE) }
            .map_err(io::Error::from)?;
        Ok(Self {
            socket,
            flows,
            buffer: vec![0; 1 << 17],
        })
    }

    /// Calls `visit` with the sender, the receiver and the frame of each packet that has arrived.
    pub fn poll(
        &mut self,
        cx: &mut Context<'_>,
        mut visit: impl FnMut([Port; 2], &[u8]),
    ) -> io::Result<()> {
        for _ in 0..POLL_BUDGET {
            let Poll::Ready(mut ready) = self.socket.poll_read_ready(cx)? else {
                return Ok(());
            };
            match ready.get_inner().read(&mut self.buffer) {
                Ok(length) => {
                    if let Some((ends, frame)) = to_lab_frame(&self.buffer[..length], &self.flows) {
                        visit(ends, &frame);
                    }
                }
                Err(error) if error.kind() == ErrorKind::WouldBlock => ready.clear_ready(),
                Err(error) => return Err(error),
            }
        }
        cx.waker().wake_by_ref();
        Ok(())
    }

    pub fn take_overflows(&self) -> io::Result<u64> {
        ring::take_overflows(self.socket.get_ref())
    }
}

/// If `packet` belongs to one of `flows`: its ends, and the frame that it would be on the lab network.
fn to_lab_frame(packet: &[u8], flows: &[(Flow, u16)]) -> Option<([Port; 2], Vec<u8>)> {
    let (mut ip, rest) = Ipv4Header::from_slice(packet).ok()?;
    // TCP, UDP and SCTP all begin with their ports.
    let ports: &[u8; 4] = rest.first_chunk()?;
    let source_port = u16::from_be_bytes([ports[0], ports[1]]);
    let destination_port = u16::from_be_bytes([ports[2], ports[3]]);
    let (flow, lab_port) = flows.iter().find(|(flow, _)| {
        ip.source == flow.source.ip().octets()
            && ip.destination == flow.destination.ip().octets()
            && flow.has(ip.protocol, source_port, destination_port)
    })?;
    ip.source = flow.from.address().octets();
    ip.destination = flow.to.address().octets();
    ip.header_checksum = ip.calc_header_checksum();
    let (header, payload) = match ip.protocol {
        IpNumber::TCP => {
            let (mut tcp, payload) = TcpHeader::from_slice(rest).ok()?;
            // A system keeps its ports, by which Wireshark knows it.
            let is_own = flow.service_ports.is_empty();
            if is_own && source_port == flow.source.port() {
                tcp.source_port = *lab_port;
            } else if is_own {
                tcp.destination_port = *lab_port;
            }
            tcp.checksum = tcp.calc_checksum_ipv4(&ip, payload).unwrap_or_default();
            (tcp.to_bytes().to_vec(), payload)
        }
        IpNumber::UDP => {
            let (mut udp, payload) = UdpHeader::from_slice(rest).ok()?;
            udp.checksum = udp.calc_checksum_ipv4(&ip, payload).unwrap_or_default();
            (udp.to_bytes().to_vec(), payload)
        }
        // Its checksum leaves the addresses out, and its dissector needs no port.
        IpNumber::SCTP => (Vec::new(), rest),
        _ => return None,
    };
    let ethernet = Ethernet2Header {
        source: flow.from.mac_bytes(),
        destination: flow.to.mac_bytes(),
        ether_type: EtherType::IPV4,
    };
    let frame = [&ethernet.to_bytes()[..], &ip.to_bytes(), &header, payload].concat();
    Some(([flow.from, flow.to], frame))
}
