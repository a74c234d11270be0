//! Applies a profile to a usrsctp socket, and reads back the result.

use std::io;

use libc::{IPPROTO_SCTP, SOL_SOCKET, c_int};
use profiles::{ByteSize, Protocol, Span, Timers, Windows, rto::SctpSection};

use super::{
    ffi,
    packet::COMMON_HEADER_BYTES,
    stack::{self, Socket},
};
use crate::Effective;

const STOCK_BUFFER: ByteSize = ByteSize(1 << 20);
/// usrsctp's.
const STOCK_INITIAL_WINDOW: u16 = 3;
/// usrsctp bounds chunks as well as bytes. It is allowed one for each so many bytes of the buffer.
const BYTES_PER_CHUNK: usize = 256;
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

/// Makes a socket with `settings`, and starts its handshake.
pub fn connect(settings: &Settings) -> io::Result<Socket> {
    let socket = Socket::new()?;
    apply(&socket, &settings.profile)?;
    set_mtu(&socket, settings.datagram_bytes)?;
    let initial_window = settings.profile.windows.initial_window;
    socket.connect(initial_window.unwrap_or(STOCK_INITIAL_WINDOW))?;
    Ok(socket)
}

fn apply(socket: &Socket, asked: &SctpSection) -> io::Result<()> {
    set_timers(socket, asked)?;
    never_give_up(socket)?;
    let abort_on_close = libc::linger {
        l_onoff: 1,
        l_linger: 0,
    };
    socket.set(SOL_SOCKET, libc::SO_LINGER, abort_on_close)?;
    let ByteSize(buffer) = asked.windows.buffer.unwrap_or(STOCK_BUFFER);
    socket.set(SOL_SOCKET, libc::SO_SNDBUF, buffer as c_int)?;
    socket.set(SOL_SOCKET, libc::SO_RCVBUF, buffer as c_int)?;
    stack::allow_chunks((buffer.max(STOCK_BUFFER.0) / BYTES_PER_CHUNK) as u32);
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
    let association_changes = ffi::sctp_event {
        assoc_id: 0,
        kind: ffi::SCTP_ASSOC_CHANGE,
        on: 1,
    };
    socket.set(IPPROTO_SCTP, ffi::SCTP_EVENT, association_changes)
}

fn set_value(socket: &Socket, option: c_int, value: u32) -> io::Result<()> {
    socket.set(
        IPPROTO_SCTP,
        option,
        ffi::sctp_assoc_value { assoc_id: 0, value },
    )
}

/// Lowers the congestion window to `bytes`, from where it may grow again.
pub fn lower_window(socket: &Socket, bytes: u32) -> io::Result<()> {
    set_value(socket, ffi::SCTP_MAX_CWND, bytes)?;
    set_value(socket, ffi::SCTP_MAX_CWND, 0)
}

/// Gives the association the timers `stated`, each raised to `least` milliseconds.
pub fn raise_timers(socket: &Socket, stated: &Timers, least: u32) -> io::Result<()> {
    let raised = |timer: Option<Span>| timer.map_or(0, whole_millis).max(least);
    let rto = ffi::sctp_rtoinfo {
        assoc_id: 0,
        initial: raised(stated.initial),
        max: raised(stated.max),
        min: raised(stated.min),
    };
    socket.set(IPPROTO_SCTP, ffi::SCTP_RTOINFO, rto)
}

fn set_mtu(socket: &Socket, datagram_bytes: usize) -> io::Result<()> {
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
        // In milliseconds. A cookie must outlive a round trip, which the stock minute may not.
        cookie_life: 300_000,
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

/// What `settings` come to. The packets of the socket that is asked are never carried.
pub fn read_back(settings: &Settings) -> io::Result<Effective> {
    let asked = &settings.profile;
    let socket = connect(settings)?;
    let status: ffi::sctp_status = socket.get(ffi::SCTP_STATUS)?;
    let burst: ffi::sctp_assoc_value = socket.get(ffi::SCTP_MAX_BURST)?;
    let buffer: c_int = socket.get_at(SOL_SOCKET, libc::SO_SNDBUF)?;
    let initial_window = Some((f64::from(status.cwnd) / f64::from(status.mtu)).round() as u16);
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
        windows: Windows {
            buffer: Some(ByteSize(buffer as usize)),
            send_queue: None,
            initial_window,
            idle_restart: asked.windows.idle_restart.or(Some(false)),
        },
        congestion_control: Some("rfc4960".to_owned()),
        ordered: asked.ordered,
        ..Effective::default()
    };
    effective.set_switch("ordered", asked.ordered);
    effective.set_count("sack_frequency", sack.freq as usize);
    effective.set_count("max_burst", burst.value as usize);
    effective.set_count("min_round_trips", asked.min_round_trips);
    effective.set_name("stack", asked.stack);
    let why = "usrsctp keeps it within sctp.max_burst";
    effective.note(
        Protocol::Sctp,
        "initial_window",
        asked.windows.initial_window,
        initial_window,
        why,
    );
    effective.note_timers(Protocol::Sctp, &asked.timers, |key| match key {
        "ack_delay" => "usrsctp takes whole milliseconds from 1 to 500",
        _ => "usrsctp takes whole milliseconds, up to a day",
    });
    Ok(effective)
}
