//! Applies a profile to kernel sockets, as far as the kernel allows, and reads back the result.

use std::{io, os::fd::AsFd, time::Duration};

use profiles::{ByteSize, Protocol::Tcp, Timers, names::UnknownName, rto::TcpSection};
use socket2::{Domain, SockRef, Socket, TcpKeepalive, Type};

use super::{sysctl, timers};
use crate::{Effective, Setting, SetupError, config::DEAD_PEER_TIMEOUT, sockopt};

/// Without keepalives, the dialling end of an idle link would never learn that the peer's machine
/// has restarted, and never redial.
const KEEPALIVE: Duration = Duration::from_secs(10);

/// The kernel counts attempts, not time. With a short `max`, its default number is used up before
/// a long path has answered. The handshake's own timeout ends the wait.
const MAX_SYN_RETRIES: u32 = 127;

/// The algorithms that Linux ships, so that a typo can be told from a missing module.
const CONGESTION_CONTROLS: &[&str] = &[
    "bbr",
    "bic",
    "cdg",
    "cubic",
    "dctcp",
    "highspeed",
    "htcp",
    "hybla",
    "illinois",
    "lp",
    "nv",
    "reno",
    "scalable",
    "vegas",
    "veno",
    "westwood",
    "yeah",
];

/// What each socket of an endpoint is given, worked out once from the profile and the machine.
pub struct SocketOptions {
    nodelay: bool,
    timers: Timers,
    /// `None` leaves the buffers to autotuning.
    buffer: Option<ByteSize>,
    congestion: String,
}

impl SocketOptions {
    /// Tries `asked` on a scratch socket, and returns the options with the settings that they give.
    pub fn resolve(asked: &TcpSection) -> Result<(Self, Effective), SetupError> {
        let socket = scratch_socket()?;
        let mut effective = Effective {
            ordered: true,
            ..Effective::default()
        };
        let on_socket = timers::set(&socket, &asked.timers);
        timers::record(&mut effective, &asked.timers, on_socket, None);
        record_switches(&mut effective, asked);
        let options = Self {
            nodelay: asked.nodelay,
            timers: asked.timers,
            buffer: resolve_buffer(&socket, asked.windows.buffer, &mut effective)?,
            congestion: resolve_congestion(&socket, asked, &mut effective)?,
        };
        effective.congestion_control = Some(options.congestion.clone());
        Ok((options, effective))
    }

    pub fn apply(&self, socket: &impl AsFd) -> io::Result<()> {
        timers::set(socket, &self.timers);
        sockopt::set(socket, libc::IPPROTO_TCP, libc::TCP_SYNCNT, MAX_SYN_RETRIES)?;
        let socket = SockRef::from(socket);
        socket.set_tcp_nodelay(self.nodelay)?;
        socket.set_tcp_user_timeout(Some(DEAD_PEER_TIMEOUT))?;
        let keepalive = TcpKeepalive::new().with_time(KEEPALIVE);
        socket.set_tcp_keepalive(&keepalive.with_interval(KEEPALIVE))?;
        if let Some(buffer) = self.buffer {
            set_buffer(&socket, buffer)?;
        }
        socket.set_tcp_congestion(self.congestion.as_bytes())
    }
}

pub fn scratch_socket() -> io::Result<Socket> {
    Socket::new(Domain::IPV4, Type::STREAM, None)
}

/// Turns autotuning off, for good. The kernel doubles each size.
fn set_buffer(socket: &Socket, ByteSize(buffer): ByteSize) -> io::Result<()> {
    socket.set_send_buffer_size(buffer / 2)?;
    socket.set_recv_buffer_size(buffer)
}

/// The most unacknowledged bytes. Half of the receive buffer goes to the kernel's bookkeeping.
fn usable_buffer(send: usize, receive: usize) -> ByteSize {
    ByteSize(send.min(receive / 2))
}

