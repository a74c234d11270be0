//! Makes a veth carry the packets that a wire would.
//!
//! With segmentation offloads, one frame stands for up to 45 packets, and one drop takes them all.
//! With checksum offload, a frame leaves without its checksum, and once the switch has copied it
//! the receiver discards it.
#![allow(unsafe_code)]

use std::{io, os::fd::AsRawFd};

use socket2::{Domain, Socket, Type};

/// From `linux/ethtool.h`. UDP segmentation goes off together with checksums.
const ETHTOOL_STXCSUM: u32 = 0x17;
const ETHTOOL_STSO: u32 = 0x1f;
const ETHTOOL_SGSO: u32 = 0x24;
const ETHTOOL_SGRO: u32 = 0x2c;

/// Turns the offloads off on an interface of this thread's network namespace.
pub(super) fn turn_off(interface: &str) -> io::Result<()> {
    let socket = Socket::new(Domain::IPV4, Type::DGRAM, None)?;
    let mut name = [0; libc::IFNAMSIZ];
    for (to, from) in name[..libc::IFNAMSIZ - 1].iter_mut().zip(interface.bytes()) {
        *to = from as libc::c_char;
    }
    for command in [ETHTOOL_STXCSUM, ETHTOOL_STSO, ETHTOOL_SGSO, ETHTOOL_SGRO] {
        let mut command_and_value = [command, 0];
        let mut request = libc::ifreq {
            ifr_name: name,
            ifr_ifru: libc::__c_anonymous_ifr_ifru {
                ifru_data: command_and_value.as_mut_ptr().cast(),
            },
        };
        // SAFETY: these commands take a `struct ethtool_value`, which is two 32-bit integers.
        if unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCETHTOOL as _, &mut request) } != 0 {
            return Err(io::Error::last_os_error());
        }
    }
    Ok(())
}
