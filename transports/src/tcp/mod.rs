//! The kernel's TCP: one connection for each pair of peers, with length-prefixed messages. A lost
//! segment delays every later message on its connection: head-of-line blocking. So the priority
//! lane is a second connection.

mod connection;
mod handshake;
mod namespace;
mod options;
mod status;
mod sysctl;
pub(crate) mod timers;
#[cfg(feature = "tls")]
mod tls;

use std::{
    collections::{BTreeMap, VecDeque},
    io,
    net::SocketAddr,
    sync::{Arc, atomic::Ordering},
    task::{Context, Poll},
};

use bytes::Bytes;
use connection::Connection;
use handshake::Handshaker;
pub use namespace::NamespaceSettings;
use options::SocketOptions;
use profiles::{Protocol, Section};
use socket2::{Domain, Type};
use tokio::{
    net::TcpListener,
    task::{AbortHandle, JoinSet},
};
use tracing::{Instrument, debug};

use crate::{
    Clock, Config, Counters, Effective, Event, Lane, PeerId, SendError, SetupError, Transport,
    effective::TLS, framing::StreamEnd, link::Uplink, monitor::LinkMonitor, output::Output,
    queue::SendQueue,
};

/// The most unfinished handshakes with clients, beyond two for each peer. The oldest is evicted.
const SPARE_HANDSHAKES: usize = 64;

pub(crate) fn listen(address: SocketAddr) -> io::Result<std::net::TcpListener> {
    let socket = socket2::Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    // A restarted peer rebinds its port, which its old connections still hold.
    socket.set_reuse_address(true)?;
    socket.set_nonblocking(true)?;
    socket.bind(&address.into())?;
    socket.listen(1024)?;
    Ok(socket.into())
}

/// The socket options for `config`, and the settings that they give.
pub(crate) fn resolve(config: &Config) -> Result<(SocketOptions, Effective), SetupError> {
    if config.credentials.is_some() && !cfg!(feature = "tls") {
        return Err(SetupError::NotCompiled("tls"));
    }
    config.profile.check(Section::Tcp)?;
    let (options, mut effective) = SocketOptions::resolve(&config.profile.tcp)?;
    if config.credentials.is_some() {
        effective.security = Some(TLS.to_owned());
    }
    effective.windows.send_queue = Some(config.send_queue(Section::Tcp));
    effective.lanes.priority = config.lanes.priority;
    Ok((options, effective))
}

struct Link {
    queue: SendQueue,
    /// By lane. The link is up while it has all of them.
    connections: Vec<Option<Connection>>,
}

impl Link {
    fn is_up(&self) -> bool {
        self.connections.iter().all(Option::is_some)
    }
}

pub(crate) struct Tcp {
    handshaker: Arc<Handshaker>,
    listener: TcpListener,
    links: BTreeMap<PeerId, Link>,
    handshakes: JoinSet<io::Result<Connection>>,
    /// The handshakes with clients, oldest first.
    accepting: VecDeque<AbortHandle>,
    /// Its counters lack the packets and bytes of the connections that are open.
    out: Output,
    /// For the monitor alone.
    clock: Box<dyn Clock>,
    effective: Effective,
}

impl Tcp {
    pub fn new(
        listener: std::net::TcpListener,
        config: Config,
        clock: Box<dyn Clock>,
    ) -> Result<Self, SetupError> {
        let (options, effective) = resolve(&config)?;
        options.apply(&listener)?;
        let mut tcp = Self {
            effective,
            listener: TcpListener::from_std(listener)?,
            handshaker: Arc::new(Handshaker::new(config.clone(), options)?),
            links: BTreeMap::new(),
            handshakes: JoinSet::new(),
            accepting: VecDeque::new(),
            out: Output::default(),
            clock,
        };
        for &peer in config.peers.keys() {
            let _span = peer.span();
            let queue = SendQueue::new(peer, &config, &tcp.effective);
            let lanes = handshake::lanes(&config);
            let connections = lanes.iter().map(|_| None).collect();
            tcp.links.insert(peer, Link { queue, connections });
            for lane in lanes {
                tcp.dial_if_client(peer, *lane);
            }
        }
        Ok(tcp)
    }

    fn dial_if_client(&mut self, peer: PeerId, lane: Lane) {
        if self.handshaker.dials(peer) {
            let dial = self.handshaker.clone().dial(peer, lane);
            self.handshakes.spawn(dial.in_current_span());
        }
    }

    /// Replaces a connection with `peer`. If the link was up, that is a reset, for `reason`.
    fn replace_connection(
        &mut self,
        (peer, lane): (PeerId, Lane),
        new: Option<Connection>,
        reason: &str,
    ) {
        let link = self.links.get_mut(&peer).expect("only peers connect");
        if link.is_up() {
            self.out.link_reset(peer, reason);
        }
        let is_lost = new.is_none();
        if let Some(old) = std::mem::replace(&mut link.connections[lane as usize], new) {
            self.out.counters += old.wire_counters();
            self.out.monitor.on_close(peer, self.clock.now());
        }
        if link.is_up() {
            self.out.link_up(peer);
        }
        if is_lost {
            self.dial_if_client(peer, lane);
        }
    }

