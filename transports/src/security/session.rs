//! TLS on any ordered, reliable carrier, without I/O. Inside are length-prefixed messages.
//!
//! A TLS 1.3 client is done before the server has looked at its certificate. So the server's first
//! message is an empty one, which tells the client that it was accepted.

use std::{
    io::{BufRead, Write},
    sync::Arc,
};

use bytes::Bytes;
use rustls::{ClientConfig, ClientConnection, Connection, ServerConfig, ServerConnection};

use super::{Credentials, tls};
use crate::{
    PeerId, SetupError,
    framing::{Deframer, Framer},
    queue::SendQueue,
};

/// One end's part in the sessions with one peer.
pub(crate) enum Role {
    Client(Arc<ClientConfig>),
    Server(Arc<ServerConfig>),
}

impl Role {
    /// The end that calls is the client.
    pub fn new(credentials: &Credentials, own: PeerId, peer: PeerId) -> Result<Self, SetupError> {
        match own.calls(peer) {
            true => tls::client(credentials, peer).map(Self::Client),
            false => tls::server(credentials, [peer]).map(Self::Server),
        }
    }
}

/// The peer is not who it should be, or sent garbage. The session is over.
pub(crate) struct Refused;

pub(crate) struct Session {
    tls: Connection,
    framer: Framer,
    deframer: Deframer,
    is_up: bool,
}

impl Session {
    pub fn new(role: &Role) -> Result<Self, rustls::Error> {
        let tls = match role {
            Role::Client(config) => {
                ClientConnection::new(config.clone(), tls::server_name())?.into()
            }
            Role::Server(config) => ServerConnection::new(config.clone())?.into(),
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

    /// Takes the peer's next bytes, and appends the messages that they complete.
    pub fn receive(&mut self, mut bytes: &[u8], messages: &mut Vec<Bytes>) -> Result<(), Refused> {
        while !bytes.is_empty() {
            let taken = self.tls.read_tls(&mut bytes).map_err(|_| Refused)?;
            if self.tls.process_new_packets().is_err() || taken == 0 {
                return Err(Refused);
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
            self.tls.writer().write_all(&[0; 4]).map_err(|_| Refused)?;
        }
        while let Some(message) = self.deframer.next_message().map_err(|_| Refused)? {
            if std::mem::replace(&mut self.is_up, true) {
                messages.push(message);
            }
        }
        Ok(())
    }

    /// The next whole records to send: of the handshake, then of the messages in `queue`.
    pub fn next_records(&mut self, queue: &mut SendQueue) -> Option<Bytes> {
        if self.is_up {
            let taken = self.tls.writer().write(self.framer.output(|| queue.pop()));
            self.framer.advance(taken.unwrap_or(0));
        }
        let mut records = Vec::new();
        while self.tls.wants_write() {
            self.tls.write_tls(&mut records).ok()?;
        }
        (!records.is_empty()).then(|| records.into())
    }
}
