//! Authentication and encryption: TLS 1.3 by rustls, and DTLS 1.2 by OpenSSL.
//!
//! There is no certificate authority and no name to check. Each peer has a key in a self-signed
//! certificate, and accepts from another peer exactly the certificate that it has pinned for it.

#[cfg(feature = "dtls")]
pub(crate) mod dtls;
pub(crate) mod duplicates;
mod key_log;
pub(crate) mod tls;

use std::time::Duration;

/// The application protocol of every handshake, by which a dissector recognises it.
pub const ALPN: &[u8] = b"transport-lab/1";

/// A handshake that takes longer is restarted. It is long because 64 peers on two cores all wait
/// for each other's handshakes, and restarting would only add work.
pub(crate) const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(20);
