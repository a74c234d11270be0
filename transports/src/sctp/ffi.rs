//! The declarations from `usrsctp.h` that are used here, under their C names.
#![allow(unsafe_code, non_camel_case_types)]

use libc::{c_char, c_int, c_uint, c_void, socklen_t};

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

pub const SCTP_SENDV_SNDINFO: c_uint = 1;
pub const SCTP_UNORDERED: u16 = 0x0400;
pub const SCTP_EOR: u16 = 0x2000;
pub const SPP_PMTUD_DISABLE: u32 = 0x10;

pub const SCTP_ASSOC_CHANGE: u16 = 1;
pub const SCTP_COMM_UP: u16 = 1;
pub const SCTP_RESTART: u16 = 3;

#[repr(C)]
pub struct socket {
    _opaque: [u8; 0],
}

#[repr(C)]
pub struct sockaddr_conn {
    pub sconn_family: u16,
    pub sconn_port: u16,
    pub sconn_addr: *mut c_void,
}

#[repr(C)]
#[derive(Default)]
pub struct sockaddr_storage([libc::c_ulong; 128 / size_of::<libc::c_ulong>()]);

/// A type of which every bit pattern is a value, so that C may fill it.
///
/// # Safety
///
/// The type holds integers only.
pub unsafe trait Plain: Default {}

// SAFETY: it is an integer.
unsafe impl Plain for c_int {}

macro_rules! plain_structs {
    ($($name:ident { $($field:ident: $type:ty),+ $(,)? })+) => {$(
        #[repr(C)]
        #[derive(Default)]
        pub struct $name {
            $(pub $field: $type,)+
        }

        // SAFETY: each field below is an integer or an array of them.
        unsafe impl Plain for $name {}
    )+};
}

plain_structs! {
    sctp_rtoinfo { assoc_id: u32, initial: u32, max: u32, min: u32 }
    sctp_assoc_value { assoc_id: u32, value: u32 }
    sctp_sack_info { assoc_id: u32, delay: u32, freq: u32 }
    sctp_initmsg { num_ostreams: u16, max_instreams: u16, max_attempts: u16, max_init_timeo: u16 }
    sctp_event { assoc_id: u32, kind: u16, on: u8 }
    sctp_sndinfo { sid: u16, flags: u16, ppid: u32, context: u32, assoc_id: u32 }
    sctp_rcvinfo {
        sid: u16, ssn: u16, flags: u16, ppid: u32, tsn: u32, cumtsn: u32, context: u32,
        assoc_id: u32,
    }
    sctp_assocparams {
        assoc_id: u32, peer_rwnd: u32, local_rwnd: u32, cookie_life: u32, asocmaxrxt: u16,
        number_peer_destinations: u16,
    }
    sctp_paddrparams {
        address: sockaddr_storage, assoc_id: u32, hbinterval: u32, pathmtu: u32, flags: u32,
        ipv6_flowlabel: u32, pathmaxrxt: u16, dscp: u8,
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
    pub fn usrsctp_sysctl_get_sctp_max_chunks_on_queue() -> u32;
    pub fn usrsctp_sysctl_set_sctp_max_chunks_on_queue(value: u32) -> c_int;
    pub fn usrsctp_sysctl_set_sctp_max_retran_chunk(value: u32) -> c_int;
    pub fn usrsctp_handle_timers(elapsed_milliseconds: u32);
    pub fn usrsctp_register_address(address: *mut c_void);
    pub fn usrsctp_deregister_address(address: *mut c_void);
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
        info: *mut sctp_sndinfo,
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
        info: *mut sctp_rcvinfo,
        info_length: *mut socklen_t,
        info_type: *mut c_uint,
        flags: *mut c_int,
    ) -> isize;
    pub fn usrsctp_close(socket: *mut socket);
}
