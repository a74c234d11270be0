//! What the secure protocols hide, and what they log.

use std::{os::unix::fs::PermissionsExt, sync::Arc};

use quinn_proto::{DatagramEvent, Endpoint, crypto::rustls::QuicClientConfig};
use rustls::{
    DigitallySignedStruct, SignatureScheme,
    client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    pki_types::{CertificateDer, ServerName, UnixTime},
};
use transports::{Protocol, quic::Quic, security::ALPN};

use crate::pair::{MS, Pair, message};

const SECURE: [Protocol; 3] = [Protocol::Sctp, Protocol::Quic, Protocol::Rudp];

#[test]
fn a_message_is_readable_on_the_wire_only_without_security() {
    for (protocol, is_secure) in SECURE
        .map(|p| (p, true))
        .into_iter()
        .chain([(Protocol::Rudp, false)])
    {
        let mut pair = Pair::linked(protocol, "S50", is_secure);
        let secret = message(1, 32);
        let wire = pair.send(0, secret.clone()).concat();
        assert!(wire.len() > secret.len());
        assert_eq!(
            wire.windows(32).any(|part| part == secret),
            !is_secure,
            "{protocol}"
        );
    }
}

#[test]
fn secrets_are_logged_to_a_file_of_mode_0600() {
    for protocol in SECURE {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("keys");
        let mut pair = Pair::new(protocol, "S50", true);
        pair.configs[0].credentials.as_mut().unwrap().key_logs = vec![path.clone()];
        pair.ends[0] = pair.start(0);
        pair.link();
        let label = if protocol == Protocol::Rudp {
            "CLIENT_RANDOM "
        } else {
            "CLIENT_TRAFFIC_SECRET_0 "
        };
        let log = std::fs::read_to_string(&path).unwrap();
        let line = log
            .lines()
            .find_map(|line| line.strip_prefix(label))
            .unwrap();
        assert_eq!(line.find(' '), Some(64));
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    }
}

#[test]
fn dtls_links_although_any_one_of_its_first_flights_is_lost() {
    for lost in 0..6 {
        let mut pair = Pair::new(Protocol::Rudp, "S50", true);
        let mut flights = 0;
        while flights <= lost {
            for from in [0, 1] {
                let flight = pair.transmit(from);
                if flights != lost {
                    pair.carry(from, &flight);
                }
                flights += usize::from(!flight.is_empty());
            }
            pair.wait(MS);
        }
        pair.link();
    }
}

#[derive(Debug)]
struct TrustsAnyone;

impl ServerCertVerifier for TrustsAnyone {
    fn verify_server_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        unreachable!()
    }

    fn verify_tls13_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        vec![SignatureScheme::ECDSA_NISTP256_SHA256]
    }
}

#[test]
fn quic_refuses_a_client_without_a_certificate_and_does_not_start_without_one() {
    let mut pair = Pair::new(Protocol::Quic, "S50", true);
    #[allow(deprecated, reason = "the provider is the one that the transports use")]
    let tls = rustls::ClientConfig::builder().dangerous();
    let mut tls = tls
        .with_custom_certificate_verifier(Arc::new(TrustsAnyone))
        .with_no_client_auth();
    tls.alpn_protocols = vec![ALPN.to_vec()];
    let config = quinn_proto::ClientConfig::new(Arc::new(QuicClientConfig::try_from(tls).unwrap()));
    let mut endpoint = Endpoint::new(Arc::default(), None, false, None);
    let server = ([127, 0, 0, 1], 1).into();
    let (_, mut client) = endpoint
        .connect(pair.now(), config, server, "0.0.0.0")
        .unwrap();
    let mut rounds = 0..1_000;
    while !client.is_closed() {
        rounds.next().expect("the client is never refused");
        let mut packet = Vec::new();
        if client.poll_transmit(pair.now(), 1, &mut packet).is_some() {
            pair.carry(1, &[packet.into()]);
        }
        for packet in pair.transmit(0) {
            let event = endpoint.handle(
                pair.now(),
                server,
                None,
                None,
                packet[..].into(),
                &mut Vec::new(),
            );
            if let Some(DatagramEvent::ConnectionEvent(_, event)) = event {
                client.handle_event(event);
            }
        }
        assert_eq!(pair.events(0), []);
    }
    assert!(pair.ends[0].counters().rejected > 0);

    pair.configs[0].credentials = None;
    assert!(Quic::new(&pair.configs[0], pair.now()).is_err());
}
