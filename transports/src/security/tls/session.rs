//! TLS on any ordered, reliable carrier, without I/O. Inside are length-prefixed messages.
//!
//! A TLS 1.3 client is done before the server has checked its certificate. So the server's first
//! message is an empty one, which tells the client that it was accepted.

use std::{
    io::{self, BufRead, Write},
    sync::Arc,
};

use bytes::Bytes;
use rustls::{ClientConfig, ClientConnection, Connection, ServerConfig, ServerConnection};

use crate::{
    Credentials, PeerId, SetupError,
    framing::{Deframer, Framer},
};

pub(crate) enum TlsConfig {
    Client(Arc<ClientConfig>),
    Server(Arc<ServerConfig>),
}

impl TlsConfig {
    /// The end that dials is the client.
    pub fn new(credentials: &Credentials, own: PeerId, peer: PeerId) -> Result<Self, SetupError> {
        if own.dials(peer) {
            super::client(credentials, peer).map(Self::Client)
        } else {
            super::server(credentials, [peer]).map(Self::Server)
        }
    }
}

pub(crate) struct Session {
    tls: Connection,
    framer: Framer,
    deframer: Deframer,
    is_up: bool,
}

impl Session {
    pub fn new(config: &TlsConfig) -> Result<Self, rustls::Error> {
        let tls = match config {
            TlsConfig::Client(config) => {
                ClientConnection::new(config.clone(), super::server_name())?.into()
            }
            TlsConfig::Server(config) => ServerConnection::new(config.clone())?.into(),
        };
        Ok(Self {
            tls,
            framer: Framer::default(),
            deframer: Deframer::default(),
            is_up: false,
        })
    }

    pub fn is_up(&self) -> bool {
        self.is_up
    }

    pub fn is_flushed(&self) -> bool {
        self.framer.is_empty() && !self.tls.wants_write()
    }

    /// Takes the peer's next bytes, and appends the messages that they complete. An error, such as
    /// a wrong certificate, ends the session.
    pub fn receive(&mut self, mut bytes: &[u8], messages: &mut Vec<Bytes>) -> io::Result<()> {
        while !bytes.is_empty() {
            let taken = self.tls.read_tls(&mut bytes)?;
            self.tls.process_new_packets().map_err(io::Error::other)?;
            if taken == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            let mut reader = self.tls.reader();
            while let Ok(plain @ [_, ..]) = reader.fill_buf() {
                let length = plain.len();
                self.deframer.input().extend_from_slice(plain);
                reader.consume(length);
            }
        }
        if matches!(self.tls, Connection::Server(_)) && !self.is_up && !self.tls.is_handshaking() {
            self.is_up = true;
            self.tls.writer().write_all(&[0; 4])?;
        }
        let oversized = |_| io::Error::other("oversized message");
        while let Some(message) = self.deframer.next_message().map_err(oversized)? {
            if std::mem::replace(&mut self.is_up, true) {
                messages.push(message);
            }
        }
        Ok(())
    }

    /// The next whole records to send: of the handshake, then of the messages that `next` gives.
    pub fn next_records(&mut self, next: impl FnMut() -> Option<Bytes>) -> Option<Bytes> {
        if self.is_up {
            let taken = self.tls.writer().write(self.framer.output(next));
            self.framer.advance(taken.unwrap_or(0));
        }
        let mut records = Vec::new();
        while self.tls.wants_write() {
            self.tls.write_tls(&mut records).ok()?;
        }
        (!records.is_empty()).then(|| records.into())
    }
}
