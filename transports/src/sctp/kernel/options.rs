//! Applies a profile to a socket of the kernel's SCTP, and reads back the result.

use std::io;

use libc::{IPPROTO_SCTP, SOL_SOCKET, c_int};
use profiles::{ByteSize, Protocol::Sctp};
use socket2::{Domain, Socket, Type};

use super::ffi;
use crate::{
    Config, Effective, SetupError,
    sctp::settings::{
        ABORT_ON_CLOSE, AssocValue, COOKIE_LIFE_MS, Readings, RtoInfo, SackInfo, Subscription,
        handshake,
    },
    sockopt::{self, Plain},
};

pub fn set<T>(socket: &Socket, name: c_int, value: T) -> io::Result<()> {
    sockopt::set_struct(socket, IPPROTO_SCTP, name, value)
}

pub fn get<T: Plain>(socket: &Socket, name: c_int) -> io::Result<T> {
    sockopt::get(socket, IPPROTO_SCTP, name)
}

/// A one-to-one socket that does not block.
pub fn socket(domain: Domain) -> Result<Socket, SetupError> {
    let protocol = Some(socket2::Protocol::SCTP);
    let socket = Socket::new(domain, Type::STREAM.nonblocking(), protocol);
    socket.map_err(|error| match error.raw_os_error() {
        Some(libc::EPROTONOSUPPORT | libc::ESOCKTNOSUPPORT) => SetupError::Unavailable(
            "the kernel's SCTP is missing on this machine; run `sudo modprobe sctp`, or use \
             --backend uml or sctp.stack=usrsctp"
                .to_owned(),
        ),
        _ => error.into(),
    })
}

/// Sets the options of the associations that `socket` will make or accept.
pub fn apply(socket: &Socket, config: &Config) -> io::Result<()> {
    let asked = &config.profile.sctp;
    set(socket, ffi::SCTP_INITMSG, handshake(config))?;
    let stock: RtoInfo = get(socket, ffi::SCTP_RTOINFO)?;
    set(socket, ffi::SCTP_RTOINFO, stock.with(&asked.timers))?;
    set(socket, ffi::SCTP_DELAYED_SACK, SackInfo::new(asked))?;
    disable_retry_limits(socket)?;
    sockopt::set_struct(socket, SOL_SOCKET, libc::SO_LINGER, ABORT_ON_CLOSE)?;
    if let Some(ByteSize(buffer)) = asked.windows.buffer {
        for (forced, capped) in [
            (libc::SO_SNDBUFFORCE, libc::SO_SNDBUF),
            (libc::SO_RCVBUFFORCE, libc::SO_RCVBUF),
        ] {
            let set = |name| sockopt::set(socket, SOL_SOCKET, name, buffer as u32);
            set(forced).or_else(|_| set(capped))?;
        }
    }
    let max_burst = AssocValue {
        assoc_id: 0,
        value: asked.max_burst.into(),
    };
    set(socket, ffi::SCTP_MAX_BURST, max_burst)?;
    set::<c_int>(socket, ffi::SCTP_NODELAY, 1)?;
    set::<c_int>(socket, ffi::SCTP_RECVRCVINFO, 1)?;
    let association_changes = Subscription {
        assoc_id: 0,
        kind: ffi::SCTP_ASSOC_CHANGE,
        on: 1,
    };
    set(socket, ffi::SCTP_EVENT, association_changes)
}

/// Linux counts timeouts, not time. With its stock limit and a 50 ms timeout, an outage of 550 ms
/// would abort the association.
fn disable_retry_limits(socket: &Socket) -> io::Result<()> {
    let association = ffi::sctp_assocparams {
        asocmaxrxt: u16::MAX,
        cookie_life: COOKIE_LIFE_MS,
        ..Default::default()
    };
    let path = ffi::sctp_paddrparams {
        pathmaxrxt: u16::MAX,
        ..Default::default()
    };
    set(socket, ffi::SCTP_ASSOCINFO, association)?;
    set(socket, ffi::SCTP_PEER_ADDR_PARAMS, path)
}

/// The settings in force. Only a socket with an association knows its initial congestion window,
/// and its timers in whole ticks.
pub fn read_back(socket: &Socket, config: &Config) -> io::Result<Effective> {
    let readings = Readings {
        rto: get(socket, ffi::SCTP_RTOINFO)?,
        sack: get(socket, ffi::SCTP_DELAYED_SACK)?,
        max_burst: get(socket, ffi::SCTP_MAX_BURST)?,
    };
    let mut effective = readings.effective(config, |key| match key {
        "ack_delay" if readings.sack.freq == 1 => "with sack_frequency 1, Linux delays no SACK",
        "ack_delay" => "Linux takes whole ticks of its clock, up to 500 ms",
        _ => "Linux takes whole ticks of its clock",
    });
    // Linux doubles what it is asked for, and keeps half for its own records.
    let buffer = socket.send_buffer_size()?.min(socket.recv_buffer_size()?) / 2;
    effective.windows.buffer = Some(ByteSize(buffer));
    effective.windows.idle_restart = Some(false);
    let asked = config.profile.sctp.windows;
    let why = "net.core.rmem_max and net.core.wmem_max limit it, which root can raise";
    effective.note(Sctp, "buffer", asked.buffer, Some(ByteSize(buffer)), why);
    let why = "Linux shrinks the window only at a heartbeat, after 30 s";
    effective.note(Sctp, "idle_restart", asked.idle_restart, Some(false), why);
    if let Ok(status) = get::<ffi::sctp_status>(socket, ffi::SCTP_STATUS) {
        let cwnd = Some((f64::from(status.cwnd) / f64::from(status.mtu)).round() as u16);
        effective.windows.initial_window = cwnd;
        let why = "Linux has no setting for it";
        effective.note(Sctp, "initial_window", asked.initial_window, cwnd, why);
    }
    Ok(effective)
}
