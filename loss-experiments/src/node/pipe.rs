//! One end of a benchmark's link: a transport, or a bare blocking socket to compare it with.

use std::{
    future::poll_fn,
    io::{self, BufReader, ErrorKind, Read, Write},
    net::{TcpListener, TcpStream, UdpSocket},
    task::Poll,
    time::{Duration, Instant},
};

use bytes::Bytes;
use consensus_shim::driver::Network;
use socket2::{Domain, SockRef, Socket, Type};
use transports::{Event, PeerId, Timer, Transport};

use super::{
    Harness,
    control::{Addresses, Report, Seat},
    endpoint::{Endpoint, Side},
};
use crate::{LabError, RunConfig, bench::transport::Baseline};

/// How long a blocking read may overrun its deadline.
const READ_TIMEOUT: Duration = Duration::from_millis(10);

pub(super) enum Pipe {
    Lab {
        transport: Box<dyn Transport>,
        peer: PeerId,
        timer: Timer,
    },
    /// A message is so many bytes as `buffer` has, of which `filled` have come.
    RawTcp {
        stream: BufReader<TcpStream>,
        buffer: Vec<u8>,
        filled: usize,
    },
    RawUdp {
        socket: UdpSocket,
        buffer: Vec<u8>,
    },
}

impl Pipe {
    /// Links with the other end by the transport under test, and gives the time to start at.
    pub async fn lab(
        harness: &mut Harness<'_>,
        config: &RunConfig,
        seat: &Seat,
    ) -> Result<(Self, Instant), LabError> {
        let endpoint = Endpoint::bind(Side::Consensus, config, seat)?;
        let directory = harness
            .exchange(Addresses {
                consensus: endpoint.address(),
                ..seat.bind
            })
            .await?;
        let own_links = endpoint.own_links();
        let mut network = Network::new(endpoint.join(&directory, &harness.recorder)?);
        let start = harness
            .link(|cx| {
                network.idle(cx)?;
                let effective = || Some(network.transport.effective().clone());
                Ok(network.is_linked().then(|| Report::Linked(effective())))
            })
            .await?;
        let (mut transport, peer) = (network.transport, PeerId(1 - seat.id.0));
        own_links.impair(&mut *transport, start)?;
        Ok((
            Self::Lab {
                transport,
                peer,
                timer: Timer::new()?,
            },
            start,
        ))
    }

    /// The same by a bare socket, for messages of `size` bytes.
    pub async fn raw(
        harness: &mut Harness<'_>,
        baseline: Baseline,
        size: usize,
        seat: &Seat,
    ) -> Result<(Self, Instant), LabError> {
        let mut find_peer = async |consensus| {
            let directory = harness
                .exchange(Addresses {
                    consensus,
                    ..seat.bind
                })
                .await?;
            Ok::<_, LabError>(directory.nodes[usize::from(1 - seat.id.0)].consensus)
        };
        let buffer = vec![0; size];
        let pipe = match baseline {
            Baseline::Tcp => {
                let listener = TcpListener::bind(seat.bind.consensus)?;
                choose_congestion_control(&SockRef::from(&listener))?;
                let peer = find_peer(listener.local_addr()?).await?;
                let stream = if seat.id.0 == 0 {
                    listener.accept()?.0
                } else {
                    let socket = Socket::new(Domain::for_address(peer), Type::STREAM, None)?;
                    choose_congestion_control(&socket)?;
                    socket.connect(&peer.into())?;
                    socket.into()
                };
                stream.set_nodelay(true)?;
                stream.set_read_timeout(Some(READ_TIMEOUT))?;
                Self::RawTcp {
                    stream: BufReader::with_capacity(64 << 10, stream),
                    buffer,
                    filled: 0,
                }
            }
            Baseline::Udp => {
                let socket = UdpSocket::bind(seat.bind.consensus)?;
                socket.connect(find_peer(socket.local_addr()?).await?)?;
                socket.set_read_timeout(Some(READ_TIMEOUT))?;
                SockRef::from(&socket).set_recv_buffer_size(4 << 20)?;
                Self::RawUdp { socket, buffer }
            }
        };
        Ok((
            pipe,
            harness.link(|_| Ok(Some(Report::Linked(None)))).await?,
        ))
    }

    /// Whether the first ping overtook the order to start, and was discarded.
    pub fn has_missed_a_message(&self) -> bool {
        matches!(self, Self::Lab { transport, .. } if transport.counters().messages_received > 0)
    }

    /// Sends `message`, unless there is no room before `deadline`. A transport only queues it.
    pub async fn send(&mut self, message: &Bytes, deadline: Instant) -> io::Result<()> {
        match self {
            Self::Lab {
                transport,
                peer,
                timer,
            } => {
                while transport.send(*peer, message.clone()).is_err() {
                    if next_event(&mut **transport, timer, deadline)
                        .await?
                        .is_none()
                    {
                        break;
                    }
                }
                Ok(())
            }
            Self::RawTcp { stream, .. } => stream.get_mut().write_all(message),
            // A full buffer on the way is a loss like any other.
            Self::RawUdp { socket, .. } => socket.send(message).map(drop).or(Ok(())),
        }
    }

    /// Sends what is queued, and waits for a message. False if none has come by `deadline`.
    pub async fn receive(&mut self, deadline: Instant) -> io::Result<bool> {
        loop {
            let outcome = match self {
                Self::Lab {
                    transport, timer, ..
                } => {
                    let event = next_event(&mut **transport, timer, deadline).await?;
                    Ok(matches!(event, Some(Event::Message { .. })))
                }
                Self::RawTcp {
                    stream,
                    buffer,
                    filled,
                } => stream.read(&mut buffer[*filled..]).map(|count| {
                    *filled = (*filled + count) % buffer.len();
                    count > 0 && *filled == 0
                }),
                Self::RawUdp { socket, buffer } => socket.recv(buffer).map(|_| true),
            };
            match outcome {
                Ok(true) => return Ok(true),
                Err(error) if error.kind() != ErrorKind::WouldBlock => return Err(error),
                _ if Instant::now() >= deadline => return Ok(false),
                _ => {}
            }
        }
    }
}

/// The lab's own choice, where that is permitted. It comes before the handshake, or the machine's
/// default would leave its pacing on the socket.
fn choose_congestion_control(socket: &Socket) -> io::Result<()> {
    let choose = |name: &[u8]| socket.set_tcp_congestion(name);
    choose(b"cubic").or_else(|_| choose(b"reno"))
}

async fn next_event(
    transport: &mut dyn Transport,
    timer: &mut Timer,
    deadline: Instant,
) -> io::Result<Option<Event>> {
    poll_fn(|cx| match transport.poll_event(cx) {
        Poll::Ready(event) => Poll::Ready(event.map(Some)),
        Poll::Pending => timer.poll_until(cx, Some(deadline)).map_ok(|()| None),
    })
    .await
}
