//! What only a network namespace can set for its TCP: sysctls, and options of a route. Setting them
//! is up to whoever owns the network.

use profiles::{ByteSize, Protocol, RtoProfile, Span, rto::TcpSection};
use serde::{Deserialize, Serialize};

use super::{buffers, options};
use crate::Effective;

/// The part of a profile for a namespace. `None` leaves the kernel's value.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct NamespaceSettings {
    /// It wins over the socket's, and is the only way above 200 ms or before Linux 6.15.
    min_rto: Option<Span>,
    initial_window: Option<u16>,
    quickack: bool,
    buffer: Option<ByteSize>,
    idle_restart: Option<bool>,
    frto: Option<bool>,
    autocorking: Option<bool>,
}

impl NamespaceSettings {
    /// For programs that set nothing on their sockets.
    pub fn for_any_socket(asked: &TcpSection) -> Self {
        Self {
            min_rto: asked.timers.min.map(in_whole_ticks),
            initial_window: asked.windows.initial_window,
            quickack: asked.quickack,
            buffer: asked.windows.buffer,
            idle_restart: asked.windows.idle_restart,
            frto: asked.frto,
            autocorking: asked.autocorking,
        }
    }

    /// For this crate's sockets, which set the minimum RTO themselves where they can.
    pub fn for_own_sockets(asked: &TcpSection) -> Self {
        let mut settings = Self::for_any_socket(asked);
        let mut profile = RtoProfile::default();
        profile.tcp.timers.min = asked.timers.min;
        let by_socket = super::preview(&profile).ok().and_then(|it| it.timers.min);
        settings.min_rto.take_if(|min| Some(*min) == by_socket);
        settings
    }

    /// The words to append to `ip route add`.
    pub fn route_options(&self) -> String {
        let mut words = Vec::new();
        if let Some(min) = self.min_rto {
            words.push(format!("rto_min {}ms", min.0.as_millis()));
        }
        if let Some(packets) = self.initial_window {
            words.push(format!("initcwnd {packets}"));
        }
        if self.quickack {
            words.push("quickack 1".to_owned());
        }
        words.join(" ")
    }

    /// Each sysctl under `net.ipv4`, with its value.
    pub fn sysctls(&self) -> Vec<(&'static str, String)> {
        let mut sysctls = Vec::new();
        if let Some(buffer) = self.buffer {
            sysctls.extend(buffers::sysctls(buffer));
        }
        for (name, state, on) in [
            (options::IDLE_RESTART, self.idle_restart, "1"),
            (options::FRTO, self.frto, "2"),
            (options::AUTOCORKING, self.autocorking, "1"),
        ] {
            if let Some(is_on) = state {
                sysctls.push((name, if is_on { on } else { "0" }.to_owned()));
            }
        }
        sysctls
    }

    /// Corrects what a socket reports, since it cannot see the options of its route.
    pub fn account_for_route(&self, effective: &mut Effective, asked: &TcpSection) {
        if self.min_rto.is_some() {
            effective.timers.min = self.min_rto;
            let why = "a route takes 2 to 10,000 whole ticks";
            effective.note(Protocol::Tcp, "min", asked.timers.min, self.min_rto, why);
            options::account_for_min(effective, asked);
        }
        if self.quickack {
            effective.set_switch("quickack", true);
            effective.departures.remove("quickack");
        }
    }
}

fn in_whole_ticks(asked: Span) -> Span {
    let tick = options::kernel_tick();
    let ticks = asked.0.as_nanos().div_ceil(tick.as_nanos());
    Span(tick * ticks.clamp(2, 10_000) as u32)
}
