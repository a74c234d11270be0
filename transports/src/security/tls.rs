//! rustls configurations that accept pinned certificates only. TCP, SCTP and QUIC share them.

use std::{net::Ipv4Addr, sync::Arc};

use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, DistinguishedName, Error, NoKeyLog,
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

use super::{ALPN, Credentials, key_log::KeyLog, refused};
use crate::{PeerId, SetupError};

/// The name that a client asks for. It is an address, so it is not even sent.
pub(crate) fn server_name() -> ServerName<'static> {
    Ipv4Addr::UNSPECIFIED.into()
}

/// For calling `peer`.
pub(crate) fn client(
    credentials: &Credentials,
    peer: PeerId,
) -> Result<Arc<ClientConfig>, SetupError> {
    let (verifier, (chain, key)) = (Pinned::new(credentials, [peer])?, identity(credentials));
    let mut config = ClientConfig::builder_with_provider(verifier.provider.clone())
        .with_protocol_versions(&[&TLS13])
        .map_err(refused)?
        .dangerous()
        .with_custom_certificate_verifier(verifier)
        .with_client_auth_cert(chain, key)
        .map_err(refused)?;
    config.alpn_protocols = vec![ALPN.to_vec()];
    config.resumption = Resumption::disabled();
    config.key_log = key_log(credentials)?;
    Ok(Arc::new(config))
}

/// For answering any of `peers`.
pub(crate) fn server(
    credentials: &Credentials,
    peers: impl IntoIterator<Item = PeerId>,
) -> Result<Arc<ServerConfig>, SetupError> {
    let (verifier, (chain, key)) = (Pinned::new(credentials, peers)?, identity(credentials));
    let mut config = ServerConfig::builder_with_provider(verifier.provider.clone())
        .with_protocol_versions(&[&TLS13])
        .map_err(refused)?
        .with_client_cert_verifier(verifier)
        .with_single_cert(chain, key)
        .map_err(refused)?;
    config.alpn_protocols = vec![ALPN.to_vec()];
    config.send_tls13_tickets = 0;
    config.key_log = key_log(credentials)?;
    Ok(Arc::new(config))
}

fn identity(credentials: &Credentials) -> (Vec<CertificateDer<'static>>, PrivateKeyDer<'static>) {
    let key = PrivateKeyDer::Pkcs8(credentials.key.clone().into());
    (vec![credentials.certificate.clone().into()], key)
}

fn key_log(credentials: &Credentials) -> Result<Arc<dyn rustls::KeyLog>, SetupError> {
    Ok(match KeyLog::open(&credentials.key_logs)? {
        Some(key_log) => Arc::new(key_log),
        None => Arc::new(NoKeyLog),
    })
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
        let certificates = peers
            .into_iter()
            .map(|peer| credentials.pinned(peer).map(Vec::from));
        #[allow(
            deprecated,
            reason = "it has no post-quantum key exchange, and nor has DTLS 1.2"
        )]
        let mut provider = ring::default_provider();
        // The cipher that DTLS has here, so that the transports differ in nothing else.
        provider.cipher_suites = vec![ring::cipher_suite::TLS13_AES_128_GCM_SHA256];
        Ok(Arc::new(Self {
            certificates: certificates.collect::<Result<_, _>>()?,
            provider: Arc::new(provider),
        }))
    }

    fn check(&self, shown: &[u8]) -> Result<(), Error> {
        let is_pinned = self.certificates.iter().any(|pinned| pinned == shown);
        is_pinned
            .then_some(())
            .ok_or(CertificateError::UnknownIssuer.into())
    }
}

/// The part that both verifier traits have: the peer must hold the key of what it shows.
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
            self.provider
                .signature_verification_algorithms
                .supported_schemes()
        }
    };
}

impl ServerCertVerifier for Pinned {
    fn verify_server_cert(
        &self,
        shown: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        self.check(shown).map(|()| ServerCertVerified::assertion())
    }

    verify_handshake_signatures!();
}

impl ClientCertVerifier for Pinned {
    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        shown: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        self.check(shown).map(|()| ClientCertVerified::assertion())
    }

    verify_handshake_signatures!();
}
