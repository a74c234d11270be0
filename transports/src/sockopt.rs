//! Kernel socket options that no crate wraps.
#![allow(unsafe_code)]

use std::{
    io,
    os::fd::{AsFd, AsRawFd},
};

use libc::{c_int, socklen_t};

/// Sets an option that is one integer.
pub(crate) fn set(socket: impl AsFd, level: c_int, name: c_int, value: u32) -> io::Result<()> {
    let (fd, length) = (socket.as_fd().as_raw_fd(), size_of::<u32>() as socklen_t);
    // SAFETY: the kernel reads `length` bytes, which is the size of `value`.
    match unsafe { libc::setsockopt(fd, level, name, (&raw const value).cast(), length) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

/// Reads the first `N` bytes of an option. Those that this kernel does not have stay zero.
pub(crate) fn get<const N: usize>(
    socket: impl AsFd,
    level: c_int,
    name: c_int,
) -> io::Result<[u8; N]> {
    let (fd, mut value, mut length) = (socket.as_fd().as_raw_fd(), [0; N], N as socklen_t);
    // SAFETY: the kernel writes at most `length` bytes, which is the size of `value`.
    match unsafe { libc::getsockopt(fd, level, name, value.as_mut_ptr().cast(), &mut length) } {
        0 => Ok(value),
        _ => Err(io::Error::last_os_error()),
    }
}

/// The `N` bytes at `offset` of an option's value.
pub(crate) fn field<const N: usize>(value: &[u8], offset: usize) -> [u8; N] {
    std::array::from_fn(|index| value[offset + index])
}
