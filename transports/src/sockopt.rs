//! Kernel socket options that no crate wraps.
#![allow(unsafe_code)]

use std::{
    io,
    os::fd::{AsFd, AsRawFd},
};

use libc::{c_int, socklen_t};
use nix::errno::Errno;

/// A C type that the kernel or usrsctp may fill.
///
/// # Safety
///
/// Every bit pattern must be a value of the type: it holds integers only.
pub(crate) unsafe trait Plain: Sized {
    fn zeroed() -> Self {
        // SAFETY: every bit pattern is a value.
        unsafe { std::mem::zeroed() }
    }
}

// SAFETY: it is an integer.
unsafe impl Plain for u32 {}
// SAFETY: it is an array of integers.
unsafe impl<const N: usize> Plain for [u32; N] {}
// SAFETY: all its fields are integers.
unsafe impl Plain for libc::tcp_info {}

/// Declares C structs whose fields are all integers, or arrays of them.
#[cfg(feature = "sctp")]
macro_rules! plain_structs {
    ($($name:ident { $($field:ident: $type:ty),+ $(,)? })+) => {$(
        #[repr(C)]
        #[derive(Default)]
        pub struct $name {
            $(pub $field: $type,)+
        }

        #[allow(unsafe_code)]
        // SAFETY: each field is an integer or an array of them.
        unsafe impl $crate::sockopt::Plain for $name {}
    )+};
}

#[cfg(feature = "sctp")]
pub(crate) use plain_structs;

pub(crate) fn set(socket: impl AsFd, level: c_int, name: c_int, value: u32) -> io::Result<()> {
    set_struct(socket, level, name, value)
}

pub(crate) fn set_struct<T>(
    socket: impl AsFd,
    level: c_int,
    name: c_int,
    value: T,
) -> io::Result<()> {
    let fd = socket.as_fd().as_raw_fd();
    let length = size_of_val(&value) as socklen_t;
    // SAFETY: the kernel reads `length` bytes, which is the size of `value`.
    Errno::result(unsafe { libc::setsockopt(fd, level, name, (&raw const value).cast(), length) })?;
    Ok(())
}

/// Reads an option. The fields that this kernel does not have stay zero.
pub(crate) fn get<T: Plain>(socket: impl AsFd, level: c_int, name: c_int) -> io::Result<T> {
    let fd = socket.as_fd().as_raw_fd();
    let mut value = T::zeroed();
    let mut length = size_of::<T>() as socklen_t;
    let out = (&raw mut value).cast();
    // SAFETY: the kernel writes at most `length` bytes, and any bytes make a `T`.
    Errno::result(unsafe { libc::getsockopt(fd, level, name, out, &mut length) })?;
    Ok(value)
}
