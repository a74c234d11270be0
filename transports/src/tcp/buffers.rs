//! How much a TCP connection can have unacknowledged: its send buffer, or half of the peer's receive
//! buffer, whose other half goes to the kernel's bookkeeping.

use std::io;

use profiles::ByteSize;
use socket2::{Domain, SockRef, Socket, Type};

use super::options::sysctl;

pub(super) const WHY_NOT: &str = "the sysctls net.ipv4.tcp_wmem and tcp_rmem bound it, or else \
                                  net.core.wmem_max and rmem_max";

/// The sysctls that give every socket of a namespace this `buffer`. The receive window is open from
/// the start, as those of SCTP and QUIC are.
pub(super) fn sysctls(ByteSize(buffer): ByteSize) -> [(&'static str, String); 2] {
    [
        ("tcp_wmem", format!("4096 16384 {buffer}")),
        ("tcp_rmem", format!("4096 {0} {0}", 2 * buffer)),
    ]
}

/// Where autotuning ends.
fn autotuned() -> Option<ByteSize> {
    let send = sysctl("tcp_wmem")?;
    let receive = sysctl("tcp_rmem")?;
    Some(ByteSize(send.min(receive / 2)))
}

/// Turns autotuning off. The kernel doubles what it is told.
fn fix(socket: &Socket, ByteSize(buffer): ByteSize) -> io::Result<ByteSize> {
    socket.set_send_buffer_size(buffer / 2)?;
    socket.set_recv_buffer_size(buffer)?;
    let send = socket.send_buffer_size()?;
    let receive = socket.recv_buffer_size()?;
    Ok(ByteSize(send.min(receive / 2)))
}

/// Comes as near to `asked` as the machine allows, and gives the buffer in force.
pub(super) fn apply(socket: &SockRef<'_>, asked: Option<ByteSize>) -> io::Result<Option<ByteSize>> {
    let autotuned = autotuned();
    let Some(asked) = asked.filter(|asked| Some(*asked) != autotuned) else {
        return Ok(autotuned);
    };
    // Tried on another socket first, since there is no way back to autotuning.
    let granted = fix(&Socket::new(Domain::IPV4, Type::STREAM, None)?, asked)?;
    if granted.0 + 1 >= asked.0 || Some(granted) > autotuned {
        fix(socket, asked).map(Some)
    } else {
        Ok(autotuned)
    }
}
