//! Captures the lab's TCP packets on a real host, and no others.

use std::{
    io::{self, ErrorKind, Read},
    task::{Context, Poll},
};

use etherparse::{Ipv4Header, TcpHeader};
use socket2::{Domain, SockFilter, Socket, Type};
use tokio::io::{Interest, unix::AsyncFd};

use super::{Flow, Port, ring};
use crate::LabError;

const BURST: usize = 256;

pub(crate) struct Sniffer {
    socket: AsyncFd<Socket>,
    /// Each with the port that the lab's own network has for it.
    flows: Vec<(Flow, u16)>,
    buffer: Vec<u8>,
}

/// Classic BPF that passes IPv4 on these interfaces. Loopback shows each packet twice.
fn filter(interfaces: &[u32]) -> Vec<SockFilter> {
    let load = |field: i32| {
        SockFilter::new(
            (libc::BPF_LD | libc::BPF_ABS) as u16,
            0,
            0,
            (libc::SKF_AD_OFF + field) as u32,
        )
    };
    let jump = |value, then, otherwise| {
        SockFilter::new(
            (libc::BPF_JMP | libc::BPF_JEQ) as u16,
            then,
            otherwise,
            value,
        )
    };
    let keep = |bytes| SockFilter::new(libc::BPF_RET as u16, 0, 0, bytes);
    let mut program = vec![
        load(libc::SKF_AD_PROTOCOL),
        jump(libc::ETH_P_IP as u32, 1, 0),
        keep(0),
    ];
    program.extend([
        load(libc::SKF_AD_HATYPE),
        jump(libc::ARPHRD_LOOPBACK.into(), 0, 3),
    ]);
    program.extend([
        load(libc::SKF_AD_PKTTYPE),
        jump(libc::PACKET_OUTGOING.into(), 1, 0),
        keep(0),
    ]);
    program.push(load(libc::SKF_AD_IFINDEX));
    program.extend(
        interfaces
            .iter()
            .flat_map(|index| [jump(*index, 0, 1), keep(u32::MAX)]),
    );
    program.push(keep(0));
    program
}

impl Sniffer {
    pub fn open(flows: Vec<(Flow, u16)>) -> Result<Self, LabError> {
        let all_protocols = i32::from((libc::ETH_P_ALL as u16).to_be()).into();
        let socket = Socket::new(
            Domain::PACKET,
            Type::DGRAM.nonblocking(),
            Some(all_protocols),
        )
        .map_err(|error| {
            LabError::Unavailable(format!(
                "capturing TCP needs root, by ansible_become=true ({error})"
            ))
        })?;
        let index = |(flow, _): &(Flow, u16)| {
            rustix::net::netdevice::name_to_index(&socket, &flow.interface)
        };
        socket.attach_filter(&filter(
            &flows
                .iter()
                .map(index)
                .collect::<Result<Vec<_>, _>>()
                .map_err(io::Error::from)?,
        ))?;
        if rustix::net::sockopt::set_socket_recv_buffer_size_force(&socket, 64 << 20).is_err() {
            socket.set_recv_buffer_size(64 << 20)?;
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

    /// Shows `take` the sender, the receiver and the frame of each packet. `cx` is woken for more.
    pub fn turn(
        &mut self,
        cx: &mut Context<'_>,
        mut take: impl FnMut([Port; 2], &[u8]),
    ) -> io::Result<()> {
        for _ in 0..BURST {
            let Poll::Ready(mut ready) = self.socket.poll_read_ready(cx)? else {
                return Ok(());
            };
            match ready.get_inner().read(&mut self.buffer) {
                Ok(length) => as_on_the_lab_network(&self.buffer[..length], &self.flows)
                    .into_iter()
                    .for_each(|(ends, frame)| take(ends, &frame)),
                Err(error) if error.kind() == ErrorKind::WouldBlock => ready.clear_ready(),
                Err(error) => return Err(error),
            }
        }
        cx.waker().wake_by_ref();
        Ok(())
    }

    /// How many packets found no room since the last call.
    pub fn take_overflows(&self) -> io::Result<u64> {
        ring::take_overflows(self.socket.get_ref())
    }
}

/// If `packet` is the lab's: its ends, and a frame with the addresses and the port of those.
fn as_on_the_lab_network(packet: &[u8], flows: &[(Flow, u16)]) -> Option<([Port; 2], Vec<u8>)> {
    let (mut ip, rest) = Ipv4Header::from_slice(packet)
        .ok()
        .filter(|(ip, _)| ip.protocol.0 == 6)?;
    let (mut tcp, payload) = TcpHeader::from_slice(rest).ok()?;
    let (flow, port) = flows.iter().find(
        |(
            Flow {
                source,
                destination,
                ..
            },
            _,
        )| {
            [ip.source, ip.destination] == [source, destination].map(|end| end.ip().octets())
                && (tcp.source_port == source.port() || tcp.destination_port == destination.port())
        },
    )?;
    *if tcp.source_port == flow.source.port() {
        &mut tcp.source_port
    } else {
        &mut tcp.destination_port
    } = *port;
    (ip.source, ip.destination) = (flow.from.address().octets(), flow.to.address().octets());
    ip.header_checksum = ip.calc_header_checksum();
    tcp.checksum = tcp.calc_checksum_ipv4(&ip, payload).unwrap_or_default();
    let frame = [
        &flow.to.mac_bytes()[..],
        &flow.from.mac_bytes(),
        &[8, 0],
        &ip.to_bytes(),
        &tcp.to_bytes(),
        payload,
    ]
    .concat();
    Some(([flow.from, flow.to], frame))
}
