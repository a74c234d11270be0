//! The one owner of usrsctp, whose state is global to the process.
//!
//! Every call holds one lock, and runs with the clock, random numbers, timers and limits of its own
//! socket. So sockets know nothing of each other, whether their time is real or virtual.
#![allow(unsafe_code)]

use std::{
    io,
    ptr::{self, NonNull},
    sync::{LazyLock, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use libc::{IPPROTO_SCTP, SOCK_STREAM, c_int, c_void, socklen_t};
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;

use super::{
    environment::{self, Environment},
    ffi,
    timers::{TimerList, Timers},
};
use crate::{
    SetupError,
    sctp::settings::{RcvInfo, SndInfo},
    sockopt::Plain,
};

/// The port inside the UDP datagrams, at both ends of every association.
pub const SCTP_PORT: u16 = 5000;
const PORTS: [u8; 4] = {
    let [high, low] = SCTP_PORT.to_be_bytes();
    [high, low, high, low]
};

/// What a socket's clock shows when it is made. usrsctp takes 0 for "never".
const FIRST_TIME: Duration = Duration::from_secs(1_000_000_000);
/// A closed socket may leave a timer that frees it, which may start another.
const CLOSING_ROUNDS: usize = 8;

struct Stack {
    timers: Option<TimerList>,
    has_own_environment: bool,
    sockets_opened: u32,
}

static STACK: LazyLock<Mutex<Stack>> = LazyLock::new(|| {
    // SAFETY: this runs once, before any other call. Port 0 opens no kernel socket.
    unsafe {
        let has_own_environment = environment::install();
        ffi::usrsctp_init_nothreads(0, environment::output, None);
        // Its own CRC32c is in software, and would take 40% of its time.
        ffi::usrsctp_enable_crc32c_offload();
        ffi::usrsctp_sysctl_set_sctp_auto_asconf(0);
        ffi::usrsctp_sysctl_set_sctp_ecn_enable(0);
        // Otherwise 30 retransmissions of a chunk abort the association: under S50, an outage of 1.5 s.
        ffi::usrsctp_sysctl_set_sctp_max_retran_chunk(0);
        Mutex::new(Stack {
            timers: TimerList::find(),
            has_own_environment,
            sockets_opened: 0,
        })
    }
});

fn stack() -> MutexGuard<'static, Stack> {
    STACK.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Fails unless the library that is installed can be run as this module does.
pub fn check(is_simulated: bool) -> Result<(), SetupError> {
    let stack = stack();
    let why = if stack.timers.is_none() {
        "this usrsctp keeps its timers unlike version 0.9.5"
    } else if is_simulated && !stack.has_own_environment {
        "only a 64-bit shared usrsctp can be given a virtual clock"
    } else {
        return Ok(());
    };
    let remedy = "on Debian: sudo apt-get install libusrsctp-dev";
    Err(SetupError::Unavailable(format!("{why}; {remedy}")))
}

/// The settings that usrsctp has only for the whole process.
#[derive(Clone, Copy)]
pub struct Limits {
    /// In packets.
    pub initial_window: u16,
    /// How many chunks an association may hold.
    pub chunks: u32,
}

/// One piece that [`Socket::receive`] wrote to its buffer.
pub struct Piece {
    pub length: usize,
    pub stream: u16,
    pub ppid: u32,
    pub is_notification: bool,
    pub ends_message: bool,
}

/// A non-blocking one-to-one socket whose packets the caller carries.
pub struct Socket {
    /// `None` once closed.
    raw: Option<NonNull<ffi::socket>>,
    /// The peer's port and its own, as usrsctp knows them, in the order of an incoming packet. No
    /// other socket has had both, so none can take its packets or make it choose another tag.
    ports: [u16; 2],
    limits: Limits,
    environment: Environment,
    timers: Timers,
    now: Instant,
    /// The last packet that came, with `ports` in it.
    input: Vec<u8>,
}

// SAFETY: the pointers are this socket's own, and usrsctp has no thread-local state.
unsafe impl Send for Socket {}

impl Socket {
    /// With a `seed`, the same calls at the same times give the same packets.
    pub fn new(limits: Limits, seed: Option<[u8; 32]>, now: Instant) -> io::Result<Self> {
        let number = {
            let mut stack = stack();
            stack.sockets_opened = stack.sockets_opened.wrapping_add(1);
            stack.sockets_opened
        };
        let mut socket = Self {
            raw: None,
            ports: [number >> 15, number].map(|bits| bits as u16 | 0x8000),
            limits,
            environment: Environment {
                time: FIRST_TIME,
                random: seed.map(ChaCha8Rng::from_seed).map(Box::new),
                packets: Vec::new(),
            },
            timers: Timers::default(),
            now,
            input: Vec::new(),
        };
        let address = socket.address();
        let domain = ffi::AF_CONN.into();
        let none = ptr::null_mut();
        // SAFETY: the address is never dereferenced, and the callbacks are optional.
        let raw = socket.enter(|| unsafe {
            // It stays registered, since removing it would wake a thread of the library.
            ffi::usrsctp_register_address(address);
            let raw = ffi::usrsctp_socket(domain, SOCK_STREAM, IPPROTO_SCTP, none, none, 0, none);
            NonNull::new(raw).ok_or_else(io::Error::last_os_error)
        })?;
        socket.raw = Some(raw);
        // SAFETY: the socket is open.
        socket.call(|raw| unsafe { ffi::usrsctp_set_non_blocking(raw, 1) as _ })?;
        Ok(socket)
    }

    /// Stands in for an address, which usrsctp compares but never dereferences. The sockets that
    /// share one have different ports of their own.
    fn address(&self) -> *mut c_void {
        ptr::without_provenance_mut(self.ports[0].into())
    }

    /// Runs `call` under the lock, with the library set up for this socket.
    fn enter<T>(&mut self, call: impl FnOnce() -> T) -> T {
        let mut stack = stack();
        let list = stack.timers.as_mut().expect("`check` comes first");
        // SAFETY: the library is initialised and locked.
        unsafe {
            ffi::usrsctp_sysctl_set_sctp_initial_cwnd(self.limits.initial_window.into());
            ffi::usrsctp_sysctl_set_sctp_max_chunks_on_queue(self.limits.chunks);
        }
        self.timers
            .lend(list, self.now, || self.environment.lend(call))
    }

    /// Runs `call` on the open socket, and turns -1 into the error.
    fn call(&mut self, call: impl FnOnce(*mut ffi::socket) -> isize) -> io::Result<usize> {
        let raw = self.raw.ok_or(io::ErrorKind::NotConnected)?;
        self.enter(|| usize::try_from(call(raw.as_ptr())).map_err(|_| io::Error::last_os_error()))
    }

    /// Sets the clock for the calls that follow.
    pub fn set_time(&mut self, now: Instant) {
        self.environment.time += now.saturating_duration_since(self.now);
        self.now = self.now.max(now);
    }

    /// When its next timer is due.
    pub fn deadline(&self) -> Option<Instant> {
        self.timers.deadline()
    }

    /// Fires the timers that are due by `time`.
    pub fn fire_timers(&mut self, time: Instant) {
        self.timers.mark_due(time);
        // SAFETY: the library is initialised and locked.
        self.enter(|| unsafe { ffi::usrsctp_handle_timers(0) });
    }

    pub fn set<T>(&mut self, level: c_int, name: c_int, value: T) -> io::Result<()> {
        let value = (&raw const value).cast();
        let length = size_of::<T>() as socklen_t;
        // SAFETY: usrsctp reads at most `length` bytes, the size of the value.
        self.call(|raw| unsafe { ffi::usrsctp_setsockopt(raw, level, name, value, length) as _ })?;
        Ok(())
    }

    pub fn get<T: Plain>(&mut self, name: c_int) -> io::Result<T> {
        self.get_at(IPPROTO_SCTP, name)
    }

    pub fn get_at<T: Plain>(&mut self, level: c_int, name: c_int) -> io::Result<T> {
        let mut value = T::zeroed();
        let mut length = size_of::<T>() as socklen_t;
        let out = (&raw mut value).cast();
        // SAFETY: usrsctp writes at most `length` bytes, and any bytes make a `T`.
        self.call(|raw| unsafe {
            ffi::usrsctp_getsockopt(raw, level, name, out, &mut length) as _
        })?;
        Ok(value)
    }

    /// Starts the handshake.
    pub fn connect(&mut self) -> io::Result<()> {
        let [mut peer, mut own] = self.ports.map(|port| ffi::sockaddr_conn {
            sconn_family: ffi::AF_CONN,
            sconn_port: port,
            sconn_addr: self.address(),
        });
        let length = size_of_val(&own) as socklen_t;
        // SAFETY: the address is `length` bytes long, and usrsctp copies it.
        self.call(|raw| unsafe { ffi::usrsctp_bind(raw, &mut own, length) as _ })?;
        // SAFETY: as above.
        let connected =
            self.call(|raw| unsafe { ffi::usrsctp_connect(raw, &mut peer, length) as _ });
        match connected {
            Err(error) if error.raw_os_error() != Some(libc::EINPROGRESS) => Err(error),
            _ => Ok(()),
        }
    }

    /// Queues a prefix of `data`, and returns its length.
    pub fn send(&mut self, data: &[u8], mut info: SndInfo) -> io::Result<usize> {
        let size = size_of_val(&info) as socklen_t;
        let kind = ffi::SCTP_SENDV_SNDINFO;
        let to = ptr::null_mut();
        // SAFETY: each pointer comes with the length of what it points to, and none is kept.
        self.call(|raw| unsafe {
            ffi::usrsctp_sendv(
                raw,
                data.as_ptr(),
                data.len(),
                to,
                0,
                &mut info,
                size,
                kind,
                0,
            )
        })
    }

    pub fn receive(&mut self, buffer: &mut [u8]) -> io::Result<Piece> {
        let mut info = RcvInfo::default();
        let mut info_length = size_of_val(&info) as socklen_t;
        let mut info_type = 0;
        let mut flags = 0;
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
        Ok(Piece {
            length,
            stream: info.sid,
            ppid: u32::from_be(info.ppid),
            is_notification: flags & ffi::MSG_NOTIFICATION != 0,
            ends_message: flags & libc::MSG_EOR != 0,
        })
    }

    /// Feeds in a packet whose checksum the caller has verified. One for other ports is ignored.
    pub fn input(&mut self, packet: &[u8]) {
        let Some(rest) = packet.strip_prefix(&PORTS) else {
            return;
        };
        let mut input = std::mem::take(&mut self.input);
        input.clear();
        input.extend_from_slice(self.ports.map(u16::to_ne_bytes).as_flattened());
        input.extend_from_slice(rest);
        let address = self.address();
        // SAFETY: usrsctp copies the packet, and the address is never dereferenced.
        self.enter(|| unsafe { ffi::usrsctp_conninput(address, input.as_ptr(), input.len(), 0) });
        self.input = input;
    }

    /// Takes the packets to send, which have no checksum yet.
    pub fn take_output(&mut self) -> Vec<Vec<u8>> {
        let mut packets = std::mem::take(&mut self.environment.packets);
        for packet in &mut packets {
            packet[..PORTS.len()].copy_from_slice(&PORTS);
        }
        packets
    }

    /// Closes the socket. Its last packet can still be taken.
    pub fn close(&mut self) {
        let Some(raw) = self.raw.take() else {
            return;
        };
        // usrsctp remembers a closed association's tag for a minute. By every other clock, that is over.
        self.environment.time = Duration::ZERO;
        // SAFETY: `raw` was open, and `take` keeps it from being used again.
        self.enter(|| unsafe { ffi::usrsctp_close(raw.as_ptr()) });
        for _ in 0..CLOSING_ROUNDS {
            if let Some(deadline) = self.deadline() {
                self.fire_timers(deadline);
            }
        }
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        self.close();
    }
}
