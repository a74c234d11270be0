//! The one place that names every datagram protocol.

use std::{io, time::Instant};

use profiles::Protocol;

use crate::{Config, SetupError, datagram::DatagramProtocol, rudp::Rudp};

/// Starts `protocol` as a state machine without I/O, for a [`Driver`](crate::datagram::Driver) to
/// run. It fails for TCP and the kernel's SCTP.
pub fn datagram_protocol(
    protocol: Protocol,
    config: &Config,
    now: Instant,
) -> Result<Box<dyn DatagramProtocol>, SetupError> {
    match protocol {
        Protocol::Tcp => Err(SetupError::CannotImpair(protocol)),
        #[cfg(feature = "sctp")]
        Protocol::Sctp => Ok(Box::new(crate::sctp::Sctp::new(config, now)?)),
        #[cfg(not(feature = "sctp"))]
        Protocol::Sctp => Err(SetupError::NotCompiled("sctp")),
        #[cfg(feature = "quic")]
        Protocol::Quic => Ok(Box::new(crate::quic::Quic::new(config, now)?)),
        #[cfg(not(feature = "quic"))]
        Protocol::Quic => Err(SetupError::NotCompiled("quic")),
        Protocol::Rudp | Protocol::Udp | Protocol::Dpdk => rudp(protocol, config, now),
    }
}

/// RUDP, under DTLS if there are credentials.
fn rudp(
    protocol: Protocol,
    config: &Config,
    now: Instant,
) -> Result<Box<dyn DatagramProtocol>, SetupError> {
    let nonce = match config.seed {
        Some(_) => (u32::from(config.restarts) << 16) + u32::from(config.id.0) + 1,
        None => getrandom::u32().map_err(|error| io::Error::other(error.to_string()))?,
    };
    let start = |packet_bytes| Rudp::new(protocol, config, packet_bytes, nonce, now);
    match &config.credentials {
        None => Ok(Box::new(start(config.datagram_bytes())?)),
        #[cfg(not(feature = "dtls"))]
        Some(_) => Err(SetupError::NotCompiled("dtls")),
        #[cfg(feature = "dtls")]
        Some(credentials) => {
            use crate::security::dtls::{record::OVERHEAD_BYTES, secure};
            let inner = start(config.datagram_bytes().saturating_sub(OVERHEAD_BYTES))?;
            Ok(Box::new(secure(inner, config, credentials)?))
        }
    }
}
