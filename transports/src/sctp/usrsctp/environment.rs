//! All that usrsctp sees of the world: a clock, random numbers, and a place for its packets.
//!
//! Each socket has its own, and lends it to the library for the length of a call.
#![allow(unsafe_code)]

use std::{
    slice,
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use libc::{c_int, c_long, c_void};
use rand::RngCore;
use rand_chacha::ChaCha8Rng;

use super::{ffi, imports::Library};

#[derive(Default)]
pub struct Environment {
    /// Since 1970.
    pub time: Duration,
    /// `None` for the kernel's.
    pub random: Option<Box<ChaCha8Rng>>,
    pub packets: Vec<Vec<u8>>,
}

static CURRENT: Mutex<Option<Environment>> = Mutex::new(None);

fn current() -> MutexGuard<'static, Option<Environment>> {
    CURRENT.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Environment {
    /// Runs `call` in this environment. The caller holds the library's lock.
    pub fn lend<T>(&mut self, call: impl FnOnce() -> T) -> T {
        *current() = Some(std::mem::take(self));
        let result = call();
        *self = current().take().unwrap_or_default();
        result
    }
}

/// Has usrsctp take the time and its random numbers from here. False if it keeps the machine's.
///
/// # Safety
///
/// No thread may be in the library.
pub unsafe fn install() -> bool {
    let Some(library) = Library::containing(ffi::usrsctp_init_nothreads as _) else {
        return false;
    };
    // SAFETY: each takes the arguments of the function that it replaces.
    unsafe {
        library.replace_import(c"gettimeofday", gettimeofday as _)
            && library.replace_import(c"syscall", syscall as _)
    }
}

unsafe extern "C" fn gettimeofday(out: *mut libc::timeval, _zone: *mut c_void) -> c_int {
    let time = current().as_ref().map(|it| it.time).unwrap_or_default();
    let time = libc::timeval {
        tv_sec: time.as_secs() as _,
        tv_usec: time.subsec_micros().into(),
    };
    // SAFETY: usrsctp passes the place for the result.
    unsafe { out.write(time) };
    0
}

/// usrsctp's only system call by number is `getrandom`. Linux passes variadic integers like others.
unsafe extern "C" fn syscall(number: c_long, buffer: *mut u8, length: usize, flags: u32) -> c_long {
    if number == libc::SYS_getrandom {
        if let Some(random) = current().as_mut().and_then(|it| it.random.as_mut()) {
            // SAFETY: usrsctp passes a buffer of `length` bytes, which it may not have initialised.
            let buffer = unsafe {
                buffer.write_bytes(0, length);
                slice::from_raw_parts_mut(buffer, length)
            };
            random.fill_bytes(buffer);
            return length as c_long;
        }
    }
    // SAFETY: this is the call that usrsctp made.
    unsafe { libc::syscall(number, buffer, length, flags) }
}

pub unsafe extern "C" fn output(
    _address: *mut c_void,
    packet: *mut c_void,
    length: usize,
    _tos: u8,
    _dont_fragment: u8,
) -> c_int {
    // SAFETY: usrsctp passes a buffer of `length` bytes that lives until this returns.
    let packet = unsafe { slice::from_raw_parts(packet.cast::<u8>(), length) };
    if let Some(environment) = &mut *current() {
        environment.packets.push(packet.to_vec());
    }
    0
}
