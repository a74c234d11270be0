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
const ETHTOOL_GSTRINGS: u32 = 0x1b;
const ETHTOOL_SFEATURES: u32 = 0x3b;
const ETHTOOL_GSSET_INFO: u32 = 0x37;
const ETH_SS_FEATURES: u32 = 4;
/// The length of a feature's name, in 32-bit words.
const NAME_WORDS: usize = 8;

/// Turns the offloads off on an interface of this thread's network namespace.
pub(super) fn turn_off(interface: &str) -> io::Result<()> {
    let socket = Socket::new(Domain::IPV4, Type::DGRAM, None)?;
    for command in [ETHTOOL_STXCSUM, ETHTOOL_STSO, ETHTOOL_SGSO, ETHTOOL_SGRO] {
        ethtool(&socket, interface, &mut [command, 0])?;
    }
    turn_off_feature(&socket, interface, "tx-sctp-segmentation")
}

/// For a feature that has no command of its own, and whose number differs between kernels.
fn turn_off_feature(socket: &Socket, interface: &str, feature: &str) -> io::Result<()> {
    // The command, padding, a 64-bit mask of sets, and the size of the one set.
    let [low, high] = if cfg!(target_endian = "little") {
        [1 << ETH_SS_FEATURES, 0]
    } else {
        [0, 1 << ETH_SS_FEATURES]
    };
    let mut sizes = [ETHTOOL_GSSET_INFO, 0, low, high, 0];
    ethtool(socket, interface, &mut sizes)?;
    let count = sizes[4];

    let mut names = vec![ETHTOOL_GSTRINGS, ETH_SS_FEATURES, count];
    names.resize(3 + count as usize * NAME_WORDS, 0);
    ethtool(socket, interface, &mut names)?;
    let is_wanted = |name: &[u32]| {
        let bytes = name.iter().flat_map(|word| word.to_ne_bytes());
        bytes.take_while(|byte| *byte != 0).eq(feature.bytes())
    };
    let Some(index) = names[3..].chunks(NAME_WORDS).position(is_wanted) else {
        return Ok(());
    };

    // For each 32 features, a mask of those to change, and their new values.
    let blocks = count.div_ceil(32);
    let mut change = vec![ETHTOOL_SFEATURES, blocks];
    change.resize(2 + 2 * blocks as usize, 0);
    change[2 + 2 * (index / 32)] = 1 << (index % 32);
    ethtool(socket, interface, &mut change)
}

/// `command` is a number, followed by its arguments and room for all that it answers.
fn ethtool(socket: &Socket, interface: &str, command: &mut [u32]) -> io::Result<()> {
    let mut name = [0; libc::IFNAMSIZ];
    for (to, from) in name[..libc::IFNAMSIZ - 1].iter_mut().zip(interface.bytes()) {
        *to = from as libc::c_char;
    }
    let mut request = libc::ifreq {
        ifr_name: name,
        ifr_ifru: libc::__c_anonymous_ifr_ifru {
            ifru_data: command.as_mut_ptr().cast(),
        },
    };
    // SAFETY: each caller in this file passes the whole struct that its command takes.
    if unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCETHTOOL as _, &mut request) } < 0 {
        return Err(io::Error::last_os_error());
    }
    Ok(())
}
