//! The TCP of other people's programs, which is set from outside: by each host's route and sysctls.

use std::{collections::BTreeMap, fs, process::Command};

use profiles::{Protocol, RtoProfile, Span, rto::TcpSection};
use serde::{Deserialize, Serialize};
use transports::{Effective, Setting, SetupError, Stack, tcp::NamespaceSettings};

use crate::{
    LabError, WarningCode, Warnings,
    netlab::spec::{LabSpec, Subnet},
    tools::Tool,
};

/// As for the lab's own sockets. The default differs from machine to machine.
const DEFAULT_CONGESTION_CONTROL: &str = "cubic";

/// What the programs' TCP had, unless they set otherwise on their sockets.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TcpInForce {
    /// The name of the profile.
    pub rto: String,
    /// Such as `cubic`.
    pub congestion_control: String,
    /// The minimum RTO. `None` is the kernel's own.
    pub min_ms: Option<f64>,
    /// By the keys of a profile. `None` is the kernel's own, where that cannot be read.
    pub settings: BTreeMap<String, Option<Setting>>,
}

fn congestion_control(asked: &TcpSection) -> &str {
    let name = asked.congestion.as_deref();
    name.unwrap_or(DEFAULT_CONGESTION_CONTROL)
}

pub(crate) fn check(profile: &RtoProfile) -> Result<(), LabError> {
    let name = congestion_control(&profile.tcp);
    let mut profile = profile.clone();
    profile.tcp.congestion = Some(name.to_owned());
    let loaded = fs::read_to_string("/proc/sys/net/ipv4/tcp_available_congestion_control");
    let is_loaded = loaded.is_ok_and(|all| all.split_whitespace().any(|one| one == name));
    match Stack::from(Protocol::Tcp).preview(&profile, false) {
        Ok(_) => Ok(()),
        // A route may name one that a socket may not.
        Err(SetupError::Unavailable(_)) if is_loaded => Ok(()),
        Err(error) => Err(error.into()),
    }
}

/// A host's route to `subnet`, as `ip route` writes it.
pub(super) fn route(subnet: Subnet) -> String {
    let port = subnet.port(0);
    let [a, b, c, _] = port.address().octets();
    format!("{a}.{b}.{c}.0/24 dev {}", port.host_interface())
}

/// Applies `profile` to the namespace of node number `host`, which this process is in. A replica
/// listens on one address, so a client gets a route to that by way of its own subnet.
pub(crate) fn apply_to_node(
    spec: &LabSpec,
    host: u16,
    profile: &RtoProfile,
) -> Result<(Effective, Warnings), LabError> {
    let mut routes = vec![route(Subnet::Clients)];
    if host < spec.replicas {
        routes.push(route(Subnet::Replicas));
    } else {
        routes.extend((0..spec.replicas).map(|replica| {
            let [to, via] = Subnet::ALL.map(|subnet| subnet.port(replica).address());
            format!("{to}/32 via {via}")
        }));
    }
    let (in_force, warnings) = apply(vec![Command::new("/bin/sh")], &routes, profile)?;
    let mut effective = Effective {
        congestion_control: Some(in_force.congestion_control),
        ..Effective::default()
    };
    effective.timers.min = in_force.min_ms.map(|ms| Span::from_millis(ms as u64));
    for (key, value) in in_force.settings {
        effective.options.extend(value.map(|value| (key, value)));
    }
    Ok((effective, warnings))
}

