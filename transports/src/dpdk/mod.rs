//! Packet I/O on DPDK ports, with a minimal network stack of its own.
//!
//! DPDK is loaded when it is first needed, so a program runs without it. Nothing here ever falls
//! back to a kernel socket.

mod card;
mod device;
#[cfg(feature = "dpdk")]
pub(crate) mod frames;
#[cfg(feature = "dpdk")]
mod interface;
#[cfg(feature = "dpdk")]
mod io;
#[cfg(feature = "dpdk")]
mod library;
#[cfg(feature = "dpdk")]
mod ports;
#[cfg(feature = "dpdk")]
mod routes;

pub use device::Device;
pub(crate) use device::Reservation;
#[cfg(feature = "dpdk")]
pub(crate) use io::DpdkIo;

pub use crate::config::Gateway;

/// The ports that Debian's DPDK allows a process.
pub const MAX_PORTS: usize = 32;
