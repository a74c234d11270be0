//! Opens connections and finds out who is at the other end.
//!
//! The peer with the higher id dials. Each end then sends a hello: `TLAB`, a version byte, the
//! group in 8 bytes, and the sender's and the receiver's id in 2 each, all big-endian.
//! With TLS, its handshake comes first, and the hello must name the owner of the certificate.

use std::{
    collections::BTreeMap,
    io::{self, ErrorKind},
    net::SocketAddr,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use bytes::BufMut;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpSocket, TcpStream},
    time::{sleep, timeout},
};
use tokio_rustls::{TlsAcceptor, TlsConnector, TlsStream};

use super::{
    connection::{Connection, Stream, congestion_window},
    options,
};
use crate::{Config, Effective, PeerId, Protocol, SetupError, security::tls};

const MAGIC_AND_VERSION: &[u8] = b"TLAB\x01";
const HELLO_BYTES: usize = 17;
const PATIENCE: Duration = Duration::from_secs(5);
const FIRST_RETRY: Duration = Duration::from_millis(5);
const LAST_RETRY: Duration = Duration::from_millis(250);

fn hello(group: u64, from: PeerId, to: PeerId) -> Vec<u8> {
    let mut hello = MAGIC_AND_VERSION.to_vec();
    hello.put_u64(group);
    hello.put_u16(from.0);
    hello.put_u16(to.0);
    hello
}

async fn read_hello(stream: &mut dyn Stream) -> io::Result<[u8; HELLO_BYTES]> {
    let mut hello = [0; HELLO_BYTES];
    stream.read_exact(&mut hello).await?;
    Ok(hello)
}

/// What the handshakes of one endpoint share.
pub(super) struct Greeter {
    config: Config,
    acceptor: Option<TlsAcceptor>,
    connectors: BTreeMap<PeerId, TlsConnector>,
    /// Calls that were answered by someone other than the peer.
    pub refused_answers: AtomicU64,
    /// Of the first connection. It comes from the route, so no socket knows it before.
    initial_window: OnceLock<u16>,
}

impl Greeter {
    pub fn new(config: Config) -> Result<Self, SetupError> {
        let (mut acceptor, mut connectors) = (None, BTreeMap::new());
        if let Some(credentials) = &config.credentials {
            acceptor = Some(tls::server(credentials, config.peers.keys().copied())?.into());
            for &peer in config.peers.keys() {
                connectors.insert(peer, tls::client(credentials, peer)?.into());
            }
        }
        Ok(Self {
            config,
            acceptor,
            connectors,
            refused_answers: AtomicU64::new(0),
            initial_window: OnceLock::new(),
        })
    }

    /// Adds what only a connection can tell.
    pub fn read_back(&self, effective: &mut Effective) {
        let asked = self.config.profile.tcp.windows.initial_window;
        let actual = self.initial_window.get().copied();
        effective.windows.initial_window = actual;
        let why = "only the option initcwnd of a route sets it";
        effective.note(Protocol::Tcp, "initial_window", asked, actual, why);
    }

    pub fn dials(&self, peer: PeerId) -> bool {
        self.config.id.calls(peer)
    }

    /// Calls `peer` until it answers.
    pub async fn dial(self: Arc<Self>, peer: PeerId) -> Option<(PeerId, Connection)> {
        let mut pause = FIRST_RETRY;
        loop {
            let limit = self.config.handshake_timeout(PATIENCE);
            match timeout(limit, self.dial_once(peer)).await {
                Ok(Ok(connection)) => return Some((peer, connection)),
                Ok(Err(error)) if error.kind() == ErrorKind::InvalidData => {
                    self.refused_answers.fetch_add(1, Ordering::Relaxed);
                }
                _ => {}
            }
            sleep(pause).await;
            pause = LAST_RETRY.min(2 * pause);
        }
    }

    async fn dial_once(&self, peer: PeerId) -> io::Result<Connection> {
        let (config, address) = (&self.config, self.config.peers[&peer]);
        let socket = match address {
            SocketAddr::V4(_) => TcpSocket::new_v4()?,
            SocketAddr::V6(_) => TcpSocket::new_v6()?,
        };
        options::apply(&socket, &config.profile.tcp).map_err(io::Error::other)?;
        let stream = socket.connect(address).await?;
        self.initial_window
            .get_or_init(|| congestion_window(&stream));
        let mut stream: Box<dyn Stream> = match self.connectors.get(&peer) {
            Some(tls) => Box::new(TlsStream::from(
                tls.connect(tls::server_name(), stream).await?,
            )),
            None => Box::new(stream),
        };
        self.say_hello(&mut *stream, peer).await?;
        if read_hello(&mut *stream).await? != *hello(config.group, peer, config.id) {
            return Err(ErrorKind::InvalidData.into());
        }
        Ok(Connection::new(stream))
    }

    /// Greets a caller, if it is a peer whose turn it is to dial.
    pub async fn answer(self: Arc<Self>, stream: TcpStream) -> Option<(PeerId, Connection)> {
        let limit = self.config.handshake_timeout(PATIENCE);
        timeout(limit, self.answer_in_time(stream)).await.ok()?
    }

    async fn answer_in_time(&self, stream: TcpStream) -> Option<(PeerId, Connection)> {
        let config = &self.config;
        options::apply(&stream, &config.profile.tcp).ok()?;
        self.initial_window
            .get_or_init(|| congestion_window(&stream));
        let mut callers: Vec<_> = config
            .peers
            .keys()
            .copied()
            .filter(|p| !self.dials(*p))
            .collect();
        let mut stream: Box<dyn Stream> =
            match self.acceptor.as_ref().zip(config.credentials.as_ref()) {
                Some((tls, credentials)) => {
                    let stream = tls.accept(stream).await.ok()?;
                    let shown = stream.get_ref().1.peer_certificates()?.first()?;
                    callers.retain(|peer| {
                        credentials
                            .pinned(*peer)
                            .is_ok_and(|pinned| **shown == *pinned)
                    });
                    Box::new(TlsStream::from(stream))
                }
                None => Box::new(stream),
            };
        let greeting = read_hello(&mut *stream).await.ok()?;
        let peer = callers
            .into_iter()
            .find(|peer| greeting == *hello(config.group, *peer, config.id))?;
        self.say_hello(&mut *stream, peer).await.ok()?;
        Some((peer, Connection::new(stream)))
    }

    async fn say_hello(&self, stream: &mut dyn Stream, to: PeerId) -> io::Result<()> {
        stream
            .write_all(&hello(self.config.group, self.config.id, to))
            .await?;
        stream.flush().await
    }
}