/// Applies the `tcp` section of `profile` through a shell on each host, all of which get `routes`.
/// Warns of what has no effect.
pub(super) fn apply(
    shells: Vec<Command>,
    routes: &[String],
    profile: &RtoProfile,
) -> Result<(TcpInForce, Warnings), LabError> {
    let asked = &profile.tcp;
    let namespace = NamespaceSettings::for_any_socket(asked);
    let congestion = congestion_control(asked);
    let options = namespace.route_options();
    let replace = |route| format!("route replace {route} {options} congctl {congestion}\n");
    let routes: String = routes.iter().map(replace).collect();
    let mut sysctls = Sysctls::default();
    for shell in shells {
        sysctls = configure(shell, &routes, &namespace.sysctls())?;
    }

    let mut warnings = without_effect(asked);
    let mut by_route = Effective::default();
    namespace.account_for_route(&mut by_route, asked);
    if let Some(departure) = by_route.departures.get("min") {
        warnings.add(WarningCode::SettingChanged, departure);
    }
    for (name, value) in namespace.sysctls() {
        if sysctls.0.get(name) != Some(&value) {
            let text = format!("the hosts may not set the sysctl net.ipv4.{name} to {value}");
            warnings.add(WarningCode::NoEffect, text);
        }
    }
    let initial_window = asked.windows.initial_window.map(usize::from);
    let settings = [
        ("buffer", sysctls.buffer().map(Setting::Count)),
        ("initial_window", initial_window.map(Setting::Count)),
        ("idle_restart", sysctls.switch("tcp_slow_start_after_idle")),
        ("frto", sysctls.switch("tcp_frto")),
        ("autocorking", sysctls.switch("tcp_autocorking")),
        ("quickack", Some(Setting::Switch(asked.quickack))),
    ];
    let in_force = TcpInForce {
        rto: profile.name.clone(),
        congestion_control: congestion.to_owned(),
        min_ms: by_route.timers.min.map(|min| min.millis()),
        settings: settings.map(|(key, value)| (key.to_owned(), value)).into(),
    };
    Ok((in_force, warnings))
}

/// The keys that only a program can set, on its own sockets, or nobody.
fn without_effect(asked: &TcpSection) -> Warnings {
    let keys = [
        ("initial", asked.timers.initial.is_some()),
        ("max", asked.timers.max.is_some()),
        ("ack_delay", asked.timers.ack_delay.is_some()),
        ("send_queue", asked.windows.send_queue.is_some()),
        ("nodelay", !asked.nodelay),
    ];
    let mut warnings = Warnings::default();
    for (key, is_set) in keys {
        if is_set {
            let text = format!("tcp: {key} has no effect on other programs' sockets");
            warnings.add(WarningCode::NoEffect, text);
        }
    }
    warnings
}

/// Its arguments are `ip` and the commands for that; then each sysctl to set, with its value. It
/// prints the sysctls that are then in force.
const CONFIGURE: &str = r#"
printf %s "$1" | "$0" -batch - || exit
shift
cd /proc/sys/net/ipv4 || exit 0
while [ $# -gt 0 ]; do echo "$2" >"$1"; shift 2; done
grep . tcp_wmem tcp_rmem tcp_slow_start_after_idle tcp_frto tcp_autocorking
exit 0
"#;

fn configure(
    mut command: Command,
    routes: &str,
    sysctls: &[(&str, String)],
) -> Result<Sysctls, LabError> {
    command.args(["-c", CONFIGURE]).arg(Tool::IP.find()?);
    command.arg(routes);
    for (name, value) in sysctls {
        command.args([*name, value]);
    }
    let output = command.output()?;
    if !output.status.success() {
        let stderr = String::from_utf8_lossy(&output.stderr);
        let cause = format!("cannot set TCP up: {}", stderr.trim());
        return Err(LabError::Failed(cause));
    }
    let text = String::from_utf8_lossy(&output.stdout);
    let lines = text.lines().filter_map(|line| line.split_once(':'));
    let values = lines.map(|(name, value)| (name.to_owned(), value.replace('\t', " ")));
    Ok(Sysctls(values.collect()))
}

/// By their names under `net.ipv4`.
#[derive(Default)]
struct Sysctls(BTreeMap<String, String>);

impl Sysctls {
    fn last_number(&self, name: &str) -> Option<usize> {
        self.0.get(name)?.split(' ').next_back()?.parse().ok()
    }

    fn switch(&self, name: &str) -> Option<Setting> {
        Some(Setting::Switch(self.last_number(name)? != 0))
    }

    /// Half of a receive buffer goes to the kernel's bookkeeping.
    fn buffer(&self) -> Option<usize> {
        let send = self.last_number("tcp_wmem")?;
        Some(send.min(self.last_number("tcp_rmem")? / 2))
    }
}
