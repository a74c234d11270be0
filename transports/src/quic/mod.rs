//! QUIC by quinn-proto and rustls: one connection for each pair of peers.

mod channel;
mod congestion;
mod link;
mod options;
mod retransmissions;
mod status;
mod writer;

use std::time::Instant;

use link::Link;

use crate::{Config, SetupError, datagram::Links};

/// QUIC as a datagram protocol.
pub type Quic = Links<Link>;

impl Quic {
    /// Starts to dial each peer in `config` that has a lower id. `config` needs credentials.
    pub fn new(config: &Config, now: Instant) -> Result<Self, SetupError> {
        let Some(credentials) = &config.credentials else {
            let why = "quic always has TLS, so it needs credentials";
            return Err(SetupError::Invalid(why.to_owned()));
        };
        let link = |peer| Link::new(peer, config, credentials, now);
        Self::start(config, options::effective(config), link)
    }
}
