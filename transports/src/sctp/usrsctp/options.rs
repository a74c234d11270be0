//! Applies a profile to a usrsctp socket, and reads back the result.

use std::{io, time::Instant};

use libc::{IPPROTO_SCTP, SOL_SOCKET, c_int};
use profiles::{ByteSize, Protocol, rto::SctpSection};

use super::{
    ffi,
    packet::COMMON_HEADER_BYTES,
    stack::{Limits, Socket},
};
use crate::{
    Config, Effective,
    sctp::settings::{
        ABORT_ON_CLOSE, AssocValue, COOKIE_LIFE_MS, Readings, RtoInfo, SackInfo, Subscription,
        handshake,
    },
};

const STOCK_BUFFER: ByteSize = ByteSize(1 << 20);
/// usrsctp's.
const STOCK_INITIAL_WINDOW: u16 = 3;
/// usrsctp bounds chunks as well as bytes. It is allowed one for this many bytes of the buffer.
const BYTES_PER_CHUNK: usize = 256;

/// Makes a socket with the settings of `config`, and starts its handshake.
pub fn connect(config: &Config, seed: Option<[u8; 32]>, now: Instant) -> io::Result<Socket> {
    let asked = &config.profile.sctp;
    let ByteSize(buffer) = asked.windows.buffer.unwrap_or(STOCK_BUFFER);
    let limits = Limits {
        initial_window: asked.windows.initial_window.unwrap_or(STOCK_INITIAL_WINDOW),
        chunks: (buffer.max(STOCK_BUFFER.0) / BYTES_PER_CHUNK) as u32,
    };
    let mut socket = Socket::new(limits, seed, now)?;
    socket.set(SOL_SOCKET, libc::SO_SNDBUF, buffer as c_int)?;
    socket.set(SOL_SOCKET, libc::SO_RCVBUF, buffer as c_int)?;
    apply(&mut socket, asked)?;
    let handshake = handshake(config);
    if handshake.num_ostreams > 1 {
        set_value(&mut socket, ffi::SCTP_PLUGGABLE_SS, ffi::SCTP_SS_PRIORITY)?;
    }
    socket.set(IPPROTO_SCTP, ffi::SCTP_INITMSG, handshake)?;
    set_mtu(&mut socket, config.datagram_bytes())?;
    socket.connect()?;
    Ok(socket)
}

fn apply(socket: &mut Socket, asked: &SctpSection) -> io::Result<()> {
    let stock: RtoInfo = socket.get(ffi::SCTP_RTOINFO)?;
    socket.set(IPPROTO_SCTP, ffi::SCTP_RTOINFO, stock.with(&asked.timers))?;
    socket.set(IPPROTO_SCTP, ffi::SCTP_DELAYED_SACK, SackInfo::new(asked))?;
    disable_retry_limits(socket)?;
    socket.set(SOL_SOCKET, libc::SO_LINGER, ABORT_ON_CLOSE)?;
    set_value(socket, ffi::SCTP_MAX_BURST, asked.max_burst.into())?;
    for (option, on) in [
        (ffi::SCTP_NODELAY, true),
        (ffi::SCTP_RECVRCVINFO, true),
        // So that a message longer than the buffer can go in parts, and comes out in one run.
        (ffi::SCTP_EXPLICIT_EOR, true),
        (ffi::SCTP_FRAGMENT_INTERLEAVE, false),
    ] {
        socket.set(IPPROTO_SCTP, option, c_int::from(on))?;
    }
    let association_changes = Subscription {
        assoc_id: 0,
        kind: ffi::SCTP_ASSOC_CHANGE,
        on: 1,
    };
    socket.set(IPPROTO_SCTP, ffi::SCTP_EVENT, association_changes)
}

fn set_value(socket: &mut Socket, option: c_int, value: u32) -> io::Result<()> {
    socket.set(IPPROTO_SCTP, option, AssocValue { assoc_id: 0, value })
}

/// Lowers the congestion window to `bytes`, from where it may grow again.
pub fn lower_cwnd(socket: &mut Socket, bytes: u32) -> io::Result<()> {
    set_value(socket, ffi::SCTP_MAX_CWND, bytes)?;
    set_value(socket, ffi::SCTP_MAX_CWND, 0)
}

fn set_mtu(socket: &mut Socket, datagram_bytes: usize) -> io::Result<()> {
    let path = ffi::sctp_paddrparams {
        flags: ffi::SPP_PMTUD_DISABLE,
        pathmtu: datagram_bytes.saturating_sub(COMMON_HEADER_BYTES) as u32,
        ..Default::default()
    };
    socket.set(IPPROTO_SCTP, ffi::SCTP_PEER_ADDR_PARAMS, path)
}

/// usrsctp counts timeouts, not time. With its stock limits and a 50 ms timeout, an outage of
/// 400 ms would silence the path permanently, and one of 550 ms abort the association.
fn disable_retry_limits(socket: &mut Socket) -> io::Result<()> {
    let association = ffi::sctp_assocparams {
        asocmaxrxt: u16::MAX,
        cookie_life: COOKIE_LIFE_MS,
        ..Default::default()
    };
    let path = ffi::sctp_paddrparams {
        pathmaxrxt: u16::MAX,
        ..Default::default()
    };
    socket.set(IPPROTO_SCTP, ffi::SCTP_ASSOCINFO, association)?;
    socket.set(IPPROTO_SCTP, ffi::SCTP_PEER_ADDR_PARAMS, path)
}

/// The settings in force, read from a socket whose packets are never sent.
pub fn read_back(config: &Config, now: Instant) -> io::Result<Effective> {
    let mut socket = connect(config, None, now)?;
    let readings = Readings {
        rto: socket.get(ffi::SCTP_RTOINFO)?,
        sack: socket.get(ffi::SCTP_DELAYED_SACK)?,
        max_burst: socket.get(ffi::SCTP_MAX_BURST)?,
    };
    let mut effective = readings.effective(config, |key| match key {
        "ack_delay" => "usrsctp takes whole milliseconds from 1 to 500",
        _ => "usrsctp takes whole milliseconds, up to a day",
    });
    let asked = config.profile.sctp.windows;
    let status: ffi::sctp_status = socket.get(ffi::SCTP_STATUS)?;
    let buffer: u32 = socket.get_at(SOL_SOCKET, libc::SO_SNDBUF)?;
    let cwnd = Some((f64::from(status.cwnd) / f64::from(status.mtu)).round() as u16);
    effective.windows.buffer = Some(ByteSize(buffer as usize));
    effective.windows.initial_window = cwnd;
    effective.windows.idle_restart = asked.idle_restart.or(Some(false));
    let why = "usrsctp keeps it within sctp.max_burst";
    let window = asked.initial_window;
    effective.note(Protocol::Sctp, "initial_window", window, cwnd, why);
    Ok(effective)
}
