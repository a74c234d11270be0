//! The one owner of usrsctp, whose state is global to the process.
//!
//! Every call holds one lock, so endpoints on different threads never meet inside the library.
//! It runs without its timer thread: time moves in [`advance_clock`], and its packets collect in
//! an outbox for each socket.
#![allow(unsafe_code)]

use std::{
    collections::BTreeMap,
    io,
    ptr::{self, NonNull},
    sync::{LazyLock, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use libc::{c_int, c_void, socklen_t};

use super::ffi;

/// The port inside the UDP datagrams, at both ends of every association.
pub const SCTP_PORT: u16 = 5000;

struct Stack {
    clock: Instant,
    sockets_opened: usize,
}

static STACK: LazyLock<Mutex<Stack>> = LazyLock::new(|| {
    // SAFETY: this runs once, before any other call. Port 0 opens no kernel socket.
    unsafe {
        ffi::usrsctp_init_nothreads(0, collect_output, None);
        // Its own CRC32c is in software, and would take 40% of its time.
        ffi::usrsctp_enable_crc32c_offload();
        ffi::usrsctp_sysctl_set_sctp_auto_asconf(0);
        ffi::usrsctp_sysctl_set_sctp_ecn_enable(0);
        // Else 30 resends of a chunk abort the association: under S50, an outage of 1.5 s.
        ffi::usrsctp_sysctl_set_sctp_max_retran_chunk(0);
    }
    Mutex::new(Stack {
        clock: Instant::now(),
        sockets_opened: 0,
    })
});

/// By socket number, for those that have packets. Apart from `STACK`, because it is filled while that is held.
static OUTBOXES: Mutex<BTreeMap<usize, Vec<Vec<u8>>>> = Mutex::new(BTreeMap::new());

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

unsafe extern "C" fn collect_output(
    address: *mut c_void,
    packet: *mut c_void,
    length: usize,
    _tos: u8,
    _dont_fragment: u8,
) -> c_int {
    // SAFETY: usrsctp passes a buffer of `length` bytes that lives until this returns.
    let packet = unsafe { std::slice::from_raw_parts(packet.cast::<u8>(), length) };
    lock(&OUTBOXES)
        .entry(address.addr())
        .or_default()
        .push(packet.to_vec());
    0
}

/// Fires the timers of all sockets that are due by `now`, in whole milliseconds.
pub fn advance_clock(now: Instant) {
    let mut stack = lock(&STACK);
    let elapsed = now.saturating_duration_since(stack.clock).as_millis() as u64;
    if elapsed > 0 {
        stack.clock += Duration::from_millis(elapsed);
        // SAFETY: the library is initialised and locked.
        unsafe { ffi::usrsctp_handle_timers(elapsed.min(i32::MAX as u64 / 2) as u32) };
    }
}

/// Raises the limit on an association's chunks, which holds for the whole process, to `chunks`.
pub fn allow_chunks(chunks: u32) {
    let _stack = lock(&STACK);
    // SAFETY: the library is initialised and locked.
    unsafe {
        let allowed = ffi::usrsctp_sysctl_get_sctp_max_chunks_on_queue();
        ffi::usrsctp_sysctl_set_sctp_max_chunks_on_queue(allowed.max(chunks));
    }
}

/// Whether any socket of this process has packets to send.
pub fn has_output() -> bool {
    !lock(&OUTBOXES).is_empty()
}

fn check(result: isize) -> io::Result<usize> {
    usize::try_from(result).map_err(|_| io::Error::last_os_error())
}

/// One piece that [`Socket::receive`] wrote to its buffer.
pub struct Received {
    pub length: usize,
    pub ppid: u32,
    pub is_notification: bool,
    pub ends_message: bool,
}

/// A non-blocking one-to-one socket whose packets the caller carries.
pub struct Socket {
    /// `None` once closed.
    raw: Option<NonNull<ffi::socket>>,
    /// Stands in for an address, which usrsctp compares but never follows.
    number: usize,
}

// SAFETY: the pointer is used only under the `STACK` lock, and usrsctp has no thread-local state.
unsafe impl Send for Socket {}

impl Socket {
    pub fn new() -> io::Result<Self> {
        let mut stack = lock(&STACK);
        let (domain, kind, protocol) = (ffi::AF_CONN.into(), libc::SOCK_STREAM, libc::IPPROTO_SCTP);
        let none = ptr::null_mut();
        // SAFETY: the library is initialised and locked, and the callbacks are optional.
        let raw = unsafe { ffi::usrsctp_socket(domain, kind, protocol, none, none, 0, none) };
        let raw = NonNull::new(raw).ok_or_else(io::Error::last_os_error)?;
        stack.sockets_opened += 1;
        let socket = Self {
            raw: Some(raw),
            number: stack.sockets_opened,
        };
        // SAFETY: `raw` is open, and the address is never followed.
        unsafe {
            ffi::usrsctp_set_non_blocking(raw.as_ptr(), 1);
            ffi::usrsctp_register_address(socket.address());
        }
        Ok(socket)
    }

    fn address(&self) -> *mut c_void {
        ptr::without_provenance_mut(self.number)
    }

    /// Runs `call` on the open socket, under the lock, and turns -1 into the error.
    fn call(&self, call: impl FnOnce(*mut ffi::socket) -> isize) -> io::Result<usize> {
        let raw = self.raw.ok_or(io::ErrorKind::NotConnected)?;
        let _stack = lock(&STACK);
        check(call(raw.as_ptr()))
    }

    pub fn set<T>(&self, level: c_int, name: c_int, value: T) -> io::Result<()> {
        let (value, length) = ((&raw const value).cast(), size_of::<T>() as socklen_t);
        // SAFETY: usrsctp reads at most `length` bytes, the size of the value.
        self.call(|raw| unsafe { ffi::usrsctp_setsockopt(raw, level, name, value, length) as _ })
            .map(drop)
    }

    pub fn get<T: ffi::Plain>(&self, name: c_int) -> io::Result<T> {
        self.get_at(libc::IPPROTO_SCTP, name)
    }

    pub fn get_at<T: ffi::Plain>(&self, level: c_int, name: c_int) -> io::Result<T> {
        let (mut value, mut length) = (T::default(), size_of::<T>() as socklen_t);
        let out = (&raw mut value).cast();
        // SAFETY: usrsctp writes at most `length` bytes, and any bytes make a `T`.
        self.call(|raw| unsafe {
            ffi::usrsctp_getsockopt(raw, level, name, out, &mut length) as _
        })?;
        Ok(value)
    }

    /// Starts the handshake, with a congestion window of so many packets.
    pub fn connect(&self, initial_window: u16) -> io::Result<()> {
        let mut address = ffi::sockaddr_conn {
            sconn_family: ffi::AF_CONN,
            sconn_port: SCTP_PORT.to_be(),
            sconn_addr: self.address(),
        };
        let length = size_of_val(&address) as socklen_t;
        // SAFETY: `address` is `length` bytes long, and usrsctp copies it.
        self.call(|raw| unsafe { ffi::usrsctp_bind(raw, &mut address, length) as _ })?;
        // SAFETY: as above. The window is a setting of the process, so both are under one lock.
        let connected = self.call(|raw| unsafe {
            ffi::usrsctp_sysctl_set_sctp_initial_cwnd(initial_window.into());
            ffi::usrsctp_connect(raw, &mut address, length) as _
        });
        match connected {
            Err(error) if error.raw_os_error() != Some(libc::EINPROGRESS) => Err(error),
            _ => Ok(()),
        }
    }

    /// Hands over the start of `data`, and says how much of it.
    pub fn send(&self, data: &[u8], mut info: ffi::sctp_sndinfo) -> io::Result<usize> {
        let (info_length, to) = (size_of_val(&info) as socklen_t, ptr::null_mut());
        let (start, length, kind) = (data.as_ptr(), data.len(), ffi::SCTP_SENDV_SNDINFO);
        // SAFETY: each pointer comes with the length of what it points to, and none is kept.
        self.call(|raw| unsafe {
            ffi::usrsctp_sendv(raw, start, length, to, 0, &mut info, info_length, kind, 0)
        })
    }

    pub fn receive(&self, buffer: &mut [u8]) -> io::Result<Received> {
        let mut info = ffi::sctp_rcvinfo::default();
        let mut info_length = size_of_val(&info) as socklen_t;
        let (mut info_type, mut flags) = (0, 0);
        // SAFETY: each pointer comes with the length of what it points to, and none is kept.
        let length = self.call(|raw| unsafe {
            ffi::usrsctp_recvv(
                raw,
                buffer.as_mut_ptr(),
                buffer.len(),
                ptr::null_mut(),
                ptr::null_mut(),
                &mut info,
                &mut info_length,
                &mut info_type,
                &mut flags,
            )
        })?;
        Ok(Received {
            length,
            ppid: u32::from_be(info.ppid),
            is_notification: flags & ffi::MSG_NOTIFICATION != 0,
            ends_message: flags & libc::MSG_EOR != 0,
        })
    }

    /// Feeds in a packet whose checksum the caller has verified.
    pub fn input(&self, packet: &[u8]) {
        let _stack = lock(&STACK);
        // SAFETY: usrsctp copies the packet, and the address is never followed.
        unsafe { ffi::usrsctp_conninput(self.address(), packet.as_ptr(), packet.len(), 0) };
    }

    /// Takes the packets to send, which have no checksum yet.
    pub fn take_output(&self) -> Vec<Vec<u8>> {
        lock(&OUTBOXES).remove(&self.number).unwrap_or_default()
    }

    /// Closes the socket. Its last packet can still be taken.
    pub fn close(&mut self) {
        if let Some(raw) = self.raw.take() {
            let _stack = lock(&STACK);
            // SAFETY: `raw` was open, and `take` keeps it from being used again.
            unsafe {
                ffi::usrsctp_close(raw.as_ptr());
                ffi::usrsctp_deregister_address(self.address());
            }
        }
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        self.close();
        lock(&OUTBOXES).remove(&self.number);
    }
}
