//! A peer's key, and the certificates that it accepts.

use std::{collections::BTreeMap, fmt, io, path::PathBuf};

use serde::{Deserialize, Serialize};

use crate::{PeerId, SetupError};

/// What one peer needs to secure its links.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Credentials {
    /// Its private key, in PKCS #8 DER.
    pub key: Vec<u8>,
    /// Its certificate, in DER.
    pub certificate: Vec<u8>,
    /// The one certificate that each peer may present.
    pub pins: BTreeMap<PeerId, Vec<u8>>,
    /// Files to append session secrets to, as Wireshark reads them. One that does not exist is
    /// created with mode 0600.
    pub key_logs: Vec<PathBuf>,
}

impl Credentials {
    /// Adds key logs.
    pub fn with_key_logs(mut self, key_logs: impl IntoIterator<Item = PathBuf>) -> Self {
        self.key_logs.extend(key_logs);
        self
    }

    /// Generates a key for each of `peers`, in their order. Each pins the certificates of all.
    pub fn deal(peers: impl IntoIterator<Item = PeerId>) -> io::Result<Vec<Self>> {
        Self::deal_of(KeyType::P256, peers)
    }

    /// The same for a simulation, whose handshakes must have one length on every run, since their
    /// bytes count towards QUIC's congestion window. DTLS cannot use these.
    pub fn deal_for_replay(peers: impl IntoIterator<Item = PeerId>) -> io::Result<Vec<Self>> {
        Self::deal_of(KeyType::Ed25519, peers)
    }

    fn deal_of(
        key_type: KeyType,
        peers: impl IntoIterator<Item = PeerId>,
    ) -> io::Result<Vec<Self>> {
        let mut dealt = Vec::new();
        let mut pins = BTreeMap::new();
        for peer in peers {
            let own = self_signed(peer, key_type).map_err(io::Error::other)?;
            pins.insert(peer, own.certificate.clone());
            dealt.push(own);
        }
        for own in &mut dealt {
            own.pins.clone_from(&pins);
        }
        Ok(dealt)
    }

    pub(crate) fn pinned(&self, peer: PeerId) -> Result<&[u8], SetupError> {
        let pinned = self.pins.get(&peer).map(Vec::as_slice);
        pinned.ok_or_else(|| unusable(format!("no certificate is pinned for {peer}")))
    }
}

pub(crate) fn unusable(error: impl fmt::Display) -> SetupError {
    SetupError::Invalid(format!("the credentials are not usable: {error}"))
}

#[derive(Clone, Copy)]
enum KeyType {
    /// Its signatures vary in length.
    P256,
    /// OpenSSL 3.0's DTLS does not support it.
    Ed25519,
}

#[cfg(feature = "tls")]
fn self_signed(peer: PeerId, key_type: KeyType) -> Result<Credentials, rcgen::Error> {
    let key = rcgen::KeyPair::generate_for(match key_type {
        KeyType::P256 => &rcgen::PKCS_ECDSA_P256_SHA256,
        KeyType::Ed25519 => &rcgen::PKCS_ED25519,
    })?;
    let mut params = rcgen::CertificateParams::default();
    params.serial_number = Some(1.into());
    let name = &mut params.distinguished_name;
    name.push(rcgen::DnType::CommonName, peer.to_string());
    Ok(Credentials {
        key: key.serialize_der(),
        certificate: params.self_signed(&key)?.der().to_vec(),
        ..Credentials::default()
    })
}

#[cfg(not(feature = "tls"))]
fn self_signed(_: PeerId, _: KeyType) -> Result<Credentials, SetupError> {
    Err(SetupError::NotCompiled("tls"))
}

/// Leaves out the key.
impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Credentials({} pinned)", self.pins.len())
    }
}
