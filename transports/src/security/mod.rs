//! Authentication and encryption: TLS 1.3 by rustls, and DTLS 1.2 by OpenSSL.
//!
//! There is no authority and no name to check. Each peer has a P-256 key in a self-signed
//! certificate, and accepts from another peer exactly the certificate that it has pinned for it.

mod credentials;
mod dtls;
mod dtls_session;
mod key_log;
pub(crate) mod session;
pub(crate) mod tls;

pub use credentials::Credentials;
pub use dtls::Dtls;

/// The application protocol that every handshake names, by which a dissector knows it.
pub const ALPN: &[u8] = b"transport-lab/1";

pub(crate) const TLS: &str = "TLS 1.3";

fn refused(error: impl std::fmt::Display) -> crate::SetupError {
    crate::SetupError::Invalid(format!("the credentials are not usable: {error}"))
}
