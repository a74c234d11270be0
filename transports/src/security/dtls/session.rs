//! One DTLS 1.2 session in OpenSSL, with its datagrams carried by the caller.
#![allow(unsafe_code)]

use std::{
    ffi::{c_uint, c_void},
    io::{self, ErrorKind, Read, Write},
};

use bytes::Bytes;
use foreign_types::ForeignType;
use openssl::{
    error::ErrorStack,
    pkey::PKey,
    ssl::{
        AlpnError, Error, ErrorCode, Ssl, SslContext, SslMethod, SslOptions, SslSessionCacheMode,
        SslStream, SslVerifyMode, SslVersion,
    },
    x509::X509,
};

use crate::{
    Credentials,
    datagram::MAX_DATAGRAM_BYTES,
    security::{ALPN, key_log::KeyLog},
};

unsafe extern "C" {
    fn DTLS_set_timer_cb(ssl: *mut c_void, next: extern "C" fn(*mut c_void, c_uint) -> c_uint);
}

/// Microseconds until a flight is retransmitted. OpenSSL would start at a whole second.
extern "C" fn next_timeout(_ssl: *mut c_void, last: c_uint) -> c_uint {
    last.saturating_mul(2).clamp(50_000, 3_000_000)
}

pub fn context(credentials: &Credentials, key_log: KeyLog) -> Result<SslContext, ErrorStack> {
    let mut context = SslContext::builder(SslMethod::dtls())?;
    context.set_min_proto_version(Some(SslVersion::DTLS1_2))?;
    context.set_cipher_list("ECDHE-ECDSA-AES128-GCM-SHA256")?;
    context.set_options(
        SslOptions::NO_QUERY_MTU | SslOptions::NO_TICKET | SslOptions::NO_RENEGOTIATION,
    );
    context.set_session_cache_mode(SslSessionCacheMode::OFF);
    context.set_certificate(X509::from_der(&credentials.certificate)?.as_ref())?;
    context.set_private_key(PKey::private_key_from_pkcs8(&credentials.key)?.as_ref())?;
    context.set_alpn_protos(&[&[ALPN.len() as u8], ALPN].concat())?;
    context.set_alpn_select_callback(|_, offered| match offered.get(1..) {
        Some(ALPN) => Ok(ALPN),
        _ => Err(AlpnError::ALERT_FATAL),
    });
    context.set_keylog_callback(move |_, line| key_log.append(line));
    Ok(context.build())
}

/// Each read and each write is one datagram.
#[derive(Default)]
struct Datagrams {
    incoming: Vec<u8>,
    outgoing: Vec<Bytes>,
}

impl Read for Datagrams {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.incoming.as_slice().read(buffer)?;
        self.incoming.clear();
        if length == 0 {
            return Err(ErrorKind::WouldBlock.into());
        }
        Ok(length)
    }
}

impl Write for Datagrams {
    fn write(&mut self, datagram: &[u8]) -> io::Result<usize> {
        self.outgoing.push(Bytes::copy_from_slice(datagram));
        Ok(datagram.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub struct Session(SslStream<Datagrams>);

impl Session {
    pub fn new(
        context: &SslContext,
        pinned: Vec<u8>,
        is_client: bool,
        datagram_bytes: usize,
    ) -> Result<Self, ErrorStack> {
        let mut ssl = Ssl::new(context)?;
        let mode = SslVerifyMode::PEER | SslVerifyMode::FAIL_IF_NO_PEER_CERT;
        ssl.set_verify_callback(mode, move |_, chain| {
            let presented = chain.current_cert().and_then(|it| it.to_der().ok());
            chain.error_depth() == 0 && presented.as_ref() == Some(&pinned)
        });
        ssl.set_mtu(datagram_bytes as u32)?;
        // SAFETY: `ssl` is a live DTLS object, and the callback touches nothing.
        unsafe { DTLS_set_timer_cb(ssl.as_ptr().cast(), next_timeout) };
        if is_client {
            ssl.set_connect_state()
        } else {
            ssl.set_accept_state()
        }
        SslStream::new(ssl, Datagrams::default()).map(Self)
    }

    pub fn is_client(&self) -> bool {
        !self.0.ssl().is_server()
    }

    /// Whether the handshake began with a ClientHello that had this random value.
    pub fn began_with(&self, client_random: &[u8; 32]) -> bool {
        let mut own = [0; 32];
        self.0.ssl().client_random(&mut own);
        own == *client_random
    }

    /// Handles a datagram or, if that is empty, the retransmission timer. True when done.
    pub fn advance_handshake(&mut self, datagram: &[u8]) -> Result<bool, Error> {
        datagram.clone_into(&mut self.0.get_mut().incoming);
        match self.0.do_handshake() {
            Ok(()) => Ok(true),
            Err(error) if error.code() == ErrorCode::WANT_READ => Ok(false),
            Err(error) => Err(error),
        }
    }

    /// Delivers each record of `datagram` that is authentic and new, and returns how many were.
    pub fn open(
        &mut self,
        datagram: &[u8],
        mut deliver: impl FnMut(&[u8]),
    ) -> Result<usize, Error> {
        datagram.clone_into(&mut self.0.get_mut().incoming);
        let mut plain = [0; MAX_DATAGRAM_BYTES];
        let mut count = 0;
        loop {
            match self.0.ssl_read(&mut plain) {
                Ok(length) => deliver(&plain[..length]),
                Err(error) if error.code() == ErrorCode::WANT_READ => return Ok(count),
                Err(error) => return Err(error),
            }
            count += 1;
        }
    }

    /// Makes one record of `packet`. If that fails, the packet is lost.
    pub fn seal(&mut self, packet: &[u8]) {
        let _ = self.0.ssl_write(packet);
    }

    pub fn take_datagrams(&mut self) -> impl Iterator<Item = Bytes> {
        self.0.get_mut().outgoing.drain(..)
    }
}
