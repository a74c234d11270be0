//! The declarations of usrsctp that are used here, under their C names.
#![allow(unsafe_code, non_camel_case_types)]

use libc::{c_char, c_int, c_uint, c_void, socklen_t};

use crate::{
    sctp::settings::{RcvInfo, SndInfo},
    sockopt::plain_structs,
};

pub const AF_CONN: u16 = 123;
pub const MSG_NOTIFICATION: c_int = 0x2000;

pub const SCTP_RTOINFO: c_int = 0x01;
pub const SCTP_ASSOCINFO: c_int = 0x02;
pub const SCTP_INITMSG: c_int = 0x03;
pub const SCTP_NODELAY: c_int = 0x04;
pub const SCTP_PEER_ADDR_PARAMS: c_int = 0x0a;
pub const SCTP_DELAYED_SACK: c_int = 0x0f;
pub const SCTP_FRAGMENT_INTERLEAVE: c_int = 0x10;
pub const SCTP_MAX_BURST: c_int = 0x19;
pub const SCTP_EXPLICIT_EOR: c_int = 0x1b;
pub const SCTP_EVENT: c_int = 0x1e;
pub const SCTP_RECVRCVINFO: c_int = 0x1f;
pub const SCTP_MAX_CWND: c_int = 0x32;
pub const SCTP_STATUS: c_int = 0x100;
pub const SCTP_TIMEOUTS: c_int = 0x106;
pub const SCTP_PLUGGABLE_SS: c_int = 0x1203;
pub const SCTP_SS_VALUE: c_int = 0x1204;
pub const SCTP_SS_PRIORITY: u32 = 3;

pub const SCTP_SENDV_SNDINFO: c_uint = 1;
pub const SCTP_PR_SCTP_RTX: u16 = 0x0003;
pub const SCTP_UNORDERED: u16 = 0x0400;
pub const SCTP_EOR: u16 = 0x2000;
pub const SPP_PMTUD_DISABLE: u32 = 0x10;

pub const SCTP_ASSOC_CHANGE: u16 = 1;
pub const SCTP_COMM_UP: u16 = 1;
pub const SCTP_RESTART: u16 = 3;

#[repr(C)]
pub struct socket([u8; 0]);

#[repr(C)]
pub struct sockaddr_conn {
    pub sconn_family: u16,
    pub sconn_port: u16,
    pub sconn_addr: *mut c_void,
}

#[repr(C)]
#[derive(Default)]
pub struct sockaddr_storage([libc::c_ulong; 128 / size_of::<libc::c_ulong>()]);

/// A timer, from `sctp_callout.h`, which is not installed.
#[repr(C)]
pub struct sctp_callout {
    pub next: *mut sctp_callout,
    pub previous: *mut *mut sctp_callout,
    /// The tick at which it fires.
    pub time: u32,
    pub argument: *mut c_void,
    function: *const c_void,
    flags: c_int,
}

impl sctp_callout {
    // SAFETY: it holds only pointers and integers, and usrsctp initialises one in the same way.
    pub const UNUSED: Self = unsafe { std::mem::zeroed() };
}

#[repr(C)]
pub struct calloutlist {
    pub first: *mut sctp_callout,
    pub last: *mut *mut sctp_callout,
}

plain_structs! {
    sctp_assocparams {
        assoc_id: u32, peer_rwnd: u32, local_rwnd: u32, cookie_life: u32, asocmaxrxt: u16,
        number_peer_destinations: u16,
    }
    sctp_paddrparams {
        address: sockaddr_storage, assoc_id: u32, hbinterval: u32, pathmtu: u32, flags: u32,
        ipv6_flowlabel: u32, pathmaxrxt: u16, dscp: u8,
    }
    sctp_timeouts {
        assoc_id: u32, init: u32, data: u32, sack: u32, shutdown: u32, heartbeat: u32, cookie: u32,
        shutdownack: u32,
    }
    sctp_status {
        assoc_id: u32, state: i32, rwnd: u32, unackdata: u16, penddata: u16, instrms: u16,
        outstrms: u16, fragmentation_point: u32, primary_address: sockaddr_storage,
        primary_assoc_id: u32, primary_state: i32, cwnd: u32, srtt: u32, rto: u32, mtu: u32,
    }
}

pub type Output = unsafe extern "C" fn(*mut c_void, *mut c_void, usize, u8, u8) -> c_int;
type DebugPrintf = unsafe extern "C" fn(*const c_char, ...);

unsafe extern "C" {
    pub fn usrsctp_init_nothreads(udp_port: u16, output: Output, debug: Option<DebugPrintf>);
    pub fn usrsctp_enable_crc32c_offload();
    pub fn usrsctp_sysctl_set_sctp_auto_asconf(value: u32) -> c_int;
    pub fn usrsctp_sysctl_set_sctp_ecn_enable(value: u32) -> c_int;
    pub fn usrsctp_sysctl_set_sctp_initial_cwnd(value: u32) -> c_int;
    pub fn usrsctp_sysctl_set_sctp_max_chunks_on_queue(value: u32) -> c_int;
    pub fn usrsctp_sysctl_set_sctp_max_retran_chunk(value: u32) -> c_int;
    pub fn usrsctp_handle_timers(elapsed_milliseconds: u32);
    pub fn sctp_os_timer_start(
        timer: *mut sctp_callout,
        ticks: u32,
        function: extern "C" fn(*mut c_void),
        argument: *mut c_void,
    ) -> c_int;
    pub fn sctp_os_timer_stop(timer: *mut sctp_callout) -> c_int;
    pub fn usrsctp_register_address(address: *mut c_void);
    pub fn usrsctp_conninput(address: *mut c_void, packet: *const u8, length: usize, ecn: u8);
    pub fn usrsctp_socket(
        domain: c_int,
        kind: c_int,
        protocol: c_int,
        receive_callback: *const c_void,
        send_callback: *const c_void,
        threshold: u32,
        ulp_info: *mut c_void,
    ) -> *mut socket;
    pub fn usrsctp_set_non_blocking(socket: *mut socket, on: c_int) -> c_int;
    pub fn usrsctp_setsockopt(
        socket: *mut socket,
        level: c_int,
        name: c_int,
        value: *const c_void,
        length: socklen_t,
    ) -> c_int;
    pub fn usrsctp_getsockopt(
        socket: *mut socket,
        level: c_int,
        name: c_int,
        value: *mut c_void,
        length: *mut socklen_t,
    ) -> c_int;
    pub fn usrsctp_bind(socket: *mut socket, to: *mut sockaddr_conn, length: socklen_t) -> c_int;
    pub fn usrsctp_connect(socket: *mut socket, to: *mut sockaddr_conn, length: socklen_t)
    -> c_int;
    pub fn usrsctp_sendv(
        socket: *mut socket,
        data: *const u8,
        length: usize,
        to: *mut c_void,
        address_count: c_int,
        info: *mut SndInfo,
        info_length: socklen_t,
        info_type: c_uint,
        flags: c_int,
    ) -> isize;
    pub fn usrsctp_recvv(
        socket: *mut socket,
        buffer: *mut u8,
        length: usize,
        from: *mut c_void,
        from_length: *mut socklen_t,
        info: *mut RcvInfo,
        info_length: *mut socklen_t,
        info_type: *mut c_uint,
        flags: *mut c_int,
    ) -> isize;
    pub fn usrsctp_close(socket: *mut socket);
}
