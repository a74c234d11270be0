//! Loads the shim and DPDK with it, and wraps its pools and ports.
#![allow(unsafe_code)]

use std::{
    ffi::{CStr, CString, c_char, c_int, c_uint, c_void},
    fs::File,
    io::{self, Write},
    os::fd::AsRawFd,
    ptr::NonNull,
    sync::{
        Arc, LazyLock, OnceLock,
        atomic::{AtomicU32, Ordering},
    },
};

use rustix::fs::{MemfdFlags, memfd_create};

use super::{frames::Mac, interface::Nic};
use crate::SetupError;

const SHIM: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/dpdk-shim.so"));

#[repr(C)]
struct Frame {
    start: *const u8,
    length: usize,
}

type Deliver = unsafe extern "C" fn(*mut c_void, *const u8, usize);

macro_rules! functions {
    ($($name:ident: $type:ty,)+) => {
        /// The functions of `shim.c`.
        pub struct Shim {
            $($name: $type,)+
            _library: libloading::Library,
        }

        impl Shim {
            fn open(path: &str) -> Result<Self, libloading::Error> {
                // SAFETY: this is the shim that was built with this file, so the types are its own.
                unsafe {
                    let library = libloading::Library::new(path)?;
                    Ok(Self {
                        $($name: *library.get(stringify!($name).as_bytes())?,)+
                        _library: library,
                    })
                }
            }
        }
    };
}

functions! {
    lab_init: unsafe extern "C" fn(c_int, *mut *mut c_char) -> c_int,
    lab_take_log: unsafe extern "C" fn(*mut u8, usize),
    lab_pool_create: unsafe extern "C" fn(*const c_char, c_uint) -> *mut c_void,
    lab_pool_free: unsafe extern "C" fn(*mut c_void),
    lab_port_open: unsafe extern "C" fn(*const c_char, *const c_char, *const c_char, *mut c_void, *mut u8) -> c_int,
    lab_port_restart: extern "C" fn(u16) -> c_int,
    lab_port_close: unsafe extern "C" fn(u16, *const c_char),
    lab_port_is_up: extern "C" fn(u16) -> bool,
    lab_port_missed: extern "C" fn(u16) -> u64,
    lab_receive: unsafe extern "C" fn(u16, Deliver, *mut c_void) -> usize,
    lab_transmit: unsafe extern "C" fn(u16, *mut c_void, *const Frame, usize) -> usize,
}

static LOADED: LazyLock<Result<Shim, String>> = LazyLock::new(|| {
    // It is empty if DPDK was not installed at build time.
    #[allow(clippy::const_is_empty)]
    if SHIM.is_empty() {
        let why = "this build has no DPDK; run `apt-get install libdpdk-dev`, then build again";
        return Err(why.to_owned());
    }
    let load = || -> Result<_, Box<dyn std::error::Error>> {
        let mut file = File::from(memfd_create("dpdk-shim", MemfdFlags::CLOEXEC)?);
        file.write_all(SHIM)?;
        Ok(Shim::open(&format!("/proc/self/fd/{}", file.as_raw_fd()))?)
    };
    load()
        .map_err(|error| format!("DPDK does not load ({error}); run `apt-get install libdpdk-dev`"))
});

pub fn shim() -> Result<&'static Shim, SetupError> {
    LOADED
        .as_ref()
        .map_err(|why| SetupError::Unavailable(why.clone()))
}

fn c_string(text: &str) -> CString {
    CString::new(text).unwrap_or_default()
}