    fn poll_handshakes(&mut self, cx: &mut Context<'_>) {
        while let Poll::Ready(accepted) = self.listener.poll_accept(cx) {
            let Ok((stream, _)) = accepted else {
                // Out of descriptors, or the client is gone: the next poll tries again.
                self.out.counters.rejected += 1;
                cx.waker().wake_by_ref();
                break;
            };
            self.accepting.retain(|handshake| !handshake.is_finished());
            if self.accepting.len() >= 2 * self.links.len() + SPARE_HANDSHAKES {
                if let Some(oldest) = self.accepting.pop_front() {
                    oldest.abort();
                }
            }
            let accept = self.handshaker.clone().accept(stream);
            self.accepting.push_back(self.handshakes.spawn(accept));
        }
        while let Poll::Ready(Some(joined)) = self.handshakes.poll_join_next(cx) {
            match joined.unwrap_or_else(|aborted| Err(aborted.into())) {
                Ok(new) => {
                    let _span = new.peer.span();
                    self.handshaker.read_back(&new, &mut self.effective);
                    self.replace_connection(
                        (new.peer, new.lane),
                        Some(new),
                        "the peer reconnected",
                    );
                }
                Err(error) => {
                    debug!(%error, "TCP client rejected");
                    self.out.counters.rejected += 1;
                }
            }
        }
    }

    fn probe_all(&mut self, cx: &mut Context<'_>) -> io::Result<()> {
        let monitor = &mut self.out.monitor;
        if !monitor.is_on() {
            return Ok(());
        }
        let now = self.clock.now();
        let links = self.links.values_mut();
        let connections = links.flat_map(|link| link.connections.iter_mut().flatten());
        let next = connections.filter_map(|it| it.probe(monitor, now)).min();
        self.clock.wake_at(cx, next)
    }

    /// Reads once from each connection, so that no peer starves another. True if any had data.
    fn read_all(&mut self, cx: &mut Context<'_>) -> bool {
        let mut has_read = false;
        let mut ended = Vec::new();
        let links = self.links.values_mut();
        for connection in links.flat_map(|link| link.connections.iter_mut().flatten()) {
            let _span = connection.peer.span();
            let read = connection.poll_read(cx, &mut self.out);
            has_read |= read.is_ready();
            if let Poll::Ready(Err(end)) = read {
                ended.push((connection.peer, connection.lane, end));
            }
        }
        for (peer, lane, end) in ended {
            let _span = peer.span();
            if end == StreamEnd::Malformed {
                self.out.reject("malformed stream");
            }
            self.replace_connection((peer, lane), None, "the connection ended");
        }
        has_read
    }
}

impl Transport for Tcp {
    fn peers(&self) -> Vec<PeerId> {
        self.links.keys().copied().collect()
    }

    fn send(&mut self, to: PeerId, message: Bytes) -> Result<(), SendError> {
        self.send_on(Lane::Normal, to, message)
    }

    fn send_on(&mut self, lane: Lane, to: PeerId, message: Bytes) -> Result<(), SendError> {
        let link = self.links.get_mut(&to).ok_or(SendError::UnknownPeer(to))?;
        link.queue.push(lane, message, &mut self.out)
    }

    fn flush(&mut self, cx: &mut Context<'_>) -> io::Result<()> {
        let events = self.out.events.len();
        for Link { queue, connections } in self.links.values_mut() {
            let _span = queue.peer.span();
            for connection in connections.iter_mut().rev().flatten() {
                connection.write(cx, queue);
            }
            queue.notify_writable(&mut self.out);
        }
        if self.out.events.len() > events {
            cx.waker().wake_by_ref();
        }
        self.probe_all(cx)
    }

    fn poll_event(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<Event>> {
        while self.out.events.is_empty() {
            self.flush(cx)?;
            let has_read = self.read_all(cx);
            self.poll_handshakes(cx);
            if !has_read {
                break;
            }
        }
        let event = self.out.events.pop_front();
        event.map_or(Poll::Pending, |event| Poll::Ready(Ok(event)))
    }

    fn drain(&mut self) -> bool {
        self.links.values().all(|link| {
            link.queue.is_empty()
                && link
                    .connections
                    .iter()
                    .flatten()
                    .all(Connection::is_drained)
        })
    }

    fn impair(&mut self, _: Uplink) -> Result<(), SetupError> {
        Err(SetupError::CannotImpair(Protocol::Tcp))
    }

    fn monitor(&mut self) -> Option<&mut LinkMonitor> {
        Some(&mut self.out.monitor)
    }

    fn counters(&self) -> Counters {
        let open = self
            .links
            .values()
            .flat_map(|link| &link.connections)
            .flatten();
        let mut counters = self.out.counters + open.map(Connection::wire_counters).sum();
        counters.rejected += self.handshaker.rejected_answers.load(Ordering::Relaxed);
        counters
    }

    fn effective(&self) -> &Effective {
        &self.effective
    }
}
