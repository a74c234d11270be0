//! TLS on a TCP stream.

use std::{collections::BTreeMap, io};

use tokio::net::TcpStream;
use tokio_rustls::{TlsAcceptor, TlsConnector, TlsStream};

use super::connection::Stream;
use crate::{Config, PeerId, SetupError, security::tls};

impl Stream for TlsStream<TcpStream> {
    fn socket(&self) -> &TcpStream {
        self.get_ref().0
    }

    fn is_flushed(&self) -> bool {
        !self.get_ref().1.wants_write()
    }

    fn is_with(&self, peer: PeerId, config: &Config) -> bool {
        match (self.get_ref().1.peer_certificates(), &config.credentials) {
            (Some([leaf, ..]), Some(credentials)) => **leaf == credentials.pins[&peer],
            _ => false,
        }
    }
}

pub struct Tls {
    acceptor: TlsAcceptor,
    connectors: BTreeMap<PeerId, TlsConnector>,
}

impl Tls {
    pub fn new(config: &Config) -> Result<Option<Self>, SetupError> {
        let Some(credentials) = &config.credentials else {
            return Ok(None);
        };
        let mut connectors = BTreeMap::new();
        for &peer in config.peers.keys() {
            connectors.insert(peer, tls::client(credentials, peer)?.into());
        }
        Ok(Some(Self {
            acceptor: tls::server(credentials, config.peers.keys().copied())?.into(),
            connectors,
        }))
    }

    /// As the client of `to`, or else as the server.
    pub async fn start(&self, tcp: TcpStream, to: Option<PeerId>) -> io::Result<Box<dyn Stream>> {
        let Some(peer) = to else {
            return Ok(Box::new(TlsStream::from(self.acceptor.accept(tcp).await?)));
        };
        let connecting = self.connectors[&peer].connect(tls::server_name(), tcp);
        Ok(Box::new(TlsStream::from(connecting.await?)))
    }
}
