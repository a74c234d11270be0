//! Authentication and encryption: TLS 1.3 by rustls, and DTLS 1.2 by OpenSSL.
//!
//! There is no authority and no name to check. Each peer has a P-256 key in a self-signed
//! certificate, and accepts from another peer exactly the certificate that it has pinned for it.

mod credentials;
mod dtls;
pub(crate) mod dtls_link;
mod dtls_session;
mod duplicates;
mod key_log;

pub(crate) mod session;
pub(crate) mod tls;

use std::time::Duration;

pub use credentials::Credentials;
pub use dtls::Dtls;
pub(crate) use duplicates::RecentPackets;

/// The application protocol that every handshake names, by which a dissector knows it.
pub const ALPN: &[u8] = b"transport-lab/1";

pub(crate) const TLS: &str = "TLS 1.3";
pub(crate) const DTLS: &str = "DTLS 1.2";

/// A handshake that takes longer is begun anew. It is long, since when 64 peers on two cores all
/// shake hands at once, each waits for the others, and starting anew would only add to the work.
pub(crate) const PATIENCE: Duration = Duration::from_secs(20);

fn refused(error: impl std::fmt::Display) -> crate::SetupError {
    crate::SetupError::Invalid(format!("the credentials are not usable: {error}"))
}
