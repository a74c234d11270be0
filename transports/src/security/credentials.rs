//! A peer's key, and the certificates that it accepts.

use std::{collections::BTreeMap, fmt, io, path::PathBuf};

use openssl::{
    asn1::Asn1Time,
    ec::{EcGroup, EcKey},
    error::ErrorStack,
    hash::MessageDigest,
    nid::Nid,
    pkey::PKey,
    x509::{X509, X509Name},
};
use serde::{Deserialize, Serialize};

use crate::{PeerId, SetupError};

/// What one peer needs to secure its links.
#[derive(Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Credentials {
    /// Its private key, in PKCS #8 DER.
    pub key: Vec<u8>,
    /// Its certificate, in DER.
    pub certificate: Vec<u8>,
    /// The one certificate that each peer may show.
    pub pins: BTreeMap<PeerId, Vec<u8>>,
    /// Files to append session secrets to, as Wireshark reads them. One that does not exist is
    /// made for its owner alone.
    pub key_logs: Vec<PathBuf>,
}

impl Credentials {
    /// From a key and certificates that were made elsewhere. There is no key log.
    pub fn new(key: Vec<u8>, certificate: Vec<u8>, pins: BTreeMap<PeerId, Vec<u8>>) -> Self {
        Self {
            key,
            certificate,
            pins,
            key_logs: Vec::new(),
        }
    }

    /// The same, with these key logs too.
    pub fn logging_to(mut self, key_logs: impl IntoIterator<Item = PathBuf>) -> Self {
        self.key_logs.extend(key_logs);
        self
    }

    /// Makes a fresh key for each of `peers`, in their order, and pins them all for each.
    pub fn deal(peers: impl IntoIterator<Item = PeerId>) -> io::Result<Vec<Self>> {
        let made = peers
            .into_iter()
            .map(|peer| Ok((peer, key_and_certificate(peer)?)));
        let made = made.collect::<Result<Vec<_>, ErrorStack>>()?;
        let pins = made
            .iter()
            .map(|(peer, (_, certificate))| (*peer, certificate.clone()));
        let pins: BTreeMap<_, _> = pins.collect();
        let credentials = |(_, (key, certificate))| Self::new(key, certificate, pins.clone());
        Ok(made.into_iter().map(credentials).collect())
    }

    pub(crate) fn pinned(&self, peer: PeerId) -> Result<&[u8], SetupError> {
        let pinned = self.pins.get(&peer).map(Vec::as_slice);
        pinned.ok_or_else(|| super::refused(format!("no certificate is pinned for {peer}")))
    }
}

/// P-256, since OpenSSL 3.0's DTLS takes no Ed25519.
fn key_and_certificate(peer: PeerId) -> Result<(Vec<u8>, Vec<u8>), ErrorStack> {
    let curve = EcGroup::from_curve_name(Nid::X9_62_PRIME256V1)?;
    let key = PKey::from_ec_key(EcKey::generate(&curve)?)?;
    let mut name = X509Name::builder()?;
    name.append_entry_by_nid(Nid::COMMONNAME, &peer.to_string())?;
    let name = name.build();
    let (from, until) = (Asn1Time::days_from_now(0)?, Asn1Time::days_from_now(365)?);

    let mut certificate = X509::builder()?;
    // Counted from 0: X.509 version 3.
    certificate.set_version(2)?;
    certificate.set_subject_name(&name)?;
    certificate.set_issuer_name(&name)?;
    certificate.set_not_before(&from)?;
    certificate.set_not_after(&until)?;
    certificate.set_pubkey(&key)?;
    certificate.sign(&key, MessageDigest::sha256())?;
    Ok((key.private_key_to_pkcs8()?, certificate.build().to_der()?))
}

/// Leaves out the key.
impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Credentials({} pinned)", self.pins.len())
    }
}
