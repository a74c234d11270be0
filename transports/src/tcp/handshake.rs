//! Opens connections and identifies the peer at the other end.
//!
//! The peer with the higher id dials. Each end then sends a hello: `TLAB`, 1 or for the priority
//! lane 2, the group in 8 bytes, and the sender's and the receiver's id in 2 each, all big-endian.
//! With TLS, its handshake comes first, and the hello must name the owner of the certificate.

use std::{
    io::{self, ErrorKind},
    net::SocketAddr,
    sync::{
        Arc,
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
use tracing::debug;

use super::{
    connection::{Connection, Stream, tcp_info},
    options::SocketOptions,
};
use crate::{Config, Effective, Lane, PeerId, Protocol, SetupError};

const MAGIC: &[u8] = b"TLAB";
const HELLO_BYTES: usize = 17;
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(5);
const MIN_REDIAL_DELAY: Duration = Duration::from_millis(5);
const MAX_REDIAL_DELAY: Duration = Duration::from_millis(250);

/// The lanes that have a connection each.
pub fn lanes(config: &Config) -> &'static [Lane] {
    if config.lanes.priority {
        &[Lane::Normal, Lane::Priority]
    } else {
        &[Lane::Normal]
    }
}

fn hello(lane: Lane, group: u64, from: PeerId, to: PeerId) -> Vec<u8> {
    let mut hello = MAGIC.to_vec();
    hello.put_u8(1 + lane as u8);
    hello.put_u64(group);
    hello.put_u16(from.0);
    hello.put_u16(to.0);
    hello
}

/// What the handshakes of one endpoint share.
pub struct Handshaker {
    config: Config,
    options: SocketOptions,
    #[cfg(feature = "tls")]
    tls: Option<super::tls::Tls>,
    /// Dials that were answered by someone other than the peer.
    pub rejected_answers: AtomicU64,
}

impl Handshaker {
    pub fn new(config: Config, options: SocketOptions) -> Result<Self, SetupError> {
        Ok(Self {
            #[cfg(feature = "tls")]
            tls: super::tls::Tls::new(&config)?,
            config,
            options,
            rejected_answers: AtomicU64::new(0),
        })
    }

    /// Adds the initial congestion window, which only a connection reveals.
    pub fn read_back(&self, connection: &Connection, effective: &mut Effective) {
        let asked = self.config.profile.tcp.windows.initial_window;
        let first = effective.windows.initial_window;
        let actual = first.or(Some(connection.initial_cwnd));
        effective.windows.initial_window = actual;
        let why = "only the option initcwnd of a route sets it";
        effective.note(Protocol::Tcp, "initial_window", asked, actual, why);
    }

    pub fn dials(&self, peer: PeerId) -> bool {
        self.config.id.dials(peer)
    }

    /// Dials `peer` until it answers, with exponential backoff.
    pub async fn dial(self: Arc<Self>, peer: PeerId, lane: Lane) -> io::Result<Connection> {
        let limit = self.config.handshake_timeout(HANDSHAKE_TIMEOUT);
        let mut delay = MIN_REDIAL_DELAY;
        loop {
            let error = match timeout(limit, self.dial_once(peer, lane)).await {
                Ok(Ok(connection)) => return Ok(connection),
                Ok(Err(error)) => error,
                Err(elapsed) => elapsed.into(),
            };
            debug!(%error, retry_in = ?delay, "TCP dial failed");
            if error.kind() == ErrorKind::InvalidData {
                self.rejected_answers.fetch_add(1, Ordering::Relaxed);
            }
            sleep(delay).await;
            delay = MAX_REDIAL_DELAY.min(2 * delay);
        }
    }

    async fn dial_once(&self, peer: PeerId, lane: Lane) -> io::Result<Connection> {
        let address = self.config.peers[&peer];
        let socket = match address {
            SocketAddr::V4(_) => TcpSocket::new_v4()?,
            SocketAddr::V6(_) => TcpSocket::new_v6()?,
        };
        self.options.apply(&socket)?;
        self.greet(socket.connect(address).await?, Some((peer, lane)))
            .await
    }

    /// Completes the handshake with a client, which must be a peer with a higher id.
    pub async fn accept(self: Arc<Self>, stream: TcpStream) -> io::Result<Connection> {
        let limit = self.config.handshake_timeout(HANDSHAKE_TIMEOUT);
        self.options.apply(&stream)?;
        timeout(limit, self.greet(stream, None)).await?
    }

    /// Runs TLS, if any, and exchanges hellos: as the client of `dialled`, or else as the server.
    async fn greet(
        &self,
        stream: TcpStream,
        dialled: Option<(PeerId, Lane)>,
    ) -> io::Result<Connection> {
        let Config { id, group, .. } = self.config;
        let initial_cwnd = tcp_info(&stream).tcpi_snd_cwnd;
        let mut stream = self.secure(stream, dialled.map(|(peer, _)| peer)).await?;
        if let Some((peer, lane)) = dialled {
            stream.write_all(&hello(lane, group, id, peer)).await?;
            stream.flush().await?;
        }
        let mut received = [0; HELLO_BYTES];
        stream.read_exact(&mut received).await?;
        let is_sender = |&(peer, lane): &(PeerId, Lane)| {
            let is_expected = dialled.map_or(!self.dials(peer), |dialled| dialled == (peer, lane));
            is_expected && received == *hello(lane, group, peer, id)
        };
        let with_lanes = |&peer| lanes(&self.config).iter().map(move |&lane| (peer, lane));
        let sender = self
            .config
            .peers
            .keys()
            .flat_map(with_lanes)
            .find(is_sender);
        let Some((peer, lane)) = sender.filter(|(peer, _)| stream.is_with(*peer, &self.config))
        else {
            return Err(io::Error::new(ErrorKind::InvalidData, "unexpected hello"));
        };
        if dialled.is_none() {
            stream.write_all(&hello(lane, group, id, peer)).await?;
            stream.flush().await?;
        }
        Ok(Connection::new(peer, lane, stream, initial_cwnd))
    }

    #[cfg_attr(not(feature = "tls"), expect(unused_variables))]
    async fn secure(&self, stream: TcpStream, to: Option<PeerId>) -> io::Result<Box<dyn Stream>> {
        #[cfg(feature = "tls")]
        if let Some(tls) = &self.tls {
            return tls.start(stream, to).await;
        }
        Ok(Box::new(stream))
    }
}