/// A number that no other pool or port of this process has in its name.
pub(super) fn unique_number() -> u32 {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

impl Shim {
    fn failure(&self, what: &str, code: c_int) -> String {
        let mut log = [0; 512];
        // SAFETY: the shim writes at most `log.len()` bytes.
        unsafe { (self.lab_take_log)(log.as_mut_ptr(), log.len()) };
        let log = CStr::from_bytes_until_nul(&log)
            .unwrap_or_default()
            .to_string_lossy();
        let lines: Vec<_> = log.lines().map(str::trim).collect();
        let error = io::Error::from_raw_os_error(-code);
        format!("DPDK cannot {what} ({error}): {}", lines.join("; "))
    }

    /// Starts DPDK's environment, once in a process. The first caller's `arguments` count.
    fn init(&'static self, arguments: &[&str]) -> Result<(), SetupError> {
        static OUTCOME: OnceLock<Result<(), String>> = OnceLock::new();
        let start = || {
            // DPDK keeps the pointers.
            let arguments = arguments.iter().map(|word| c_string(word).into_raw());
            let arguments = arguments.collect::<Vec<_>>().leak();
            // SAFETY: the count is that of the C strings, which are never freed.
            match unsafe { (self.lab_init)(arguments.len() as c_int, arguments.as_mut_ptr()) } {
                0 => Ok(()),
                code => Err(self.failure("start", code)),
            }
        };
        // DPDK pins the thread that starts it to one core, so a temporary thread does that.
        let apart = || std::thread::scope(|scope| scope.spawn(start).join());
        let outcome =
            OUTCOME.get_or_init(|| apart().unwrap_or_else(|_| Err("DPDK cannot start".to_owned())));
        outcome.clone().map_err(SetupError::Unavailable)
    }
}

pub(super) struct Pool {
    shim: &'static Shim,
    raw: NonNull<c_void>,
}

// SAFETY: a pool without per-core caches is a ring that any threads may share.
unsafe impl Send for Pool {}
// SAFETY: as above.
unsafe impl Sync for Pool {}

impl Pool {
    /// Starts DPDK with `arguments` if it has not been started.
    pub fn new(arguments: &[&str], buffers: u32) -> Result<Arc<Self>, SetupError> {
        let shim = shim()?;
        let name = c_string(&format!("pool{}", unique_number()));
        shim.init(arguments)?;
        // SAFETY: DPDK is started, and copies the name.
        let raw = NonNull::new(unsafe { (shim.lab_pool_create)(name.as_ptr(), buffers) });
        let refused = || SetupError::Unavailable(shim.failure("make a pool", -libc::ENOMEM));
        Ok(Arc::new(Self {
            shim,
            raw: raw.ok_or_else(refused)?,
        }))
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        // SAFETY: every port that used the pool held it, so all are closed.
        unsafe { (self.shim.lab_pool_free)(self.raw.as_ptr()) };
    }
}

/// An Ethernet device with one queue each way.
pub(super) struct Port {
    id: u16,
    /// DPDK logs an error for a burst on a port that is not started.
    is_started: bool,
    mac: Mac,
    /// The abstract socket of a memif server; else empty.
    pub listener: String,
    pool: Arc<Pool>,
}

impl Port {
    /// Attaches a device, without starting it.
    pub fn open(bus: &str, name: &str, arguments: &str, pool: Arc<Pool>) -> Result<Self, String> {
        let strings = [bus, name, arguments].map(c_string);
        let [bus, device, arguments] = strings.each_ref().map(|string| string.as_ptr());
        let mut mac = [0; 6];
        // SAFETY: the strings outlive the call, the pool outlives the port, and `mac` has 6 bytes.
        let id = unsafe {
            (pool.shim.lab_port_open)(bus, device, arguments, pool.raw.as_ptr(), mac.as_mut_ptr())
        };
        match u16::try_from(id) {
            Ok(id) => Ok(Self {
                id,
                is_started: false,
                listener: String::new(),
                mac,
                pool,
            }),
            Err(_) => Err(pool.shim.failure(&format!("open {name}"), id)),
        }
    }
}

impl Nic for Port {
    fn mac(&self) -> Mac {
        self.mac
    }

    fn restart(&mut self) -> Result<(), String> {
        let code = (self.pool.shim.lab_port_restart)(self.id);
        self.is_started = code == 0;
        if !self.is_started {
            return Err(self.pool.shim.failure("start a port", code));
        }
        Ok(())
    }

    fn is_up(&self) -> bool {
        (self.pool.shim.lab_port_is_up)(self.id)
    }

    fn missed(&self) -> u64 {
        (self.pool.shim.lab_port_missed)(self.id)
    }

    fn receive<F: FnMut(&[u8])>(&mut self, mut deliver: F) -> usize {
        unsafe extern "C" fn call<F: FnMut(&[u8])>(
            deliver: *mut c_void,
            start: *const u8,
            length: usize,
        ) {
            // SAFETY: `deliver` is the closure below, and the shim passes a frame that it holds.
            unsafe { (*deliver.cast::<F>())(std::slice::from_raw_parts(start, length)) };
        }
        if !self.is_started {
            return 0;
        }
        // SAFETY: the port is open, and the shim uses the closure only during this call.
        unsafe { (self.pool.shim.lab_receive)(self.id, call::<F>, (&raw mut deliver).cast()) }
    }

    fn transmit(&mut self, frames: &[Vec<u8>]) -> usize {
        let frames = frames.iter().map(|frame| Frame {
            start: frame.as_ptr(),
            length: frame.len(),
        });
        let frames: Vec<_> = frames.collect();
        let pool = self.pool.raw.as_ptr();
        let mut sent = 0;
        while self.is_started && sent < frames.len() {
            let rest = &frames[sent..];
            // SAFETY: the port is open, and the shim copies from frames that outlive the call.
            match unsafe { (self.pool.shim.lab_transmit)(self.id, pool, rest.as_ptr(), rest.len()) }
            {
                0 => break,
                count => sent += count,
            }
        }
        sent
    }
}

impl Drop for Port {
    fn drop(&mut self) {
        let listener = c_string(&self.listener);
        // SAFETY: the string outlives the call, and the port is not used again.
        unsafe { (self.pool.shim.lab_port_close)(self.id, listener.as_ptr()) };
    }
}
