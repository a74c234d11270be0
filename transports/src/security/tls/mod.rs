//! rustls configurations that accept pinned certificates only. TCP, SCTP and QUIC share them.

pub(crate) mod session;

use std::{net::Ipv4Addr, sync::Arc};

use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, DistinguishedName, Error,
    PeerIncompatible, ServerConfig, SignatureScheme,
    client::{
        Resumption,
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    },
    crypto::{CryptoProvider, ring, verify_tls13_signature},
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime},
    server::danger::{ClientCertVerified, ClientCertVerifier},
    version::TLS13,
};

use super::{ALPN, key_log::KeyLog};
use crate::{Credentials, PeerId, SetupError, credentials::unusable};

/// The name that a client asks for. It is an address, so no SNI is sent.
pub(crate) fn server_name() -> ServerName<'static> {
    Ipv4Addr::UNSPECIFIED.into()
}

/// For dialling `peer`.
pub(crate) fn client(
    credentials: &Credentials,
    peer: PeerId,
) -> Result<Arc<ClientConfig>, SetupError> {
    let verifier = Pinned::new(credentials, [peer])?;
    let (chain, key) = identity(credentials);
    let mut config = ClientConfig::builder_with_provider(verifier.provider.clone())
        .with_protocol_versions(&[&TLS13])
        .map_err(unusable)?
        .dangerous()
        .with_custom_certificate_verifier(verifier)
        .with_client_auth_cert(chain, key)
        .map_err(unusable)?;
    config.alpn_protocols = vec![ALPN.to_vec()];
    config.resumption = Resumption::disabled();
    config.key_log = Arc::new(KeyLog::open(&credentials.key_logs)?);
    Ok(Arc::new(config))
}

/// For accepting any of `peers`.
pub(crate) fn server(
    credentials: &Credentials,
    peers: impl IntoIterator<Item = PeerId>,
) -> Result<Arc<ServerConfig>, SetupError> {
    let verifier = Pinned::new(credentials, peers)?;
    let (chain, key) = identity(credentials);
    let mut config = ServerConfig::builder_with_provider(verifier.provider.clone())
        .with_protocol_versions(&[&TLS13])
        .map_err(unusable)?
        .with_client_cert_verifier(verifier)
        .with_single_cert(chain, key)
        .map_err(unusable)?;
    config.alpn_protocols = vec![ALPN.to_vec()];
    config.send_tls13_tickets = 0;
    config.key_log = Arc::new(KeyLog::open(&credentials.key_logs)?);
    Ok(Arc::new(config))
}

fn identity(credentials: &Credentials) -> (Vec<CertificateDer<'static>>, PrivateKeyDer<'static>) {
    let key = PrivateKeyDer::Pkcs8(credentials.key.clone().into());
    (vec![credentials.certificate.clone().into()], key)
}

#[derive(Debug)]
struct Pinned {
    certificates: Vec<Vec<u8>>,
    provider: Arc<CryptoProvider>,
}

impl Pinned {
    fn new(
        credentials: &Credentials,
        peers: impl IntoIterator<Item = PeerId>,
    ) -> Result<Arc<Self>, SetupError> {
        let pinned = |peer| credentials.pinned(peer).map(Vec::from);
        let certificates = peers.into_iter().map(pinned);
        #[allow(
            deprecated,
            reason = "it has no post-quantum key exchange, and nor has DTLS 1.2"
        )]
        let mut provider = ring::default_provider();
        // The cipher and the key exchange that DTLS has here, so that the transports differ in nothing else.
        provider.kx_groups = vec![ring::kx_group::X25519];
        provider.cipher_suites = vec![ring::cipher_suite::TLS13_AES_128_GCM_SHA256];
        Ok(Arc::new(Self {
            certificates: certificates.collect::<Result<_, _>>()?,
            provider: Arc::new(provider),
        }))
    }

    fn check(&self, presented: &[u8]) -> Result<(), Error> {
        if !self.certificates.iter().any(|pinned| pinned == presented) {
            return Err(CertificateError::UnknownIssuer.into());
        }
        Ok(())
    }
}

/// The methods that both verifier traits share: the peer must hold the key of its certificate.
macro_rules! verify_handshake_signatures {
    () => {
        fn verify_tls12_signature(
            &self,
            _: &[u8],
            _: &CertificateDer<'_>,
            _: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            Err(PeerIncompatible::Tls12NotOffered.into())
        }

        fn verify_tls13_signature(
            &self,
            message: &[u8],
            certificate: &CertificateDer<'_>,
            signature: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            let algorithms = &self.provider.signature_verification_algorithms;
            verify_tls13_signature(message, certificate, signature, algorithms)
        }

        fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
            let algorithms = &self.provider.signature_verification_algorithms;
            algorithms.supported_schemes()
        }
    };
}

impl ServerCertVerifier for Pinned {
    fn verify_server_cert(
        &self,
        presented: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        self.check(presented)
            .map(|()| ServerCertVerified::assertion())
    }

    verify_handshake_signatures!();
}

impl ClientCertVerifier for Pinned {
    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        presented: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        self.check(presented)
            .map(|()| ClientCertVerified::assertion())
    }

    verify_handshake_signatures!();
}
