//! The declarations from `linux/sctp.h` that are used here, and the two calls that take them.
#![allow(unsafe_code, non_camel_case_types)]

use std::{io, os::fd::AsRawFd};

use libc::{IPPROTO_SCTP, c_int, cmsghdr, iovec, msghdr};
use socket2::Socket;

use crate::{
    sctp::settings::{RcvInfo, SndInfo},
    sockopt::plain_structs,
};

pub const SCTP_RTOINFO: c_int = 0;
pub const SCTP_ASSOCINFO: c_int = 1;
pub const SCTP_INITMSG: c_int = 2;
pub const SCTP_NODELAY: c_int = 3;
pub const SCTP_PEER_ADDR_PARAMS: c_int = 9;
pub const SCTP_STATUS: c_int = 14;
pub const SCTP_DELAYED_SACK: c_int = 16;
pub const SCTP_MAX_BURST: c_int = 20;
pub const SCTP_RECVRCVINFO: c_int = 32;
pub const SCTP_GET_ASSOC_STATS: c_int = 112;
pub const SCTP_STREAM_SCHEDULER: c_int = 123;
pub const SCTP_STREAM_SCHEDULER_VALUE: c_int = 124;
pub const SCTP_EVENT: c_int = 127;
pub const SCTP_SS_PRIO: u32 = 1;

const SCTP_SNDINFO: c_int = 2;
const SCTP_PRINFO: c_int = 5;
const SCTP_PR_SCTP_RTX: u16 = 0x0020;
pub const SCTP_UNORDERED: u16 = 1;
pub const MSG_NOTIFICATION: c_int = 0x8000;

pub const SCTP_ASSOC_CHANGE: u16 = 0x8001;
pub const SCTP_COMM_UP: u16 = 0;
pub const SCTP_RESTART: u16 = 2;

plain_structs! {
    sctp_prinfo { policy: u16, value: u32 }
    sctp_assocparams {
        assoc_id: u32, asocmaxrxt: u16, number_peer_destinations: u16, peer_rwnd: u32,
        local_rwnd: u32, cookie_life: u32,
    }
    // It is packed, so the fields after `pathmaxrxt` are not aligned.
    sctp_paddrparams {
        assoc_id: u32, address: [u32; 32], hbinterval: u32, pathmaxrxt: u16, rest: [u8; 18],
    }
    sctp_status {
        assoc_id: u32, state: i32, rwnd: u32, unackdata: u16, penddata: u16, instrms: u16,
        outstrms: u16, fragmentation_point: u32, primary_assoc_id: u32, primary_address: [u32; 32],
        primary_state: i32, cwnd: u32, srtt: u32, rto: u32, mtu: u32,
    }
    sctp_assoc_stats {
        assoc_id: u32, obs_rto_ipaddr: [u64; 16], maxrto: u64, isacks: u64, osacks: u64,
        opackets: u64, ipackets: u64, rtxchunks: u64, outofseqtsns: u64, idupchunks: u64,
        gapcnt: u64, ouodchunks: u64, iuodchunks: u64, oodchunks: u64, iodchunks: u64,
        octrlchunks: u64, ictrlchunks: u64,
    }
}

/// One control message.
#[repr(C)]
struct Control<T> {
    header: cmsghdr,
    data: T,
}

impl<T> Control<T> {
    fn new(kind: c_int, data: T) -> Self {
        // SAFETY: it holds only integers.
        let mut header: cmsghdr = unsafe { std::mem::zeroed() };
        header.cmsg_len = (size_of::<cmsghdr>() + size_of::<T>()) as _;
        header.cmsg_level = IPPROTO_SCTP;
        header.cmsg_type = kind;
        Self { header, data }
    }
}

/// `controls` is one [`Control`], or several in a row.
fn message<T>(data: &mut iovec, controls: &mut T) -> msghdr {
    // SAFETY: it holds only integers and pointers, which may be null.
    let mut message: msghdr = unsafe { std::mem::zeroed() };
    message.msg_iov = data;
    message.msg_iovlen = 1;
    message.msg_control = std::ptr::from_mut(controls).cast();
    message.msg_controllen = size_of::<T>() as _;
    message
}

fn length(result: isize) -> io::Result<usize> {
    usize::try_from(result).map_err(|_| io::Error::last_os_error())
}

/// Queues one SCTP message, whole or not at all.
pub fn send(
    socket: &Socket,
    data: &[u8],
    info: SndInfo,
    is_reliable: bool,
    flags: c_int,
) -> io::Result<usize> {
    #[repr(C)]
    struct Controls(Control<SndInfo>, Control<sctp_prinfo>);

    let mut data = iovec {
        iov_base: data.as_ptr().cast_mut().cast(),
        iov_len: data.len(),
    };
    let retransmissions = sctp_prinfo {
        policy: if is_reliable { 0 } else { SCTP_PR_SCTP_RTX },
        value: 0,
    };
    let mut controls = Controls(
        Control::new(SCTP_SNDINFO, info),
        Control::new(SCTP_PRINFO, retransmissions),
    );
    let message = message(&mut data, &mut controls);
    // SAFETY: each pointer comes with the length of what it points to, which is only read.
    length(unsafe { libc::sendmsg(socket.as_raw_fd(), &message, flags | libc::MSG_NOSIGNAL) })
}

/// Reads a piece of a message. Returns its length, what is known of the message, and its flags.
pub fn receive(socket: &Socket, buffer: &mut [u8]) -> io::Result<(usize, RcvInfo, c_int)> {
    let mut buffer = iovec {
        iov_base: buffer.as_mut_ptr().cast(),
        iov_len: buffer.len(),
    };
    let mut control = Control::new(0, RcvInfo::default());
    let mut message = message(&mut buffer, &mut control);
    // SAFETY: each pointer comes with the length of what it points to, and any bytes make a value.
    let length = length(unsafe { libc::recvmsg(socket.as_raw_fd(), &mut message, 0) })?;
    Ok((length, control.data, message.msg_flags))
}

impl sctp_status {
    /// RFC 6458 has it in milliseconds, and Linux gives it in ticks.
    pub fn srtt(&self) -> std::time::Duration {
        crate::tcp::timers::kernel_tick() * self.srtt
    }
}