/// The size to set, unless autotuning comes nearer to `asked` on this machine.
fn resolve_buffer(
    socket: &Socket,
    asked: Option<ByteSize>,
    effective: &mut Effective,
) -> io::Result<Option<ByteSize>> {
    let limits = sysctl::read(sysctl::WMEM).zip(sysctl::read(sysctl::RMEM));
    let mut actual = limits.map(|(send, receive)| usable_buffer(send, receive));
    let mut to_set = None;
    if let Some(asked) = asked.filter(|asked| Some(*asked) != actual) {
        set_buffer(socket, asked)?;
        let granted = usable_buffer(socket.send_buffer_size()?, socket.recv_buffer_size()?);
        if granted.0 + 1 >= asked.0 || Some(granted) > actual {
            actual = Some(granted);
            to_set = Some(asked);
        }
    }
    effective.windows.buffer = actual;
    let why = "the sysctls net.ipv4.tcp_wmem and tcp_rmem bound it, or else net.core.wmem_max and \
               rmem_max";
    effective.note(Tcp, "buffer", asked, actual, why);
    Ok(to_set)
}

/// Of these, a socket can set only `nodelay`. The others are sysctls or options of a route.
fn record_switches(effective: &mut Effective, asked: &TcpSection) {
    let mut read = |key, name, asked| {
        let actual = sysctl::read(name).map(|value| value != 0);
        let why = format!("only the sysctl net.ipv4.{name} sets it");
        effective.note(Tcp, key, asked, actual, &why);
        actual
    };
    let idle_restart = read(
        "idle_restart",
        sysctl::IDLE_RESTART,
        asked.windows.idle_restart,
    );
    let frto = read("frto", sysctl::FRTO, asked.frto);
    let autocorking = read("autocorking", sysctl::AUTOCORKING, asked.autocorking);
    effective.windows.idle_restart = idle_restart;
    for (key, state) in [("frto", frto), ("autocorking", autocorking)] {
        if let Some(is_on) = state {
            effective.set(key, Setting::Switch(is_on));
        }
    }
    effective.set("nodelay", Setting::Switch(asked.nodelay));
    effective.set("quickack", Setting::Switch(false));
    let why = "only the option quickack of a route sets it for good";
    effective.note(Tcp, "quickack", Some(asked.quickack), Some(false), why);
}

/// The profile's congestion control, or else CUBIC, or Reno where this user may not choose CUBIC.
fn resolve_congestion(
    socket: &Socket,
    asked: &TcpSection,
    effective: &mut Effective,
) -> Result<String, SetupError> {
    if let Some(name) = &asked.congestion {
        return try_congestion(socket, name);
    }
    try_congestion(socket, "cubic").or_else(|cause| {
        let why = cause.to_string();
        effective.note(Tcp, "congestion", Some("cubic"), Some("reno"), &why);
        try_congestion(socket, "reno")
    })
}

fn try_congestion(socket: &Socket, name: &str) -> Result<String, SetupError> {
    let Err(error) = socket.set_tcp_congestion(name.as_bytes()) else {
        return Ok(name.to_owned());
    };
    Err(match error.raw_os_error() {
        Some(libc::EPERM) => SetupError::Unavailable(format!(
            "{name} is for privileged users here; add it to the sysctl \
             net.ipv4.tcp_allowed_congestion_control"
        )),
        Some(libc::ENOENT) if CONGESTION_CONTROLS.contains(&name) => SetupError::Unavailable(
            format!("this kernel has no {name} loaded; as root, run: modprobe tcp_{name}"),
        ),
        Some(libc::ENOENT) => {
            UnknownName::new("congestion control", name, CONGESTION_CONTROLS).into()
        }
        _ => error.into(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_socket_gets_keepalives_and_the_settings_that_are_reported() {
        let text = "buffer = '64KiB'\ntcp.congestion = 'reno'";
        let asked = profiles::RtoProfile::parse("test", text).unwrap().tcp;
        let (options, effective) = SocketOptions::resolve(&asked).unwrap();
        let socket = scratch_socket().unwrap();
        options.apply(&socket).unwrap();

        assert!(socket.keepalive().unwrap() && socket.tcp_nodelay().unwrap());
        assert_eq!(socket.tcp_keepalive_time().unwrap().as_secs(), 10);
        assert!(socket.tcp_congestion().unwrap().starts_with(b"reno"));
        assert_eq!(socket.send_buffer_size().unwrap(), 64 << 10);
        assert_eq!(effective.windows.buffer, asked.windows.buffer);
    }
}
