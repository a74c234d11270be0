//! The kernel's TCP: one connection for each pair of peers, with length-prefixed messages.

mod buffers;
mod connection;
mod handshake;
mod namespace;
mod options;

use std::{
    collections::{BTreeMap, VecDeque},
    io,
    net::SocketAddr,
    sync::{Arc, atomic::Ordering},
    task::{Context, Poll},
};

use bytes::Bytes;
use connection::Connection;
use handshake::Greeter;
pub use namespace::NamespaceSettings;
use profiles::{Protocol, RtoProfile, Section};
use socket2::{Domain, Type};
use tokio::{
    net::TcpListener,
    task::{AbortHandle, JoinSet},
};

use crate::{
    Config, Counters, Effective, Event, PeerId, SendError, SetupError, Transport, framing::Ended,
    link::Uplink, queue::SendQueue, security,
};

/// Callers who have not said hello yet, beyond one for each peer. The oldest gives way.
const SPARE_CALLERS: usize = 64;

pub(crate) fn listen(address: SocketAddr) -> io::Result<std::net::TcpListener> {
    let socket = socket2::Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    // A restarted peer takes its port back from the connections of its earlier self.
    socket.set_reuse_address(true)?;
    socket.set_nonblocking(true)?;
    socket.bind(&address.into())?;
    socket.listen(1024)?;
    Ok(socket.into())
}

pub(crate) fn preview(profile: &RtoProfile) -> Result<Effective, SetupError> {
    profile.check(Section::Tcp)?;
    let socket = socket2::Socket::new(Domain::IPV4, Type::STREAM, None)?;
    options::apply(&socket, &profile.tcp)
}

struct Link {
    queue: SendQueue,
    connection: Option<Connection>,
}

pub(crate) struct Tcp {
    greeter: Arc<Greeter>,
    listener: TcpListener,
    links: BTreeMap<PeerId, Link>,
    handshakes: JoinSet<Option<(PeerId, Connection)>>,
    callers: VecDeque<AbortHandle>,
    events: VecDeque<Event>,
    /// Without the packets and bytes of the connections that are open.
    counters: Counters,
    effective: Effective,
}

impl Tcp {
    pub fn new(listener: std::net::TcpListener, config: Config) -> Result<Self, SetupError> {
        config.profile.check(Section::Tcp)?;
        let mut effective = options::apply(&listener, &config.profile.tcp)?;
        effective.security = config
            .credentials
            .as_ref()
            .map(|_| security::TLS.to_owned());
        let send_queue = config.send_queue(Section::Tcp);
        effective.windows.send_queue = Some(send_queue);
        let mut tcp = Self {
            effective,
            listener: TcpListener::from_std(listener)?,
            greeter: Arc::new(Greeter::new(config.clone())?),
            links: BTreeMap::new(),
            handshakes: JoinSet::new(),
            callers: VecDeque::new(),
            events: VecDeque::new(),
            counters: Counters::default(),
        };
        for &peer in config.peers.keys() {
            let queue = SendQueue::new(peer, send_queue);
            let connection = None;
            tcp.links.insert(peer, Link { queue, connection });
            tcp.dial_if_ours(peer);
        }
        Ok(tcp)
    }

    fn dial_if_ours(&mut self, peer: PeerId) {
        if self.greeter.dials(peer) {
            self.handshakes.spawn(self.greeter.clone().dial(peer));
        }
    }

    /// Puts `new` in the place of the connection with `peer`, and reports both changes.
    fn replace_connection(&mut self, peer: PeerId, new: Option<Connection>) {
        let link = self
            .links
            .get_mut(&peer)
            .expect("only peers get connections");
        if let Some(old) = std::mem::replace(&mut link.connection, new) {
            self.counters += old.wire_counters();
            self.counters.link_resets += 1;
            self.events.push_back(Event::LinkReset(peer));
        }
        match link.connection {
            Some(_) => self.events.push_back(Event::LinkUp(peer)),
            None => self.dial_if_ours(peer),
        }
    }

    fn poll_handshakes(&mut self, cx: &mut Context<'_>) {
        while let Poll::Ready(accepted) = self.listener.poll_accept(cx) {
            let Ok((stream, _)) = accepted else {
                // Out of descriptors, or the caller is gone: the next poll tries again.
                self.counters.rejected += 1;
                cx.waker().wake_by_ref();
                break;
            };
            self.callers.retain(|caller| !caller.is_finished());
            if self.callers.len() >= self.links.len() + SPARE_CALLERS {
                self.callers.pop_front().inspect(|oldest| oldest.abort());
            }
            let answer = self.greeter.clone().answer(stream);
            self.callers.push_back(self.handshakes.spawn(answer));
        }
        while let Poll::Ready(Some(outcome)) = self.handshakes.poll_join_next(cx) {
            match outcome.ok().flatten() {
                Some((peer, connection)) => {
                    self.greeter.read_back(&mut self.effective);
                    self.replace_connection(peer, Some(connection));
                }
                None => self.counters.rejected += 1,
            }
        }
    }

    /// Reads once from each connection, so that no peer crowds out another. True if any had data.
    fn read_all(&mut self, cx: &mut Context<'_>) -> bool {
        let (mut progress, mut ended) = (false, Vec::new());
        for (peer, link) in &mut self.links {
            let Some(connection) = &mut link.connection else {
                continue;
            };
            if let Poll::Ready(read) = connection.poll_read(cx, *peer, &mut self.events) {
                progress = true;
                ended.extend(read.err().map(|why| (*peer, why)));
            }
        }
        for (peer, why) in ended {
            self.counters.rejected += u64::from(why == Ended::Garbage);
            self.replace_connection(peer, None);
        }
        progress
    }
}

impl Transport for Tcp {
    fn peers(&self) -> Vec<PeerId> {
        self.links.keys().copied().collect()
    }

    fn send(&mut self, to: PeerId, message: Bytes) -> Result<(), SendError> {
        let link = self.links.get_mut(&to).ok_or(SendError::UnknownPeer(to))?;
        link.queue.push(message, &mut self.counters)
    }

    fn flush(&mut self, cx: &mut Context<'_>) -> io::Result<()> {
        for Link { queue, connection } in self.links.values_mut() {
            if let Some(connection) = connection {
                connection.write(cx, queue);
            }
            if let Some(writable) = queue.poll_writable() {
                self.events.push_back(writable);
                cx.waker().wake_by_ref();
            }
        }
        Ok(())
    }

    fn poll_event(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<Event>> {
        while self.events.is_empty() {
            self.flush(cx)?;
            let progress = self.read_all(cx);
            self.poll_handshakes(cx);
            if !progress {
                break;
            }
        }
        let Some(event) = self.events.pop_front() else {
            return Poll::Pending;
        };
        self.counters.messages_received += u64::from(matches!(event, Event::Message { .. }));
        Poll::Ready(Ok(event))
    }

    fn drain(&mut self) -> bool {
        self.links
            .values()
            .all(|link| link.queue.is_empty() && link.connection.iter().all(Connection::is_drained))
    }

    fn impair(&mut self, _: Uplink) -> Result<(), SetupError> {
        Err(SetupError::CannotImpair(Protocol::Tcp))
    }

    fn counters(&self) -> Counters {
        let open = self.links.values().flat_map(|link| &link.connection);
        let mut counters = self.counters + open.map(Connection::wire_counters).sum();
        counters.rejected += self.greeter.refused_answers.load(Ordering::Relaxed);
        counters
    }

    fn effective(&self) -> &Effective {
        &self.effective
    }
}
