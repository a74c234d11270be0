//! One packet socket for all of the switch's ports, read through a ring that it shares with the
//! kernel (`TPACKET_V2`).
#![allow(unsafe_code)]

use std::{
    io,
    os::fd::AsRawFd,
    ptr,
    sync::atomic::{AtomicU32, Ordering},
    task::{Context, Poll, ready},
    time::{Duration, SystemTime},
};

use libc::{PACKET_STATISTICS, SOL_PACKET, c_int, socklen_t};
use rustix::mm::{MapFlags, ProtFlags, mmap, munmap};
use socket2::{Domain, Socket, Type};
use tokio::io::{Interest, unix::AsyncFd};

/// What a slot holds beside an IP packet: its own headers, padding and Ethernet's.
const SLOT_OVERHEAD: usize = 128;
const BLOCK_BYTES: usize = 64 << 10;
/// `TPACKET_ALIGN(sizeof(struct tpacket2_hdr))`, where a slot has its `sockaddr_ll`.
const ADDRESS_OFFSET: usize = size_of::<libc::tpacket2_hdr>().next_multiple_of(16);

pub(super) struct Frame<'a> {
    pub interface: i32,
    pub arrived: SystemTime,
    pub bytes: &'a [u8],
}

/// Sees the frames of one EtherType on every interface in its namespace that is not on a bridge.
/// With `ETH_P_ALL` it sees those on a bridge too.
pub(super) struct Ring {
    socket: AsyncFd<Socket>,
    slots: *mut u8,
    slot_bytes: usize,
    bytes: usize,
    next: usize,
}

// SAFETY: the mapping belongs to the ring alone, and to no thread in particular.
unsafe impl Send for Ring {}

fn check(result: isize) -> io::Result<()> {
    if result == -1 {
        return Err(io::Error::last_os_error());
    }
    Ok(())
}

fn set_option<T>(socket: &Socket, name: c_int, value: T) -> io::Result<()> {
    let fd = socket.as_raw_fd();
    let length = size_of::<T>() as socklen_t;
    // SAFETY: the kernel reads `length` bytes, the size of `value`.
    check(unsafe { libc::setsockopt(fd, SOL_PACKET, name, (&raw const value).cast(), length) } as _)
}

impl Ring {
    /// `bytes` is the size of the ring, in multiples of 64 KiB. Packets are at most `mtu` long.
    pub fn open(ethertype: u16, bytes: usize, mtu: u16) -> io::Result<Self> {
        let slot_bytes = (usize::from(mtu) + SLOT_OVERHEAD).next_power_of_two();
        let protocol = c_int::from(ethertype.to_be()).into();
        let socket = Socket::new(Domain::PACKET, Type::RAW.nonblocking(), Some(protocol))?;
        socket.set_send_buffer_size(4 << 20)?;
        let ring = libc::tpacket_req {
            tp_block_size: BLOCK_BYTES as u32,
            tp_block_nr: (bytes / BLOCK_BYTES) as u32,
            tp_frame_size: slot_bytes as u32,
            tp_frame_nr: (bytes / slot_bytes) as u32,
        };
        let version = libc::tpacket_versions::TPACKET_V2 as c_int;
        set_option(&socket, libc::PACKET_VERSION, version)?;
        set_option(&socket, libc::PACKET_QDISC_BYPASS, 1 as c_int)?;
        set_option(&socket, libc::PACKET_IGNORE_OUTGOING, 1 as c_int)?;
        set_option(&socket, libc::PACKET_RX_RING, ring)?;
        // SAFETY: a `Socket` owns its descriptor, which stays open and the same until it drops.
        let socket = unsafe { AsyncFd::register_with_interest(socket, Interest::READABLE)? };
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: this makes a new mapping, at an address that the kernel picks.
        let slots = unsafe { mmap(ptr::null_mut(), bytes, access, MapFlags::SHARED, &socket, 0)? };
        Ok(Self {
            socket,
            slots: slots.cast(),
            slot_bytes,
            bytes,
            next: 0,
        })
    }

    /// Is ready if frames may have come since the ring was last found empty.
    pub fn poll_arrival(&self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(self.socket.poll_read_ready(cx))?.clear_ready();
        Poll::Ready(Ok(()))
    }

    /// Calls `visit` with the next frame, and with the ring to send on. Returns false if there is none.
    pub fn receive(&mut self, visit: impl FnOnce(&Self, Frame<'_>)) -> bool {
        // SAFETY: `next` is below the number of slots, so this is inside the mapping.
        let slot = unsafe { self.slots.add(self.next * self.slot_bytes) };
        // SAFETY: a slot starts with its aligned 32-bit status.
        let status = unsafe { AtomicU32::from_ptr(slot.cast()) };
        if status.load(Ordering::Acquire) & libc::TP_STATUS_USER == 0 {
            return false;
        }
        // SAFETY: the kernel has filled the slot, keeps the frame within it, and leaves it alone
        // until its status is set back below.
        let frame = unsafe {
            let header = slot.cast::<libc::tpacket2_hdr>().read();
            let address = slot.add(ADDRESS_OFFSET).cast::<libc::sockaddr_ll>().read();
            let start = slot.add(header.tp_mac.into());
            Frame {
                interface: address.sll_ifindex,
                arrived: SystemTime::UNIX_EPOCH
                    + Duration::new(header.tp_sec.into(), header.tp_nsec),
                bytes: std::slice::from_raw_parts(start, header.tp_snaplen as usize),
            }
        };
        visit(self, frame);
        status.store(libc::TP_STATUS_KERNEL, Ordering::Release);
        self.next = (self.next + 1) % (self.bytes / self.slot_bytes);
        true
    }

    pub fn send(&self, interface: i32, frame: &[u8]) -> io::Result<()> {
        let ethertype = frame.get(12..).and_then(<[u8]>::first_chunk);
        let address = libc::sockaddr_ll {
            sll_family: libc::AF_PACKET as u16,
            sll_protocol: ethertype.copied().map_or(0, u16::from_ne_bytes),
            sll_ifindex: interface,
            sll_hatype: 0,
            sll_pkttype: 0,
            sll_halen: 0,
            sll_addr: [0; 8],
        };
        let fd = self.socket.as_raw_fd();
        let to = (&raw const address).cast();
        let to_length = size_of_val(&address) as socklen_t;
        // SAFETY: each pointer comes with the length of what it points to, and none is kept.
        check(unsafe { libc::sendto(fd, frame.as_ptr().cast(), frame.len(), 0, to, to_length) })
    }

    pub fn take_overflows(&self) -> io::Result<u64> {
        take_overflows(&self.socket)
    }
}

/// How many frames a packet socket had no room for since the last call.
pub(super) fn take_overflows(socket: &impl AsRawFd) -> io::Result<u64> {
    let mut stats = libc::tpacket_stats {
        tp_packets: 0,
        tp_drops: 0,
    };
    let fd = socket.as_raw_fd();
    let out = (&raw mut stats).cast();
    let mut length = size_of_val(&stats) as socklen_t;
    // SAFETY: the kernel writes at most `length` bytes, the size of `stats`.
    check(unsafe { libc::getsockopt(fd, SOL_PACKET, PACKET_STATISTICS, out, &mut length) } as _)?;
    Ok(stats.tp_drops.into())
}

impl Drop for Ring {
    fn drop(&mut self) {
        // SAFETY: this is the whole mapping, and no frame outlives `receive`.
        let _ = unsafe { munmap(self.slots.cast(), self.bytes) };
    }
}
