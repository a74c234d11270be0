//! Applies a profile to a usrsctp socket, and reads back the result.

use std::io;

use libc::{IPPROTO_SCTP, SOL_SOCKET, c_int};
use profiles::{Protocol, Span, Timers, rto::SctpSection};

use super::{ffi, packet::COMMON_HEADER_BYTES, stack::Socket};
use crate::Effective;

const BUFFER_BYTES: c_int = 1 << 20;
/// RFC 9260 allows no more.
const MAX_ACK_DELAY_MS: u32 = 500;

/// usrsctp counts whole milliseconds in 32 bits, doubles them, and reads 0 as "unchanged".
fn whole_millis(span: Span) -> u32 {
    span.millis().ceil().clamp(1.0, 86_400_000.0) as u32
}

/// What every association of an endpoint is made with.
pub struct Settings {
    pub profile: SctpSection,
    pub datagram_bytes: usize,
}

pub fn apply(socket: &Socket, asked: &SctpSection) -> io::Result<Effective> {
    set_timers(socket, asked)?;
    never_give_up(socket)?;
    let abort_on_close = libc::linger {
        l_onoff: 1,
        l_linger: 0,
    };
    socket.set(SOL_SOCKET, libc::SO_LINGER, abort_on_close)?;
    socket.set(SOL_SOCKET, libc::SO_SNDBUF, BUFFER_BYTES)?;
    socket.set(SOL_SOCKET, libc::SO_RCVBUF, BUFFER_BYTES)?;
    for (option, on) in [
        (ffi::SCTP_NODELAY, true),
        (ffi::SCTP_RECVRCVINFO, true),
        // So that a message longer than the buffer can go in parts, and comes out in one run.
        (ffi::SCTP_EXPLICIT_EOR, true),
        (ffi::SCTP_FRAGMENT_INTERLEAVE, false),
    ] {
        socket.set(IPPROTO_SCTP, option, c_int::from(on))?;
    }
    let association_changes = ffi::sctp_event {
        assoc_id: 0,
        kind: ffi::SCTP_ASSOC_CHANGE,
        on: 1,
    };
    socket.set(IPPROTO_SCTP, ffi::SCTP_EVENT, association_changes)?;
    read_back(socket, asked)
}

pub fn set_mtu(socket: &Socket, datagram_bytes: usize) -> io::Result<()> {
    let path = ffi::sctp_paddrparams {
        flags: ffi::SPP_PMTUD_DISABLE,
        pathmtu: datagram_bytes.saturating_sub(COMMON_HEADER_BYTES) as u32,
        ..Default::default()
    };
    socket.set(IPPROTO_SCTP, ffi::SCTP_PEER_ADDR_PARAMS, path)
}

fn set_timers(socket: &Socket, asked: &SctpSection) -> io::Result<()> {
    let [initial, min, max, ack_delay] = asked.timers.by_key().map(|(_, t)| t.map(whole_millis));
    // usrsctp insists on min <= initial <= max, so a stock value yields to a stated one.
    let stock: ffi::sctp_rtoinfo = socket.get(ffi::SCTP_RTOINFO)?;
    let min = min.unwrap_or(stock.min.min(initial.or(max).unwrap_or(u32::MAX)));
    let max = max.unwrap_or(stock.max.max(initial.unwrap_or(min)));
    let rto = ffi::sctp_rtoinfo {
        assoc_id: 0,
        initial: initial.unwrap_or(stock.initial).clamp(min, max),
        max,
        min,
    };
    socket.set(IPPROTO_SCTP, ffi::SCTP_RTOINFO, rto)?;
    let sack = ffi::sctp_sack_info {
        assoc_id: 0,
        delay: ack_delay.unwrap_or(0).min(MAX_ACK_DELAY_MS),
        freq: asked.sack_frequency.into(),
    };
    socket.set(IPPROTO_SCTP, ffi::SCTP_DELAYED_SACK, sack)
}

/// usrsctp counts timeouts, not time. With its stock limits and a 50 ms timeout, an outage of
/// 400 ms would silence the path for good, and one of 550 ms abort the association.
fn never_give_up(socket: &Socket) -> io::Result<()> {
    let association = ffi::sctp_assocparams {
        asocmaxrxt: u16::MAX,
        ..Default::default()
    };
    let path = ffi::sctp_paddrparams {
        pathmaxrxt: u16::MAX,
        ..Default::default()
    };
    let handshake = ffi::sctp_initmsg {
        num_ostreams: 1,
        max_instreams: 1,
        max_attempts: u16::MAX,
        max_init_timeo: 1_000,
    };
    socket.set(IPPROTO_SCTP, ffi::SCTP_ASSOCINFO, association)?;
    socket.set(IPPROTO_SCTP, ffi::SCTP_PEER_ADDR_PARAMS, path)?;
    socket.set(IPPROTO_SCTP, ffi::SCTP_INITMSG, handshake)
}

fn read_back(socket: &Socket, asked: &SctpSection) -> io::Result<Effective> {
    let rto: ffi::sctp_rtoinfo = socket.get(ffi::SCTP_RTOINFO)?;
    let sack: ffi::sctp_sack_info = socket.get(ffi::SCTP_DELAYED_SACK)?;
    let span = |millis: u32| Some(Span::from_millis(millis.into()));
    let mut effective = Effective {
        timers: Timers {
            initial: span(rto.initial),
            min: span(rto.min),
            max: span(rto.max),
            ack_delay: span(sack.delay),
        },
        congestion_control: Some("rfc4960".to_owned()),
        ordered: asked.ordered,
        ..Effective::default()
    };
    effective.note_departures(Protocol::Sctp, &asked.timers, |key| match key {
        "ack_delay" => "usrsctp takes whole milliseconds from 1 to 500",
        _ => "usrsctp takes whole milliseconds, up to a day",
    });
    Ok(effective)
}
